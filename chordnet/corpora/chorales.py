"""Bach's four-part chorales, as music21 ships them, with the notes that sound on each beat as its chord.

``read`` gives them as progressions, and ``sung`` with each voice's own notes and the fermatas.
"""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from chordnet import files
from chordnet.corpora.splits import duplicate_groups
from chordnet.errors import ChordnetError
from chordnet.formats import sheet_json
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.key import Key
from chordnet.theory.pitch import parse_pitch
from chordnet.theory.progression import Metre, Progression, into_bars
from chordnet.theory.voicing import name_notes


class Beat(NamedTuple):
    """The notes of the voices from the bass up, on the beat and half a beat later. A resting voice has none."""

    in_bar: int
    notes: Sequence[int]
    later_notes: Sequence[int]
    has_fermata: bool


class Chorale(NamedTuple):
    tune: Tune
    beats: list[Beat]


def _is_in_four(score: Any) -> bool:
    metres = {signature.ratioString for signature in score.recurse().getElementsByClass("TimeSignature")}
    return len(score.parts) == 4 and metres == {"4/4"}


def _pickup(score: Any) -> Fraction:
    return Fraction(score.parts[0].getElementsByClass("Measure")[0].duration.quarterLength) % 4


def _beats(score: Any) -> list[Beat]:
    half_beats: list[list[int]] = [[] for _ in range(2 * math.ceil(score.highestTime))]
    fermatas: set[int] = set()
    for part in reversed(list(score.parts)):
        for note in part.flatten().notes:
            start, end = note.offset, note.offset + note.quarterLength
            for half_beat in range(math.ceil(2 * start), math.ceil(2 * end)):
                half_beats[half_beat].append(note.pitches[-1].midi)
            if part is score.parts[0] and any("Fermata" in mark.classes for mark in note.expressions):
                fermatas.update(range(math.ceil(start), math.ceil(end)))
    first_bar_line = int(_pickup(score))
    return [
        Beat((beat - first_bar_line) % 4, notes, later_notes, beat in fermatas)
        for beat, (notes, later_notes) in enumerate(zip(half_beats[::2], half_beats[1::2]))
    ]


def _progression(score: Any) -> Progression:
    pickup = _pickup(score)
    beats: list[list[int]] = [[] for _ in range(int(score.highestTime) + 1)]
    for note in score.flatten().notes:
        for beat in range(math.ceil(note.offset), math.ceil(note.offset + note.quarterLength)):
            beats[beat] += [pitch.midi for pitch in note.pitches]
    whole_bars = math.ceil((int(score.highestTime) - pickup) / 4)
    lines = [pickup + 4 * bar for bar in range(whole_bars + 1)]
    if pickup:
        lines.insert(0, Fraction(0))
    # The last chord rings to the end of its bar.
    changes = [(Fraction(beat), name_notes(notes)) for beat, notes in enumerate(beats) if notes]
    analysed = score.analyze("key")
    key = Key(parse_pitch(analysed.tonic.name.replace("-", "b")), analysed.mode == "minor")
    return Progression(
        into_bars(changes, [b - a for a, b in pairwise(lines)]), key, Metre(), score.metadata.corpusFilePath
    )


def _to_plain(score: Any) -> dict[str, Any]:
    return {"progression": sheet_json.to_plain(_progression(score)), "beats": _beats(score)}


def _parsed(cached: Path) -> list[Chorale]:
    chorales = []
    for plain in sheet_json.loads(files.decode(cached.read_bytes())):
        progression = sheet_json.progression_of(plain["progression"])
        name = progression.title.rpartition("/")[2].removesuffix(".mxl")
        chorales.append(Chorale(Tune(name, progression), [Beat(*beat) for beat in plain["beats"]]))
    return chorales


def _chorales() -> list[Chorale]:
    """Parsing takes a minute or two, so the result is cached."""
    try:
        import music21
    except ImportError as error:
        raise ChordnetError("Bach's chorales come with music21, which is not installed: pip install music21") from error

    cached = files.cache_folder() / f"chorales-with-voices-{music21.__version__}.json"
    try:
        return _parsed(cached)
    except OSError, ChordnetError:
        paths = sorted(path for path in music21.corpus.getComposer("bach") if path.suffix == ".mxl")
        scores = filter(_is_in_four, map(music21.corpus.parse, paths))
        files.write(cached, json.dumps([_to_plain(score) for score in scores]))
        return _parsed(cached)


def sung() -> list[Chorale]:
    """Return the chorales in 4/4, split by a hash of their names, with near-duplicates together."""
    chorales = _chorales()
    tunes = [chorale.tune for chorale in chorales]
    groups = duplicate_groups(tunes).tolist()
    hashes = [zlib.crc32(tunes[groups.index(group)].name.encode()) % 10 for group in groups]
    splits = [{0: "test", 1: "validation"}.get(value, "train") for value in hashes]
    return [Chorale(replace(tune, split=split), beats) for (tune, beats), split in zip(chorales, splits)]


def read() -> Corpus:
    return Corpus(tuple(chorale.tune for chorale in sung()))
