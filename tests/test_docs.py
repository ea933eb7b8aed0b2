"""The manual's examples run. Those in ``sh`` blocks need data or minutes, and are left out."""

import re
import shlex
from pathlib import Path

import pytest
import sounds

import chordnet
from chordnet.cli import main
from chordnet.corpora.sources import STARTER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sounds.save(tmp_path / "song.mp3", sounds.cadence(32_000), 32_000, "libmp3lame", 96_000)
    (tmp_path / "melody.abc").write_text("X:1\nM:4/4\nL:1/4\nK:F\nFAcA|GBdB|CEGB|F4|]")
    (tmp_path / "tunes.txt").write_bytes(STARTER.read_bytes())
    chordnet.write(chordnet.read("Gm7 C7 | Fmaj7 | Am7 D7 | Gm7"), "tune.musicxml")
    text, names = page.read_text("utf-8"), {}
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        if language == "python":
            exec(block, names)
        elif language == "chart":
            assert chordnet.read(block).bars
        for line in re.findall(r"(?m)^\$ chordnet (.*)", block) if language == "console" else []:
            assert main(shlex.split(line, comments=True)) == 0, line
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
