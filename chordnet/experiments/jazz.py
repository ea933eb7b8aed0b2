"""The recipe of the jazz model: distil Transformers into a model of whole tunes, and polish it on the real tunes.

No stage sees a test tune, or one like it. Validation tunes serve only to choose epochs and to fit λ and ρ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from chordnet import checkpoint
from chordnet.models import Excerpts, Vocabulary
from chordnet.training import distillation, fit
from chordnet.training.freezing import freeze
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config, Gradient
from chordnet.training.tunes import ExcerptData, Tunes

_SAMPLES = "samples.pt"


@dataclass
class Teacher:
    seed: int = 0
    model: dict[str, Any] = field(default_factory=dict)
    optimizer: Gradient = field(default_factory=Gradient)


@dataclass
class Settings(Config):
    """The ``model`` and ``optimizer`` groups are the student's."""

    unused: ClassVar[tuple[str, ...]] = ("start_from", "data.metre", "data.min_count")

    teachers: dict[str, Teacher] = field(default_factory=dict)
    samples: int = 150_000  # From each teacher.
    polish: Gradient = field(default_factory=Gradient)


def draw_samples(teacher: Path, tunes: Tunes, stage: Run) -> Metrics:
    config = stage.config
    stage.begin()
    model = checkpoint.load(teacher)
    like = tunes.excerpts(tunes.train, model.vocabulary)
    distillation.write_samples(model, like, config.samples, config.seed, stage.path / _SAMPLES)
    return {"samples": config.samples}


def _real(tunes: Tunes, vocabulary: Vocabulary) -> tuple[Excerpts, Excerpts]:
    return tunes.excerpts(tunes.train, vocabulary), tunes.excerpts(tunes.validation, vocabulary)


def distil(samples: Sequence[Path], tunes: Tunes, stage: Run) -> Metrics:
    """Forms and details are learnt from the real tunes, and the chain from the samples."""
    config = stage.config
    student = tunes.build(config.model, tunes.vocabulary())
    train, validation = _real(tunes, student.vocabulary)
    student.prepare(train, tunes.train)
    freeze(student, config.freeze)
    drawn = distillation.read_samples(samples, student.vocabulary)
    return {"split": "validation", **fit.tune_scores(stage.fit(student, ExcerptData(drawn, validation, config)), tunes)}


def polish(student: Path, tunes: Tunes, stage: Run) -> Metrics:
    model = checkpoint.load_trainable(student)
    freeze(model, stage.config.freeze)
    best = stage.fit(model, ExcerptData(*_real(tunes, model.vocabulary), stage.config))
    return {"split": "validation", **fit.tune_scores(best, tunes)}


def main(run: Run) -> Metrics:
    config = run.config
    tunes = Tunes.select(config.data, config.seed)
    samples = []
    for name, teacher in config.teachers.items():
        settings = {"seed": teacher.seed, "model": teacher.model, "optimizer": teacher.optimizer, "freeze": []}
        trained = run.stage(f"teacher-{name}", fit.main, **settings)
        drawn = run.stage(f"samples-{name}", partial(draw_samples, trained.path, tunes), seed=teacher.seed)
        samples.append(drawn.path / _SAMPLES)
    student = run.stage("student", partial(distil, samples, tunes))
    polished = run.stage("polished", partial(polish, student.path, tunes), optimizer=config.polish)
    if run.leads:
        checkpoint.save(checkpoint.load(polished.path), run.folder.model)
    return polished.metrics
