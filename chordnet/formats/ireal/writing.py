"""A lead sheet as an iReal Pro chart, which has whole bars only, and few kinds of sign."""

import itertools
import re
from dataclasses import replace
from fractions import Fraction
from functools import cache

from chordnet.errors import remark
from chordnet.formats import staves
from chordnet.formats.ireal import reading
from chordnet.formats.ireal.reading import Song
from chordnet.theory import words
from chordnet.theory.chord import Chord
from chordnet.theory.directions import jump_words
from chordnet.theory.gap import Cell
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import Change, Measure
from chordnet.theory.pitch import pitch_class, pitch_name, respell
from chordnet.theory.playing import completes, explicit
from chordnet.theory.progression import Metre
from chordnet.theory.styles import has_jazz_chords
from chordnet.theory.symbols import write_quality

_QUALITIES = (
    "- 5 2 add9 + o sus ^7 -7 7 7sus h7 o7 ^9 ^13 6 69 ^7#11 ^9#11 ^7#5 -6 -69 -^7 -^9 -9 -11 h9 -b6 -#5 9 7b9 7#9 "
    "7#11 7b5 7#5 9#11 9b5 9#5 7b13 7#9#5 7#9b5 7#9#11 7b9#11 7b9b5 7b9#5 7b9#9 7b9b13 7alt 13 13#11 13b9 13#9 "
    "7b9sus 7susadd3 9sus 13sus 7b13sus 11 o^7"
)
_METRES = "4/4 3/4 2/4 5/4 6/4 7/4 2/2 3/2 5/8 6/8 7/8 9/8 12/8"
_ROW = 16


@cache
def _quality(degrees: frozenset[str]) -> str:
    """A quality that the app does not have goes between stars, and is shown as it stands."""
    known = (quality for quality in ["", *_QUALITIES.split()] if reading.degrees_of(quality) == degrees)
    return next(known, f"*{re.sub('[(),/]', '', write_quality(degrees))}*")


def _note(pitch: int) -> str:
    return pitch_name(pitch if -7 <= pitch <= 10 else respell(pitch, -4))


def _symbol(chord: Cell) -> str:
    assert isinstance(chord, Chord)
    if not chord:
        return "n"
    return _note(chord.root) + _quality(chord.degrees) + ("" if chord.bass == "1" else f"/{_note(chord.bass_pitch)}")


def _places(measure: Measure) -> tuple[list[int], int]:
    """Return the cell of each chord, and the number of cells: four, unless only one to a beat shows the rhythm."""
    times = [change.at for change in measure.changes]
    for cells in (4, measure.metre.top):
        places = [int(time * cells / measure.beats) for time in times]
        if len(set(places)) == len(places) and reading.onsets(places, cells, measure.metre) == times:
            return places, cells
    places = [round(time * 4 / measure.beats) for time in times]
    if len(set(places)) == len(places) and places[-1] < 4:
        return places, 4
    return list(range(len(times))), max(4, len(times))


def _text(text: str) -> str:
    signs = {reading.FERMATA: "f", reading.LAST_BAR: "U"}
    return signs.get(text) or "<" + re.sub(r"[<>=*]|LZ|XyQ|Kcl", " ", text) + ">"


def _opening(measure: Measure, before: Measure | None) -> str:
    signs = measure.signs
    marks = "{" if signs.opens else "[" if measure.section or not before else "|" if before.signs.times else ""
    letters = {"intro": "i", "verse": "V", "a": "A", "b": "B", "c": "C", "d": "D"}
    if measure.section:
        letter = letters.get(measure.section.lower())
        marks += f"*{letter}" if letter else _text(measure.section)
    if not before or before.metre != measure.metre:
        marks += "T12" if measure.metre.top == 12 else f"T{measure.metre.top}{measure.metre.unit}"
    if signs.endings and (not before or before.signs.endings != signs.endings):
        marks += f"N{min(signs.endings)}"
    return marks + ("S" if signs.segno else "") + ("Q" if signs.coda else "")


def _bar(measure: Measure) -> tuple[str, int]:
    """Return a bar's cells and texts, and how many cells it takes."""
    places, count = _places(measure)
    cells = [" "] * count
    for place, change in zip(places, measure.changes):
        cells[place] = _symbol(change.chord)
    for other in measure.alternatives:
        cells[int(other.at * count / measure.beats)] += f"({_symbol(other.chord)})"
    is_crowded = any(b - a == 1 for a, b in itertools.pairwise(places))
    chords = "".join(cell if cell[0] == " " else f"{cell}," for cell in cells).replace(", ", " ")
    signs = measure.signs
    texts = [text.text for text in measure.texts]
    texts += [f"{signs.times}x"] if signs.times not in (0, 2) else []
    texts += ["Fine"] if signs.fine else []
    texts += [jump_words(signs.jump).replace(" ending", " End.")] if signs.jump else []
    body = "".join(map(_text, texts)) + (f"s{chords}l" if is_crowded else chords)
    return ("Q" if signs.to_coda else "") + body, count


def _music(measures: list[Measure]) -> str:
    music = ""
    cells = 0
    for index, measure in enumerate(measures):
        following = measures[index + 1] if index + 1 < len(measures) else None
        bar, count = _bar(measure)
        cells += count
        starts_row = following and (following.section or following.signs.coda)
        is_double = (
            measure.signs.double or starts_row or (following and measure.signs.endings and not following.signs.endings)
        )
        closing = "}" if measure.signs.times else "Z" if not following else "]" if is_double else "|"
        padding = " " * (-cells % _ROW if starts_row else 0)
        cells += len(padding)
        opening = _opening(measure, measures[index - 1] if index else None)
        if opening[:1] in ("{", "["):
            music = music.removesuffix("|")
        elif music[-1:] in ("]", " "):
            opening = "[" + opening.removeprefix("|")
        music += opening + bar + closing + padding
    return music + " "


def _shown_metre(metre: Metre) -> Metre:
    known = [Metre.parse(name) for name in _METRES.split()]
    return metre if metre in known else min(known, key=lambda other: abs(other.beats - metre.beats))


def _whole_bars(sheet: LeadSheet) -> list[Measure]:
    """Leave out upbeats, and let the bar before each last its full length."""
    whole: list[Measure] = []
    upbeat: Measure | None = None
    signs = explicit([measure.signs for measure in sheet.measures])
    for index, (written, its_signs) in enumerate(zip(words.without_notes(sheet).measures, signs)):
        measure = replace(written, signs=its_signs, texts=staves.texts_over(written))
        is_upbeat = not index or completes(sheet.measures[index - 1], sheet.measures[index])
        if (
            measure.is_short
            and is_upbeat
            and not (upbeat or its_signs.times or its_signs.endings)
            and index + 1 < len(signs)
        ):
            upbeat = measure
            continue
        if upbeat:
            its_signs.opens |= upbeat.signs.opens
            measure.section = measure.section or upbeat.section
        metre = _shown_metre(measure.metre)
        scale = min(Fraction(1), metre.beats / measure.beats)
        changes = [Change(change.at * scale, change.chord) for change in measure.changes]
        alternatives = [Change(other.at * scale, other.chord) for other in measure.alternatives if other.chord]
        whole.append(replace(measure, metre=metre, beats=metre.beats, changes=changes, alternatives=alternatives))
        upbeat = None
    return whole


def _downbeats(sheet: LeadSheet) -> list[object]:
    """Return the chord that starts each bar as played, by its sound."""
    bars = sheet.outline.bars[1:] if sheet.has_pickup else sheet.outline.bars
    return [bar[0].chord.sound[:3] for bar in bars]


def _timing(sheet: LeadSheet) -> list[object]:
    bars = sheet.outline.bars[1:-1] if sheet.has_pickup else sheet.outline.bars[:-1]
    return [[beats for _, beats in bar] for bar in bars]


def _style(sheet: LeadSheet) -> str:
    """The app chooses its backing by the style, so a chart of triads must not be left to swing."""
    if sheet.style:
        return sheet.style
    if sheet.metre == Metre(3, 4):
        return "Waltz"
    return "Medium Swing" if has_jazz_chords(sheet.outline) else "Rock Pop"


def song_of(sheet: LeadSheet) -> Song:
    """Repeats that the app could not follow are written out."""
    page = sheet.laid_out().with_chords().complete().on_the_page()
    key = Key.of(pitch_class(page.tonality.tonic), page.tonality.minor)
    tempo = f"{page.tempo:.0f}" if page.tempo else ""
    name = pitch_name(key.tonic) + ("-" if key.minor else "")
    song = Song(page.title, page.composer, _style(page), name, _music(_whole_bars(page)), tempo)
    if _downbeats(reading.sheet_of(song)) != _downbeats(words.without_notes(page)):
        remark(f"iReal Pro cannot follow the repeats of {page.title or 'the tune'}, so they are written out")
        song = song._replace(music=_music(_whole_bars(page.written_out())))
    if _timing(reading.sheet_of(song)) != _timing(page):
        remark(
            f"iReal Pro has whole bars and whole beats only, so some chords of {page.title or 'the tune'} have moved"
        )
    note = staves.player_note(sheet)
    return song._replace(music=song.music[0] + _text(note) + song.music[1:]) if note else song
