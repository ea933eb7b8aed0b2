#!/bin/sh
# Install, and run the tests. Any arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh '[dev]'
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest --quiet --numprocesses 2 --dist worksteal "$@"
