"""From a recording's chords and beats to a lead sheet."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid, beats_in_bar
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.form_finding import folded
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.progression import Bar, Held, Metre, Progression, check_size, check_tempo, merged

_SURE_OF_PICKUP = 0.5
_LONGEST_BEAT = 4.0  # Seconds.


class TimedBar(NamedTuple):
    """``times`` has the second of each beat, and then that of the bar's end."""

    times: tuple[float, ...]
    chords: tuple[Chord, ...]  # One for each beat.

    def held(self, metre: Metre) -> Bar:
        return merged(Held(chord, metre.pulse) for chord in self.chords)


def _evenly(start: float, end: float, period: float) -> list[float]:
    """Return the beats from the start up to the end, as near as may be to this far apart."""
    return np.linspace(start, end, round((end - start) / period), endpoint=False).tolist()


def _through_pauses(grid: BeatGrid, period: float) -> BeatGrid:
    """Keep counting between one song and the next."""
    beats = list(grid.beats)
    downbeats = list(grid.downbeats)
    for last, following in pairwise(grid.beats):
        if following - last > max(_LONGEST_BEAT, 2 * period):
            counted = _evenly(last, following, period)[1:]
            beats += counted
            downbeats += counted[:: beats_in_bar(grid.metre)] if grid.downbeats else []
    return BeatGrid(tuple(sorted(beats)), tuple(sorted(downbeats)), grid.metre)


def whole_bars(annotation: Annotation) -> list[TimedBar]:
    """Return bars that cover all the recording. The first is short if the recording does not start on a downbeat."""
    grid = annotation.grid
    if grid is None:
        raise ChordnetError("no beat could be found, so there are no bars; give the tempo with --bpm")
    check_tempo(grid.tempo)
    period = 60 / grid.tempo
    check_size(1 + int(max(annotation.end, grid.beats[-1]) / period / beats_in_bar(grid.metre)))
    grid = _through_pauses(grid, period)
    before = _evenly(0, grid.beats[0], period)
    times = [*before, *grid.beats[:-1], *_evenly(grid.beats[-1], max(annotation.end, grid.beats[-1]), period)]
    times.append(max(annotation.end, grid.beats[-1]))
    length = beats_in_bar(grid.metre)
    marked = [len(before) + start for start in grid.bar_starts or [0]]
    beats = len(times) - 1
    starts = sorted({0, *range(marked[0], 0, -length), *marked, *range(marked[-1], beats, length), beats})
    known = [*(segment.chord or NO_CHORD for segment in annotation), NO_CHORD]
    chords = [known[index] for index in annotation.indices((np.array(times[:-1]) + times[1:]) / 2)]
    return [TimedBar(tuple(times[start : stop + 1]), tuple(chords[start:stop])) for start, stop in pairwise(starts)]


def _with_true_start(bars: list[TimedBar], annotation: Annotation, length: int) -> list[TimedBar]:
    """A pickup is half a bar at most, and needs a chord of its own. More than that is a first bar, begun late."""
    first, *rest = bars
    entry = next(beat for beat, chord in enumerate(first.chords) if chord)
    sounding = TimedBar(first.times[entry:], first.chords[entry:])
    if not rest or 2 * len(sounding.chords) > length:
        missing = max(0, length - len(first.chords))
        chords = sounding.chords[:1] * (missing + entry) + sounding.chords
        return [TimedBar(first.times[:1] * missing + first.times, chords), *rest]
    segment: Segment = annotation.segments[annotation.indices(np.array([np.mean(sounding.times[:2])]))[0]]
    is_doubtful = segment.confidence is not None and segment.confidence < _SURE_OF_PICKUP
    if is_doubtful or set(sounding.chords) == {rest[0].chords[0]}:
        return rest
    return [sounding, *rest]


def _with_true_end(bars: list[TimedBar], length: int) -> list[TimedBar]:
    """A chord that only rings over the last bar line does not make another bar. Otherwise it fills the last one."""
    *rest, last = bars
    sounding = last.chords[: 1 + max(beat for beat, chord in enumerate(last.chords) if chord)]
    if rest and 2 * len(sounding) <= length and set(sounding) == {rest[-1].chords[-1]}:
        return rest
    missing = max(0, length - len(last.chords))
    period = (last.times[-1] - last.times[0]) / len(last.chords)
    times = last.times + tuple(last.times[-1] + period * (beat + 1) for beat in range(missing))
    return [*rest, TimedBar(times, sounding + sounding[-1:] * (len(times) - 1 - len(sounding)))]


def timed_bars(annotation: Annotation) -> list[TimedBar]:
    """Return the bars as played: from the first chord, or a bar before the first downbeat, to the last chord."""
    bars = whole_bars(annotation)
    assert annotation.grid is not None
    length = beats_in_bar(annotation.grid.metre)
    first_downbeat = (annotation.downbeats or annotation.beats)[0]
    lead_in = sum(bar.times[-1] <= first_downbeat for bar in bars)
    sounding = [number for number, bar in enumerate(bars) if any(bar.chords) and number >= lead_in - 1]
    if not sounding:
        raise ChordnetError("there are no chords")
    return _with_true_end(_with_true_start(bars[sounding[0] : sounding[-1] + 1], annotation, length), length)


def as_played(bars: list[TimedBar], annotation: Annotation) -> LeadSheet:
    grid: BeatGrid = annotation.grid  # type: ignore[assignment]
    held = tuple(bar.held(grid.metre) for bar in bars)
    tempo = round(grid.tempo * grid.metre.pulse)
    return LeadSheet.of(Progression(held, annotation.key, grid.metre, annotation.title, tempo))


def chart(annotation: Annotation) -> LeadSheet:
    """Return what ``recognize`` heard as a lead sheet, with its sections marked and its repeats folded.

    Several ``songs`` come one after another. For a sheet each, call this on each of them.
    """
    if len(annotation.songs) == 1:
        (annotation,) = annotation.songs
    sheet = as_played(timed_bars(annotation), annotation)
    return replace(sheet, measures=folded(sheet.measures, sheet.has_pickup))
