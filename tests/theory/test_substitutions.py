"""Substitutes are those of the textbooks, by their usual names."""

import random

import pytest

from chordnet.theory.chord import FAMILY_CHORDS, NO_CHORD, QUALITIES, Chord
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import pitch_class, pitch_name
from chordnet.theory.substitutions import substitutions


def offered(key, place):
    """Return the kind of each substitute for the middle of three chords, in order. A dash is no neighbour."""
    before, chord, after = (None if symbol == "-" else parse_chord(symbol) for symbol in place.split())
    return {str(found.chord): found.kind for found in substitutions(chord, before, after, Key.parse(key))}


@pytest.mark.parametrize(
    ("key", "place", "symbol", "kind", "among_first"),
    [
        ("C", "Dm7 G7 Cmaj7", "Db7", "tritone substitute", 1),
        ("C", "Dm7 G7 Cmaj7", "Bb7", "backdoor dominant", 3),
        ("C", "Dm7 G7 Cmaj7", "Bdim7", "leading-tone diminished", 3),
        ("C", "Dm7 G7 Cmaj7", "G7sus4", "suspended dominant", 4),
        ("C", "Dm7 G7b9/B -", "Db7", "tritone substitute", 1),
        ("C", "Cmaj7 G7 Cmaj7", "Dm7", "related ii", 6),
        ("C", "Dm7 Db7 Cmaj7", "G7", "tritone substitute", 1),
        ("C", "Fm7 Bb7 Cmaj7", "G7", "dominant", 1),
        ("C", "Cmaj7 A7 Dm7", "C#dim7", "leading-tone diminished", 2),
        ("C", "Cmaj7 A7 Dm7", "Am7", "diatonic chord", 3),
        ("C", "Cmaj7 Am7 Dm7", "A7", "secondary dominant", 1),
        ("C", "Cmaj7 Dm7 G7", "D7", "secondary dominant", 2),
        ("C", "Cmaj7 Dm7 G7", "Fmaj7", "subdominant for ii", 2),
        ("C", "Cmaj7 Dm7 G7", "Dm7b5", "borrowed from the minor", 3),
        ("C", "G7 Cmaj7 A7", "Em7", "mediant", 1),
        ("C", "G7 C6 -", "Abmaj7", "deceptive ending", 3),
        ("C", "Cmaj7 C#dim7 Dm7", "A7", "dominant a third below", 1),
        ("C", "Cmaj7 C#dim7 Dm7", "Eb7", "chromatic approach", 3),
        ("C", "Fmaj7 Fm6 Cmaj7", "Bb7", "backdoor dominant", 1),
        ("C", "Bb7 Ebmaj7 Am7", "Cm7", "relative minor", 1),
        ("Eb", "Fm7 Bb7 Ebmaj7", "E7", "tritone substitute", 1),
        ("F#", "G#m7 C#7 F#maj7", "E#dim7", "leading-tone diminished", 3),
        ("F", "F7 Bb7 F7", "Bdim7", "passing diminished", 1),
        ("Cm", "Dm7b5 G7 Cm7", "Db7", "tritone substitute", 1),
        ("Cm", "Cm7 Dm7b5 G7", "Fm7", "subdominant for ii", 2),
        ("Cm", "G7 Cm6 Fm7", "Ebmaj7", "relative major", 2),
        ("C", "- C F", "Am", "relative minor", 1),
        ("C", "- C F", "C7", "secondary dominant", 3),
        ("C", "Am F C", "Fm", "borrowed from the minor", 2),
        ("C", "F G C", "Gsus4", "suspended dominant", 2),
        ("C", "F G C", "Bb", "backdoor dominant", 4),
        ("G", "G D Em", "B", "secondary dominant", 5),
        ("C", "C E Am", "G#dim", "leading-tone diminished", 6),
        ("C", "C Asus4 F", "Am", "resolved suspension", 1),
        ("Am", "- A5 F5", "C", "relative major", 1),
        ("Am", "Dm Em Am", "E", "major dominant", 1),
        ("Am", "E Am -", "A", "Picardy third", 3),
    ],
)
def test_textbook_cases(key, place, symbol, kind, among_first):
    kinds = offered(key, place)
    assert kinds[symbol] == kind
    assert symbol in list(kinds)[:among_first]


@pytest.mark.parametrize("place", ["- C F", "C F G", "F G C", "C Am F", "C Dm G", "C Em F"])
def test_a_triad_is_mostly_offered_triads(place):
    sizes = [len(parse_chord(symbol).degrees) for symbol in offered("C", place)][:4]
    assert sizes.count(3) >= 3


def test_silence_has_no_substitutes_and_is_no_neighbour():
    assert substitutions(NO_CHORD, None, None, Key()) == []
    assert offered("C", "N.C. G7 N.C.") == offered("C", "- G7 -")


def test_any_chord_anywhere_gets_distinct_and_plainly_spelled_substitutes():
    rng = random.Random(0)
    for _ in range(3000):
        key = Key.of(rng.randrange(12), rng.random() < 0.5)
        chord = key.spell(Chord(rng.randrange(12), rng.choice(list(QUALITIES.values()))))
        before, after = (key.spell(rng.choice(FAMILY_CHORDS)) for _ in range(2))
        found = substitutions(chord, before, after, key)
        identities = [(pitch_class(each.root), each.family) for each in (chord, *(s.chord for s in found))]
        assert len(set(identities)) == len(identities)
        assert len(found) >= 3, (key, before, chord, after)
        assert all(0 < substitution.weight <= 1 for substitution in found)
        assert all(len(pitch_name(substitution.chord.root)) <= 2 for substitution in found)
