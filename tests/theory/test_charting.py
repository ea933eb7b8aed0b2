"""From timed chords and beats to a lead sheet with sections and repeats."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chordnet
from chordnet.formats import jams, lab
from chordnet.formats.text.writing import chart as as_text
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.form_finding import folded, sections_in
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Metre

A = "C | Am | F | G | C | Em | Dm G | C | "
B = "F | F | Em | A7 | Dm | Dm | D7 | G7 | "
BLUES = "E | E | E | E | A | A | E | E | B | A | E | B | "


def heard(beats, first_downbeat=0, bar=4, confidence=0.9):
    """A chord for each half second."""
    names = beats.split()
    times = tuple((np.arange(len(names)) / 2).tolist())
    segments = tuple(Segment(at, at + 0.5, parse_chord(name), confidence) for at, name in zip(times, names))
    return Annotation(segments, Key(), "Song", BeatGrid(times, times[first_downbeat::bar], Metre(bar, 4)), 441.5)


def played(sheet):
    return " | ".join(" ".join(f"{chord}:{beats}" for chord, beats in bar) for bar in sheet.bars)


@pytest.mark.parametrize(
    ("beats", "first_downbeat", "confidence", "expected"),
    [
        ("C C C C G G G G", 0, 0.9, "C:4 | G:4"),
        ("C C C C C G G G G", 1, 0.9, "C:4 | G:4"),
        ("G7 C C C C G G G G", 1, 0.9, "G7:1 | C:4 | G:4"),
        ("G7 C C C C G G G G", 1, 0.3, "C:4 | G:4"),
        ("F F F C C C C", 3, 0.9, "F:4 | C:4"),
        ("N C C C G G G G", 0, 0.9, "C:4 | G:4"),
        ("N N N N N N C C C C G G G G G N N N N N N", 2, 0.9, "C:4 | G:4"),
        ("C C C C G G F F C", 0, 0.9, "C:4 | G:2 F:2 | C:4"),
    ],
    ids=["plain", "early", "pickup", "doubtful pickup", "cut in", "late", "silence and ringing", "last chord"],
)
def test_a_chart_starts_and_ends_with_the_music(beats, first_downbeat, confidence, expected):
    assert played(chordnet.chart(heard(beats, first_downbeat, confidence=confidence))) == expected


def test_a_short_bar_has_its_own_metre():
    song = heard("C C C C F F G G G G C C C C")
    song = replace(song, grid=replace(song.grid, downbeats=(0, 2, 3, 5)))
    assert [str(measure.metre) for measure in chordnet.chart(song).measures] == ["4/4", "2/4", "4/4", "4/4"]


@pytest.mark.parametrize(
    ("bars", "expected"),
    [
        (A + A + B + A, "A8 A8 B8 A8"),
        ("G7 | G7 | " + (A + B) * 3 + "C | Fm | C | C", "Intro2 A8 B8 A8 B8 A8 B8 Outro4"),
        (BLUES * 3, "A12 A12 A12"),
        (A + A.replace("Em", "E7") + B + B + A, "A8 A8 B8 B8 A8"),
        (B, ""),
    ],
)
def test_sections_are_found(bars, expected):
    sections = sections_in(chordnet.read(bars).measures)
    assert " ".join(f"{section.name}{section.bars}" for section in sections) == expected


def test_repeats_and_endings_are_folded():
    sheet = chordnet.read(A + A.replace("Dm G | C", "Dm G | C7") + B * 3 + A)
    measures = folded(sheet.measures)
    assert [(bar.section, bar.signs.opens) for bar in measures if bar.section] == [("A", 1), ("B", 1), ("A", 0)]
    assert [bar.signs.times for bar in measures if bar.signs.times] == [2, 3]
    assert [set(bar.signs.endings) for bar in measures if bar.signs.endings] == [{1}, {2}]


@settings(max_examples=100)
@given(st.lists(st.sampled_from([A, A, B, BLUES, A[:-4], A[:-4] + "G | ", "C | G | ", "D | "]), min_size=1, max_size=9))
def test_a_folded_chart_plays_as_it_did_and_reads_back(passages):
    sheet = chordnet.read("".join(passages))
    shorter = replace(sheet, measures=folded(sheet.measures))
    assert shorter.bars == sheet.bars == chordnet.read(as_text(shorter)).bars


def test_beats_survive_json_and_jams_and_give_the_bars_of_a_conversion(tmp_path):
    song = heard("G7 C C C F F F G G G", first_downbeat=1, bar=3)
    for name, text in [("a.json", lab.write_json(song)), ("a.jams", jams.write(song))]:
        (tmp_path / name).write_text(text)
        assert chordnet.reading.read_annotation(tmp_path / name) == song
        assert played(chordnet.read(tmp_path / name)) == "G7:1 | C:3 | F:3 | G:3"
    assert (song.grid.places, song.tempo) == ([3, 1, 2, 3, 1, 2, 3, 1, 2, 3], 120)


@pytest.mark.parametrize("beats", [[1], ["x", 2], [0, float("nan")], [-1, 2], 7])
def test_bad_beats_are_refused(beats):
    with pytest.raises(chordnet.ChordnetError, match="beats"):
        lab.from_plain(lab.to_plain(heard("C C")) | {"beats": beats})
