"""What a player notices in four-part writing, for comparing samples with real chorales.

Everything is measured on the notes that sound on the beats, and nothing asks the model or its rules.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from chordnet.theory.chord import Chord
from chordnet.theory.part_writing import BASS, RANGES, SOPRANO, VOICES
from chordnet.theory.pitch import pitch_class
from chordnet.theory.voicing import name_notes

Notes = Sequence[int]
_VOICE_NAMES = ("bass", "tenor", "alto", "soprano")
_STEP, _FOURTH = 2, 5
_STALL = 4  # In beats.
_MOTIF = 6  # In beats.


class Piece(NamedTuple):
    """``beats`` hold the voices' notes from the bass up, and ``phrase_ends`` are the beats on which phrases arrive."""

    beats: Sequence[Notes]
    phrase_ends: Sequence[int]
    tonic: int  # A pitch class.

    @property
    def chords(self) -> list[Chord]:
        return [name_notes(notes) for notes in self.beats]

    @property
    def melody(self) -> list[int]:
        return [max(notes) for notes in self.beats if notes]


def has_parallels(before: Notes, after: Notes) -> bool:
    """Say whether two voices move the same way from one fifth or octave to another."""
    for lower, upper in combinations(VOICES, 2):
        interval = abs(before[upper] - before[lower]) % 12
        is_kept = abs(after[upper] - after[lower]) % 12 == interval
        same_way = (after[lower] - before[lower]) * (after[upper] - before[upper]) > 0
        if interval in (0, 7) and is_kept and same_way:
            return True
    return False


def _moves(pieces: Sequence[Piece]) -> Iterator[tuple[Notes, Notes]]:
    """Yield the pairs of neighbouring beats on which all four voices sing, and some note changes."""
    for piece in pieces:
        for before, after in pairwise(piece.beats):
            if len(before) == len(after) == len(VOICES) and before != after:
                yield before, after


def voice_leading(pieces: Sequence[Piece]) -> dict[str, float]:
    """Return shares of the moves, and of the notes for those out of range."""
    moves = list(_moves(pieces))
    figures = {"parallels": fmean(has_parallels(*move) for move in moves)}
    for voice, name in enumerate(_VOICE_NAMES):
        distances = [abs(after[voice] - before[voice]) for before, after in moves]
        figures[f"{name}_leaps"] = fmean(distance > _STEP for distance in distances)
        figures[f"{name}_leaps_over_a_fourth"] = fmean(distance > _FOURTH for distance in distances)
    in_range = [low <= note <= high for _, after in moves for note, (low, high) in zip(after, RANGES)]
    return figures | {"out_of_range": 1 - fmean(in_range)}


def cadence(before: Chord, arrival: Chord, tonic: int) -> str:
    """Name the cadence: authentic, in any key; half, on the dominant; or other."""
    is_triad = arrival.intervals in ({0, 4, 7}, {0, 3, 7})
    if not before or not is_triad or arrival.bass != "1":
        return "other"
    root = pitch_class(arrival.root)
    has_leading_note = (root - 1) % 12 in before.pitch_classes
    falls_a_fifth = pitch_class(before.root - arrival.root) == 7
    if falls_a_fifth and (has_leading_note or before.family == "sus4"):
        return "authentic"
    return "half" if root == (tonic + 7) % 12 and 4 in arrival.intervals else "other"


def phrases(pieces: Sequence[Piece]) -> dict[str, float]:
    """Return the shares of pieces that start and end on the tonic, and of phrases with each kind of cadence."""
    kinds: Counter[str] = Counter()
    for piece in pieces:
        chords = piece.chords
        kinds.update(cadence(chords[end - 1], chords[end], piece.tonic) for end in piece.phrase_ends)
    return {
        "starts_on_tonic": fmean(_is_on_tonic(piece.beats[0], piece.tonic) for piece in pieces),
        "ends_on_tonic": fmean(_is_on_tonic(piece.beats[-1], piece.tonic) for piece in pieces),
        **{f"{kind}_cadences": kinds[kind] / kinds.total() for kind in ("authentic", "half", "other")},
    }


def _is_on_tonic(notes: Notes, tonic: int) -> bool:
    return bool(notes) and notes[BASS] % 12 == pitch_class(name_notes(notes).root) == tonic


def harmonic_rhythm(pieces: Sequence[Piece]) -> dict[str, float]:
    """Return the shares of beats that change the root, and that lie in a stall of a bar or more on one root."""
    runs = [len(list(run)) for piece in pieces for _, run in groupby(chord.root for chord in piece.chords)]
    return {
        "changes_of_root": (len(runs) - len(pieces)) / (sum(runs) - len(pieces)),
        "stalled_beats": sum(run for run in runs if run >= _STALL) / sum(runs),
    }


def _stretches(melody: Sequence[int], length: int) -> list[tuple[int, ...]]:
    return [tuple(melody[start : start + length]) for start in range(len(melody) - length + 1)]


def melodies(pieces: Sequence[Piece]) -> dict[str, float]:
    """Return the soprano's span in semitones, and the shares of its stretches that recur, stick or see-saw."""
    tunes = [piece.melody for piece in pieces]
    bars = [stretch for tune in tunes for stretch in _stretches(tune, _STALL)]
    motifs = [Counter(_stretches(tune, _MOTIF)) for tune in tunes]
    return {
        "melody_span": fmean(max(tune) - min(tune) for tune in tunes),
        "melody_repeated_notes": fmean(before[SOPRANO] == after[SOPRANO] for before, after in _moves(pieces)),
        "melody_stuck_for_a_bar": fmean(len(set(bar)) == 1 for bar in bars),
        "melody_see_saws": fmean(bar[:2] == bar[2:] and bar[0] != bar[1] for bar in bars),
        "melody_recurs": fmean(counts[motif] > 1 for counts in motifs for motif in counts.elements()),
    }


def summarise(pieces: Sequence[Piece]) -> dict[str, float]:
    return voice_leading(pieces) | phrases(pieces) | harmonic_rhythm(pieces) | melodies(pieces)
