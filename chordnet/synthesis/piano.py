"""The pianist, over a bass player: chords that are struck, or broken."""

from collections.abc import Sequence

from chordnet.synthesis.figures import ACCENT, PUSH, Passage
from chordnet.synthesis.voice_leading import lead_voices
from chordnet.theory.chord import Chord
from chordnet.theory.notes import CHORD_PART, Note
from chordnet.theory.pitch import pitch_class

_VELOCITIES = {ACCENT: 66, PUSH: 68}
_SOFT = 57
_LOWEST_CLEAR = 48
# A broken chord starts with its top note, over the bass, and then rises from its lowest.
_BROKEN_ORDER = (-1, 0, 1, 2, -1, 2, 1, 2)


def _without_root(hand: Sequence[int], chord: Chord) -> list[int]:
    """Leave the root to the bass, if three other notes remain."""
    others = [note for note in hand if note % 12 != pitch_class(chord.root)]
    return others if chord.bass == "1" and len({note % 12 for note in others}) >= 3 else list(hand)


def _hands(passages: Sequence[Passage]) -> list[list[int]]:
    chords = [passage.chord for passage in passages]
    return [_without_root(voicing[1:], chord) for chord, voicing in zip(chords, lead_voices(chords, 5))]


def struck(passages: Sequence[Passage]) -> list[Note]:
    """``X`` and ``>`` are louder than ``x``."""
    return [
        Note(float(start), float(end), pitch, _VELOCITIES.get(sign, _SOFT), CHORD_PART)
        for passage, hand in zip(passages, _hands(passages))
        for start, end, sign in passage.strikes
        for pitch in hand
    ]


def _opened(hand: list[int], chord: Chord) -> list[int]:
    """Give a hand of three notes a fourth, well below them: the root or the fifth. Where that is muddy, go above."""
    if len(hand) > 3:
        return hand
    root = pitch_class(chord.root)
    steady = {root, (root + 7) % 12} & chord.pitch_classes or chord.pitch_classes
    below = next(note for note in range(hand[0] - 3, 0, -1) if note % 12 in steady)
    return [below, *hand] if below >= _LOWEST_CLEAR else [*hand, hand[0] + 12]


def _broken_chord(passage: Passage, hand: list[int]) -> list[Note]:
    """Each note rings until it is struck again. Any that there is no time for sound with the first."""
    onsets = []
    place = 0
    for start, _, sign in passage.strikes:
        if sign == ACCENT:
            place = 0
        pitch = hand[_BROKEN_ORDER[place % len(_BROKEN_ORDER)] % len(hand)]
        onsets.append((start, pitch, _SOFT + 5 if place == 0 else _SOFT - 4))
        place += 1
    unplayed = sorted(set(hand) - {pitch for _, pitch, _ in onsets})
    onsets = [(passage.strikes[0].start, pitch, _SOFT) for pitch in unplayed] + onsets
    notes = []
    rings_until = dict.fromkeys(hand, passage.end)
    for start, pitch, velocity in reversed(onsets):
        notes.append(Note(float(start), float(rings_until[pitch]), pitch, velocity, CHORD_PART))
        rings_until[pitch] = start
    return notes


def broken(passages: Sequence[Passage]) -> list[Note]:
    """Play a note to each strike, and start again at each ``X`` and each new chord."""
    notes = []
    for passage, hand in zip(passages, _hands(passages)):
        notes += _broken_chord(passage, _opened(hand, passage.chord))
    return notes
