#!/bin/sh
# Make .venv in the clone and install chordnet into it, with any extras, as in: scripts/setup.sh '[dev]'
set -eu
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
stamp=".venv/installed${1:-}"
if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing into .venv; the first time, this takes some minutes." >&2
    .venv/bin/python -m pip install --quiet --editable ".${1:-}"
    # The tests run the manual's example models, which are a package of their own.
    case "${1:-}" in *dev*) .venv/bin/python -m pip install --quiet --no-deps --editable docs/examples ;; esac
    cp pyproject.toml "$stamp"
fi
