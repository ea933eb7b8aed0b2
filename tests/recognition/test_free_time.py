"""MIDI that was played with no click: the file says 120 beats a minute in 4/4, and means nothing by it."""

from dataclasses import replace

import numpy as np
import pytest

import chordnet
from chordnet.errors import ChordnetWarning
from chordnet.formats import midi
from chordnet.synthesis.performance import perform
from chordnet.theory.notes import Score

CHART = "G | Em | C | D | G | Bm | Am | D | C | C | G | Em | Am | D | G | G |"
LEAD_IN = 3.3


def freely(metre, tempo, style):
    """Return the notes at a tempo that ebbs and flows, and the second at which each bar starts."""
    score = perform(chordnet.read(f"metre: {metre}\n{CHART}"), style)

    def seconds(beat):
        return LEAD_IN + (beat + 0.15 * np.sin(beat / 5)) * 60 / tempo

    notes = (note._replace(start=2 * seconds(note.start), end=2 * seconds(note.end)) for note in score.notes)
    return Score(tuple(notes)), seconds(np.arange(16) * int(metre[0]))


def roots(sheet):
    return [{held.chord.root for held in bar} for bar in sheet.bars]


@pytest.mark.parametrize(("metre", "tempo", "style"), [("4/4", 101, "comping"), ("3/4", 137, "waltz")])
def test_its_bars_are_found_by_ear_and_its_chords_keep_their_times(tmp_path, metre, tempo, style):
    score, bar_lines = freely(metre, tempo, style)
    path = tmp_path / "take.mid"
    path.write_bytes(midi.write(score))
    with pytest.warns(ChordnetWarning, match="found by ear"):
        sheet = chordnet.read(path)
        heard = chordnet.recognize(path)
    assert roots(sheet) == roots(chordnet.read(CHART))
    assert (str(sheet.metre), sheet.tempo) == (metre, pytest.approx(tempo, abs=2))
    assert heard.downbeats[:16] == pytest.approx(bar_lines, abs=0.06)
    assert [segment.start for segment in heard][:4] == pytest.approx([0, *bar_lines[:3]], abs=0.06)


@pytest.mark.parametrize("style", ["swing", "bossa", "strummed", "block"])
def test_a_loose_performance_to_a_click_keeps_the_files_bars(style):
    score = perform(chordnet.read(CHART * 2), style)
    lateness = np.random.default_rng(0).normal(0.05, 0.05, len(score.notes))
    notes = tuple(note._replace(start=note.start + late) for note, late in zip(score.notes, lateness))
    assert not replace(score, notes=notes, texts=()).is_played_freely()
