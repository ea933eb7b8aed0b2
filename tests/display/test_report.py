"""The page to play along from, in a real browser, on a song of four minutes."""

import shutil

import numpy as np
import pytest

from chordnet.display import report
from chordnet.formats import audio
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
playwright = pytest.importorskip("playwright.sync_api")

TITLE = "<img src=x onerror=alert(1)> $title </script>"
VERSE = "C C Am Am F F G G C C Am Am Dm7 G7 C C"
CHORUS = "F F G G Em7 Em7 A7/C# A7/C# F#m7b5/A Bbmaj7/D Ebmaj7/Bb Abdim7 Dm7 Dm7 G7sus4 G7"
NAMES = " ".join([VERSE, VERSE, CHORUS] * 5).split()  # Each lasts a second, and a bar two.
QUIET = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    segments = (
        Segment(second, second + 1, parse_chord(name), 0.3 if name == "Abdim7" else 0.9)
        for second, name in enumerate(NAMES)
    )
    beats = tuple(np.arange(0, len(NAMES), 0.5).tolist())
    song = Annotation(tuple(segments), Key(), TITLE, BeatGrid(beats, beats[::4]), 442.0)
    sound = audio.encode(np.zeros(8000 * len(NAMES)), 8000, "mp3", "libmp3lame", 8000)
    path = tmp_path_factory.mktemp("page") / "song.html"
    path.write_text(report.page(song, sound, np.zeros((100, 2, 252))))
    return path.as_uri()


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = [*QUIET.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser, address):
    page = browser.new_page(viewport={"width": 390, "height": 664})
    faults = []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    page.goto(address)
    page.wait_for_function("audio.readyState >= 3")
    yield page
    page.close()
    assert not faults


def sound(page, name):
    return page.evaluate(f"audio.{name}")


def go_to(page, seconds):
    page.evaluate("seconds => { audio.currentTime = seconds; keepTime(); }", seconds)


def box(page, selector):
    return page.locator(selector).first.bounding_box()


def test_a_title_stays_text(page):
    assert page.locator("h1").text_content() == page.title() == TITLE
    assert page.locator("#facts").text_content() == "C major · 4/4 · 120 beats a minute · A = 442 Hz"


def test_all_through_the_song_both_chords_can_be_read_and_nothing_moves(page):
    seen = page.evaluate("""() => Array.from({ length: 240 }, (_, second) => {
      audio.currentTime = second + 0.5;
      keepTime();
      const [now, next, view, mark] = ["#now", "#next", "#view", ".playing"].map(name => document.querySelector(name));
      const [inner, outer] = [mark, view].map(element => element.getBoundingClientRect());
      return {
        names: [now.textContent, next.textContent],
        boxes: JSON.stringify([now, next, view].map(element => element.getBoundingClientRect())),
        fit: [now, next].every(one => one.scrollWidth <= one.clientWidth && parseFloat(getComputedStyle(one).fontSize) >= 18),
        followed: inner.top >= outer.top && inner.bottom <= outer.bottom,
      };
    })""")
    for second, moment in enumerate(seen):
        following = next((name for name in NAMES[second:] if name != NAMES[second]), "–")
        assert moment["names"] == [NAMES[second], following]
        assert moment["fit"] and moment["followed"] and moment["boxes"] == seen[0]["boxes"]
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [390, 664]


def test_a_click_plays_from_a_chord_and_space_then_pauses_there(page):
    page.get_by_label("Bar 3, F,").click()
    assert not sound(page, "paused")
    page.wait_for_function("audio.currentTime > 4.3")
    page.keyboard.press("Space")
    assert sound(page, "paused") and sound(page, "currentTime") > 4.3


def test_a_double_click_at_the_edge_lands_where_it_was_aimed(page):
    view = box(page, "#view")
    place = (30, view["y"] + view["height"] - 12)
    aimed = page.evaluate(
        "([x, y]) => cells.find(cell => cell.button.contains(document.elementFromPoint(x, y))).start", place
    )
    page.evaluate("audio.play = async () => {}")
    page.mouse.dblclick(*place, delay=60)
    assert sound(page, "currentTime") == pytest.approx(aimed, abs=0.05)


def test_scrolling_during_playback_is_left_alone_until_asked(page):
    page.keyboard.press("Space")
    page.mouse.move(200, 400)
    page.mouse.wheel(0, 900)
    page.locator("#follow").wait_for()
    page.wait_for_function("audio.currentTime > 2.1")
    assert page.evaluate("byId('view').scrollTop") > 800
    page.locator("#follow").click()
    assert page.evaluate("byId('view').scrollTop") < 100


def test_a_loop_can_be_set_and_ended_by_keyboard(page):
    for key in ["l", "ArrowDown", "Enter", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    assert page.locator(".bar.looped").evaluate_all("bars => bars.map(bar => bar.dataset.number)") == ["5", "6"]
    go_to(page, 11.8)
    page.wait_for_function("audio.currentTime < 9")
    assert sound(page, "currentTime") >= 8
    page.keyboard.press("Escape")
    assert not page.locator(".bar.looped").count()


def test_a_section_loops_and_the_next_chord_is_its_first(page):
    page.get_by_role("button", name="B", exact=True).first.click()
    page.keyboard.press("Space")
    go_to(page, 47.2)
    assert (page.locator("#now").text_content(), page.locator("#next").text_content()) == ("G7", "F")


def test_speed_and_transposition(page):
    page.locator("#speed").select_option("75%")
    assert (sound(page, "playbackRate"), sound(page, "preservesPitch")) == (0.75, True)
    for _ in range(3):
        page.keyboard.press("+")
    assert page.locator(".chord").all_text_contents()[:4] == ["Eb", "Cm", "Ab", "Bb"]
    assert page.locator("#key").text_content() == "Eb major (sounds in C major)"


def test_doubt_shows_in_the_whole_song_and_focus_is_not_the_playing_mark(page):
    strip = box(page, "#overview")
    marks = page.locator("#overview .doubtful").evaluate_all("marks => marks.map(one => one.getBoundingClientRect().x)")
    seconds = [240 * (x - strip["x"]) / strip["width"] for x in marks]
    assert seconds == pytest.approx([at for at, name in enumerate(NAMES) if name == "Abdim7"], abs=0.5)
    page.keyboard.press("ArrowRight")
    looks = "one => [getComputedStyle(one).outlineStyle, getComputedStyle(one).backgroundColor]"
    focus, playing = (page.locator(selector).evaluate(looks) for selector in (":focus", ".playing"))
    assert (focus[0], playing[0]) == ("dashed", "none") and focus[1] != playing[1]
