#!/bin/sh
# Install the wheel beside this script if there is one, or else the repository itself.
set -eu
package=.
for wheel in .devcontainer/*.whl; do
    if [ -f "$wheel" ]; then package=$wheel; fi
done
python -m pip install --quiet "$package"
