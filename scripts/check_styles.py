"""Compare the samples of jazz, pop and folk with held-out tunes, and look for near copies.

python scripts/check_styles.py DATA [--split validation]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

import chordnet
from chordnet.corpora import likeness
from chordnet.corpora.sources import open_corpus
from chordnet.display import terminal
from chordnet.evaluation import style
from chordnet.theory.chord import family_number
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.progression import Metre
from chordnet.theory.styles import metre_number, slots_in

SAMPLES = 500
NEAR_COPY = 28  # Slots of 32.


class Comparison(NamedTuple):
    """The real tunes of a metre that pass a test, and how to ask for their like."""

    model: str
    name: str
    metre: str
    asked: dict
    is_such: Callable[[Tune], bool] = lambda tune: True


COMPARISONS = [
    Comparison("jazz", "16 bars", "4/4", {}, lambda tune: len(tune.progression.bars) == 16),
    Comparison("jazz", "32 bars", "4/4", {"bars": 32}, lambda tune: len(tune.progression.bars) == 32),
    Comparison(
        "jazz", "aaba", "4/4", {"form": "aaba"}, lambda tune: [s.material for s in tune.sections] == list("aaba")
    ),
    Comparison("jazz", "blues", "4/4", {"form": "blues"}, lambda tune: tune.style == "blues"),
    Comparison("jazz", "bossa", "4/4", {"style": "bossa", "bars": 32}, lambda tune: tune.style == "bossa"),
    Comparison("jazz", "ballad", "4/4", {"style": "ballad", "bars": 32}, lambda tune: tune.style == "ballad"),
    Comparison("jazz", "waltz", "3/4", {"style": "waltz", "bars": 32}),
    Comparison("pop", "song", "4/4", {"form": "song"}),
    Comparison("folk", "4/4", "4/4", {"form": "aabb"}),
    Comparison("folk", "6/8", "6/8", {"form": "aabb"}),
]


def figures(rows: list, per_bar: int) -> dict:
    return {
        "tunes": len(rows),
        "starts_on_tonic": style.starts_on_tonic(rows),
        "arrivals": style.arrivals(rows, per_bar),
        "repetition": style.repetition(rows, per_bar),
        "changes_a_bar": per_bar * style.change_rate(rows),
        "stalls": style.stalls(rows, per_bar),
    }


def near_copies(rows: list, corpus: Corpus, per_bar: int) -> float | None:
    """Return the share of rows with 32 slots that are nearly those of some training tune, in any key."""
    windows = [likeness.windows(row, 8) for row in rows]
    if not any(map(len, windows)):
        return None
    known = [tune for tune in corpus.split("train") if slots_in(tune.progression.metre) == per_bar]
    training = [likeness.windows(tune.progression.slots(per_bar), 8) for tune in known]
    return fmean(shared >= NEAR_COPY for shared in likeness.most_shared(windows, training))


def whole_copies(rows: list, corpus: Corpus, per_bar: int) -> float:
    """Return the share of rows that are as near to the whole of a training tune, from start to end."""
    known = defaultdict(list)
    for tune in corpus.split("train"):
        slots = tune.progression.slots(per_bar)
        known[len(slots)].append(list(map(family_number, slots)))
    tables = {length: np.array(tunes) for length, tunes in known.items()}

    def is_copy(row: list) -> bool:
        return (
            len(row) in tables and (tables[len(row)] == list(map(family_number, row))).mean(1).max() >= NEAR_COPY / 32
        )

    return fmean(map(is_copy, rows))


def compared(comparison: Comparison, corpus: Corpus, split: str) -> list[dict]:
    """Where no held-out tune is of the kind, the training tunes stand in."""
    metre = Metre.parse(comparison.metre)
    per_bar = slots_in(metre)
    in_metre = [tune for tune in corpus.tunes if metre_number(tune.progression.metre) == metre_number(metre)]
    such = [tune for tune in in_metre if comparison.is_such(tune)]
    held_out = [tune.progression.slots(per_bar) for tune in such if tune.split == split]
    real = held_out or [tune.progression.slots(per_bar) for tune in such if tune.split == "train"]
    sheets = chordnet.sample(comparison.model, SAMPLES, metre=metre, seed=0, **comparison.asked)
    sources = {split if held_out else "train": real, "samples": [sheet.slots(per_bar) for sheet in sheets]}
    return [
        {
            "style": f"{comparison.model} {comparison.name}",
            "source": source,
            **figures(rows, per_bar),
            "whole_copies": None if source == "train" else whole_copies(rows, corpus, per_bar),
            "near_copies": None if source == "train" else near_copies(rows, corpus, per_bar),
        }
        for source, rows in sources.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    options = parser.parse_args()
    corpora = {name: open_corpus(name, options.data) for name in ("jazz", "pop", "folk")}
    rows = [row for comparison in COMPARISONS for row in compared(comparison, corpora[comparison.model], options.split)]
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
