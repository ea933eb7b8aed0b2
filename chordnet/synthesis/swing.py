"""Playing pairs of eighth notes long and short."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from chordnet.synthesis.timeline import SIX_EIGHT, Timeline
from chordnet.theory.notes import SWING_DELAY, SWING_GRID, TICKS, Note


def _plain_beats(timeline: Timeline) -> Iterator[Fraction]:
    """Yield the start of each beat that divides in two. Those of a pickup are counted back from the bar line."""
    first = timeline.counts[0]
    if first.metre != SIX_EIGHT:
        yield from (first.start - back for back in range(1, int(first.start) + 2))
    for count in timeline.counts:
        if count.metre != SIX_EIGHT:
            yield from (count.start + beat for beat in range(int(count.end - count.start)))


def swung(notes: Sequence[Note], timeline: Timeline) -> list[Note]:
    """Delay the second eighth of each beat, unless the notes divide that beat in some other way too."""
    times = {round(time * TICKS) for note in notes for time in (note.start, note.end) if time}
    off_beats = set()
    for beat in _plain_beats(timeline):
        start = round(beat * TICKS)
        middle = start + TICKS // 2
        if middle % SWING_GRID == 0 and times.intersection(range(start + 1, start + TICKS)) == {middle}:
            off_beats.add(middle)

    def delayed(time: float) -> float:
        return time + SWING_DELAY / TICKS if round(time * TICKS) in off_beats else time

    return [note._replace(start=delayed(note.start), end=delayed(note.end)) for note in notes]
