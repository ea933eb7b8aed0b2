"""What a researcher, a player and a band do, from start to end."""

import json
import os
import re
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import pretty_midi
import pytest
import sounds
from training_runs import QUIET

import chordnet
from chordnet import writing
from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.evaluation import infill
from chordnet.formats import audio
from chordnet.theory.corpus import Corpus, Tune

STANDARD = """title: Late Train
composer: Traditional Tune
key: F
[A]
|: Fmaj7 | D7 | Gm7 | C7 | Am7 | Dm7 |1 Gm7 | C7 :|2 Cm7 | F7 ||
[B]
| Bbmaj7 | Bbmaj7 | Am7 | D7 | G7 | G7 | Gm7 | C7 ||
[A]
| Fmaj7 | D7 | Gm7 | C7 | Am7 D7 | Gm7 C7 | F6 | F6 |
"""
FIRST_SONG = "A | F#m | D | E | A | C#m | Bm | E | " * 2
SECOND_SONG = "Eb | Ab | Bb | Eb | Cm | Fm | Bb | Eb | " * 2


def names(sheet):
    return [[str(held.chord) for held in bar] for bar in sheet.bars]


def changed_bars(sheet):
    pairs = zip(names(sheet), names(chordnet.read(STANDARD)), strict=True)
    return {number for number, (new, old) in enumerate(pairs, 1) if new != old}


def test_a_sweep_names_its_best_run_and_its_folder_stands_for_that_run(run, tmp_path):
    table = run("train", "-m", "-o", "sweep", "model=hmm", "model.states=1,12,2", "optimizer.epochs=4", *QUIET)
    losses = [json.loads((tmp_path / f"sweep/{job}/metrics.json").read_text())["nll_per_slot"] for job in range(3)]
    assert np.argmin(losses) == 1
    assert [line.split()[1] for line in table.splitlines()[1:4]] == [f"model.states={n}" for n in (1, 12, 2)]
    assert table.rstrip().endswith(str(tmp_path / "sweep" / "1"))
    assert run("sample", "--model", "sweep", "--seed", "0") == run("sample", "--model", "sweep/1", "--seed", "0")

    first, second = run("evaluate", "--model", "sweep", "--model", "sweep/0", "--endings", "--json")
    alone = run("evaluate", "--model", "sweep/0", "--endings", "--json")
    assert second["infill_nll"] == pytest.approx(alone["infill_nll"])
    assert second["infill_nll_difference"] == pytest.approx(alone["infill_nll"] - first["infill_nll"])
    assert "±" in run("evaluate", "--model", "sweep", "--model", "sweep/0", "--endings")
    assert "cannot be compared" in run("evaluate", "--model", "sweep", "--model", "crf", status=1)

    for metrics in tmp_path.glob("sweep/*/metrics.json"):
        metrics.unlink()
    assert "no run of the sweep" in run("sample", "--model", "sweep", status=1)


def test_models_with_other_chords_are_compared_on_families(run, tmp_path):
    run("train", "-o", "hmm", "model=hmm", "model.states=4", "optimizer.epochs=2", *QUIET)
    model = chordnet.load(tmp_path / "hmm")
    tunes = open_corpus("starter").tunes[:2]
    _, figures = infill.compare([chordnet.load("folk"), model], Corpus(tunes), endings_only=True)

    def family(chord):
        return [other for other in model.vocabulary if other.simplified().sound == chord.simplified().sound]

    rows = [[family(chord) for chord in tune.slots[-32:]] for tune in tunes]
    assert figures["nll_per_slot"] == pytest.approx(-float(model.log_prob(rows).mean()) / 32, rel=1e-5)


def test_a_model_of_whole_tunes_is_scored_on_every_metre():
    folk = chordnet.load("folk")
    sheets = [chordnet.read(f"key: C\nmetre: {metre}\n| C | F | G | C |") for metre in ("6/8", "3/4")]
    figures = infill.evaluate(folk, Corpus(tuple(Tune.of("a", sheet) for sheet in sheets)))
    views = [folk.for_metre(sheet.metre) for sheet in sheets]
    rows = [sheet.slots(view.slots_per_bar) for sheet, view in zip(sheets, views)]
    by_tune = [-float(view.log_prob([row])) / len(row) for view, row in zip(views, rows)]
    assert (figures["tunes"], figures["whole_nll_per_slot"]) == (2, pytest.approx(np.mean(by_tune), rel=1e-5))


def test_a_seed_gives_the_same_tune_in_every_process():
    program = "import chordnet; print([str(chord) for tune in chordnet.sample(n=9, form='aaba', seed=4) for chord in tune.slots()])"
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "05"
    }
    assert len(outputs) == 1


def test_only_the_bridge_is_reharmonised_and_the_parts_agree(run, tmp_path):
    run("convert", STANDARD, "-o", "tune.irealb")
    assert "=Tune Traditional=" in unquote((tmp_path / "tune.irealb").read_text())
    run("substitutes", "tune.irealb", "--section", "bridge", "--amount", "0.6", "--seed", "1", "-o", "new.txt")
    new = chordnet.read(tmp_path / "new.txt")
    assert changed_bars(new) and changed_bars(new) <= set(range(17, 25))
    assert (new.composer, len(new.measures)) == ("Traditional Tune", 26)
    run("convert", "new.txt", "--part", "Bb", "-o", "trumpet.musicxml")
    part = chordnet.read(tmp_path / "trumpet.musicxml")
    assert [chord.sound for chord in part.slots()] == [chord.sound for chord in new.slots()]


def test_the_amount_is_a_share_of_the_section_and_no_bar_names_a_chord_twice_running():
    versions = chordnet.reharmonize(STANDARD, n=200, amount=0.5, section="B", seed=0)
    original = chordnet.read(STANDARD).slots()
    changed = [sum(new != old for new, old in zip(version.slots(), original)) for version in versions]
    assert np.mean(changed) == pytest.approx(8, abs=0.8)
    for version in chordnet.reharmonize("| Abm7 Db7 | Gbmaj7 | Em7 A7 | Dmaj7 | F6 |", n=100, amount=0.8, seed=0):
        assert all(len(set(bar)) == len(bar) for bar in names(version))


def test_bars_under_repeat_signs_change_in_both_playings_and_nowhere_else():
    for version in chordnet.reharmonize(STANDARD, n=5, amount=1, bar=range(10, 12), seed=0):
        assert changed_bars(version) == {2, 3, 10, 11}


def test_a_section_or_bars_that_are_not_there_are_refused(run):
    assert {chord["bar"] for chord in run("substitutes", STANDARD, "--bars", "3-4", "--json")["chords"]} == {3, 4}
    assert "the chart has A, B" in run("substitutes", STANDARD, "--section", "chorus", status=1)
    assert "none marked" in run("substitutes", "C | G", "--section", "B", status=1)
    assert "from 1 to 32" in run("substitutes", STANDARD, "--bars", "30-33", status=1)
    assert "like 5 or 17-24" in run("substitutes", STANDARD, "--bars", "B", status=2)


@pytest.fixture(scope="module")
def rehearsal():
    """Someone tries a chord, and then the band plays two songs. Between them is only the noise of the room."""
    charts = [("C", 120), (FIRST_SONG, 132), (SECOND_SONG, 96)]
    pause = np.zeros(18 * writing.RATE, np.float32)
    played = [writing.sound(chordnet.read(f"tempo: {tempo}\n| {chart}"), "strummed") for chart, tempo in charts]
    sound = np.concatenate([played[0], pause, played[1], pause, played[2]])
    return sound + 0.002 * np.random.default_rng(0).standard_normal(len(sound), np.float32)


def test_each_song_of_a_rehearsal_has_its_own_key_tempo_and_bars(rehearsal):
    with pytest.warns(ChordnetWarning, match="2 songs between pauses: 0:20 to 0:49, 1:07 to 1:4"):
        heard = chordnet.recognize(rehearsal, sample_rate=writing.RATE)
    assert [(str(song.key), round(song.tempo)) for song in heard.songs] == [("A major", 132), ("Eb major", 96)]
    for song, chart in zip(heard.songs, (FIRST_SONG, SECOND_SONG)):
        assert names(chordnet.chart(song)) == names(chordnet.read(chart))
    assert heard.segments[0].label == "C:maj" and heard.end == pytest.approx(len(rehearsal) / writing.RATE)
    assert (heard.intervals[1:, 0] == heard.intervals[:-1, 1]).all()


def test_a_band_corrects_two_chords_and_sends_the_charts_to_the_app(run, rehearsal, tmp_path):
    sounds.save(tmp_path / "Voice 012.m4a", rehearsal, writing.RATE, "aac", 64_000)
    run("recognize", "Voice 012.m4a", "-o", "charts.txt")
    charts = tmp_path / "charts.txt"
    charts.write_text(charts.read_text().replace("C#m", "C#7").replace("Fm", "F7"))
    run("convert", "charts.txt", "-o", "app.html")
    first, second = (chordnet.read(tmp_path / "app.html", number) for number in (1, 2))
    assert names(first) == names(chordnet.read(FIRST_SONG.replace("C#m", "C#7")))
    assert names(second) == names(chordnet.read(SECOND_SONG.replace("Fm", "F7")))
    assert (first.title, first.composer, first.style, first.tempo) == ("Voice 012 1", "", "Rock Pop", 132)


def test_every_output_keeps_the_songs_apart(run, rehearsal, tmp_path):
    (tmp_path / "band.wav").write_bytes(audio.wav(rehearsal, writing.RATE))
    for name in ("heard.json", "band.abc", "band.mid", "band.html"):
        run("recognize", "band.wav", "-o", name)
    for number, chart in enumerate((FIRST_SONG, SECOND_SONG), 1):
        assert names(chordnet.read(tmp_path / "heard.json", number)) == names(chordnet.read(chart))
        assert names(chordnet.read(tmp_path / f"band-song-{number}.abc")) == names(chordnet.read(chart))
    onsets = [
        note.start for part in pretty_midi.PrettyMIDI(str(tmp_path / "band.mid")).instruments for note in part.notes
    ]
    last_bar = len(rehearsal) / writing.RATE - 2.8
    assert np.abs(np.array(onsets) - last_bar).min() < 0.1
    headings = re.search(r'"sections":({.*?})', (tmp_path / "band.html").read_text())[1]
    assert json.loads(headings) == {"0": "Song 1: A", "8": "A", "16": "Song 2: A", "24": "A"}
    assert "add -o DIR" in run("recognize", "band.wav", "--format", "abc", status=1)


@pytest.mark.parametrize("model", ["crf", "chroma"])
def test_a_start_and_an_end_choose_one_stretch_at_the_recordings_times(rehearsal, model):
    heard = chordnet.recognize(rehearsal, model, sample_rate=writing.RATE, start=19, end=50)
    assert (heard.segments[0].start, heard.end) == (pytest.approx(19, abs=0.1), pytest.approx(50, abs=0.1))
    assert not heard.songs and heard.segments[heard.indices(np.array([23]))[0]].label == "F#:min"
    for bad in ({"start": 500}, {"start": 9, "end": 8}, {"end": 8, "downbeat": 9}):
        with pytest.raises(ChordnetError):
            chordnet.recognize(rehearsal[: 10 * writing.RATE], model, sample_rate=writing.RATE, **bad)


@pytest.mark.parametrize(
    ("key", "chords", "playing_key", "expected"),
    [("F", "Fmaj7 | C7", 10, "Bbmaj7 | F7"), ("Dm", "Dm7 | A7", 3, "Cm7 | G7"), ("Dm", "Dm7 | A7", 5, "Dm7 | A7")],
)
def test_a_chart_that_was_transposed_in_the_app_is_read_as_the_app_shows_it(
    tmp_path, key, chords, playing_key, expected
):
    (path,) = chordnet.write(chordnet.read(f"key: {key}\n| {chords} |"), tmp_path / "a.irealb")
    transposed = path.read_text().replace("%3D%3D1r34", f"%3D{playing_key}%3D1r34")
    assert names(chordnet.read(transposed)) == names(chordnet.read(expected))
