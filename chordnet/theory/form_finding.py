"""Finding the sections of bars that are written out in full, and folding their repeats. No chord is changed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from string import ascii_uppercase

import numpy as np

from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.measure import Measure
from chordnet.theory.repeats import Signs
from chordnet.theory.sections import Section

# The lengths that a section may have, each with the share of the bars that it is credited with saving.
_LENGTHS = {8: 1.0, 12: 0.95, 16: 0.85, 4: 0.7, 6: 0.7, 10: 0.75}
_ALIKE = 0.75  # The share of two passages that must agree.
_HEADING = 1.5  # What it costs to start a section, in bars.
_SAMPLES = 4  # Bars are compared at so many moments.
_STRETCH = 320  # Longer recordings hold several songs, and are taken so many bars at a time.


def _agreement(measures: Sequence[Measure]) -> np.ndarray:
    """Return how alike each two bars are, from 0 to 1. Chords on one root count for most of a match."""
    numbers: dict[object, int] = {}
    chords, roots = [], []
    for measure in measures:
        moments = [measure.beats * sample / _SAMPLES for sample in range(_SAMPLES)]
        sounding = [max((c for c in measure.changes if c.at <= at), key=lambda c: c.at).chord for at in moments]
        chords.append([numbers.setdefault(chord, len(numbers)) for chord in sounding])
        roots.append([chord.root % 12 if isinstance(chord, Chord) and chord != NO_CHORD else -1 for chord in sounding])
    same_chord, same_root = ((np.array(rows)[:, None] == np.array(rows)).mean(-1) for rows in (chords, roots))
    return 0.3 * same_chord + 0.7 * same_root


def _best_theme(agreement: np.ndarray, free: np.ndarray) -> tuple[list[int], int] | None:
    """Return where the passage starts whose returns save the most bars, and its length."""
    best = None
    most = 0.0
    after_boundary = np.append(True, ~free[:-1])
    commonness = agreement.sum(1) / agreement.sum(1).max()
    for length, credit in _LENGTHS.items():
        places = len(free) - length + 1
        if places <= length:
            continue
        alike = np.mean([agreement[bar : bar + places, bar : bar + places] for bar in range(length)], 0)
        fits = np.lib.stride_tricks.sliding_window_view(free, length).all(1)
        for first in np.flatnonzero(fits):
            starts = _returns(alike[first] * fits, int(first), length)
            saved = credit * length * (2 * alike[first, starts[1:]] - 1).sum() - _HEADING * (len(starts) - 1)
            # Of the rotations of a loop, the likeliest starts where something else ends, and on the commonest chord.
            saved *= 1 + 0.15 * after_boundary[starts].any() + 0.05 * (first % 4 == 0) + 0.2 * commonness[first]
            if saved > most:
                best, most = (starts, length), saved
    return best


def _returns(alike: np.ndarray, first: int, length: int) -> list[int]:
    """Return this start and those of its later returns, the closest first, such that none overlaps another."""
    starts = [first]
    candidates = first + length + np.flatnonzero(alike[first + length :] >= _ALIKE)
    overlapping: set[int] = set()
    for candidate in candidates[np.argsort(-alike[candidates].round(1), kind="stable")].tolist():
        if candidate not in overlapping:
            starts.append(candidate)
            overlapping.update(range(candidate - length + 1, candidate + length))
    return sorted(starts)


def _themes(measures: Sequence[Measure], offset: int) -> dict[int, int | None]:
    """Return the bar on which each section starts, with that on which its theme first did, if it ever returns."""
    agreement = _agreement(measures)
    free = np.ones(len(measures), bool)
    themes: dict[int, int | None] = {}
    while theme := _best_theme(agreement, free):
        starts, length = theme
        has_two_strains = length == 16 and agreement[starts[0] :, starts[0] + 8 :].diagonal()[:8].mean() < 0.5
        for start in starts:
            for strain in (0, 8) if has_two_strains else (0,):
                themes[offset + start + strain] = offset + starts[0] + strain
            free[start : start + length] = False
    start = 0
    for is_free, run in groupby(free):
        bars = len(list(run))
        if is_free and (bars >= 4 or not start):  # A bar or two more is a tag on the section before.
            themes[offset + start] = None
        start += bars
    return dict(sorted(themes.items()))


def _letter(number: int) -> str:
    return (_letter(number // 26 - 1) if number >= 26 else "") + ascii_uppercase[number % 26]


def sections_in(measures: Sequence[Measure], has_pickup: bool = False) -> list[Section]:
    """Name passages by letter, alike ones alike. There are none if nothing returns."""
    themes: dict[int, int | None] = {}
    for first in range(int(has_pickup), len(measures), _STRETCH):
        themes |= _themes(measures[first : first + _STRETCH], first)
    if all(theme is None for theme in themes.values()):
        return []
    letters: dict[int, str] = {}
    sections: list[Section] = []
    for first, stop in pairwise([*themes, len(measures)]):
        theme = themes[first]
        if theme is None and stop - first < 8 and (not sections or stop == len(measures)):
            name = "Outro" if sections else "Intro"
        else:
            name = letters.setdefault(first if theme is None else theme, _letter(len(letters)))
        sections.append(Section(name, first, stop - first))
    return sections


def _signed(measures: Sequence[Measure], times: int) -> list[Measure]:
    """Return a passage that is played so many times, written as its shortest loop."""
    count = len(measures)
    periods = (period for period in range(2, count) if count % period == 0 and (period >= 4 or count * times >= 8))
    period = next((period for period in periods if measures[period:] == measures[:-period]), count)
    written = [replace(measure, signs=Signs()) for measure in measures[:period]]
    if (times := times * count // period) > 1:
        written[0].signs.opens = True
        written[-1].signs.times = times
    return written


def _with_endings(first: Sequence[Measure], second: Sequence[Measure]) -> list[Measure] | None:
    """Return two passages as one with first and second endings, if they part only near the end."""
    shared = next((bar for bar, (a, b) in enumerate(zip(first, second)) if a != b), min(len(first), len(second)))
    shared = min(shared, len(first) - 1, len(second) - 1)
    if shared < 3 or len(first) - shared > 2 or len(second) - shared > 4:
        return None
    written = [replace(measure, signs=Signs()) for measure in first[:shared]]
    written[0].signs.opens = True
    written += [replace(measure, signs=Signs(endings=frozenset({1}))) for measure in first[shared:]]
    written[-1].signs.times = 2
    return written + [replace(measure, signs=Signs(endings=frozenset({2}))) for measure in second[shared:]]


def folded(measures: Sequence[Measure], has_pickup: bool = False) -> tuple[Measure, ...]:
    """Mark the sections, and write those that follow themselves with repeat signs. It plays as it did."""
    sections = sections_in(measures, has_pickup)
    written = list(measures[: sections[0].first] if sections else measures)
    for name, run in groupby(sections, lambda section: section.name):
        playings = [list(measures[section.first : section.stop]) for section in run]
        passages = [(passage, len(list(same))) for passage, same in groupby(playings)]
        while passages:
            passage, times = passages.pop(0)
            is_pair = times == 1 and bool(passages) and passages[0][1] == 1
            if with_endings := is_pair and _with_endings(passage, passages[0][0]):
                del passages[0]
            section = with_endings or _signed(passage, times)
            section[0].section = name
            written += section
    return tuple(written)
