#!/bin/sh
# On a machine with a card: run the tests that need one, and then the benchmarks beside dynamax and the torch path.
# It needs no data, and an environment with: pip install '.[dev,peers]' 'jax[cuda13]'
set -eu
cd "$(dirname "$0")/.."
python="${PYTHON:-python3}"
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "There is no CUDA device here.")'
# Most of the time goes to compiling kernels, which each process does for itself.
OMP_NUM_THREADS=1 "$python" -m pytest --quiet --numprocesses auto --maxprocesses 16 --dist worksteal -m 'gpu and not data'
"$python" scripts/count_operations.py
"$python" scripts/benchmark_chain.py gpu
