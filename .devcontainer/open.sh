#!/bin/sh
# Create ./course on first use, and open it. Arguments are passed to `labkit start`.
set -eu
student=${LABKIT_STUDENT:-}
if [ -z "$student" ] && [ ! -d course ]; then
    # The id determines the portfolios' data and cannot change later, so it is never defaulted.
    printf 'Your student id (leave it empty if you have none): '
    read -r student || {
        echo 'No id was read. In a terminal, run: sh .devcontainer/open.sh' >&2
        exit 1
    }
fi
exec labkit start course --student "$student" "$@"
