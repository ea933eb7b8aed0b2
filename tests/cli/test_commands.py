"""The commands, as a user calls them."""

import subprocess
import sys
import wave
from html import escape
from pathlib import Path

import numpy as np
import pretty_midi
import pytest
import sounds

import chordnet
from chordnet.formats import audio, lab
from chordnet.reading import read_annotation

KEPT = Path(__file__).parents[1] / "checkpoints"


@pytest.fixture
def song(tmp_path):
    path = tmp_path / "Song #1 (Livé) [x].wav"
    path.write_bytes(audio.wav(sounds.cadence(16_000), 16_000))
    path.with_suffix(".lab").write_text(
        "".join(f"{2 * n} {2 * n + 2} {label}\n" for n, label in enumerate(sounds.CHORDS))
    )
    return path


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], "torch"),
        (["convert", "C | G"], "torch"),
        (["sample"], "lightning"),
        (["sample", "-o", "a.mid"], "numba"),
        (["sample", "-o", "a.mid"], "sympy"),
    ],
)
def test_a_command_loads_only_what_it_needs(arguments, absent, tmp_path):
    code = f"import atexit, sys, chordnet.cli; atexit.register(lambda: print({absent!r} in sys.modules)); chordnet.cli.main({arguments})"
    assert subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout.endswith("False\n")


def test_sample_prints_what_it_writes(run, tmp_path):
    outputs = [f"--output=out/a.{suffix}" for suffix in ("mid", "wav", "png", "json", "musicxml")]
    printed = chordnet.read(run("sample", "--key", "Eb", "--bars", "4", "--seed", "0", "--tempo", "120", *outputs))
    for suffix in ("mid", "json", "musicxml"):
        assert chordnet.read(tmp_path / "out" / f"a.{suffix}").bars == printed.bars
    with wave.open("out/a.wav") as file:
        assert file.getnframes() / file.getframerate() == pytest.approx(8.3, abs=0.01)
    heard = chordnet.recognize("out/a.wav", vocabulary="majmin")
    assert heard.segments[heard.indices(np.array([7.0]))[0]].label == "Eb:maj"
    assert (tmp_path / "out" / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "I" in run("sample", "--numerals")


def test_json_has_bars_and_beats(run, tmp_path):
    for piece in run("sample", "-n", "2", "--json", "-o", "a.mid") + run("fill", "C | ? G7/B", "--json"):
        assert list(map(len, piece["bars"])) == list(map(len, piece["beats"])) and {
            sum(bar) for bar in piece["beats"]
        } == {4}
    assert piece["bars"][-1][-1] == "G:7/3"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1.mid", "a-2.mid"]
    run("convert", "C . . G7", "-o", "b.json")
    assert run("convert", "| C . . G7 |", "--key", "D", "--json")["bars"] == [["D:maj", "A:7"]]


def test_the_other_commands_for_charts(run, tmp_path):
    (tmp_path / "a.abc").write_text('X:1\nM:4/4\nL:1/4\nK:C\n"C"CEGE|"Dm7"DF"G7"GB|"C"c4|]')
    assert run("fill", "Dm7 ? | C", "--top", "--json")["slots"][0]["candidates"][0]["chord"] == "G:7"
    assert "G7" in run("fill", "Dm7 ? | C", "--top", "2")
    assert [one["symbol"] for one in run("score", "a.abc", "--json", "-o", "a.svg")["chords"]] == [
        "C",
        "Dm7",
        "G7",
        "C",
    ]
    assert "log-probability" in run("score", "a.abc") and "%" in run("substitutes", "a.abc")
    assert len(run("substitutes", "a.abc", "--json")["chords"]) == 4
    assert run("substitutes", "a.abc", "--amount", "1", "--json")[0]["bars"][0] != ["C:maj"]
    assert run("harmonize", "a.abc", "-o", "a.mid", "--json")[0]["key"] == "C major"
    assert [len(part.notes) for part in pretty_midi.PrettyMIDI("a.mid").instruments][-1] == 9
    assert run("evaluate", "--model", str(KEPT / "hmm-1.ckpt"), "--json")["tunes"] == 52
    assert run("evaluate", "--model", "jazz", "--data", "a.abc", "--json")["whole_infill_nll"] > 0


@pytest.mark.parametrize("name", ["lab", "csv", "jams"])
def test_recognize_writes_labels(run, song, name):
    run("recognize", str(song), "-o", "out", "--format", name)
    assert sounds.heard(read_annotation(f"out/{song.stem}.{name}")) == list(sounds.CHORDS)
    run("convert", f"out/{song.stem}.{name}", "-o", "again.lab")
    assert sounds.heard(read_annotation("again.lab")) == list(sounds.CHORDS)


def test_recognize_prints_labels_json_midi_and_charts(run, song):
    assert sounds.heard(lab.read(run("recognize", str(song), "--model", "stacked"))) == list(sounds.CHORDS)
    assert run("recognize", str(song), "--json")[0]["key"] == "C major"
    assert run("recognize", str(song), "--format", "chart", "--bpm", "120").endswith("| C | Am | F | G |\n")
    run("recognize", str(song), "--format", "midi", "-o", "out")
    assert sounds.heard(chordnet.recognize(f"out/{song.stem}.mid")) == list(sounds.CHORDS)


def test_a_recording_with_a_beat_becomes_a_chart(run):
    run("convert", "| Dm | G | C | Am " * 3, "--tempo", "110", "-o", "a.wav")
    found = chordnet.read(run("recognize", "a.wav", "--format", "chart", "--vocabulary", "majmin"))
    assert found.tempo == pytest.approx(110, abs=3)
    assert [str(bar[0].chord) for bar in found.bars[:12]] == ["Dm", "G", "C", "Am"] * 3


def test_a_batch_survives_a_bad_file_and_keeps_every_result(run, song, tmp_path):
    for name in ("in/a.wav", "in/a.flac", "in/sub/a.wav", "other/A.wav"):
        chordnet.files.write(tmp_path / name, song.read_bytes())
    (tmp_path / "in" / "0 bad.mp3").write_bytes(b"junk")
    assert "0 bad.mp3: not audio" in run("recognize", "in", "other/A.wav", "-o", "out", status=1)
    assert sorted(p.relative_to(tmp_path / "out").as_posix() for p in (tmp_path / "out").rglob("*.lab")) == [
        "A-3.lab",
        "a-2.lab",
        "a.lab",
        "sub/a.lab",
    ]


def test_a_users_own_labels_and_inputs_are_not_overwritten(run, song, tmp_path):
    before = song.with_suffix(".lab").read_text()
    assert "may be your own" in run("recognize", str(song), "-o", ".", status=1)
    (tmp_path / "a.txt").write_text("C | ?")
    assert "is an input" in run("fill", "a.txt", "-o", "./a.txt", status=1)
    assert (song.with_suffix(".lab").read_text(), (tmp_path / "a.txt").read_text()) == (before, "C | ?")


def test_evaluating_a_recogniser_and_label_files(run, song, tmp_path):
    assert run("evaluate", "--model", "crf", "--data", ".", "--plot", "confusion.png", "--json")["majmin"] > 0.9
    chordnet.files.write(tmp_path / "guesses" / f"{song.stem}.lab", "0 8 C")
    assert (
        run("evaluate", "--estimates", "guesses", "--data", str(song.with_suffix(".lab")), "--json")["majmin"] == 0.25
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "train --data nowhere", "train model=nonsense", "train model.nonsense=1", "train model.states=abc", "train =", "train seed=-1",
        "train model.states=99999", "train optimizer.epochs=0", "train model.substitution.rho=2", "train trainer.precision=3", "train model.prior=x",
        "train model=key_sharing optimizer=em", "train model=crf data=irb", "train +model.extra=1", "train data.validation=2",
        "sample --model nowhere", "sample --model crf", "sample --key H", "sample --bars 0", "sample --bars 1000000", "sample -n -1", "sample -n x",
        "sample --temperature 0", "sample --form A1", "sample --form ABA --bars 8", "sample -o a.xyz", "sample --device nonsense", "sample --tempo 0",
        "sample --model chorale --metre 3/4", "sample --seed -1", "fill C|J7|?", "fill missing.txt", "score C|?", "substitutes C|G --amount 2",
        "substitutes C|G --bar 9", "harmonize missing.mid", "convert missing.mxl -o a.txt", "convert C|? -o a.mid", "recognize missing.mp3",
        "recognize . --model jazz", "evaluate --model crf", "evaluate --model jazz --data nowhere", "nonsense",
    ],
)  # fmt: skip
def test_bad_input_gets_one_line(run, tmp_path, arguments):
    err = run(*arguments.split(), status=2 if arguments in ("sample -n x", "nonsense") else 1)
    assert [line for line in err.splitlines() if line.startswith("chordnet")] == err.splitlines()[-1:]
    assert "Error" not in err and not list(tmp_path.rglob("*.ckpt"))


def test_the_page_is_one_file_and_keeps_a_name_as_text(run, song, tmp_path):
    name = "<img src=x onerror=alert(1)> $title"
    run("recognize", str(song.rename(tmp_path / f"{name}.wav")), "--format", "html", "-o", "out")
    page = (tmp_path / "out" / f"{name}.html").read_text()
    assert "http:" not in page and "https:" not in page and f"<h1>{escape(name)}</h1>" in page
    assert '"names":[["C","Db","D",' in page


def test_kernels_find_a_private_cache_when_numba_has_nowhere_to_write(tmp_path):
    """Permissions do not bind root, so numba is instead denied its two usual places."""
    program = (
        "from numba.core import caching; import sys, tempfile; tempfile.tempdir = sys.argv[1];"
        "caching.CacheImpl._locator_classes = [caching.UserProvidedCacheLocator];"
        "import chordnet.inference.backends.numba, numba; print(numba.config.CACHE_DIR)"
    )
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    (folder,) = tmp_path.iterdir()
    assert done.stdout.strip() == str(folder) and folder.stat().st_mode & 0o777 == 0o700, done.stderr
