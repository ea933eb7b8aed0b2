"""New tunes from the shipped models: their forms, their styles, and how they are written."""

import itertools
import math
from collections import Counter

import pytest

import chordnet
from chordnet.errors import ChordnetError
from chordnet.evaluation import style
from chordnet.formats.text import writing
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre
from chordnet.theory.sections import sections_of
from chordnet.theory.symbols import write_quality


def roots(piece):
    return [pitch_class(chord.root) for chord in piece.slots(1)]


@pytest.mark.parametrize("model", ["jazz", "pop", "folk", "chorale"])
@pytest.mark.parametrize(("key", "bars"), [("F", 16), ("F#m", 5), ("Bb", 1), ("Gm", 40), ("D", 70)])
def test_samples_have_their_length_and_end_on_their_tonic(model, key, bars):
    for piece in chordnet.sample(model, 5, key=key, bars=bars, seed=0):
        assert len(piece.bars) == bars and all(held.chord for held in piece.chords)
        assert piece.key == Key.parse(key) and piece.key.is_tonic(piece.chords[-1].chord)


def test_a_seed_repeats_and_zero_is_a_seed():
    assert chordnet.sample(seed=0) == chordnet.sample(seed=0) != chordnet.sample(seed=1)
    assert chordnet.sample() != chordnet.sample()


def test_a_fragment_follows_log_prob():
    model = chordnet.load("jazz").conditioned(False, Metre())
    pairs = list(itertools.product(model.vocabulary[:-1], repeat=2))
    probabilities, likeliest = model.log_prob(pairs).softmax(0).topk(5)
    pieces = chordnet.sample(n=4000, bars=1, ending="free", seed=0)
    seen = Counter(tuple(chord.simplified().sound for chord in piece.slots()) for piece in pieces)
    for expected, index in zip((4000 * probabilities).tolist(), likeliest):
        assert seen[tuple(chord.sound for chord in pairs[index])] == pytest.approx(
            expected, abs=4 * math.sqrt(expected)
        )


def test_aaba_is_written_with_repeats_and_endings_and_reads_back():
    pieces = chordnet.sample(n=30, form="aaba", seed=0)
    for piece in pieces:
        assert [(name, bars) for name, _, bars in sections_of(piece)] == [("A", 8), ("A", 8), ("B", 8), ("A", 8)]
        assert piece.bars[:6] == piece.bars[8:14] == piece.bars[24:30] != piece.bars[16:22]
        assert piece.measures[0].signs.opens and chordnet.read(writing.chart(piece)).bars == piece.bars
    assert 5 < sum(any(measure.signs.endings for measure in piece.measures) for piece in pieces) < 30


@pytest.mark.parametrize("model", ["jazz", "pop"])
@pytest.mark.parametrize(("key", "third"), [("F", 4), ("Cm", 3)])
def test_a_blues_has_twelve_bars_and_its_landmarks(model, key, third):
    for piece in chordnet.sample(model, 20, form="Blues", key=key, seed=0):
        assert len(piece.bars) == 12 and [roots(piece)[bar] for bar in (0, 4, 6, 10)] == [0, 5, 0, 0]
        assert third in piece.chords[0].chord.intervals and roots(piece)[8] in (2, 7, 8)


def test_a_song_has_a_contrasting_chorus_and_loops():
    pieces = chordnet.sample("pop", 20, form="song", seed=0)
    for piece in pieces:
        assert [name for name, *_ in sections_of(piece)] == ["Verse", "Chorus", "Verse", "Chorus", "Bridge", "Chorus"]
        assert piece.bars[:6] == piece.bars[16:22] != piece.bars[8:14] == piece.bars[40:46]
    assert sum(roots(piece)[:4] == roots(piece)[4:8] for piece in pieces) >= 6


@pytest.mark.parametrize("model", ["pop", "folk"])
@pytest.mark.parametrize("metre", ["2/4", "3/4", "4/4", "6/8"])
def test_pop_and_folk_take_any_metre_with_triads_and_inversions(model, metre):
    pieces = chordnet.sample(model, 60, metre=metre, seed=0)
    chords = [held.chord for piece in pieces for held in piece.chords]
    assert {sum(held.beats for held in bar) for piece in pieces for bar in piece.bars} == {Metre.parse(metre).beats}
    assert sum(len(chord.degrees) == 3 for chord in chords) > 0.6 * len(chords)
    assert 0 < sum(chord.bass != "1" for chord in chords) < 0.25 * len(chords)


def test_jazz_can_be_asked_for_a_style():
    rates = {}
    for name, written, metre in [
        ("bossa", "Bossa Nova", "4/4"),
        ("ballad", "Ballad", "4/4"),
        ("waltz", "Waltz", "3/4"),
    ]:
        pieces = chordnet.sample(n=60, style=name, seed=0)
        assert (pieces[0].style, str(pieces[0].metre)) == (written, metre)
        rates[name] = style.change_rate([piece.slots() for piece in pieces])
    assert rates["ballad"] > rates["bossa"] + 0.05


def test_a_turnaround_ends_on_the_dominant():
    for model in ("jazz", "pop"):
        for piece in chordnet.sample(model, 10, metre="3/4", form="abac", ending="turnaround", seed=0):
            last = piece.chords[-1].chord
            assert pitch_class(last.root) == 7 and 11 not in last.intervals and 3 not in last.intervals


def test_no_tune_stalls():
    for model in ("jazz", "pop", "folk"):
        assert style.stalls([piece.slots() for piece in chordnet.sample(model, 100, seed=0)], 2) == 0


def test_jazz_writes_colours():
    qualities = Counter(
        write_quality(held.chord.degrees) for piece in chordnet.sample(n=300, seed=0) for held in piece.chords
    )
    assert qualities["7"] > qualities["7b9"] > qualities["13"] > 0 and qualities["maj7"] > 10 * qualities[""]


def test_a_chorale_in_a_form_keeps_its_rules_across_the_joins():
    writer = chordnet.load("chorale").conditioned(False, Metre()).composing_in(Key())
    pieces = chordnet.sample("chorale", 10, form="aab", bars=12, seed=0)
    assert all(piece.bars[:4] == piece.bars[4:8] for piece in pieces)
    assert writer.log_prob([piece.slots(4) for piece in pieces]).isfinite().all()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"form": "blues", "bars": 16}, "choruses of 12"),
        ({"form": "song", "bars": 16}, "6 sections"),
        ({"form": "a-b"}, "not a form"),
        ({"form": "twelvebar"}, "not a form"),
        ({"style": "polka"}, "swing, bossa"),
        ({"style": "waltz", "metre": "4/4"}, "waltz cannot"),
    ],
)
def test_what_cannot_be_asked_for(asked, message):
    with pytest.raises(ChordnetError, match=message):
        chordnet.sample(**asked)
