"""What fuzzing found. Each input once crashed a reader, or took it or a writer for ever."""

import json
import warnings

import fuzz_readers
import pytest

import chordnet
from chordnet.errors import ChordnetError

RUN = 200_000  # Where a pattern backtracks over a run of this length, its test does not end.
WRITTEN = '{"bars": [["C:maj"]], "sheet": {"measures": [{"metre": "4/4", "beats": 4, "changes": [{"at": 0, "chord": "C"}], %s}]}}'
SHARPEST = """<score-partwise><part><measure><harmony><root><root-step>C</root-step><root-alter>999999999</root-alter></root>
<kind>major</kind></harmony><note><rest/><duration>4</duration></note></measure></part></score-partwise>"""


@pytest.fixture
def read(tmp_path):
    def read_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(action="ignore"):
            return chordnet.read(path)

    return read_file


def chords_of(sheet):
    return " ".join(str(chord) for chord, _ in sheet.chords)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.abc", "X:1\nK:C\nC999999999 | D8 |", "bars are too long"),
        ("a.json", '{"bars": [["C:maj"], ["G:7"]], "beats": [[4], [1e308]]}', "bars are too long"),
        ("a.txt", "| C | G |\ntempo: 1e308\n| C |", "between 4 and 1000"),
        ("a.txt", "| " + "C G " * 5000 + "|", "are bar lines missing"),
        ("a.abc", 'X:1\nK:C\n"C""^Fine"C8 | "^D.C. al Fine"D8 | C999999999 |', "bars are too long"),
        ("a.json", '{"bars": [["C:maj"]], "notes": [[[1e30, 52, 55]]]}', "MIDI numbers"),
        ("a.json", WRITTEN % '"voices": {"65536": []}', "voices are numbered"),
        ("a.json", WRITTEN % '"alternatives": [{"at": 99, "chord": "A:min"}]', "within it"),
        ("a.json", '{"segments": [{"start": 0, "end": 9e6, "chord": "C"}], "beats": [0, 0.1]}', "20,000 bars"),
        ("a.musicxml", SHARPEST, "sharps or flats"),
        ("a.txt", "notation: latin\n| Do | ſim |", "not a chord"),
        ("a.txt", f"| C | {'9' * 5000} |", "too long to be a chord"),
        ("a.txt", f"metre: {'9' * 5000}\n| C |", "write it like 3/4"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_it_is_refused_in_one_short_line(read, name, content, cause):
    with pytest.raises(ChordnetError, match=cause) as refusal:
        read(name, content)
    assert len(str(refusal.value)) < 1000


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "| C | G |" + "\n" * 90_000),
        ("a.txt", "C   G\nla la la\n" + " " * RUN + "!"),
        ("a.txt", "key: C\n" + "\n" * 90_000 + "[C]la [G]la"),
        ("a.cho", "{title: a" + " " * RUN + "!\n[C]la [G]la"),
        ("a.cho", "[C]la [G]la\n" + "9" * RUN + "-"),
        ("a.cho", "{sog}\n| C | G " + "-" * RUN + "! |\n{eog}"),
        ("a.abc", "X:1\nK:C clef" + "-" * RUN + '\n"C"C8 | "G"G8 |'),
    ],
    ids=range(7),
)
def test_a_long_run_of_one_character_does_not_hide_the_chords(read, name, content):
    assert chords_of(read(name, content)) == "C G"


def test_a_chant_with_no_bar_lines_is_not_too_long(read):
    chant = read("a.abc", 'X:1\nM:none\nL:1/4\nK:C\n"C"' + "CDEF" * 500)
    assert sum(beats for _, beats in chant.chords) == 2000


def test_a_dotted_capital_is_no_part_of_mi():
    with pytest.raises(ChordnetError, match="not a chord"):
        chordnet.parse_chord("Cmİ")


@pytest.mark.parametrize("reader", fuzz_readers.OTHER_SEEDS)
def test_the_fuzzers_own_seeds_are_read(read, reader):
    assert read(fuzz_readers.READERS[reader][0], fuzz_readers.OTHER_SEEDS[reader]).has_chords


@pytest.mark.parametrize("ending", [".abc", ".musicxml"])
def test_a_gap_in_a_bar_that_is_never_played_is_written(tmp_path, ending):
    unplayed = chordnet.read("| C <Fine> | G <D.C. al Fine> | ? |")
    assert not unplayed.gaps
    (path,) = chordnet.write(unplayed, tmp_path / f"a{ending}")
    assert str(chordnet.read(path).measures[2].changes[0].chord) == "?"


def test_a_gap_is_no_alternative(read, tmp_path):
    (path,) = chordnet.write(chordnet.read("[A]\n| C (Db7) | G |"), tmp_path / "a.json")
    plain = json.loads(path.read_text())
    plain["sheet"] = json.loads(json.dumps(plain["sheet"]).replace("Db:7", "?").replace("Db7", "?"))
    with pytest.raises(ChordnetError, match="gap"):
        read("b.json", json.dumps(plain))


def test_an_alternative_stays_with_its_chord_where_a_long_bar_is_cut(read):
    first, second = read("a.abc", 'X:1\nM:none\nL:1/4\nK:C\n"C"C64 "F""Dm"F4 |').measures
    assert not first.alternatives and [(at, str(chord)) for at, chord, *_ in second.alternatives] == [(0, "Dm")]
