"""Give a recogniser a progression model as its prior over chord changes, from which it also names the key."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from chordnet import checkpoint
from chordnet.errors import ChordnetError
from chordnet.models import ProgressionModel
from chordnet.recognition.decoders.crf import CrfDecoder
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (*NO_TRAINER, "data", "seed")

    prior: str = "pop"
    weight: float = 1.0  # At 0, the prior names the key and leaves the chords alone.


def add_prior(run: Run, recogniser: str | Path, prior: str, weight: float = 1.0) -> Metrics:
    """Leave the recogniser, with the prior, as the run's model."""
    model = checkpoint.load(recogniser)
    progressions = checkpoint.load(prior)
    if not isinstance(getattr(model, "decoder", None), CrfDecoder) or not isinstance(progressions, ProgressionModel):
        raise ChordnetError("a prior must be a progression model, and goes to a recogniser that decodes with the CRF")
    model.decoder.prior.learn(progressions, weight)
    run.begin()
    if run.leads:
        checkpoint.save(model, run.folder.model)
    return {"prior": prior, "weight": weight}


def main(run: Run) -> Metrics:
    if not run.config.start_from:
        raise ChordnetError("name the recogniser with --from")
    return add_prior(run, run.config.start_from, run.config.prior, run.config.weight)
