"""The paper's other claim: that the tree generates proper endings and smooth voice leading, and the HMM does not."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from chordnet.corpora.corpus import Tune
from chordnet.errors import ChordnetError
from chordnet.evaluation import style
from chordnet.progression.voice_leading import lead_voices
from chordnet.theory.chord import Chord
from chordnet.training.progression import ProgressionTask
from chordnet.training.run import Run, plain
from chordnet.training.tunes import Tunes, started


def _performed(tunes: Tunes, chosen: Sequence[Tune], rng: random.Random) -> list[list[Chord]]:
    """Voice each excerpt that ends on the tonic as a player would: smoothly, from any inversion."""
    rows = [tunes.excerpts_of(tune)[0] for tune in chosen if tune.ends_on_tonic]
    if not rows:
        raise ChordnetError("too few tunes end on the tonic")
    plain_rows = [[chord if chord.notes else chord.simplified() for chord in row] for row in rows]
    return [[replace(chord, notes=notes) for chord, notes in zip(row, lead_voices(row, rng=rng))] for row in plain_rows]


def _figures(name: str, rows: Sequence[Sequence[Chord]]) -> dict[str, Any]:
    share = style.ends_on_tonic(rows)
    return {
        "source": name,
        "ends_on_tonic": share,
        "standard_error": math.sqrt(share * (1 - share) / len(rows)),
        "semitones_per_voice": style.voice_movement(rows),
    }


def main(run: Run) -> dict[str, Any]:
    config, rng = run.config, random.Random(run.config.seed)
    tunes = Tunes.select(config.data, config.seed)
    train, validation = _performed(tunes, tunes.train, rng), _performed(tunes, tunes.validation, rng)
    vocabulary, tree = tunes.vocabulary(train), plain(config.model)
    hmm = {name: tree[name] for name in ("states", "prior", "emission_prior", "substitution")} | {"kind": "hmm"}
    rows, held_out = vocabulary.encode(train), vocabulary.encode(validation)
    table = [_figures("training tunes", train)]
    for name, settings in {"tree": tree, "untied_tree": tree | {"tied": False}, "hmm": hmm}.items():
        task = ProgressionTask(
            started(tunes.build(settings, vocabulary), rows), rows, held_out, torch.zeros(len(rows)), config
        )
        model = run.fit(task, run.folder / name)
        table.append(_figures(name, model.sample(max(map(len, train)), config.samples, config.seed)))
    return {"table": table, "tunes": len(train), "voicings": len(vocabulary)}
