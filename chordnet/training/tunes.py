"""Progressions as training data: the tunes that the settings select, and their excerpts in batches."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from chordnet.corpora.sources import open_corpus
from chordnet.corpora.splits import training_split
from chordnet.errors import ChordnetError
from chordnet.models import Excerpts, ProgressionModel, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.progression import Metre
from chordnet.training.batches import Data
from chordnet.training.processes import say
from chordnet.training.settings import ChartData, Config
from chordnet.training.targets import build_model


def _fitting(corpus: Corpus, metre: Metre, only_bars: int | None) -> list[Tune]:
    in_metre = [tune for tune in corpus.tunes if tune.progression.metre.slots == metre.slots]
    if len(in_metre) < len(corpus.tunes):
        say(f"left out {len(corpus.tunes) - len(in_metre)} tunes whose metre is not like {metre}")
    fitting = [tune for tune in in_metre if only_bars in (None, len(tune.progression.bars))]
    if not fitting:
        raise ChordnetError(f"the data has no tunes in {metre}" + (f" of {only_bars} bars" if only_bars else ""))
    return fitting


@dataclass
class Tunes:
    """The training and validation tunes that the ``data`` group selects. Test tunes never get this far."""

    settings: ChartData
    metre: Metre
    train: list[Tune]
    validation: list[Tune]
    marks_validation: bool  # Whether the data itself says which tunes those are.

    @classmethod
    def select(cls, data: ChartData, seed: int) -> "Tunes":
        corpus = open_corpus(data.name, data.path, data.url, data.sha256)
        for name, reason in corpus.skipped:
            say(f"skipped {name}: {reason}")
        metre = Metre.parse(data.metre) if data.metre else corpus.metre
        fitting = _fitting(corpus, metre, data.only_bars)
        train, validation = training_split(fitting, data.validation)
        if data.tunes and data.tunes < len(train):
            train = random.Random(seed).sample(train, data.tunes)
        if between := sum(len(tune.progression.between_slots(data.slots_per_bar)) for tune in train):
            say(f"{between} chords fall between slots, and are not learnt from")
        if keyless := sum(tune.progression.key is None for tune in train):
            say(f"inferred the key of {keyless} tunes that name none")
        return cls(data, metre, train, validation, any(tune.split == "validation" for tune in fitting))

    def rows_of(self, tune: Tune) -> list[list[Chord]]:
        return tune.excerpts(self.settings.bars, self.settings.hop, self.settings.slots_per_bar)

    def excerpts(self, tunes: Sequence[Tune], vocabulary: Vocabulary) -> Excerpts:
        rows = []
        minor = []
        final = []
        for tune in tunes:
            tune_rows = self.rows_of(tune)
            rows += tune_rows
            minor += [tune.progression.tonality.minor] * len(tune_rows)
            final += [True] + [False] * (len(tune_rows) - 1)
        return Excerpts(vocabulary.encode(rows), torch.tensor(minor), torch.tensor(final))

    def vocabulary(self, rows: Sequence[Sequence[Chord]] | None = None) -> Vocabulary:
        """Return the chords of some rows, by default the training excerpts."""
        rows = rows or [row for tune in self.train for row in self.rows_of(tune)]
        return Vocabulary.of((chord for row in rows for chord in row), self.settings.min_count)

    def build(self, model: dict[str, Any], vocabulary: Vocabulary) -> ProgressionModel:
        """Return a fresh model for these tunes, from its ``kind`` and its settings."""
        from_data = {"vocabulary": vocabulary, "metre": str(self.metre), "slots_per_bar": self.settings.slots_per_bar}
        return build_model(model | from_data)


class ExcerptData(Data):
    validation_batch_size = 512

    def __init__(self, train: Excerpts, validation: Excerpts, config: Config) -> None:
        super().__init__(config.optimizer.batch_size, config.seed)
        self.train = train
        self.validation = validation
        self.training_size = len(train)
        self.validation_size = len(validation)
        self.usual_length = float(train.lengths.float().mean())

    def training_batch(self, indices: list[int], epoch: int) -> Excerpts:
        return self.train[torch.tensor(indices)]

    def validation_batch(self, indices: list[int], epoch: int) -> Excerpts:
        return self.validation[torch.tensor(indices)]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for excerpts in (self.train, self.validation):
            for tensor in (excerpts.rows.ids, excerpts.lengths, excerpts.minor):
                digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()
