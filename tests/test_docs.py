"""The manual's examples run. Those in ``sh`` blocks need data or minutes, and are left out."""

import re
import shlex
from pathlib import Path

import pytest
import sounds
import write_reference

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
    sounds.save(tmp_path / "rehearsal.m4a", sounds.cadence(32_000), 32_000, "aac", 64_000)
    (tmp_path / "jig.abc").write_text("X:1\nM:6/8\nK:D\nDFA dAF|GBd g3|EAc ecA|d6|]\nw: Up with the lark in the dawn")
    standard = "title: Late Train\n[A]\n| F6 | Gm7 C7 |\n[B]\n| Bbmaj7 | Am7 D7 | Gm7 C7 | F6 |"
    chordnet.write([chordnet.read(standard), chordnet.read("C | G7")], "playlist.html")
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


def test_the_reference_is_current_and_has_every_public_name():
    page = write_reference.PAGE.read_text("utf-8")
    assert page == write_reference.page(), "run scripts/write_reference.py"
    assert set(chordnet.__all__) <= set(re.findall(r"(?m)^### (\w+)", page))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_to_headings_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text("utf-8")):
        assert anchor in anchors_of(page.parent / target if target else page), f"{target}#{anchor}"
