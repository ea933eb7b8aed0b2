"""The rules of part writing, on textbook cases and against music21."""

import itertools
import random

import pytest

from chordnet.theory import part_writing as rules
from chordnet.theory.part_writing import Moves, Voicings, allowed_moves, is_well_voiced, named


def notes_of(text):
    letters = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
    return [12 * (int(name[-1]) + 1) + letters[name[0]] + name.count("#") - name.count("b") for name in text.split()]


@pytest.mark.parametrize(
    ("text", "symbol"),
    [
        ("C3 G3 E4 C5", "C"),
        ("C3 C4 E4 C5", "C"),
        ("B2 G3 F4 D5", "G7/B"),
        ("F3 C4 D4 A4", "Dm7/F"),
        ("D3 B3 F4 Ab4", "Bdim7/D"),
        ("G2 G3 D4 C5", "Gsus4"),
    ],
)
def test_good_voicings_and_their_names(text, symbol):
    assert is_well_voiced(notes_of(text)) and str(named(notes_of(text))) == symbol


@pytest.mark.parametrize(
    "text",
    [
        "C3 E4 G3 C5",
        "C3 C3 E4 G4",
        "C3 G3 C4 E5",
        "B2 G3 D4 B4",
        "G2 F3 B3 F4",
        "C3 G3 C4 G4",
        "C3 D4 E4 G4",
        "C3 E3 G3",
    ],
)
def test_crossed_gaping_doubled_or_clashing_voicings_are_not_good(text):
    assert not is_well_voiced(notes_of(text))


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        ("G2 G3 D4 B4", "C3 G3 E4 C5", None),
        ("G2 B3 F4 D5", "C3 G3 E4 C5", None),
        ("F3 C4 F4 A4", "G3 D4 G4 B4", rules.consecutives),
        ("G2 D4 G4 B4", "C3 G3 E4 C5", rules.consecutives),
        ("C3 G3 C4 E4", "D3 F3 A3 A4", rules.exposed_perfects),
        ("F3 C4 F4 Ab4", "G2 G3 D4 B4", rules.awkward_intervals),
        ("G2 D4 F4 B4", "C3 E4 G4 C5", rules.unresolved_dissonances),
        ("G2 G3 D4 B4", "C3 G3 E4 G4", rules.unresolved_leading_notes),
        ("F3 F4 A4 D5", "G3 D4 G4 C5", rules.unprepared_dissonances),
        ("G3 C4 E4 C5", "C3 C4 E4 G4", rules.loose_six_fours),
        ("C3 E4 G4 C5", "A2 C#4 A4 E5", rules.false_relations),
    ],
)
def test_each_rule_finds_its_fault_and_no_other(before, after, broken):
    voicings = Voicings.of([notes_of(before), notes_of(after)])
    move = Moves(voicings.at([0]), voicings.at([1]))
    assert [rule for rule in rules.RULES if rule(move)[0]] == ([broken] if broken else [])
    assert ((0, 1) in zip(*allowed_moves(voicings))) == (broken is None)


def test_consecutives_are_those_that_music21_finds():
    voice_leading = pytest.importorskip("music21.voiceLeading")
    pitch = pytest.importorskip("music21.pitch")
    white_keys = [note for note in range(43, 77) if note % 12 in (0, 2, 4, 5, 7, 9, 11)]
    rng = random.Random(0)
    drawn = (sorted(rng.sample(white_keys, 4)) for _ in itertools.count())
    chords = list(itertools.islice(filter(is_well_voiced, drawn), 300))
    before, after = chords[::2], chords[1::2]

    def has_consecutives(first, second):
        for lower, upper in itertools.combinations(range(4), 2):
            notes = first[upper], second[upper], first[lower], second[lower]
            quartet = voice_leading.VoiceLeadingQuartet(*(pitch.Pitch(midi=note).nameWithOctave for note in notes))
            if quartet.parallelFifth() or quartet.parallelUnisonOrOctave():
                return True
        return False

    expected = list(map(has_consecutives, before, after))
    assert 10 < sum(expected) < 140
    assert rules.consecutives(Moves(Voicings.of(before), Voicings.of(after))).tolist() == expected
