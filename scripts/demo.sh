#!/bin/sh
# Install, train the paper's tree on the built-in starter set, and sample from it.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh
run="runs/demo_$(date +%Y-%m-%d_%H-%M-%S)"
.venv/bin/chordnet train -o "$run"
.venv/bin/chordnet sample --model "$run/model.ckpt" --key F -o "$run/sample.mid" -o "$run/sample.wav"
