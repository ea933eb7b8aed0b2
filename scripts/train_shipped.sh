#!/bin/sh
# Rebuild one shipped model, into WORK/NAME.ckpt. Run it again to go on where it stopped.
#   scripts/train_shipped.sh NAME DATA WORK
# DATA holds the public data sets, as docs/data.md describes. Its path must need no quoting in a Hydra override.
set -eu
name=$1 data=$2 work=$3 here=$(dirname "$0")
train() {
    chordnet train -o "$work/$name" resume=true "$@"
    cp "$work/$name/model.ckpt" "$work/$name.ckpt"
}
render() { python "$here/render_audio.py" "$data" "$work/audio" --clips 5000; }

case $name in
jazz)
    python "$here/train_jazz.py" "$data"/irb/iRb* "$data/irb/benchmark.jsonl" "$work/jazz"
    cp "$work/jazz/jazz.ckpt" "$work/jazz.ckpt"
    ;;
pop) train experiment=pop --data "$data"/billboard/*salami_chords* ;;
chorale) train experiment=chorale ;;
notes)
    python "$here/train_notes.py" "$data" "$work/notes"
    cp "$work/notes/model.ckpt" "$work/notes.ckpt"
    ;;
chroma | chm | stacked)
    render
    train "model=$name" "model.keys=$data/piano-keys" data.tracks=600 --data "$work/audio"
    ;;
crf)
    render
    train experiment=recogniser "model.keys=$data/piano-keys" --data "$work/audio"
    python "$here/add_prior.py" "$work/crf.ckpt" pop
    ;;
*)
    echo "there is no shipped model named $name" >&2
    exit 2
    ;;
esac
