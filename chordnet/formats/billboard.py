"""The McGill Billboard project's ``salami_chords.txt``: bars of Harte labels, a phrase to a line."""

import re
from dataclasses import replace

from chordnet.errors import ChordnetError, located
from chordnet.formats.chart import shares
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import parse_pitch, pitch_class
from chordnet.theory.progression import MAX_BARS, Bar, Held, Metre, Progression, merged


def headers(text: str) -> dict[str, str]:
    """Return the first value of each ``# name: value`` line."""
    return {name.lower(): value.strip() for name, value in reversed(re.findall(r"(?m)^#\s*(\w+):(.*)$", text))}


def _bar(text: str, metre: Metre, before: list[Bar]) -> Bar:
    cells = text.split()
    held: list[Held] = []
    if cells and (change := re.fullmatch(r"\((\d+/\d+)\)", cells[0])):
        metre = Metre.parse(change[1])
        cells = cells[1:]
    for cell, beats in zip(cells, shares(len(cells) or 1, metre)):
        if cell == ".":
            chord = held[-1].chord if held else before[-1][-1].chord if before else NO_CHORD
        else:
            chord = NO_CHORD if cell in ("*", "&pause") else parse_chord(cell)
        held.append(Held(chord, beats))
    return merged(held)


def read(text: str, home_key: bool = False) -> list[Progression]:
    """Read the chart. With ``home_key``, a section in another key is moved back to the song's first key."""
    bars: list[Bar] = []
    metre = Metre()
    metres: list[Metre] = []
    tonics: list[int] = []
    for number, line in enumerate(text.splitlines(), 1):
        with located(f"line {number}"):
            change = headers(line)
            metre = Metre.parse(change["metre"]) if "metre" in change else metre
            if change.get("tonic", "?") != "?":
                tonics.append(parse_pitch(change["tonic"]))
            if change or "|" not in line:
                continue
            _, *cells, after = line.split("|")
            phrase = [bar for cell in cells if (bar := _bar(cell, metre, bars))]
            if home_key and tonics:
                phrase = [tuple(Held(c.transposed(tonics[0] - tonics[-1]), b) for c, b in bar) for bar in phrase]
            times = int(match[1]) if (match := re.match(r"\s*x(\d{1,6})", after)) else 1
            if len(bars) + times * len(phrase) > MAX_BARS:
                raise ChordnetError(f"more than {MAX_BARS:,} bars")
            bars += phrase * times
            metres += [metre] * len(phrase)
    progression = Progression(
        tuple(bars), None, max(metres or [metre], key=metres.count), headers(text).get("title", "")
    )
    if not tonics:
        return [progression]
    # The files name no mode, so go by the third of the tonic chords.
    on_tonic = [held for held in progression.chords if held.chord and not pitch_class(held.chord.root - tonics[0])]
    minor = sum(held.beats * (("b3" in held.chord.degrees) - ("3" in held.chord.degrees)) for held in on_tonic) > 0
    return [replace(progression, key=Key.parse(str(Key(tonics[0], minor))))]
