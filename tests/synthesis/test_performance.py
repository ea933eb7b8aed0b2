"""Each style is played as its players would, and its MIDI file reads back as it was written."""

import io
import random
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pretty_midi
import pytest
from sheets import notes, sounds

import chordnet
from chordnet import writing
from chordnet.errors import ChordnetError
from chordnet.formats import abc, midi
from chordnet.synthesis.guitar import grip
from chordnet.synthesis.performance import STYLES, perform
from chordnet.synthesis.style_choice import style_for
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.notation import parse_chord
from chordnet.theory.notes import BASS_PART, CHORD_PART, MELODY_PART
from chordnet.theory.performed import named_sheet
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre, Progression, into_bars

GROOVES = ["swing", "bossa", "waltz", "ballad", "strummed"]
METRES = "2/4 3/4 4/4 6/8 2/2 3/8 5/4 5/8 7/8 6/4 9/8 12/8 3/2 1/4 5/16".split()
SYMBOLS = "C Am F#m7b5 G7 Bb13 Ebmaj7 D/F# F/G Cm6/Eb C#dim7 E7alt Asus4 A5 Caug Db/C N.C.".split()
LATE = 0.65  # Where in its beat a swung eighth falls.
TUNE = 'X:1\nM:4/4\nL:1/8\nK:C\nG|"Dm7"ABcd (3efg a2|"G7"g3"Db7"f- f/e/d/c/ Bz|"N.C."cdef g>a gf|"C6"e8|\n'


def part(score, number):
    return [note for note in score.notes if note.part == number]


def onsets(score, number, before):
    return sorted({round(note.start, 2) for note in part(score, number) if note.start < before})


def read_back(sheet, style):
    return named_sheet(midi.read(midi.write(perform(sheet, style))))


def random_sheet(metre, rng):
    """Return a pickup and some bars, with chords that change on any eighth note."""
    lengths = [metre.beats / metre.top, *[metre.beats] * 6] if metre.top > 1 else [metre.beats] * 9
    eighths = int(2 * sum(lengths))
    starts = [0, *rng.sample(range(1, eighths), min(8, eighths // 2))]
    changes = [(Fraction(start, 2), parse_chord(rng.choice(SYMBOLS))) for start in starts]
    return LeadSheet.of(Progression(into_bars(changes, lengths), metre=metre))


@pytest.mark.parametrize("style", GROOVES)
def test_any_chart_is_playable_and_reads_back(style):
    rng = random.Random(style)
    for metre in METRES:
        sheet = random_sheet(Metre.parse(metre), rng)
        score = perform(sheet, style)
        assert sounds(read_back(sheet, style)) == sounds(sheet), metre
        assert all(0 <= note.start < note.end <= score.texts[-1][0] + 1e-9 for note in score.notes)
        assert all(first.end <= second.start + 1e-9 for first, second in pairwise(part(score, BASS_PART)))
        by_key = sorted(part(score, CHORD_PART), key=lambda note: (note.pitch, note.start))
        assert all(a.end <= b.start + 1e-9 for a, b in pairwise(by_key) if a.pitch == b.pitch)


@pytest.mark.parametrize("style", GROOVES)
def test_each_chord_starts_on_its_bass_note_and_silence_is_silent(style):
    sheet = chordnet.read("Cmaj7 . . E7/G# | Am7 D7/F# | N.C. | F/G G7 . . | C6")
    score = perform(sheet, style)
    bass_at = {note.start: note.pitch % 12 for note in part(score, BASS_PART)}
    for (start, _), (chord, _) in zip(score.texts, sheet.chords):
        assert bass_at.get(start) == (pitch_class(chord.bass_pitch) if chord else None)
    assert not [note for note in score.notes if note.start < 12 and note.end > 8]


@pytest.mark.parametrize("style", GROOVES)
def test_the_last_chord_is_struck_once_and_held(style):
    last_bar = [note for note in perform(chordnet.read("Dm7 G7 | C6 | C6"), style).notes if note.end > 8]
    assert all(8 <= note.start < 8.1 and note.end == 12 for note in last_bar)
    assert {note.pitch % 12 for note in last_bar} >= {0, 4, 9}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("has_chords", [True, False])
def test_the_melody_reads_back_exactly(style, has_chords):
    (sheet,) = abc.read(TUNE)
    if not has_chords:
        sheet = replace(sheet, measures=tuple(replace(measure, changes=[]) for measure in sheet.measures))
    again = read_back(sheet, style)
    assert notes(again) == notes(sheet)
    assert sounds(again) == sounds(sheet)


def test_eighths_swing_from_the_bar_line_but_triplets_and_sixteenths_stay():
    (sheet,) = abc.read(TUNE)
    in_bars = [note.start - 0.5 for note in part(perform(sheet, "swing"), MELODY_PART)]
    assert in_bars[1:9] == pytest.approx([0, LATE, 1, 1 + LATE, 2, 2 + 1 / 3, 2 + 2 / 3, 3], abs=0.01)
    assert in_bars[10:14] == pytest.approx([5 + LATE, 6.25, 6.5, 6.75], abs=0.01)


def test_a_walking_bass_has_every_beat_and_leads_to_each_chord():
    line = part(perform(chordnet.read("Fm7 | Bbm7 | Eb7 | Abmaj7 | Dbmaj7 | Dm7 G7 | Cmaj7"), "swing"), BASS_PART)
    assert [note.start for note in line] == list(range(25))
    moves = [abs(second.pitch - first.pitch) for first, second in pairwise(line)]
    assert min(moves) >= 1 and max(moves) <= 7
    assert set(moves[3::4]) <= {1, 2, 5, 7}


@pytest.mark.parametrize(
    ("style", "metre", "chord", "bass", "chords"),
    [
        ("swing", "4/4", "C6", range(8), [0, 1 + LATE, 4 + LATE, 6, 7 + LATE]),
        ("swing", "6/8", "C6", [0, 1.5, 3, 4.5], [0, 2.5, 4.5]),
        ("bossa", "4/4", "C6", [0, 1.5, 2, 3.5, 4, 5.5, 6, 7.5], [0, 1.5, 3, 5, 6.5]),
        ("bossa", "2/4", "C6", [0, 0.75, 1, 1.75, 2, 2.75, 3, 3.75], [0, 0.75, 1.5, 2.5, 3.25]),
        ("waltz", "3/4", "C", [0, 3], [1, 2, 4, 5]),
        ("waltz", "3/4", "C6", [0, 3], [LATE, 2, 3 + LATE, 5]),
        ("waltz", "6/8", "C", [0, 1.5, 3, 4.5], [0.5, 1, 2, 2.5, 3.5, 4, 5, 5.5]),
        ("waltz", "5/4", "C", [0, 3, 5, 8], [1, 2, 4, 6, 7, 9]),
        ("ballad", "2/4", "C", [0, 2], [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5]),
    ],
)
def test_the_rhythm_of_two_bars(style, metre, chord, bass, chords):
    score = perform(chordnet.read(f"metre: {metre}\n{chord} | {chord} | {chord} | {chord}"), style)
    two_bars = 2 * Metre.parse(metre).beats
    assert onsets(score, BASS_PART, two_bars) == list(bass)
    assert onsets(score, CHORD_PART, two_bars) == pytest.approx(chords)


def test_a_bossa_has_roots_and_fifths_and_takes_a_chord_early():
    score = perform(chordnet.read("Cmaj7 | Cmaj7 | Dm7 G7 | C6"), "bossa")
    assert [note.pitch % 12 for note in part(score, BASS_PART)[:8]] == [0, 7, 7, 0, 0, 7, 7, 2]
    assert {note.pitch % 12 for note in part(score, CHORD_PART) if note.start == 9.5} == {11, 2, 5}


def test_a_ballad_lets_every_note_of_a_chord_ring_until_the_next():
    score = perform(chordnet.read("Cmaj7 | Am7"), "ballad")
    assert {note.pitch % 12 for note in score.notes if note.end == 4} == parse_chord("Cmaj7").pitch_classes


@pytest.mark.parametrize(
    "entry", "C:x32010 G:320003 D:xx0232 Em:022000 F:133211 Bm:x24432 Cm:x35543 B7:x21202 D/F#:200232".split()
)
def test_grips_are_those_of_a_chord_book(entry):
    symbol, frets = entry.split(":")
    assert grip(parse_chord(symbol)) == tuple(None if fret == "x" else int(fret) for fret in frets)


def test_a_guitar_strums_down_and_up():
    score = perform(chordnet.read("G | C"), "strummed")
    assert [note.pitch for note in part(score, CHORD_PART) if 1 <= note.start < 2] == [
        *(43, 47, 50, 55, 59, 67),
        *(67, 59, 55, 50),
    ]
    names = [
        pretty_midi.program_to_instrument_name(instrument.program)
        for instrument in pretty_midi.PrettyMIDI(io.BytesIO(midi.write(score))).instruments
    ]
    assert names == ["Acoustic Guitar (steel)", "Acoustic Bass"]


@pytest.mark.parametrize(
    ("described", "chart", "style"),
    [
        ("Medium Swing", "C | G", "swing"),
        ("Blues", "C | F", "swing"),
        ("Bossa Nova", "C | G", "bossa"),
        ("Rock Ballad", "C | G", "ballad"),
        ("Jazz Waltz", "metre: 3/4\nC6 | G7", "waltz"),
        ("Folk", "metre: 3/4\nC | G", "strummed"),
        ("Pop", "Cmaj7 | Dm7", "strummed"),
        ("Bluegrass", "G7 | C7", "strummed"),
        ("Hornpipe", "G | D7", "strummed"),
        ("Even 8ths", "Cmaj7 | Dm7", "bossa"),
        ("", "Dm7 G7 | Cmaj7", "swing"),
        ("", "C7 | F7", "swing"),
        ("", "C | F G7 | C", "strummed"),
        ("", "metre: 3/4\nC | G7", "waltz"),
        ("", "metre: 6/8\nG | D7", "strummed"),
        ("Medium Swing", "d1f2c3e3 g1f2b2e3 | c1e2b2d3", "block"),
    ],
)
def test_the_sheet_chooses_the_style(described, chart, style):
    sheet = replace(chordnet.read(chart), style=described)
    assert style_for(sheet) == style
    assert perform(sheet) == perform(sheet, style)


@pytest.mark.parametrize("style", GROOVES)
def test_voicings_can_be_played_in_any_style(style):
    sheet = chordnet.read("d1f2c3e3 g1f2b2e3 | c1e2b2d3")
    assert sounds(read_back(sheet, style)) == sounds(sheet)


def test_an_unknown_style_is_refused_with_the_known_ones():
    with pytest.raises(ChordnetError, match="one of swing, bossa"):
        perform(chordnet.read("C | G"), "tango")


@pytest.mark.parametrize("style", STYLES)
def test_a_preview_lasts_two_seconds_a_bar_and_ends_on_the_last_chord(style):
    samples = writing.sound(chordnet.read("G7 | C"), style)
    assert len(samples) / writing.RATE == pytest.approx(4.3, abs=0.01)
    last_bar = samples[int(2.2 * writing.RATE) :]
    loudest = np.abs(np.fft.rfft(last_bar)).argmax() * writing.RATE / len(last_bar)
    assert round(69 + 12 * np.log2(loudest / 440)) % 12 in (0, 4, 7)


def test_the_styles_can_be_listed_without_pytorch():
    code = "import sys; from chordnet.synthesis.performance import STYLES; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
