"""The recipe of each shipped recogniser of audio: render clips, fit the model to them, and add any prior."""

from dataclasses import dataclass, replace

from chordnet import checkpoint
from chordnet.corpora import public
from chordnet.corpora.folder import member
from chordnet.experiments.prior import add_prior
from chordnet.experiments.render import render
from chordnet.training import fit
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config
from chordnet.walking import existing


@dataclass
class Settings(Config):
    clips: int = 5000
    audio: str | None = None  # A folder of experiment=render, to share among recipes. By default it is in the run's.
    prior: str | None = None


def main(run: Run) -> Metrics:
    config = run.config
    keys = config.model.get("keys") or member(config.data.path, public.PIANO_KEYS)
    audio = existing(config.audio) if config.audio else run.path / "audio"
    render(run, audio, "training", config.clips)
    data = replace(config.data, path=str(audio))
    fitted = run.stage("fit", fit.main, data=data, model=config.model | {"keys": str(keys)})
    if config.prior:
        return fitted.metrics | add_prior(run, fitted.path, config.prior)
    if run.leads:
        checkpoint.save(checkpoint.load(fitted.path), run.folder.model)
    return fitted.metrics
