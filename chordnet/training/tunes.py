"""From the ``data`` and ``model`` groups to excerpts and a fresh progression model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from omegaconf import DictConfig

from chordnet import checkpoint
from chordnet.corpora.corpus import Corpus, Tune
from chordnet.corpora.sources import open_corpus
from chordnet.corpora.splits import training_split
from chordnet.errors import ChordnetError
from chordnet.progression.model import ProgressionModel
from chordnet.progression.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import Chord
from chordnet.theory.progression import Metre
from chordnet.training.run import say


@dataclass
class Tunes:
    """The training and validation tunes that the ``data`` group selects. Test tunes never get this far."""

    options: DictConfig
    corpus: Corpus
    metre: Metre
    train: list[Tune]
    validation: list[Tune]

    @classmethod
    def select(cls, data: DictConfig, seed: int) -> "Tunes":
        if "bars" not in data:
            raise ChordnetError(f"data={data.name} is audio, and this model learns from progressions")
        for name in ("slots_per_bar", "bars", "hop", "only_bars", "tunes", "min_count"):
            if data[name] is not None and (not isinstance(data[name], int) or data[name] < 1):
                raise ChordnetError(f"data.{name} must be a whole number from 1 up")
        corpus = open_corpus(data.name, data.path, data.url, data.sha256)
        for name, reason in corpus.skipped:
            say(f"skipped {name}: {reason}")
        metre = Metre.parse(str(data.metre)) if data.metre else corpus.metre
        fitting = [tune for tune in corpus.tunes if tune.progression.metre.slots == metre.slots]
        if len(fitting) < len(corpus.tunes):
            say(f"left out {len(corpus.tunes) - len(fitting)} tunes whose metre is not like {metre}")
        fitting = [tune for tune in fitting if data.only_bars in (None, len(tune.progression.bars))]
        if not fitting:
            raise ChordnetError(
                f"the data has no tunes in {metre}" + (f" of {data.only_bars} bars" if data.only_bars else "")
            )
        train, validation = training_split(fitting, data.validation)
        if data.tunes and data.tunes < len(train):
            train = random.Random(seed).sample(train, data.tunes)
        if between := sum(len(tune.progression.between_slots(data.slots_per_bar)) for tune in train):
            say(f"{between} chords fall between slots, and are not learnt from")
        if keyless := sum(tune.progression.key is None for tune in train):
            say(f"inferred the key of {keyless} tunes that name none")
        return cls(data, corpus, metre, train, validation)

    def excerpts(self, tunes: Sequence[Tune]) -> list[list[Chord]]:
        return [row for tune in tunes for row in self.excerpts_of(tune)]

    def excerpts_of(self, tune: Tune) -> list[list[Chord]]:
        return tune.excerpts(self.options.bars, self.options.hop, self.options.slots_per_bar)

    def vocabulary(self, rows: Sequence[Sequence[Chord]]) -> Vocabulary:
        return Vocabulary.of((chord for row in rows for chord in row), self.options.min_count)

    def build(self, settings: dict[str, Any], vocabulary: Vocabulary) -> ProgressionModel:
        own = {name: value for name, value in settings.items() if name != "kind"}
        common = {"vocabulary": vocabulary, "metre": str(self.metre), "slots_per_bar": self.options.slots_per_bar}
        try:
            return checkpoint.model_class(settings["kind"])(**own, **common)
        except TypeError as error:
            raise ChordnetError(f"bad model settings: {error}") from error


def started(model: ProgressionModel, rows: Encoded) -> ProgressionModel:
    """Give a fresh model starting values that suit the rows."""
    size = len(model.vocabulary)
    model.start_from(rows.ids.flatten().bincount(minlength=size)[:size].float())
    return model
