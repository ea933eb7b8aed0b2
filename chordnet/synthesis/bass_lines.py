"""The bass player: roots and fifths, or a walking line.

In a figure, ``X`` is the chord's bass note. Every chord starts on that, whatever the figure says.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product

from chordnet.synthesis.figures import ACCENT, Passage, Strike
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.notes import BASS_PART, Note
from chordnet.theory.pitch import pitch_class, respell

_LEAD_IN = "p"
_RANGE = range(28, 51)  # From the open E string to the D below middle C.
_LOWEST_ROOT = 33
_CENTRE = 39
# How much a walking line dislikes a move of so many semitones.
_MOVE_COSTS = {0: 6.0, 1: 0.0, 2: 0.0, 3: 0.5, 4: 0.6, 5: 1.2, 7: 1.6, 12: 3.0}
_AWKWARD_MOVE = 5.0


def _note(strike: Strike, pitch: int) -> Note:
    velocity = {ACCENT: 88, _LEAD_IN: 68}.get(strike.sign, 80)
    return Note(float(strike.start), float(strike.end), pitch, velocity, BASS_PART)


def _root(chord: Chord) -> int:
    return respell(pitch_class(chord.bass_pitch), _LOWEST_ROOT)


def _alternate(chord: Chord, following: Chord | None) -> int:
    """Return the fifth, or the third if the next chord starts on the fifth. The bass of a slash chord stays."""
    root = _root(chord)
    if chord.bass != "1":
        return root
    fifths = [respell(root + interval, max(_RANGE.start, root - 6)) for interval in (7, 6, 8)]
    thirds = [root + 4, root + 3]
    taken = _root(following) % 12 if following else None
    return next((note for note in fifths + thirds if note % 12 in chord.pitch_classes - {taken}), root)


def root_and_fifth(passages: Sequence[Passage], key: Key) -> list[Note]:
    """``x`` changes between root and fifth, and ``p`` leads in with the pitch of the note after it."""
    line: list[tuple[Strike, int]] = []
    for passage, following in zip(passages, [*(later.chord for later in passages[1:]), None]):
        root = pitch = _root(passage.chord)
        first, *others = passage.strikes
        line.append((first._replace(sign=ACCENT), root))
        for strike in others:
            if strike.sign == ACCENT:
                pitch = root
            elif strike.sign != _LEAD_IN:
                is_last = strike == others[-1]
                pitch = _alternate(passage.chord, following if is_last else None) if pitch == root else root
            line.append((strike, pitch))
    notes = []
    for (strike, pitch), (next_strike, next_pitch) in zip(line, [*line[1:], *line[-1:]]):
        leads_in = strike.sign == _LEAD_IN and strike.end == next_strike.start
        notes.append(_note(strike, next_pitch if leads_in else pitch))
    return notes


def _passing_tones(chord: Chord, key: Key) -> set[int]:
    """Return the second, fourth and sixth above the root, but for any that the key or the chord has otherwise."""
    scale = {pitch_class(key.signature + fifths) for fifths in range(-1, 6)}
    root = pitch_class(chord.root)
    contradictions = {2: 1, 5: 6 if 7 in chord.intervals else None, 9: 8}
    tones = {(root + step) % 12 for step, altered in contradictions.items() if altered not in chord.intervals}
    return tones & scale if root in scale else tones


def _awkwardness(line: Sequence[int], chord: Chord) -> float:
    """Judge a walk, whose last note is the first of the next. It should step, keep its way, and spell the chord."""
    moves = [after - before for before, after in pairwise(line)]
    cost = sum(_MOVE_COSTS.get(abs(move), _AWKWARD_MOVE) for move in moves)
    cost += 0.4 * sum(first * second < 0 for first, second in pairwise(moves))
    cost += 1.5 * (len(line) - len(set(line)))
    for note, (into, out_of) in zip(line[1:], pairwise(moves)):
        if note % 12 not in chord.pitch_classes:
            cost += 0.3 + 3 * (abs(out_of) > 2) + 0.5 * (abs(into) > 2)
    if len(line) > 3 and line[2] % 12 not in chord.pitch_classes:
        cost += 0.8
    is_approached = abs(moves[-1]) in (1, 2) or moves[-1] in (5, -7)
    return cost + 1.5 * (not is_approached) + 0.15 * abs(line[-1] - _CENTRE)


@lru_cache(maxsize=4096)
def _walks(chord: Chord, key: Key, first: int, beats: int, goals: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the good ways to walk for so many beats, each with the note that it arrives on, the best first."""
    tones = chord.pitch_classes | _passing_tones(chord, key)
    within_reach = [note for note in _RANGE if note % 12 in tones and abs(note - first) <= 9]
    costs = {}
    for goal in goals:
        chromatic = [note for note in (goal - 1, goal + 1) if note in _RANGE and (goal - first) % 12]
        approaches = [note for note in (goal - 2, goal + 2, goal - 5, goal + 7) if note in within_reach]
        choices = [*[within_reach] * (beats - 2), chromatic + approaches or [first]] if beats > 1 else []
        for middle in product(*choices):
            line = (first, *middle, goal)
            costs[line] = _awkwardness(line, chord)
    ranked = sorted(costs, key=costs.__getitem__)
    return [line for line in ranked[:3] if costs[line] <= costs[ranked[0]] + 0.7]


def _octaves(*notes: int) -> tuple[int, ...]:
    return tuple(other for other in _RANGE if any((other - note) % 12 == 0 for note in notes))


def _bars(passage: Passage) -> Iterator[list[Strike]]:
    """Part a chord's strikes at each accent."""
    starts = [place for place, strike in enumerate(passage.strikes) if place == 0 or strike.sign == ACCENT]
    for start, stop in zip(starts, [*starts[1:], len(passage.strikes)]):
        yield passage.strikes[start:stop]


def walking(passages: Sequence[Passage], key: Key) -> list[Note]:
    """Walk to each chord's bass note, and end low. Where a chord goes on, every other bar may start on its fifth."""
    notes: list[Note] = []
    pitch = _root(passages[0].chord)
    walked = 0
    for passage, following in zip(passages, [*passages[1:], passages[-1]]):
        chord = passage.chord
        bars = list(_bars(passage))
        runs_on = following.strikes[0].start == passage.end
        for number, strikes in enumerate(bars, 1):
            if number == len(bars) and runs_on:
                next_root = _root(following.chord)
                goals = (next_root,) if following is passages[-1] else _octaves(next_root)
            elif number % 2:
                goals = _octaves(_root(chord), _alternate(chord, None))
            else:
                goals = _octaves(_root(chord))
            walks = _walks(chord, key, pitch, len(strikes), goals)
            *line, pitch = walks[walked % len(walks)]
            notes += map(_note, strikes, line)
            walked += 1
        if not runs_on:
            pitch = _root(following.chord)
    return notes
