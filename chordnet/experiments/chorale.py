"""The recipe of the chorale model. It learns from Bach's own voices, whose fermatas say where his phrases end.

Only the moves that the model allows are learnt from, which makes the loss convex.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import ClassVar, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from chordnet import checkpoint
from chordnet.corpora import chorales
from chordnet.corpora.chorales import Beat, Chorale
from chordnet.errors import ChordnetError
from chordnet.evaluation import infill
from chordnet.models import Vocabulary
from chordnet.models.four_parts import FourParts
from chordnet.models.four_parts_features import Mode
from chordnet.models.four_parts_phrases import Place, phrase_places
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.part_writing import Quality, harmony_of, is_well_voiced, named
from chordnet.theory.pitch import pitch_class, respell
from chordnet.training.processes import say
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config, at_least
from chordnet.training.targets import build_model

Notes = tuple[int, ...]
_RATE = 0.15
_IMAGINED_COUNT = 0.5  # Of each chord, so that none has a frequency of 0.
_IDLE_DATA = ("path", "metre", "bars", "hop", "only_bars", "min_count", "validation")


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (*NO_TRAINER, "start_from", *(f"data.{name}" for name in _IDLE_DATA))

    steps: int = 40
    decay: float = 8.0  # The precision of the Gaussian prior on each weight.

    def check(self) -> None:
        super().check()
        at_least(1, "", self, "steps")
        at_least(0, "", self, "decay")
        if self.data.name != "chorales" or self.model["kind"] != "four_parts":
            raise ChordnetError("this recipe fits model=four_parts to data=chorales; for others, leave out experiment=")


class Sung(NamedTuple):
    """A beat as the model learns it. It has no notes where the voices make no good voicing."""

    notes: Notes
    in_bar: Place
    in_phrase: Place


def _voicing(beat: Beat) -> Notes:
    """Return the beat's chord, after any suspension or passing note that resolves within the beat."""
    on_beat, later = sorted(beat.notes), sorted(beat.later_notes)
    harmony = harmony_of(on_beat) if on_beat else None
    notes = later if harmony is None or harmony.quality in (Quality.SUSPENDED, Quality.MAJOR_SEVENTH) else on_beat
    if len(notes) > 1 and notes[0] == notes[1]:  # The bass drops an octave from its unison with the tenor.
        notes[0] -= 12
    return tuple(notes) if is_well_voiced(notes) else ()


def _places_in_phrases(beats: Sequence[Beat]) -> list[Place]:
    places: list[Place] = []
    end = 0
    for has_fermata, run in groupby(beats, lambda beat: beat.has_fermata):
        length = len(list(run))
        end += length
        is_last = end == len(beats)
        if has_fermata or is_last:
            in_bar = [beat.in_bar for beat in beats[len(places) : end]]
            places += phrase_places(in_bar, length if has_fermata else 1, is_last)
    return places


def reduced(chorale: Chorale) -> list[Sung]:
    """Return the chorale in C, a voicing to a beat."""
    semitones = respell(pitch_class(-chorale.tune.progression.tonality.tonic), -6)
    return [
        Sung(tuple(note + semitones for note in _voicing(beat)), Place(beat.in_bar), in_phrase)
        for beat, in_phrase in zip(chorale.beats, _places_in_phrases(chorale.beats), strict=True)
    ]


def vocabulary_of(pieces: Sequence[Chorale]) -> Vocabulary:
    voicings = {beat.notes for piece in pieces for beat in reduced(piece) if beat.notes}
    return Vocabulary([NO_CHORD, *map(named, sorted(voicings))])


def _in_modes(pieces: Sequence[Chorale]) -> Iterator[tuple[Mode, list[Sung]]]:
    """Yield each piece twice: with its mode, and without."""
    for piece in pieces:
        beats = reduced(piece)
        yield Mode.of(piece.tune.progression.tonality.minor), beats
        yield Mode.UNKNOWN, beats


def count_chords(vocabulary: Vocabulary, pieces: Sequence[Chorale]) -> Float[Tensor, "mode chord"]:
    index_of = {chord.notes: index for index, chord in enumerate(vocabulary)}
    counts = torch.zeros(len(Mode), len(vocabulary))
    for mode, beats in _in_modes(pieces):
        indices = torch.tensor([index_of[beat.notes] for beat in beats if beat.notes], dtype=torch.long)
        counts[mode] += indices.bincount(minlength=len(vocabulary))
    return counts


def count_moves(model: FourParts, pieces: Sequence[Chorale]) -> Float[Tensor, "mode place move"]:
    """Count each allowed move at its place in the bar, and at its place in the phrase."""
    row_of = {tuple(notes): row for row, notes in enumerate(model.voicings.notes.tolist())}
    move_of = {rows: move for move, rows in enumerate(zip(model.sources.tolist(), model.targets.tolist()))}
    counts = torch.zeros(len(Mode), len(Place), len(move_of))
    for mode, beats in _in_modes(pieces):
        for before, after in pairwise(beats):
            move = move_of.get((row_of.get(before.notes), row_of.get(after.notes)))
            if move is not None:
                counts[mode, [after.in_bar, after.in_phrase], move] += 1
    return counts


def _nll(model: FourParts, counts: Float[Tensor, "mode place move"], mode: Mode) -> Tensor:
    return -(counts[mode] * model.log_moves(mode)).sum()


def fit(model: FourParts, counts: Float[Tensor, "mode place move"], steps: int, decay: float) -> None:
    weights = [*model.voicing_scores.parameters(), *model.move_scores.parameters()]
    optimiser = torch.optim.Adam(weights, _RATE, betas=(0.8, 0.99), weight_decay=decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        optimiser.zero_grad()
        for mode in Mode:
            _nll(model, counts, mode).backward()
        optimiser.step()
        schedule.step()


@torch.no_grad()
def move_nll(model: FourParts, counts: Float[Tensor, "mode place move"]) -> float:
    return float(sum(_nll(model, counts, mode) for mode in Mode) / counts.sum())


def main(run: Run) -> Metrics:
    config = run.config
    pieces = chorales.sung()
    train = [piece for piece in pieces if piece.tune.split == "train"][: config.data.tunes]
    validation = [piece for piece in pieces if piece.tune.split == "validation"]
    from_data = {"vocabulary": vocabulary_of(train), "slots_per_bar": config.data.slots_per_bar}
    model = build_model(config.model | from_data)
    say(f"{len(train)} chorales to train on, {len(model.vocabulary)} chords, {len(model.sources)} allowed moves")
    run.begin()
    model.frequency_logits.data = (count_chords(model.vocabulary, train) + _IMAGINED_COUNT).log()
    counts = count_moves(model, train)
    fit(model, counts, config.steps, config.decay)
    if run.leads:
        checkpoint.save(model, run.folder.model)
    held_out = infill.last_slots(model, [piece.tune for piece in validation])
    return {
        "split": "validation",
        **infill.score(model, held_out).means(),
        "move_nll": move_nll(model, count_moves(model, validation)),
        "train_move_nll": move_nll(model, counts),
        "train_tunes": len(train),
        "validation_tunes": len(validation),
    }
