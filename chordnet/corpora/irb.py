"""The iRb corpus of jazz standards (Shanahan and Broze; CC BY 4.0), and the benchmark that is made from it."""

import json
from dataclasses import replace
from pathlib import Path, PurePosixPath

from chordnet.formats import benchmark
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.progression import Metre, bar_beats


def with_splits(corpus: Corpus) -> Corpus:
    """Mark the benchmark's validation and test tunes by name, and all the others for training."""
    names = json.loads(Path(__file__).with_name("irb_splits.json").read_text())
    split_of = {name: split for split, members in names.items() for name in members}
    stems = [PurePosixPath(tune.name).name for tune in corpus.tunes]
    tunes = [replace(tune, name=stem, split=split_of.get(stem, "train")) for stem, tune in zip(stems, corpus.tunes)]
    return replace(corpus, tunes=tuple(tunes))


def benchmark_text(corpus: Corpus) -> str:
    """Return ``benchmark.jsonl``: the tunes of 16 bars or more that are in 4/4 throughout, in 97 labels."""

    def qualifies(tune: Tune) -> bool:
        bars = tune.progression.bars
        return tune.progression.metre == Metre() and len(bars) >= 16 and all(bar_beats(bar) == 4 for bar in bars)

    return benchmark.write(filter(qualifies, with_splits(corpus).tunes))


def as_benchmark(corpus: Corpus) -> Corpus:
    return Corpus(tuple(benchmark.read(benchmark_text(corpus))), corpus.skipped, families=True)
