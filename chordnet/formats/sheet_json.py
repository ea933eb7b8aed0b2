"""Tunes as JSON: ``bars`` of Harte labels as played, with their ``beats``, and under ``sheet`` all that is written."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from fractions import Fraction
from functools import partial
from typing import Any

from chordnet.errors import ChordnetError, remark
from chordnet.formats.books import Book, book_of
from chordnet.theory.chord import Chord
from chordnet.theory.harte import write_harte
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import START, Change, Kind, Line, Measure, Text
from chordnet.theory.melody import Head, Syllable, Tone, Voice
from chordnet.theory.notation import parse_chord
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Held, Metre, Progression, check_size, shares
from chordnet.theory.repeats import Jump, Signs
from chordnet.theory.transposing import parse_part

Plain = dict[str, Any]
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, ArithmeticError, IndexError)
_MOST_VOICES = 1000
_MARKS = {"slur start", "slur stop", "fermata", "staccato", "accent", "tenuto", "trill", "mordent", "turn"}


def _number(beats: Fraction) -> int | float:
    return int(beats) if beats.denominator == 1 else float(beats)


def _beats(number: float) -> Fraction:
    return Fraction(number).limit_denominator(3840)


def _without_defaults(plain: Plain) -> Plain:
    """A time of 0 is kept, and so is a line that starts with no words."""
    return {name: value for name, value in plain.items() if value or (name in ("at", "lead_in") and value is not None)}


def _plain_change(change: Change) -> Plain:
    assert isinstance(change.chord, Chord)
    pattern = change.pattern != "{}" and change.pattern
    chord = {"chord": write_harte(change.chord), "notes": list(change.chord.notes)}
    return _without_defaults({"at": _number(change.at), **chord, "words": change.words, "pattern": pattern})


def _plain_tone(tone: Tone) -> Plain:
    return _without_defaults({**tone._asdict(), "at": _number(tone.at), "beats": _number(tone.beats)})


def _plain_measure(measure: Measure) -> Plain:
    signs = asdict(measure.signs) | {"endings": sorted(measure.signs.endings)}
    return _without_defaults(
        {
            "metre": str(measure.metre),
            "beats": _number(measure.beats),
            "changes": list(map(_plain_change, measure.changes)),
            "alternatives": list(map(_plain_change, measure.alternatives)),
            "voices": {str(voice): list(map(_plain_tone, tones)) for voice, tones in measure.voices.items()},
            "signs": _without_defaults(signs),
            "section": measure.section,
            "key": measure.key and measure.key.name,
            "tempo": measure.tempo,
            "texts": [[_number(at), text] for at, text in measure.texts],
            "above": measure.above,
            "lead_in": measure.lead_in,
            "unbarred": not measure.barred,
        }
    )


def _plain_progression(progression: Progression) -> Plain:
    bars = progression.bars
    plain: Plain = {
        "title": progression.title,
        "key": progression.key and str(progression.key),
        "metre": str(progression.metre),
        "tempo": progression.tempo,
        "bars": [[write_harte(held.chord) for held in bar] for bar in bars],
        "beats": [[_number(held.beats) for held in bar] for bar in bars],
        "symbols": [[str(held.chord) for held in bar] for bar in bars],
    }
    if any(held.chord.notes for held in progression.chords):
        plain["notes"] = [[list(held.chord.notes) for held in bar] for bar in bars]
    return plain


def to_plain(tune: LeadSheet | Progression) -> Plain:
    """Chords are at sounding pitch, whatever the capo, except in a part for a transposing instrument."""
    if isinstance(tune, Progression):
        return _plain_progression(tune)
    sheet = replace(tune.complete(), capo=0).on_the_page()
    plain = _plain_progression(sheet.outline)
    details = {"composer": sheet.composer, "style": sheet.style, "capo": tune.capo, "part": sheet.part.strip("C")}
    plain |= _without_defaults(details | {"mode": sheet.key and sheet.key.mode})
    if sheet.order or sheet.below or sheet.measures != LeadSheet.of(sheet.outline).measures:
        measures = list(map(_plain_measure, sheet.measures))
        written = {"measures": measures, "voices": sheet.voices, "order": sheet.order, "below": sheet.below}
        plain["sheet"] = _without_defaults(written)
    return plain


def _chord(label: str, notes: Sequence[int]) -> Chord:
    if not all(0 <= int(note) < 128 for note in notes):
        raise ChordnetError(f"the notes of {label} must be MIDI numbers, from 0 to 127")
    return replace(parse_chord(label), notes=tuple(map(int, notes)))


def _change(plain: Plain) -> Change:
    chord = _chord(plain["chord"], plain.get("notes", ()))
    return Change(_beats(plain["at"]), chord, str(plain.get("words", "")), str(plain.get("pattern", "{}")))


def _heads(rows: Sequence[Sequence[int]]) -> tuple[Head, ...]:
    heads = tuple(Head(int(midi), int(spelling), bool(tied)) for midi, spelling, tied in rows)
    if any(
        abs(head.sharps) > 2 or pitch_class(head.spelling) != head.midi % 12 or not -24 < head.midi < 160
        for head in heads
    ):
        raise ValueError("a note is misspelled")
    return heads


def _tone(plain: Plain) -> Tone:
    syllables = tuple(Syllable(min(99, int(v)), str(t), bool(c), bool(e)) for v, t, c, e in plain.get("syllables", ()))
    marks = tuple(mark for mark in plain.get("marks", ()) if mark in _MARKS)
    graces = _heads(plain.get("graces", ()))
    return Tone(_beats(plain["at"]), _beats(plain["beats"]), _heads(plain["heads"]), syllables, marks, graces)


def _lines(rows: Sequence[Sequence[str]]) -> list[Line]:
    return [Line(Kind(kind), str(text)) for kind, text in rows]


def _signs(plain: Plain) -> Signs:
    jump = (
        Jump(*(kind(value) for kind, value in zip((str, str, int, bool), plain["jump"]))) if "jump" in plain else None
    )
    kinds = {"opens": bool, "times": int, "segno": str, "coda": str, "to_coda": str, "fine": bool, "double": bool}
    simple: Plain = {name: kind(plain[name]) for name, kind in kinds.items() if name in plain}
    return Signs(endings=frozenset(min(99, int(number)) for number in plain.get("endings", ())), jump=jump, **simple)


def _check_times(measure: Measure) -> None:
    onsets = [change.at for change in measure.changes]
    edges = [[time for tone in tones for time in (tone.at, tone.end)] for tones in measure.voices.values()]
    in_order = all(
        [START, *times, measure.beats] == sorted([START, *times, measure.beats]) for times in [onsets, *edges]
    )
    last_some_time = len({*onsets, measure.beats}) > len(onsets) and all(tone.beats > 0 for tone in measure.tones)
    are_inside = all(0 <= other.at < measure.beats for other in measure.alternatives)
    if not (0 < measure.beats <= 400 and in_order and last_some_time and are_inside):
        raise ChordnetError("the chords and notes of each measure must follow one another within it")


def _measure(plain: Plain) -> Measure:
    measure = Measure(
        Metre.parse(plain["metre"]),
        _beats(plain["beats"]),
        list(map(_change, plain.get("changes", ()))),
        {int(voice): list(map(_tone, tones)) for voice, tones in plain.get("voices", {}).items()},
        _signs(plain.get("signs", {})),
        str(plain.get("section", "")),
        Key.parse(plain["key"]) if "key" in plain else None,
        float(plain["tempo"]) if "tempo" in plain else None,
        [Text(_beats(at), str(text)) for at, text in plain.get("texts", ())],
        list(map(_change, plain.get("alternatives", ()))),
        _lines(plain.get("above", ())),
        str(plain["lead_in"]) if "lead_in" in plain else None,
        not plain.get("unbarred"),
    )
    _check_times(measure)
    if not all(0 <= voice < _MOST_VOICES for voice in measure.voices):
        raise ChordnetError(f"voices are numbered from 0 to {_MOST_VOICES - 1}")
    return measure


def progression_of(plain: Plain) -> Progression:
    metre = Metre.parse(plain.get("metre") or "4/4")
    labels = plain["bars"]
    check_size(len(labels))
    beats = plain.get("beats") or [shares(len(bar), metre) for bar in labels]
    notes = plain.get("notes") or [[()] * len(bar) for bar in labels]
    bars = tuple(
        tuple(Held(_chord(label, voiced), _beats(length)) for label, length, voiced in zip(*bar, strict=True))
        for bar in zip(labels, beats, notes, strict=True)
    )
    if not all(isinstance(bar, list) and bar for bar in labels) or any(h.beats <= 0 for bar in bars for h in bar):
        raise ChordnetError("every bar must be a list of chords, and every chord must last some time")
    key = Key.parse(plain["key"]) if plain.get("key") else None
    if key and plain.get("mode") in ("dorian", "phrygian", "lydian", "mixolydian", "locrian"):
        key = Key.in_mode(key.tonic, plain["mode"]).playable()
    if isinstance(tempo := plain.get("tempo"), str):
        raise ChordnetError(f"the tempo must be a number or null, not the text {tempo[:20]!r}")
    return Progression(bars, key, metre, str(plain.get("title") or ""), tempo)


def _as_written(played: LeadSheet, plain: Plain) -> LeadSheet:
    """A program that knows only ``bars`` may have changed them, and then they are what counts."""
    written = replace(
        played,
        measures=tuple(map(_measure, plain["measures"])),
        voices=tuple(Voice(str(name), int(staff)) for name, staff in plain.get("voices", ())),
        order=tuple(map(str, plain.get("order", ()))),
        below=tuple(_lines(plain.get("below", ()))),
    )
    if written.bars == played.bars:
        return written
    remark("'bars' no longer agrees with 'sheet', so only the bars were read")
    return played


def _sheet(plain: Plain) -> LeadSheet:
    try:
        sheet = LeadSheet.of(progression_of(plain))
        sheet = _as_written(sheet, plain["sheet"]) if "sheet" in plain else sheet
        sheet = replace(sheet, composer=str(plain.get("composer") or ""), style=str(plain.get("style") or ""))
        sheet = replace(sheet, part=parse_part(plain.get("part") or "C"))
        return replace(sheet.moved(-sheet.written_above), capo=int(plain.get("capo") or 0))
    except ChordnetError:
        raise
    except _MALFORMED as error:
        raise ChordnetError("a tune needs 'bars', a list of lists of chords, and 'beats' to match") from error


def loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ChordnetError(f"not JSON: {error}") from error


def from_plain(items: Sequence[Any]) -> Book:
    return book_of((f"tune {number}", partial(_sheet, item)) for number, item in enumerate(items, 1))


def write(tunes: LeadSheet | Sequence[LeadSheet]) -> str:
    plain = to_plain(tunes) if isinstance(tunes, LeadSheet) else list(map(to_plain, tunes))
    return json.dumps(plain, ensure_ascii=False) + "\n"
