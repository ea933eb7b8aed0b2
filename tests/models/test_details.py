"""The details of a chart given its slots."""

import math
from dataclasses import replace
from fractions import Fraction

import pytest
import torch

import chordnet
from chordnet.models.details import Details
from chordnet.models.details.events import entrances
from chordnet.theory.chord import FAMILY_CHORDS


def chart(text):
    return chordnet.read(f"key: C\n{text}").progression


@pytest.fixture
def details():
    torch.manual_seed(0)
    model = Details().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.5 * torch.randn_like(parameter)
    return model


def probability(details, text, per_bar=2):
    return math.exp(-sum(details.surprises(chart(text), per_bar)))


def test_each_chord_knows_where_it_comes_in():
    found = [
        (str(e.chord), e.slot, e.offset, e.has_slot)
        for e in entrances(chart("| C . . A7 | Dm G7 . . | C Am Dm G |"), 2)
    ]
    assert found == [
        ("C", 0, 0, True), ("A7", 1, 1, False), ("Dm", 2, 0, True), ("G7", 2, 1, True),
        ("C", 4, 0, True), ("Am", 4, 1, False), ("Dm", 5, 0, True), ("G", 5, 1, False),
    ]  # fmt: skip
    assert [e.offset for e in entrances(chart("metre: 3/4\n| C . G |"), 1)] == [0, Fraction(2)]


def test_all_the_ways_to_play_a_family_add_up_to_playing_it_with_no_passing_chord(details):
    ways = [
        replace(colour, root=2).over(bass)
        for colour in details.colours.chords
        if colour.family == "min7"
        for bass in range(12)
    ]
    total = sum(probability(details, f"metre: 3/4\n| {chord} |", 1) for chord in ways)
    none_comes_in = (-details.coming_in_logits(1, 0)[:, 1]).sigmoid().prod(0)
    assert total == pytest.approx(float(none_comes_in @ details.palette.softmax(0)), rel=1e-4)


def test_a_change_is_likelier_to_be_played_as_it_was_before(details):
    def second_given_first(first, second):
        return details.surprises(chart(f"| {first} | Cm7 | {second} | Cm7 |"), 2)[2]

    assert second_given_first("G7b9", "G7b9") < second_given_first("G13", "G7b9") - 1


def test_every_chord_has_a_colour_of_its_family(details):
    for chord in [
        *FAMILY_CHORDS[:-1],
        *map(chordnet.parse_chord, ["C7b9#11b13", "Cm(maj9)", "C5", "Cmaj7b5", "Csus2sus4"]),
    ]:
        assert details.colours.chords[details.colour_of(chord)[0]].family == chord.family
    assert probability(details, "| C7b9#11b13 |") < 0.01 * probability(details, "| C7 |")


def test_learning_finds_palettes_basses_and_passing_chords():
    plain = chart("| C | G/B | Am . . G | F |")
    rich = chart("| Cmaj7 | G7 | Am7 | Fmaj7 |")
    torch.manual_seed(0)
    details = Details().learn([plain, rich] * 6)
    assert probability(details, "| C | G/B | Am . . G | F |") > 100 * probability(
        Details(), "| C | G/B | Am . . G | F |"
    )
    assert probability(details, "| Cmaj7 | G7 | Am7 | Fmaj7 |") > 5 * probability(details, "| C | G7 | Am7 | F |")
    assert probability(details, "| C | G/B | Am . . G | F |") > 20 * probability(details, "| C | G/D | Am . . G | F |")
    assert probability(details, "| C | G/B | Am . . G | F |") > 20 * probability(details, "| C | G/B | Am . . Eb | F |")
