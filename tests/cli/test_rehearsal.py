"""From a recording to something to rehearse from: beats, bars, key, tuning and a chart."""

import json
import threading

import numpy as np
import pretty_midi
import pytest
import sounds
import torch

import chordnet
from chordnet import transcribing, writing
from chordnet.errors import ChordnetWarning
from chordnet.evaluation.listening import beat_f
from chordnet.formats import audio
from chordnet.recognition.hints import Hints

VERSE = "A | F#m | D | E | A | C#m | Bm E | A | "
CHORUS = "D | D | A | A | Bm | F#m | D | E | "
LEAD_IN = 1.3


def performed(chart, metre, tempo):
    sheet = chordnet.read(f"metre: {metre}\ntempo: {tempo}\n{chart}")
    return np.pad(
        writing.sound(sheet, "waltz" if metre == "3/4" else "strummed"), (int(LEAD_IN * writing.RATE), 20_000)
    )


@pytest.fixture(scope="module")
def sound():
    return performed(VERSE * 2 + CHORUS + VERSE, "4/4", 112)


@pytest.fixture
def band(sound, tmp_path):
    (tmp_path / "band.wav").write_bytes(audio.wav(sound, writing.RATE))
    return "band.wav"


def names(sheet):
    return [[str(held.chord) for held in bar] for bar in sheet.bars]


@pytest.mark.parametrize(("metre", "tempo"), [("4/4", 96), ("4/4", 138), ("3/4", 126)])
def test_beats_bars_metre_and_key_are_heard_and_the_chords_change_on_the_beats(metre, tempo):
    heard = chordnet.recognize(performed(CHORUS + VERSE.replace("Bm E", "E"), metre, tempo), sample_rate=writing.RATE)
    beats = LEAD_IN + np.arange(16 * int(metre[0])) * 60 / tempo
    assert beat_f(beats, heard.beats) > 0.97 and beat_f(beats[:: int(metre[0])], heard.downbeats) > 0.95
    assert (str(heard.metre), str(heard.key)) == (metre, "A major")
    assert (heard.tempo, heard.tuning) == (pytest.approx(tempo, abs=0.5), pytest.approx(440, abs=1))
    assert {segment.start for segment in heard.segments[1:]} <= set(heard.beats)


def test_the_chart_has_sections_and_repeats_in_any_format(run, band, tmp_path):
    printed = chordnet.read(run("recognize", band, "--format", "chart"))
    assert names(printed) == names(chordnet.read(VERSE * 2 + CHORUS + VERSE)) and len(printed.measures) == 24
    assert [measure.section for measure in printed.measures if measure.section] == ["A", "B", "A"]
    run("recognize", band, "--format", "ireal", "-o", "charts")
    run("recognize", band, "--format", "chart", "-o", "band.musicxml")
    run("recognize", band, "-o", "band.json")
    for name in ("charts/band.html", "band.musicxml", "band.json"):
        assert chordnet.read(tmp_path / name).bars == printed.bars
    run("recognize", band, "-o", "band.pdf")
    assert (tmp_path / "band.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("model", ["crf", "chroma"])
def test_json_jams_and_midi_have_the_same_beats(run, band, tmp_path, model):
    (plain,) = run("recognize", band, "--model", model, "--json", "-o", "band.jams")
    layers = {
        layer["namespace"]: layer["data"] for layer in json.loads((tmp_path / "band.jams").read_text())["annotations"]
    }
    assert [row["time"] for row in layers["beat"] if row["value"] == 1] == pytest.approx(plain["downbeats"], abs=1e-5)
    run("recognize", band, "--model", model, "-o", "band.mid")
    midi = pretty_midi.PrettyMIDI(str(tmp_path / "band.mid"))
    for ours, theirs in [(plain["beats"], midi.get_beats()), (plain["downbeats"], midi.get_downbeats())]:
        assert np.abs(np.array(ours[:-1])[:, None] - theirs).min(1).max() < 0.003
    changes = np.array([row["start"] for row in plain["segments"] if row["chord"] != "N"])
    assert np.abs(changes[:, None] - midi.get_onsets()).min(1).max() < 0.003


def test_what_the_user_knows_is_kept(run, band):
    off_beat = LEAD_IN + 5.5 * 60 / 112
    (plain,) = run("recognize", band, "--json", "--key", "F#m", "--tuning", "415.3", "--downbeat", f"0:{off_beat}")
    assert (plain["key"], plain["tuning"], plain["segments"][1]["chord"]) == ("F# minor", 415.3, "A#:maj")
    assert plain["downbeats"][:8] == pytest.approx(off_beat + np.arange(8) * 240 / 112, abs=0.05)
    (plain,) = run("recognize", band, "--json", "--bpm", "56", "--metre", "2/4")
    assert (plain["metre"], plain["tempo"]) == ("2/4", pytest.approx(56, abs=0.5))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--key H", "not a key"),
        ("--tuning 44", "370 to 500"),
        ("--downbeat 999", "recording ends"),
        ("--bpm 0", "tempo of 0"),
        ("--metre 4", "not a metre"),
        ("--format pdf", "add -o"),
        ("--format csv -o a.pdf", "cannot be written"),
        ("--model chm --tuning 442", "cannot be given a tuning"),
    ],
)
def test_bad_options_are_named(run, band, options, cause):
    (line,) = run("recognize", band, *options.split(), status=1).splitlines()
    assert cause in line


@pytest.mark.parametrize("cents", [-47, -43, 48, 57])
def test_a_quarter_tone_goes_to_the_commoner_key_and_says_so(sound, cents):
    rate = round(writing.RATE * 2 ** (cents / 1200))
    with pytest.warns(ChordnetWarning, match="its key is a choice: A major"):
        heard = chordnet.recognize(sound, sample_rate=rate)
    assert (str(heard.key), heard.tuning) == ("A major", pytest.approx(440 * 2 ** (cents / 1200), abs=1))
    other = "Bb" if cents > 0 else "Ab"
    assert chordnet.recognize(sound, sample_rate=rate, key=other).segments[1].label == f"{other}:maj"


def test_a_batch_in_threads_or_for_a_card_gives_what_each_file_does_alone(sound, tmp_path):
    paths = [tmp_path / f"{number}.wav" for number in range(5)]
    for path, samples in zip(paths, [sound, sounds.cadence(writing.RATE), np.zeros(9), sound[::-1]]):
        path.write_bytes(audio.wav(samples, writing.RATE))
    model, threads = chordnet.load("crf"), set()
    alone = [[segment[:3] for segment in chordnet.recognize(path)] for path in paths[:4]]
    torch.set_num_threads(2)
    try:
        shared = list(transcribing.each(paths, model, lambda heard: threads.add(threading.get_ident()) or heard))
        assert torch.get_num_threads() == 2 and threading.get_ident() not in threads
    finally:
        torch.set_num_threads(1)
    unnamed = [transcribing.Transcript.unnamed(path, model, Hints()) for path in paths[:4]]
    for results in (shared[:4], transcribing._named_together(unnamed, model, None)):
        assert [[segment[:3] for segment in heard.annotation] for heard in results] == alone
    assert "does not exist" in str(shared[4])


def test_the_guitar_takes_have_their_bars_and_no_pickup(data):
    for take in sorted(data.glob("guitarset/*.flac")):
        sheet = chordnet.chart(chordnet.recognize(take))
        assert (len(sheet.bars), sheet.has_pickup) == (12 if "1-" in take.name else 16, False), take.name
    assert str(chordnet.recognize(data / "winterreise" / "Schubert_D911-19_HU33.flac").key) == "A major"
