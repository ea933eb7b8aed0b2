#!/bin/sh
# Make .venv in the clone and install chordnet into it, with any extras, as in: scripts/setup.sh '[dev]'
set -eu
cd "$(dirname "$0")/.."
if [ ! -x .venv/bin/python ]; then
    python="${PYTHON:-$(command -v python3.15 || echo python3)}"
    "$python" -c 'import sys; sys.exit("chordnet needs Python 3.15 or later; name one in PYTHON." if sys.version_info < (3, 15) else 0)'
    "$python" -m venv .venv
fi
stamp=".venv/installed${1:-}"
if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing into .venv. The first time, this takes some minutes, most of them for PyTorch." >&2
    .venv/bin/python scripts/install.py --editable ".${1:-}"
    # The tests run the manual's example models, which are a package of their own.
    case "${1:-}" in *dev*) .venv/bin/python scripts/install.py --no-deps --editable docs/examples ;; esac
    cp pyproject.toml "$stamp"
    echo "Installed." >&2
fi
