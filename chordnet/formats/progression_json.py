"""Progressions as JSON: ``bars`` of Harte labels, with their durations in a parallel ``beats``."""

import json
from dataclasses import replace
from fractions import Fraction
from typing import Any

from chordnet.errors import ChordnetError
from chordnet.formats.chart import shares
from chordnet.theory.harte import write_harte
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Held, Metre, Progression


def to_plain(progression: Progression) -> dict[str, Any]:
    bars = progression.bars
    plain: dict[str, Any] = {
        "title": progression.title,
        "key": progression.key and str(progression.key),
        "metre": str(progression.metre),
        "tempo": progression.tempo,
        "bars": [[write_harte(held.chord) for held in bar] for bar in bars],
        "beats": [[int(b) if b.denominator == 1 else float(b) for _, b in bar] for bar in bars],
        "symbols": [[str(held.chord) for held in bar] for bar in bars],
    }
    if any(held.chord.notes for held in progression.chords):
        plain["notes"] = [[list(held.chord.notes) for held in bar] for bar in bars]
    return plain


def _from_plain(plain: dict[str, Any]) -> Progression:
    metre = Metre.parse(plain.get("metre") or "4/4")
    labels = plain["bars"]
    beats = plain.get("beats") or [shares(len(bar), metre) for bar in labels]
    notes = plain.get("notes") or [[()] * len(bar) for bar in labels]
    bars = tuple(
        tuple(
            Held(replace(parse_chord(label), notes=tuple(map(int, voiced))), Fraction(length).limit_denominator(960))
            for label, length, voiced in zip(*bar, strict=True)
        )
        for bar in zip(labels, beats, notes, strict=True)
    )
    if not all(isinstance(bar, list) and bar for bar in labels) or any(h.beats <= 0 for bar in bars for h in bar):
        raise ChordnetError("every bar must be a list of chords, and every chord must last some time")
    key = Key.parse(plain["key"]) if plain.get("key") else None
    if isinstance(tempo := plain.get("tempo"), str):
        raise ChordnetError(f"the tempo must be a number or null, not the text {tempo[:20]!r}")
    return Progression(bars, key, metre, str(plain.get("title") or ""), tempo)


def loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ChordnetError(f"not JSON: {error}") from error


def read(text: str) -> list[Progression]:
    """Read one progression, or a list of them."""
    plain = loads(text)
    try:
        return [_from_plain(item) for item in (plain if isinstance(plain, list) and plain else [plain])]
    except ChordnetError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ChordnetError("a progression needs 'bars', a list of lists of chords, and 'beats' to match") from error


def write(progression: Progression) -> str:
    return json.dumps(to_plain(progression), ensure_ascii=False) + "\n"
