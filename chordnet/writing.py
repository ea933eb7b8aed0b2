"""Progressions and annotations to files, in the format that a name's ending asks for."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

from chordnet import files
from chordnet.errors import ChordnetError
from chordnet.formats import chart, progression_json
from chordnet.theory.progression import Progression

RATE = 22050
_TEXT = {
    ".txt": "chart",
    ".chart": "chart",
    ".json": "progression_json",
    ".abc": "abc",
    ".cho": "chordpro",
    ".chordpro": "chordpro",
}
_TEXT |= {".musicxml": "musicxml", ".xml": "musicxml"}
TIMED = {".lab": ("lab", "write"), ".csv": ("lab", "write_csv"), ".jams": ("jams", "write")}
SUFFIXES = (*_TEXT, ".mxl", ".mid", ".midi", ".wav", ".png", ".svg", ".pdf", *TIMED)


def check_target(path: str | Path, inputs: Iterable[object] = (), suffixes: Sequence[str] = SUFFIXES) -> Path:
    """Refuse a name that asks for no known format, or that is one of the inputs."""
    target = Path(path).expanduser()
    if target.is_dir() or target.suffix.lower() not in suffixes:
        raise ChordnetError(f"cannot write {path}: give a file name that ends in one of {' '.join(suffixes)}")
    if target.exists() and any(isinstance(other, str | Path) and files.same(target, other) for other in inputs):
        raise ChordnetError(f"{path} is an input, and will not be overwritten")
    return target


def sound(progression: Progression, style: str | None = None, melody: Any = None) -> Any:
    """Return the progression played on the built-in synthesiser, as samples at RATE."""
    from chordnet.synthesis import tones
    from chordnet.synthesis.performance import perform

    score = perform(progression, style, melody)
    beat = 60 / score.tempos[0][1]
    seconds = float(score.texts[-1][0]) * beat + 0.3
    if seconds > 3600:
        raise ChordnetError("the piece lasts more than an hour; write MIDI instead")
    notes = [tones.Played(note.start * beat, note.end * beat, note.pitch, note.velocity) for note in score.notes]
    return tones.normalised(tones.play(notes, seconds, RATE))


def annotation_of(progression: Progression) -> Any:
    from chordnet.theory.annotation import Annotation, Segment
    from chordnet.theory.notes import DEFAULT_TEMPO

    times = [
        float(beats) * 60 / (progression.tempo or DEFAULT_TEMPO)
        for beats in accumulate(b for _, b in progression.chords)
    ]
    segments = (Segment(start, end, held.chord) for start, end, held in zip([0.0, *times], times, progression.chords))
    return Annotation(tuple(segments), progression.key, progression.title)


def timed_text(annotation: Any, suffix: str) -> str:
    module, name = TIMED[suffix]
    return getattr(import_module(f"chordnet.formats.{module}"), name)(annotation)


def content(progression: Progression, suffix: str, style: str | None = None, melody: Any = None) -> bytes | str:
    if suffix in (".txt", ".chart"):
        return chart.write(progression)
    progression.complete()
    if suffix in _TEXT:
        return import_module(f"chordnet.formats.{_TEXT[suffix]}").write(progression)
    if suffix in TIMED:
        return timed_text(annotation_of(progression), suffix)
    if suffix == ".mxl":
        return import_module("chordnet.formats.musicxml").write_compressed(progression)
    if suffix == ".wav":
        return import_module("chordnet.formats.audio").wav(sound(progression, style, melody), RATE)
    from chordnet.synthesis.performance import perform

    score = perform(progression, style, melody)
    if suffix in (".mid", ".midi"):
        return import_module("chordnet.formats.midi").write(score)
    from chordnet.display import plots

    return plots.render(plots.piano_roll(score), suffix)


def write(
    progressions: Progression | Sequence[Progression],
    path: str | Path,
    style: str | None = None,
    melody: Any = None,
    inputs: Sequence[object] = (),
) -> list[Path]:
    """Write one progression or several, and return the files.

    Text charts and JSON hold several in one file. Otherwise ``a.mid`` becomes ``a-1.mid``, ``a-2.mid`` and so on.
    """
    target = check_target(path, inputs)
    suffix = target.suffix.lower()
    pieces = [progressions] if isinstance(progressions, Progression) else list(progressions)
    if suffix == ".json" and not isinstance(progressions, Progression):
        files.write(target, json.dumps([progression_json.to_plain(piece.complete()) for piece in pieces]) + "\n")
    elif len(pieces) == 1:
        files.write(target, content(pieces[0], suffix, style, melody))
    elif suffix in (".txt", ".chart"):
        titled = (replace(piece, title=piece.title or str(number)) for number, piece in enumerate(pieces, 1))
        files.write(target, "\n".join(map(chart.write, titled)))
    else:
        digits = len(str(len(pieces)))
        numbered = [target.with_stem(f"{target.stem}-{number + 1:0{digits}}") for number in range(len(pieces))]
        targets = [check_target(name, inputs) for name in numbered]
        for name, piece in zip(targets, pieces):
            files.write(name, content(piece, suffix, style, melody))
        return targets
    return [target]
