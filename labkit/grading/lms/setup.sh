#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image that marks every submission.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$source")

# uv fetches a recent Python if the image has none. It goes where any user can run it.
export UV_PYTHON_INSTALL_DIR=$root/python
export UV_COMPILE_BYTECODE=${UV_COMPILE_BYTECODE:-1}  # once now, not for each submission
if ! command -v uv >/dev/null; then
    python3 -m pip install --quiet --target "$root/tools" uv
    PATH=$root/tools/bin:$PATH
fi
uv venv --quiet --python "$(cat "$source/python-version")" "$root/venv"
uv pip install --quiet --python "$root/venv/bin/python" \
    --requirements "$source/requirements.txt" --constraints "$source/versions.txt"
cp -r "$source/labkit" "$root"/venv/lib/python*/site-packages/
