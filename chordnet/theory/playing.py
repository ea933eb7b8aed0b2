"""Playing written bars out: sections in their order, then repeats and jumps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.gap import Cell, Gap
from chordnet.theory.key import Key
from chordnet.theory.measure import Measure
from chordnet.theory.progression import MAX_BARS, Held, check_tempo
from chordnet.theory.repeats import Signs, playing_order, repeats_of

_MOST_IN_A_BAR = 500
_BEATS_TO_A_BAR = 32  # On average,
_SPARE_BEATS = 10_000  # with so many more in all.


class Played(NamedTuple):
    """``order`` has the index of each written bar as it is played. ``bars`` joins those that a sign cuts in two."""

    order: tuple[int, ...]
    bars: tuple[tuple[Held[Cell], ...], ...]


def _sections(measures: Sequence[Measure], order: Sequence[str]) -> list[range]:
    """Return the bars of each section in playing order, after any that come before the first section.

    A section that is defined twice is played from each definition in turn.
    """
    starts = [index for index, measure in enumerate(measures) if measure.section]
    definitions: dict[str, list[range]] = {}
    for start, stop in zip(starts, [*starts[1:], len(measures)]):
        definitions.setdefault(measures[start].section, []).append(range(start, stop))
    sections = [range(starts[0])] if starts and starts[0] else []
    bars = 0
    for name in order:
        if name not in definitions:
            raise ChordnetError(f"the playing order names a section {name!r} that is not there")
        waiting = definitions[name]
        sections.append(waiting.pop(0) if len(waiting) > 1 else waiting[0])
        bars += len(sections[-1])
        if bars > MAX_BARS:
            raise ChordnetError(f"the playing order comes to more than {MAX_BARS:,} bars")
    return sections


def explicit(signs: Sequence[Signs]) -> list[Signs]:
    """Return copies in which every repeat has its opening sign."""
    starts = {repeat.first for repeat in repeats_of(signs)}
    return [replace(bar, opens=index in starts) for index, bar in enumerate(signs)]


def _in_order(measures: Sequence[Measure], order: Sequence[str]) -> tuple[list[int], list[Signs]]:
    """A repeat with no opening sign goes back no further than its section."""
    if not order:
        return list(range(len(measures))), [measure.signs for measure in measures]
    sections = _sections(measures, order)
    signs = [bar for section in sections for bar in explicit([measures[index].signs for index in section])]
    return [index for section in sections for index in section], signs


def _with_keys(measures: Sequence[Measure], order: Sequence[int], first_key: Key) -> Iterator[Measure]:
    """Yield bars in another order, with a change of key wherever that needs one."""
    keys = list(accumulate(measures, lambda key, measure: measure.key or key, initial=first_key))[1:]
    key = first_key
    for index in order:
        yield replace(measures[index], key=None if keys[index] == key else keys[index])
        key = keys[index]


def laid_out(measures: Sequence[Measure], order: Sequence[str], first_key: Key) -> tuple[Measure, ...]:
    indices, signs = _in_order(measures, order)
    return tuple(
        replace(bar, signs=its_signs) for bar, its_signs in zip(_with_keys(measures, indices, first_key), signs)
    )


def written_out(measures: Sequence[Measure], order: Sequence[int], first_key: Key) -> tuple[Measure, ...]:
    """Return the bars as played, with no signs, and each with the verse that is sung that time."""
    result = []
    times_played: Counter[int] = Counter()
    for index, measure in zip(order, _with_keys(measures, order, first_key)):
        verse = verse_sung(measure, times_played[index])
        times_played[index] += 1
        voices = {
            voice: [
                t._replace(syllables=tuple(s._replace(verse=1) for s in t.syllables if s.verse == verse)) for t in tones
            ]
            for voice, tones in measure.voices.items()
        }
        result.append(replace(measure, signs=Signs(double=measure.signs.double or measure.is_short), voices=voices))
    return tuple(result)


def verse_sung(measure: Measure, times_before: int) -> int:
    """A bar is sung to its next verse each time that it comes round."""
    verses = sorted({syllable.verse for tone in measure.tones for syllable in tone.syllables})
    return verses[times_before % len(verses)] if verses else 0


def completes(first: Measure, second: Measure) -> bool:
    """Say whether two short bars are the halves of one."""
    if first.beats + second.beats != second.metre.beats:
        return False
    signed = first.signs.steers or first.signs.double or second.signs.steers or second.section
    return bool(signed or first.voices or second.voices)


def _joined(first: tuple[Held[Cell], ...], second: tuple[Held[Cell], ...]) -> tuple[Held[Cell], ...]:
    if first[-1].chord != second[0].chord:
        return (*first, *second)
    return (*first[:-1], Held(first[-1].chord, first[-1].beats + second[0].beats), *second[1:])


def _check_length(lengths: Sequence[Fraction]) -> None:
    """One bar may be long, as a chant's is. But whatever plays or prints a tune takes a step for each beat."""
    beats = sum(length.numerator // length.denominator for length in lengths)
    if beats > _SPARE_BEATS + _BEATS_TO_A_BAR * len(lengths) or beats > _BEATS_TO_A_BAR * MAX_BARS:
        raise ChordnetError("its bars are too long; look for a wrong length of a note or a chord")


def _check_bars(measures: Sequence[Measure]) -> None:
    for number, measure in enumerate(measures, 1):
        check_tempo(measure.tempo)
        if len(measure.changes) + len(measure.alternatives) + len(measure.texts) > _MOST_IN_A_BAR:
            raise ChordnetError(
                f"bar {number} has more than {_MOST_IN_A_BAR} chords and remarks; are bar lines missing?"
            )
        if measure.alternatives and any(isinstance(other.chord, Gap) for other in measure.alternatives):
            raise ChordnetError(f"bar {number}: a chord in brackets is an alternative, and cannot be a gap")


def play_out(measures: Sequence[Measure], order: Sequence[str] = ()) -> Played:
    _check_bars(measures)
    indices, signs = _in_order(measures, order)
    played = tuple(indices[place] for place in playing_order(signs))
    _check_length([measure.beats for measure in measures])
    _check_length([measures[index].beats for index in played])
    bars: list[tuple[Held[Cell], ...]] = []
    sounding: Cell = NO_CHORD
    unfinished: Measure | None = None
    for index in played:
        measure = measures[index]
        bar = measure.held(sounding)
        if unfinished and completes(unfinished, measure):
            bars[-1] = _joined(bars[-1], bar)
            unfinished = None
        else:
            unfinished = measure if bars and measure.is_short else None  # A pickup stays a bar of its own.
            bars.append(bar)
        sounding = bar[-1].chord
    return Played(played, tuple(bars))
