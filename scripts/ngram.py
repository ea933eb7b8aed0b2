"""An interpolated Kneser-Ney trigram that knows its place in the bar, as a baseline for the progression benchmark.

    python scripts/ngram.py benchmark.jsonl

A gap's probability is summed exactly over all the chords that could fill it. The discount is chosen on the
validation split.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from chordnet.evaluation.infill import BLOCK, WINDOW
from chordnet.models import Vocabulary
from chordnet.reading import read_corpus
from chordnet.theory.chord import FAMILY_CHORDS
from chordnet.theory.corpus import Tune

START, SYMBOLS = 97, 98


def windows(tunes: list[Tune], hop: int | None = None) -> np.ndarray:
    return Vocabulary(FAMILY_CHORDS).encode([row for tune in tunes for row in tune.excerpts(16, hop)]).ids.numpy()


def smoothed(counts: np.ndarray, discount: float) -> np.ndarray:
    """Return P(last axis | the others), backing off to how many first symbols each shorter context has followed."""
    if counts.ndim == 1:
        return (counts + 0.5 * (np.arange(SYMBOLS) != START)) / (counts.sum() + 0.5 * START)
    shorter, totals = smoothed((counts > 0).sum(0), min(discount, 0.8)), counts.sum(-1, keepdims=True)
    kept = (counts - discount).clip(0)
    return (kept + (np.maximum(totals, 1) - kept.sum(-1, keepdims=True)) * shorter) / np.maximum(totals, 1)


def fit(rows: np.ndarray, discount: float) -> list[np.ndarray]:
    padded, tables = np.pad(rows, ((0, 0), (2, 0)), constant_values=START), []
    for place in range(2):
        counts = np.zeros((SYMBOLS,) * 3)
        np.add.at(counts, tuple(padded[:, place + back : WINDOW + back : 2] for back in range(3)), 1)
        tables.append(smoothed(counts, discount))
    return tables


def log_prob(tables: list[np.ndarray], row: np.ndarray, gap: range = range(0)) -> float:
    belief, older, newer = np.ones((1, 1)), slice(START, None), slice(START, None)
    for slot, chord in enumerate(row):
        allowed = slice(None) if slot in gap else slice(chord, chord + 1)
        belief, older, newer = (
            np.einsum("ab,abc->bc", belief, tables[slot % 2][older, newer, allowed]),
            newer,
            allowed,
        )
    return float(np.log(belief.sum()))


def evaluate(tables: list[np.ndarray], rows: np.ndarray) -> dict[str, float]:
    whole = np.mean([log_prob(tables, row) for row in rows])
    gapped = np.mean([log_prob(tables, row, range(at, at + BLOCK)) for row in rows for at in range(0, WINDOW, BLOCK)])
    return {"infill_nll": float(gapped - whole), "nll_per_slot": float(-whole / WINDOW)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    corpus = read_corpus(parser.parse_args().benchmark)
    train = windows(corpus.split("train"), 16)
    validation, test = (windows(corpus.split(split)) for split in ("validation", "test"))
    fitted = {discount: fit(train, discount) for discount in (0.7, 1.0, 1.5, 2.2, 3.0, 4.0)}
    discount = max(fitted, key=lambda tried: sum(log_prob(fitted[tried], row) for row in validation))
    print(json.dumps({"discount": discount, "test": evaluate(fitted[discount], test)}))


if __name__ == "__main__":
    main()
