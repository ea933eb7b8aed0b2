"""The recipe of the model that hears chords in a melody, from OpenEWLD's standards and Nottingham's folk tunes.

At the end ``harmonize`` is scored with it, as it runs by default, on melodies that have only their key signatures.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from chordnet import checkpoint
from chordnet.composing.harmonising import harmonise
from chordnet.corpora.folder import member
from chordnet.corpora.melodies import folk_tunes, standards
from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.evaluation.harmonising import bare_melody, scores
from chordnet.models.melody import GENRES, MelodyEncoder, learning
from chordnet.models.melody.examples import Patchwork, example_of, without_melody
from chordnet.models.melody.learning import Source
from chordnet.models.melody.network import MelodyNetwork
from chordnet.models.protocol import ExactModel
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.styles import slots_in
from chordnet.training import processes
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config, at_least

# The tests harmonise these.
_KEPT_OUT = re.compile(r"(?i)amazing grace|green ?sleeves|what child|happy birthday|twinkle")


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = NO_TRAINER

    networks: int = 10
    steps_alone: int = 400
    steps_through_chains: int = 350
    scored: str = "test"  # Or validation, which is otherwise learnt from.
    tunes: int | None = None  # Use only so many of each split.

    def check(self) -> None:
        super().check()
        at_least(1, "", self, "networks", "steps_alone", "steps_through_chains", "tunes")
        if self.scored not in ("validation", "test"):
            raise ChordnetError(f"scored must be validation or test, not {self.scored!r}")


def sources_of(songs: Sequence[LeadSheet], folk: Sequence[LeadSheet], charts: Sequence[Progression]) -> list[Source]:
    """Some tunes in 4/4 are also cut into beats, as a chorale is."""
    song_examples = [example_of(sheet, slots_in(sheet.metre)) for sheet in songs]
    folk_examples = [example_of(sheet, slots_in(sheet.metre)) for sheet in folk]
    in_four = [sheet for sheet in [*songs, *folk[::3]] if sheet.metre == Metre()]
    patchwork = Patchwork([example for example in song_examples if slots_in(example.metre) == 2])
    return [
        Source(song_examples, rows=5, genre="jazz"),
        Source(folk_examples, rows=9, genre="folk"),
        Source([without_melody(chart) for chart in charts if chart.metre == Metre()], rows=5, prepared=patchwork),
        Source([example_of(sheet, 4) for sheet in in_four], rows=2),
    ]


def _fit(encoder: MelodyEncoder, sources: list[Source], steps: int, chains: Mapping[str, ExactModel], run: Run) -> None:
    run.begin()
    for number, network in enumerate(encoder.networks, 1):
        processes.say(f"network {number} of {len(encoder.networks)}")
        assert isinstance(network, MelodyNetwork)
        learning.fit(network, sources, steps, chains)
    if run.leads:
        checkpoint.save(encoder, run.folder.model)


def _fit_alone(sources: list[Source], run: Run) -> Metrics:
    encoder = MelodyEncoder(run.config.networks)
    real_tunes = [tune for source in sources if source.genre for tune in source.tunes]
    encoder.log_intervals.copy_(learning.log_intervals(real_tunes))
    _fit(encoder, sources, run.config.steps_alone, {}, run)
    return {}


def _fit_through_chains(sources: list[Source], start: Path, run: Run) -> Metrics:
    encoder = checkpoint.load_trainable(start)
    chains = {genre: checkpoint.opened(genre).tempered(encoder.temperature).through_composed() for genre in GENRES}
    _fit(encoder, sources, run.config.steps_through_chains, chains, run)
    return {}


def scored(encoder: MelodyEncoder, sheets: Sequence[LeadSheet]) -> Metrics:
    models = {genre: checkpoint.opened(genre) for genre in GENRES}
    with warnings.catch_warnings(action="ignore", category=ChordnetWarning):
        harmonised = [harmonise(models, encoder, bare_melody(sheet))[0].progression for sheet in sheets]
    return {"tunes": len(sheets), **scores([sheet.progression for sheet in sheets], harmonised)._asdict()}


def main(run: Run) -> Metrics:
    config = run.config
    corpora = {"standards": standards(config.data.path), "folk": folk_tunes(config.data.path)}
    learnt_splits = ["train", "validation"] if config.scored == "test" else ["train"]
    songs, folk = (
        [sheet for name in learnt_splits for sheet in splits[name][: config.tunes] if not _KEPT_OUT.search(sheet.title)]
        for splits in corpora.values()
    )
    charts = open_corpus("irb", member(config.data.path, "irb/iRb*")).split("train")[: config.tunes]
    sources = sources_of(songs, folk, [tune.progression for tune in charts])

    alone = run.stage("alone", partial(_fit_alone, sources))
    through_chains = run.stage("through-chains", partial(_fit_through_chains, sources, alone.path))
    encoder = checkpoint.load(through_chains.path)
    if run.leads:
        checkpoint.save(encoder, run.folder.model)
    return {
        f"{config.scored}_{name}_{figure}": value
        for name, splits in corpora.items()
        for figure, value in scored(encoder, splits[config.scored][: config.tunes]).items()
    }
