"""Folders of recordings with label files."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from chordnet import __version__, files
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab, midi
from chordnet.reading import is_timed, read_annotation
from chordnet.synthesis import clips
from chordnet.theory.annotation import Annotation
from chordnet.theory.corpus import SPLITS, Skipped
from chordnet.walking import existing, files_in

LABEL_SUFFIXES = (".lab", ".jams", ".csv", ".json")
_SYNTHESIS_RATE = 22_050


class Recording(NamedTuple):
    """``name`` is relative to the folder, and may lead through one that names its ``split``."""

    name: str
    path: Path
    labels: Path | None
    split: str | None = None

    @property
    def album(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def annotation(self) -> Annotation | None:
        """The labels are read each time, so that a large collection takes little memory."""
        if not self.labels:
            return None
        annotation = read_annotation(self.labels)
        if companion := self.companion:
            with suppress(ChordnetError):  # A JSON file of that name may be about something else.
                fuller = read_annotation(companion)
                return replace(annotation, key=fuller.key, grid=fuller.grid)
        return annotation

    @property
    def companion(self) -> Path | None:
        """The JAMS or JSON file beside a file of chords alone, which may have the beats and the key."""
        if not self.labels or self.labels.suffix.lower() not in (".lab", ".csv"):
            return None
        return next((path for path in map(self.labels.with_suffix, (".jams", ".json")) if path.is_file()), None)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower()) or name


def labels_for(path: Path, candidates: Collection[Path]) -> Path | None:
    """Return the label file beside this one, or else the one at the most similar place in a parallel tree."""

    def likeness(other: Path) -> tuple[object, ...]:
        same = [_plain(a) == _plain(b) for a, b in zip(path.parts[-2::-1], other.parts[-2::-1])]
        # Isophonics has trees of keys and of sections too, with the same names.
        chords = any(part.lower().startswith("chord") for part in other.parts[-4:-1])
        return (
            other.parent == path.parent,
            other.stem == path.stem,
            [*same, False].index(False),
            chords,
            other.suffix.lower() == ".lab",
        )

    ranked = sorted(candidates, key=likeness, reverse=True)
    if len(ranked) > 1 and likeness(ranked[0]) == likeness(ranked[1]):
        raise ChordnetError(f"its labels could be {ranked[0]} or {ranked[1]}")
    return ranked[0] if ranked else None


def _labels_by_stem(source: Path, contents: Sequence[Path], labels: str | Path | None) -> dict[str, list[Path]]:
    if labels:
        place = existing(labels)
        nearby = files_in(place) if place.is_dir() else [place]
    elif source.is_dir():
        nearby = list(contents)
    else:
        nearby = [other for other in source.parent.iterdir() if other.stem == source.stem]
    # A single file's labels, given by name, may be called anything.
    named_outright = source.is_file() and len(nearby) == 1
    by_stem: dict[str, list[Path]] = {}
    for path in nearby:
        if is_timed(path):
            by_stem.setdefault(_plain(source.stem if named_outright else path.stem), []).append(path)
    return by_stem


def find(
    path: str | Path,
    labels: str | Path | None = None,
    labelled: bool = True,
    suffixes: Collection[str] = audio.SUFFIXES,
) -> tuple[list[Recording], list[Skipped]]:
    """Return the recordings in a file or a folder, and those that were skipped, with the reasons. None is opened."""
    source = existing(path)
    root = source if source.is_dir() else source.parent
    contents = files_in(source) if source.is_dir() else [source]
    by_stem = _labels_by_stem(source, contents, labels)
    sounds = [file for file in contents if file.suffix.lower() in suffixes]
    sound_stems = {str(file.with_suffix("")) for file in sounds}

    def labels_of(file: Path) -> Path:
        namesakes = by_stem.get(_plain(file.stem), [])
        # Labels that lie beside some other recording belong to that one.
        free = [
            other for other in namesakes if other.parent == file.parent or str(other.with_suffix("")) not in sound_stems
        ]
        if not (label_file := labels_for(file, free)):
            raise ChordnetError("it has no .lab file")
        return label_file

    recordings, skipped = [], []
    for file in sounds:
        name = file.relative_to(root)
        split = next((part.lower() for part in name.parts[:-1] if part.lower() in SPLITS), None)
        try:
            recordings.append(Recording(name.as_posix(), file, labels_of(file) if labelled else None, split))
        except ChordnetError as error:
            skipped.append(Skipped(name.as_posix(), str(error)))
    if not recordings:
        example = f" ({skipped[0].name}: {skipped[0].reason})" if skipped else ""
        raise ChordnetError(f"{path} holds no labelled recordings{example}")
    return recordings, skipped


def synthesised(count: int, seconds: float, as_midi: bool = False) -> list[Recording]:
    """Return clips that the package makes by itself, kept in the cache."""
    folder = files.cache_folder() / f"synthetic-{'midi' if as_midi else 'audio'}-{__version__}-{seconds:g}s"
    recordings = []
    for number in range(count):
        path = folder / f"{number:05}.{'mid' if as_midi else 'flac'}"
        label_file = path.with_suffix(".lab")
        if not (path.exists() and label_file.exists()):
            if as_midi:
                score, annotation = clips.synthetic_score(number, seconds)
                files.write(path, midi.write(score))
            else:
                sound, annotation = clips.synthetic_clip(number, seconds, _SYNTHESIS_RATE)
                files.write(path, audio.encode(sound, _SYNTHESIS_RATE))
            files.write(label_file, lab.write(annotation))
        recordings.append(Recording(path.name, path, label_file))
    return recordings
