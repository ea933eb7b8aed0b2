"""The recipe of the jazz model: distil Transformers into a key-sharing HMM, and add a twin for 3/4, and colours.

No stage sees a test tune. Validation tunes serve only to choose epochs and to fit λ and ρ.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import torch

from chordnet import checkpoint
from chordnet.corpora.sources import open_corpus
from chordnet.models.colours import Colours, describe
from chordnet.models.key_sharing import PERIOD, KeySharingHmm
from chordnet.theory.chord import Chord
from chordnet.theory.corpus import Tune
from chordnet.theory.harte import write_harte
from chordnet.training import distillation, fit
from chordnet.training.freezing import freeze
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import ChartData, Config, Gradient
from chordnet.training.tunes import ExcerptData, Tunes

_FEWEST_OF_A_COLOUR = 15
_SAMPLES = "samples.pt"


@dataclass
class Teacher:
    seed: int = 0
    model: dict[str, Any] = field(default_factory=dict)
    optimizer: Gradient = field(default_factory=Gradient)


@dataclass
class Settings(Config):
    """The ``model`` and ``optimizer`` groups are the student's."""

    unused: ClassVar[tuple[str, ...]] = ("start_from", "data.hop", "data.metre", "data.min_count")

    teachers: dict[str, Teacher] = field(default_factory=dict)
    samples: int = 100_000  # From each teacher.
    minor_share: float = 0.17
    waltz: Gradient = field(default_factory=Gradient)


def draw_samples(teacher: Path, stage: Run) -> Metrics:
    config = stage.config
    stage.begin()
    model = checkpoint.load(teacher)
    distillation.write_samples(model, config.samples, PERIOD, config.minor_share, config.seed, stage.path / _SAMPLES)
    return {"samples": config.samples}


def distil(samples: Sequence[Path], stage: Run) -> Metrics:
    config = stage.config
    tunes = Tunes.select(config.data, config.seed)
    student = tunes.build(config.model, tunes.vocabulary())
    train = distillation.read_samples(samples, student.vocabulary)
    student.start_from(train.rows.frequencies())
    freeze(student, config.freeze)
    best = stage.fit(student, ExcerptData(train, tunes.excerpts(tunes.validation, student.vocabulary), config))
    return {"split": "validation", **fit.tune_scores(best, tunes)}


def fit_waltz(student: Path, stage: Run) -> Metrics:
    """Go on from the 4/4 model, with a bar to a slot."""
    config = stage.config
    tunes = Tunes.select(config.data, config.seed)
    model = checkpoint.load(student)
    twin = KeySharingHmm(**model.settings | {"metre": "3/4"})
    twin.load_state_dict(model.state_dict())
    train, validation = (tunes.excerpts(part, twin.vocabulary) for part in (tunes.train, tunes.validation))
    return fit.tune_scores(stage.fit(twin, ExcerptData(train, validation, config)), tunes)


def _colour_examples(tunes: Sequence[Tune]) -> list[tuple[Chord, Chord, int]]:
    """Return each chord, the next, and the mode. A slash chord is left out, as its bass would be lost."""
    examples = []
    for tune in tunes:
        changes = [next(run) for _, run in groupby(tune.slots, lambda chord: chord.simplified().sound)]
        minor = int(tune.progression.tonality.minor)
        pairs = zip(changes, [*changes[1:], changes[-1]])
        examples += [(chord, following, minor) for chord, following in pairs if chord and chord.bass == "1"]
    return examples


def _quality(chord: Chord) -> str:
    return write_harte(Chord(0, chord.degrees)).removeprefix("C:")


def fit_colours(tunes: Sequence[Tune]) -> tuple[list[str], Colours]:
    examples = _colour_examples(tunes)
    counts = Counter(_quality(chord) for chord, _, _ in examples)
    names = [name for name, count in counts.most_common() if count >= _FEWEST_OF_A_COLOUR]
    chords, following, minor = zip(*(example for example in examples if _quality(example[0]) in names))
    inputs = (describe(chords), describe(following), torch.tensor(minor))
    targets = torch.tensor([names.index(_quality(chord)) for chord in chords])
    colours = Colours(names)
    optimizer = torch.optim.Adam(colours.parameters(), 0.2)
    for _ in range(150):
        loss = torch.nn.functional.nll_loss(colours(*inputs), targets, reduction="sum")
        penalty = colours.by_root.square().sum() + colours.by_next.square().sum()
        optimizer.zero_grad()
        (loss + penalty).backward()
        optimizer.step()
    return names, colours


def assembled(student: Path, waltz: Path, data: ChartData) -> KeySharingHmm:
    names, colours = fit_colours(open_corpus("irb", data.path, data.url, data.sha256).split("train"))
    in_four = checkpoint.load(student)
    jazz: Any = KeySharingHmm(**in_four.settings | {"colours": names, "waltz": True})
    for model, source in ((jazz, in_four), (jazz.waltz, checkpoint.load(waltz))):
        model.load_state_dict(source.state_dict(), strict=False)
        model.colours.load_state_dict(colours.state_dict())
    return jazz


def main(run: Run) -> Metrics:
    config = run.config
    benchmark = replace(config.data, name="irb_benchmark", hop=None)
    samples = []
    for name, teacher in config.teachers.items():
        settings = {"seed": teacher.seed, "model": teacher.model, "optimizer": teacher.optimizer, "freeze": []}
        trained = run.stage(f"teacher-{name}", fit.main, data=replace(benchmark, hop=4), **settings)
        drawn = run.stage(f"samples-{name}", partial(draw_samples, trained.path), seed=teacher.seed)
        samples.append(drawn.path / _SAMPLES)
    student = run.stage("student", partial(distil, samples), data=benchmark)
    waltzes = replace(config.data, name="irb", metre="3/4", bars=32, hop=16)
    waltz = run.stage("waltz", partial(fit_waltz, student.path), data=waltzes, optimizer=config.waltz)
    if run.leads:
        checkpoint.save(assembled(student.path, waltz.path, config.data), run.folder.model)
    return student.metrics
