"""Chords from notes. Block chords are named as they stand; a performance is decoded, a beat at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.recognition.crf import Crf
from chordnet.recognition.recogniser import to_annotation
from chordnet.theory import timing
from chordnet.theory.annotation import Annotation
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key, infer_key
from chordnet.theory.notation import parse_chord
from chordnet.theory.notes import END, Note, Score
from chordnet.theory.progression import Progression, into_bars
from chordnet.theory.voicing import name_notes

CHANNELS = 22
Changes = list[tuple[Fraction, Chord]]


def beat_edges(score: Score) -> list[Fraction]:
    """Return the times of the beats, which begin again at each change of metre."""
    edges = [Fraction(0)]
    for length in score.bar_lengths(score.end - 0.05):
        pulse, line = score.metre.pulse, edges[-1]
        edges += [line + min(length, (beat + 1) * pulse) for beat in range(ceil(length / pulse))]
    return edges


def features(notes: Sequence[Note], edges: Sequence[Fraction] | np.ndarray) -> Float[Tensor, "beat channel 12"]:
    """Describe each half of each beat: what is held, pedalled and struck, in which register, and how loudly."""
    halves = np.interp(np.arange(2 * len(edges) - 1) / 2, np.arange(len(edges)), np.array(edges, float))
    planes = np.zeros((4, len(halves) - 1, 132), np.float32)
    # Players are early as often as late, so the grid moves back a little to catch them.
    times = np.array([(n.start, n.end, n.end + min(n.pedal, 8)) for n in notes]).reshape(-1, 3) + 0.06
    for note, (start, end, lifted) in zip(notes, np.interp(times, halves, np.arange(len(halves))).tolist()):
        cells = np.arange(int(start), min(planes.shape[1], int(lifted) + 1))
        for plane, stop in enumerate((end, lifted)):
            share = (np.minimum(stop, cells + 1) - np.maximum(start, cells) - 0.15).clip(0)
            planes[plane, cells, note.pitch] = np.maximum(planes[plane, cells, note.pitch], share)
        planes[2, cells[:1], note.pitch] = 1
        planes[3, cells[: 1 + int(end - 0.15) - int(start)], note.pitch] = note.velocity
    held, pedalled, struck, velocity = planes
    pitches, sounding = np.arange(132), (held > 0) | (struck > 0)
    depth = 1 / (1 + np.exp((pitches - 54) / 4, dtype=np.float32))
    lowest, lowest_struck = ((mask.cumsum(1) == 1) & mask for mask in (sounding | (pedalled > 0), struck > 0))
    highest = (sounding[:, ::-1].cumsum(1) == 1)[:, ::-1] & sounding
    # A tune is mostly high and loud, so what is neither says most about the chord.
    middle = 1 / (1 + np.exp((pitches - 68) / 3, dtype=np.float32))
    usual = np.median([note.velocity for note in notes] or [0])
    soft = (velocity > 0) / (1 + np.exp((velocity - usual) / 6))
    low = [sounding * depth, lowest * (0.3 + depth), lowest_struck * depth]
    inner = [sounding * middle, struck * ~highest, soft]
    stacked = np.stack([held, pedalled, struck, highest, *low, *inner], 1, dtype=np.float32)
    folded = torch.from_numpy(np.log1p(2 * stacked.reshape(-1, CHANNELS - 2, 11, 12).sum(2)))
    # Two more channels: the scale in use round about, and the span of the music, lest a rest be taken for silence.
    scale = torch.nn.functional.avg_pool1d(folded[:, 1].T, 49, 1, 24).T
    playing = folded.flatten(1).any(1)
    within = (playing.cummax(0)[0] & playing.flip(0).cummax(0)[0].flip(0))[:, None].float()
    context = [within * 2 * torch.nn.functional.normalize(scale.sqrt()), within.expand(-1, 12)]
    return torch.cat([folded, torch.stack(context, 1)], 1)


def _sounding(score: Score) -> Callable[[float], list[int]]:
    starts, ends, pitches = np.array([note[:3] for note in score.notes]).reshape(-1, 3).T
    return lambda beat: pitches[(starts <= beat) & (beat < ends)].astype(int).tolist()


def _named(score: Score) -> Changes | None:
    """Return the chord names that the file carries, if it is one of ours and its notes still agree with them."""
    if not score.texts or score.texts[-1][1] != END:
        return None
    try:
        changes = [(at.limit_denominator(480), parse_chord(text)) for at, text in score.texts[:-1]]
    except ChordnetError:
        return None
    sounding = _sounding(replace(score, notes=tuple(note for note in score.notes if note.part < 2)))
    heard = [{pitch % 12 for pitch in sounding(float(at) + 0.001)} for at, _ in changes]
    return (
        changes
        if all(own <= chord.pitch_classes and bool(own) == bool(chord) for own, (_, chord) in zip(heard, changes))
        else None
    )


def _blocks(score: Score) -> Changes | None:
    """Return the voicings, if the notes are chords that are struck together and then held, as the paper's were."""
    struck: dict[int, set[int]] = {}
    for note in score.notes:
        struck.setdefault(round(2 * note.start), set()).add(note.pitch)
    times, sounding = sorted(struck), _sounding(score)
    if (
        sum(len(pitches) >= 3 for pitches in struck.values()) < 0.9 * len(struck)
        or np.median(np.diff([*times, 2 * score.end])) < 1.6
    ):
        return None
    changes = [(Fraction(time, 2), name_notes({*sounding(time / 2 + 0.25), *struck[time]})) for time in times]
    # A silence of a whole bar is a rest; anything shorter is just a lifted hand.
    rests = [Fraction(round(note.end)) for note in score.notes]
    rests = [
        at
        for at in set(rests)
        if at < score.end - 1 and not any(sounding(float(at) + half / 2 + 0.25) for half in range(7))
    ]
    return sorted([*changes, *((at, NO_CHORD) for at in rests)], key=lambda change: change[0])


@torch.no_grad()
def _decoded(score: Score, model: Crf, vocabulary: str) -> tuple[Annotation, list[Fraction]]:
    """Return segments whose times are numbers of beats, and where those beats are."""
    if not score.notes:
        raise ChordnetError("there are no pitched notes")
    edges = beat_edges(score)
    decoded = model.decode(features(score.notes, edges).to(model.switch.device), vocabulary)
    return to_annotation(decoded, range(len(edges)), vocabulary), edges


def _key(score: Score, chords: Sequence[tuple[Chord, float]]) -> Key:
    """Programs write C major by default, and the relative major for a minor key, so a signature is only a hint."""
    inferred = infer_key(chords)
    if not score.key or (score.key == Key() and inferred.signature):
        return inferred
    relative = Key(score.key.signature + 3, True)
    return relative if inferred.minor and (inferred.signature - score.key.signature) % 12 == 0 else score.key


def annotation_of(score: Score, model: Crf, vocabulary: str | None = None) -> Annotation:
    """Return the chords of a performance in seconds."""
    found, edges = _decoded(score, model, vocabulary or "full")
    key, seconds = (
        _key(score, [(s.chord, s.end - s.start) for s in found if s.chord]),
        score.seconds(np.array(edges, float)).tolist(),
    )
    segments = (
        s._replace(start=seconds[int(s.start)], end=seconds[int(s.end)], chord=s.chord and key.spell(s.chord))
        for s in found
    )
    return Annotation(tuple(segments), key, score.title)


def progression_of(score: Score, model: Callable[[], Crf]) -> Progression:
    """Return the chords in the file's own bars. ``model`` is called for only if the file needs decoding."""
    tempo = score.tempos[0][1] if score.tempos else None
    if named := _named(score):
        lengths = score.bar_lengths(float(score.texts[-1][0]) - 0.01)
        return Progression(into_bars(named, lengths), score.key, score.metre, score.title, tempo)
    changes = _blocks(score) if score.notes else None
    if not changes:
        found, edges = _decoded(score, model(), "full")
        changes = [(edges[int(s.start)], s.chord or NO_CHORD) for s in found]
    lengths = score.bar_lengths(score.end - 0.25)
    if len(set(lengths)) == 1:  # A file has no way to mark a pickup, short of a change of metre.
        lengths = timing.bar_lengths(
            Fraction(score.end - 0.25), score.metre, timing.pickup([at for at, _ in changes], score.metre)
        )
    bars = into_bars(changes, lengths or [score.metre.beats])
    key = _key(score, [(held.chord, float(held.beats)) for bar in bars for held in bar])
    return Progression(bars, key, score.metre, score.title, tempo).mapped(key.spell)
