"""The paper's other claim: that the tree generates proper endings and smooth voice leading, and the HMM does not."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch

from chordnet import checkpoint
from chordnet.errors import ChordnetError
from chordnet.evaluation import style
from chordnet.models import Excerpts, Vocabulary
from chordnet.synthesis.voice_leading import lead_voices
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Tune
from chordnet.training.freezing import freeze
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config
from chordnet.training.tunes import ExcerptData, Tunes

Rows = list[list[Chord]]


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = ("start_from", "data.hop")

    samples: int = 2000


def _performed(tunes: Tunes, chosen: Sequence[Tune], rng: random.Random) -> Rows:
    """Voice each excerpt that ends on the tonic as a player would: smoothly, from any inversion."""
    rows = []
    for tune in chosen:
        if tune.ends_on_tonic:
            plain = [chord if chord.notes else chord.simplified() for chord in tunes.rows_of(tune)[0]]
            rows.append([replace(chord, notes=notes) for chord, notes in zip(plain, lead_voices(plain, rng=rng))])
    if not rows:
        raise ChordnetError("too few tunes end on the tonic")
    return rows


def _figures(name: str, rows: Rows) -> Metrics:
    share = style.ends_on_tonic(rows)
    return {
        "source": name,
        "ends_on_tonic": share,
        "standard_error": math.sqrt(share * (1 - share) / len(rows)),
        "semitones_per_voice": style.voice_movement(rows),
    }


def _excerpts(rows: Rows, vocabulary: Vocabulary) -> Excerpts:
    always = torch.ones(len(rows), dtype=torch.bool)
    return Excerpts(vocabulary.encode(rows), minor=~always, final=always)


def _fit(tunes: Tunes, vocabulary: Vocabulary, train: Excerpts, validation: Excerpts, stage: Run) -> Metrics:
    model = tunes.build(stage.config.model, vocabulary)
    model.start_from(train.rows.frequencies())
    freeze(model, stage.config.freeze)
    stage.fit(model, ExcerptData(train, validation, stage.config))
    return {"validation_loss": stage.best_loss}


def main(run: Run) -> Metrics:
    config = run.config
    rng = random.Random(config.seed)
    tunes = Tunes.select(config.data, config.seed)
    train = _performed(tunes, tunes.train, rng)
    validation = _performed(tunes, tunes.validation, rng)
    vocabulary = tunes.vocabulary(train)
    work = partial(_fit, tunes, vocabulary, _excerpts(train, vocabulary), _excerpts(validation, vocabulary))
    tree = config.model
    hmm = {name: tree[name] for name in ("states", "prior", "emission_prior", "substitution")} | {"kind": "hmm"}
    table = [_figures("training tunes", train)]
    for name, settings in {"tree": tree, "untied_tree": tree | {"tied": False}, "hmm": hmm}.items():
        model = checkpoint.load(run.stage(name, work, model=settings).path)
        table.append(_figures(name, model.sample(max(map(len, train)), config.samples, config.seed)))
    return {"table": table, "tunes": len(train), "voicings": len(vocabulary)}
