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
    from chordnet.progression.performance import perform
    from chordnet.synthesis import tones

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
    from chordnet.progression.performance import perform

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
    suffix, every = (
        target.suffix.lower(),
        [progressions] if isinstance(progressions, Progression) else list(progressions),
    )
    if suffix == ".json" and not isinstance(progressions, Progression):
        found: dict[Path, bytes | str] = {
            target: json.dumps([progression_json.to_plain(p.complete()) for p in every]) + "\n"
        }
    elif len(every) == 1:
        found = {target: content(every[0], suffix, style, melody)}
    elif suffix in (".txt", ".chart"):
        found = {target: "\n".join(chart.write(replace(p, title=p.title or str(n))) for n, p in enumerate(every, 1))}
    else:
        names = [
            check_target(target.with_stem(f"{target.stem}-{n + 1:0{len(str(len(every)))}}"), inputs)
            for n in range(len(every))
        ]
        for name, progression in zip(names, every):
            files.write(name, content(progression, suffix, style, melody))
        return names
    files.write(target, found[target])
    return [target]
