"""Compare a chorale model's samples with chorales of Bach's that it did not learn from.

python scripts/check_chorale.py [--model chorale] [--split test]
"""

import argparse
import time

import chordnet
from chordnet.corpora import chorales
from chordnet.display import terminal
from chordnet.evaluation import part_writing
from chordnet.evaluation.part_writing import Piece
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class

BARS = 16
SAMPLES_A_KEY = 20
PHRASE_ENDS = range(6, 4 * BARS, 8)


def bachs(chorale: chorales.Chorale) -> Piece:
    fermatas = [beat.has_fermata for beat in chorale.beats]
    ends = [beat for beat in range(1, len(fermatas)) if fermatas[beat] and not fermatas[beat - 1]]
    tonic = pitch_class(chorale.tune.progression.tonality.tonic)
    return Piece([beat.notes for beat in chorale.beats], ends, tonic)


def sampled(model, key: Key, seed: int) -> list[Piece]:
    pieces = []
    for sample in chordnet.sample(model.composing_in(key), SAMPLES_A_KEY, bars=BARS, key=key, seed=seed):
        beats = [held.chord.notes for bar in sample.bars for held in bar for _ in range(int(held.beats))]
        pieces.append(Piece(beats, PHRASE_ENDS, pitch_class(key.tonic)))
    return pieces


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="chorale")
    parser.add_argument("--split", default="test", choices=["validation", "test"])
    options = parser.parse_args()
    model = chordnet.load(options.model)
    real = [bachs(chorale) for chorale in chorales.sung() if chorale.tune.split == options.split]
    keys = [Key.of(tonic, minor) for tonic in range(12) for minor in (False, True)]
    samples = [piece for seed, key in enumerate(keys) for piece in sampled(model, key, seed)]

    of_bach, of_samples = part_writing.summarise(real), part_writing.summarise(samples)
    print(terminal.table([{"measure": name, "bach": of_bach[name], "samples": of_samples[name]} for name in of_bach]))
    started = time.process_time()
    chordnet.sample(model.composing_in(Key()), 1000, bars=BARS, seed=0)
    print(f"\n{len(real)} chorales and {len(samples)} samples; 1,000 more took {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    main()
