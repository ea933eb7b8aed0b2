#!/bin/sh
# Install; train the paper's model and sample from it; then compose a tune, play it, and hear its chords again.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh
run="runs/demo_$(date +%Y-%m-%d_%H-%M-%S)"
chordnet=.venv/bin/chordnet

printf '\n1. Training the metrical tree of Paiement, Eck and Bengio on 45 built-in exercises.\n\n'
"$chordnet" train -o "$run"

printf '\n2. Sampling eight bars from that checkpoint. It knows little more than the cadences.\n\n'
"$chordnet" sample --model "$run/model.ckpt" --key F --bars 8 --temperature 0.5 --seed 3 -o "$run/sample.mid" -o "$run/sample.wav"

printf '\n3. Composing a whole tune with the shipped model, which learnt from 1,470 standards.\n\n'
"$chordnet" sample --key F --form aaba --seed 4 -o "$run/tune.png" -o "$run/tune.wav"

printf '\n4. Hearing its chords again, from the sound alone. The first time, this compiles some kernels.\n\n'
"$chordnet" recognize "$run/tune.wav" --format chart
"$chordnet" recognize "$run/tune.wav" -o "$run/tune.html"

printf '\nLook at the tune in\n    %s\nand play along with it in a browser:\n    %s\n' "$PWD/$run/tune.png" "$PWD/$run/tune.html"
