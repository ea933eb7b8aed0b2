"""One iReal Pro chart. It is a row of cells, each empty or with a chord, and cells are not beats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from chordnet.errors import ChordnetError, remark
from chordnet.theory.chord import NO_CHORD, QUALITIES, Chord
from chordnet.theory.directions import close_last_endings
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START, Change, Measure, Text
from chordnet.theory.pitch import degree_of_fifths, parse_pitch, pitch_class
from chordnet.theory.progression import Metre, check_size, shares
from chordnet.theory.symbols import parse_quality, plain_glyphs

_CHORD = r"[A-GW][b#]?(?:\*[^*|]{1,20}\*|(?:sus|alt|add|min|maj|dim|aug|[-+^\dhob#])*)(?:/[A-G][b#]?)?"
_TOKEN = re.compile(
    rf"(?P<line>[|\[\]{{}}Z])|(?P<cell>{_CHORD}|[ nxrp])|\((?P<alternative>[^()|]*)\)|<(?P<text>[^<>]*)>"
    r"|T(?P<metre>\d\d)|\*(?P<section>[A-Za-z])|N(?P<ending>\d)|(?P<sign>[SQfU])|[slY,*]|(?P<unknown>.)"
)
SECTIONS = {"i": "Intro", "V": "Verse", "v": "Verse"}
FERMATA = "hold"
LAST_BAR = "END"
NO_COMPOSER = "Unknown"


class Song(NamedTuple):
    title: str
    composer: str
    style: str
    key: str
    music: str
    tempo: str = ""
    playing_key: str = ""  # If the song has been transposed in the app, the pitch class of its relative major.


def degrees_of(quality: str) -> frozenset[str] | None:
    return QUALITIES["sus2"] if quality == "2" else parse_quality(plain_glyphs(quality.strip("*").replace(" ", "")))


def onsets(places: Sequence[int], cells: int, metre: Metre) -> list[Fraction]:
    """Return the beats of chords that stand in these of a bar's cells. Each goes to the next beat that is free."""
    counts = metre.top * 2 if metre.unit == 2 else metre.top
    if len(places) > counts:
        return list(accumulate(shares(len(places), metre), initial=START))[:-1]
    beats = [0]
    for number, place in enumerate(places[1:], 1):
        latest = counts - (len(places) - number)
        beats.append(min(latest, max(beats[-1] + 1, ceil((place - places[0]) * counts / (cells - places[0])))))
    return [beat * metre.beats / counts for beat in beats]


@dataclass
class _Chart:
    measures: list[Measure] = field(default_factory=list)
    coming: Measure = field(default_factory=lambda: Measure(Metre()))
    cells: list[str] = field(default_factory=list)
    alternatives: list[tuple[int, str]] = field(default_factory=list)
    opened_by: str = "Z"
    sounding: Chord = NO_CHORD
    owed: Measure | None = None  # The second bar of two that are repeated.
    unknown: list[str] = field(default_factory=list)

    def _chord(self, text: str) -> Chord:
        """``W`` is an invisible root, so ``W/C`` puts a new bass under the chord before."""
        if text == "n":
            return NO_CHORD
        match = re.fullmatch(r"([A-GW][b#]?)(.*?)(?:/([A-G][b#]?))?", text)
        if text == "p" or not match:
            return self.sounding
        degrees = degrees_of(match[2])
        if not degrees:
            self.coming.texts.append(Text(START, match[1] + match[2].strip("*")))
            self.unknown.append(text)
        if match[1][0] != "W":
            chord = Chord(parse_pitch(match[1]), degrees or QUALITIES["maj"])
        elif not match[3]:
            return self.sounding
        else:
            chord = self.sounding or Chord(parse_pitch(match[3]), QUALITIES["1"])
        return replace(chord, bass=degree_of_fifths(parse_pitch(match[3]) - chord.root) if match[3] else "1")

    def _copy(self, earlier: Measure) -> None:
        measure = self.coming
        scale = measure.metre.beats / earlier.beats
        measure.changes = [Change(change.at * scale, change.chord) for change in earlier.changes]

    def _fill(self, filled: list[tuple[int, str]]) -> None:
        names = [name for _, name in filled]
        measure = self.coming
        if "r" in names and self.measures:
            self._copy(self.measures[-2:][0])
            self.owed = self.measures[-1]
        elif names == ["x"] and self.measures:
            self._copy(self.measures[-1])
        else:
            for at, name in zip(onsets([place for place, _ in filled], len(self.cells), measure.metre), names):
                self.sounding = self._chord(name)
                if not measure.changes or name not in ("p", "x", "r", "W"):
                    measure.changes.append(Change(at, self.sounding))

    def _add_measure(self) -> None:
        measure = self.coming
        measure.beats = measure.metre.beats
        for place, name in self.alternatives:
            at = min(place * measure.metre.top // max(1, len(self.cells)), measure.metre.top - 1)
            if re.fullmatch(_CHORD, name):
                measure.alternatives.append(Change(at * measure.beats / measure.metre.top, self._chord(name)))
        last = measure.changes[-1].chord
        self.sounding = last if isinstance(last, Chord) else NO_CHORD
        self.measures.append(measure)
        check_size(len(self.measures))
        self.coming = Measure(measure.metre)
        self.coming.signs.endings = measure.signs.endings
        self.alternatives = []

    def _add_owed(self) -> None:
        if self.owed:
            self._copy(self.owed)
            self.owed = None
            self._add_measure()

    def _close_bar(self, line: str) -> None:
        """Empty cells between two plain bar lines are a bar. Beside any other line they are room on the page."""
        filled = [(place, cell) for place, cell in enumerate(self.cells) if cell != " "]
        if self.owed and filled:  # The two bars were drawn as one.
            waiting = self.coming
            self.coming = Measure(waiting.metre)
            self._add_owed()
            self.coming = waiting
        if filled:
            self._fill(filled)
            self._add_measure()
        elif self.owed and self.cells:
            self._add_owed()
        elif len(self.cells) > 1 and self.opened_by == line == "|" and self.measures:
            self._fill([(0, "p")])
            self._add_measure()
        if line != "|":
            self._add_owed()
        self.cells = []
        self.opened_by = line

    def bar_line(self, line: str) -> None:
        bars_before = len(self.measures)
        self._close_bar(line)
        if self.measures and (line in "}]Z" or len(self.measures) == bars_before):
            closing = [text for text in self.coming.texts if text.text not in ("segno", "coda")]
            if line in "}]Z" or re.search(r"(?i)d\.[cs]\.|fine", " ".join(text.text for text in closing)):
                self.measures[-1].texts += closing
                self.coming.texts = [text for text in self.coming.texts if text not in closing]
        if self.measures and line != "|" and self.coming.signs.endings == self.measures[-1].signs.endings:
            self.coming.signs.endings = frozenset()
        if line == "{":
            self.coming.signs.opens = True
        elif line == "}" and self.measures:
            self.measures[-1].signs.times = 2
        elif line in "[]" and self.measures:
            self.measures[-1].signs.double = True

    def take(self, token: re.Match[str]) -> None:
        kind = token.lastgroup
        value = token[kind] if kind else ""
        if kind == "line":
            self.bar_line(value)
        elif kind == "cell":
            self.cells.append(value)
        elif kind == "alternative":
            self.alternatives.append((max(0, len(self.cells) - 1), value.strip("sl, ")))
        elif kind == "metre":
            self.coming.metre = Metre(12, 8) if value == "12" else Metre.parse(f"{value[0]}/{value[1]}")
        elif kind == "section":
            self.coming.section = SECTIONS.get(value, value)
        elif kind == "ending":
            self.coming.signs.endings = frozenset({int(value)} - {0})
        elif kind == "unknown" and value.isalnum():
            self.unknown.append(value)
        elif kind in ("text", "sign"):
            signs = {"S": "segno", "Q": "coda", "f": FERMATA, "U": LAST_BAR}
            text = signs[value] if kind == "sign" else re.sub(r"^\*\d\d", "", value).strip()
            self.coming.texts.append(Text(START, text))


def _player(measure: Measure) -> dict[str, object]:
    """Take a note such as "Capo 2" from the first bar."""
    for text in measure.texts:
        match = re.fullmatch(r"(?:Part in (Bb|Eb|F))?(?:, )?(?:Capo (\d|1[012]))?", text.text)
        if match and text.text:
            measure.texts.remove(text)
            return {"part": match[1] or "C", "capo": int(match[2] or 0)}
    return {}


def sheet_of(song: Song) -> LeadSheet:
    chart = _Chart()
    for token in _TOKEN.finditer(song.music):
        chart.take(token)
    chart.bar_line("Z")
    if not chart.measures:
        raise ChordnetError("there are no chords")
    if chart.unknown:
        remark(f"{song.title}: not understood: {', '.join(list(dict.fromkeys(chart.unknown))[:8])}")
    close_last_endings(chart.measures)
    tempo = float(song.tempo) if re.fullmatch(r"[1-9]\d{1,2}", song.tempo) else None
    key = Key.parse(song.key) if re.fullmatch(r"[A-G][b#]?[-m]?", song.key) else None
    details = {
        "title": " ".join(song.title.split()),
        "composer": "" if song.composer == NO_COMPOSER else song.composer,
        "style": song.style,
        **_player(chart.measures[0]),
    }
    sheet = LeadSheet.as_read(chart.measures, key=key, tempo=tempo, **details)
    if key and re.fullmatch(r"[0-9]|1[01]", song.playing_key):
        return sheet.moved((int(song.playing_key) - pitch_class(key.signature)) % 12)
    return sheet
