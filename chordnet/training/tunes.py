"""Progressions as training data: the tunes that the settings select, and their excerpts in batches."""

import hashlib
import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch

from chordnet.corpora.sources import open_corpus
from chordnet.corpora.splits import training_split
from chordnet.errors import ChordnetError
from chordnet.models import Excerpts, ProgressionModel, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.progression import Metre
from chordnet.theory.styles import STYLES, metre_number, slots_in
from chordnet.training.batches import Data
from chordnet.training.processes import say
from chordnet.training.settings import ChartData, Config
from chordnet.training.targets import build_model

_STRETCH_BARS = (2, 4, 4, 8, 8, 12)


class _Row(NamedTuple):
    tune: Tune
    slots: list[Chord]
    parts: list[int]
    final: bool
    whole: bool


def _fitting(corpus: Corpus, metre: Metre, data: ChartData) -> list[Tune]:
    only_bars = data.only_bars
    keeps_all = data.whole and not data.metre
    in_metre = [tune for tune in corpus.tunes if keeps_all or tune.progression.metre.slots == metre.slots]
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
        fitting = _fitting(corpus, metre, data)
        train, validation = training_split(fitting, data.validation)
        if data.tunes and data.tunes < len(train):
            train = random.Random(seed).sample(train, data.tunes)
        if not data.whole:
            between = sum(len(tune.progression.between_slots(data.slots_per_bar)) for tune in train)
            if between:
                say(f"{between} chords fall between slots, and are not learnt from")
        if keyless := sum(tune.progression.key is None for tune in train):
            say(f"inferred the key of {keyless} tunes that name none")
        return cls(data, metre, train, validation, any(tune.split == "validation" for tune in fitting))

    def _per_bar(self, tune: Tune) -> int | None:
        return self.settings.slots_per_bar or (slots_in(tune.progression.metre) if self.settings.whole else None)

    def rows_of(self, tune: Tune) -> list[list[Chord]]:
        return tune.excerpts(self.settings.bars, self.settings.hop, self._per_bar(tune))

    def _rows(self, tune: Tune) -> list[_Row]:
        """A short stretch teaches what to make of the few bars that a user may type. It starts on a four-bar line."""
        per_bar = self._per_bar(tune) or tune.progression.metre.slots
        slots = tune.progression.slots(per_bar)
        rows = [
            _Row(tune, excerpt, [], final=not number, whole=len(excerpt) == len(slots))
            for number, excerpt in enumerate(self.rows_of(tune))
        ]
        if not self.settings.whole:
            return rows
        if not rows[0].whole:
            rows.append(_Row(tune, slots, tune.parts(per_bar), final=True, whole=True))
        chance = random.Random(tune.name)
        start = chance.randrange(0, len(slots), 4 * per_bar)
        stretch = slots[start : start + per_bar * chance.choice(_STRETCH_BARS)]
        return [*rows, _Row(tune, stretch, [], final=False, whole=False)]

    def excerpts(self, tunes: Sequence[Tune], vocabulary: Vocabulary) -> Excerpts:
        rows = [row for tune in tunes for row in self._rows(tune)]
        encoded = vocabulary.encode([row.slots for row in rows])
        return Excerpts(
            encoded,
            minor=torch.tensor([row.tune.progression.tonality.minor for row in rows]),
            final=torch.tensor([row.final for row in rows]),
            whole=torch.tensor([row.whole for row in rows]),
            style=torch.tensor([STYLES.index(row.tune.style) for row in rows]),
            metre=torch.tensor([metre_number(row.tune.progression.metre) for row in rows]),
            tune=torch.tensor([zlib.crc32((row.tune.progression.title or row.tune.name).encode()) for row in rows]),
            parts=torch.tensor([row.parts + [0] * (encoded.ids.shape[1] - len(row.parts)) for row in rows]),
        )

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
