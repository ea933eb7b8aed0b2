"""Folders of audio with label files, and a cache of their features."""

import hashlib
import io
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from chordnet import __version__, files
from chordnet.corpora.corpus import SPLITS, Skipped
from chordnet.corpora.reading import read_annotation
from chordnet.corpora.walking import existing, files_in
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab
from chordnet.recognition.recogniser import Recogniser
from chordnet.synthesis.clips import synthetic_clip
from chordnet.theory.annotation import Annotation

LABEL_SUFFIXES = (".lab", ".jams", ".csv")


class Recording(NamedTuple):
    """``name`` is relative to the folder. ``album`` is the folder that holds it, and so may name its ``split``."""

    name: str
    path: Path
    annotation: Annotation | None
    album: str
    split: str | None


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


def find(
    path: str | Path,
    labels: str | Path | None = None,
    labelled: bool = True,
    suffixes: Collection[str] = audio.SUFFIXES,
) -> tuple[list[Recording], list[Skipped]]:
    """Return the recordings in a file or a folder, and those that were skipped, with the reasons."""
    source = existing(path)
    root, every = (source, files_in(source)) if source.is_dir() else (source.parent, [source])
    nearby = every if source.is_dir() else [other for other in root.iterdir() if other.stem == source.stem]
    if labels:
        nearby = files_in(existing(labels)) if existing(labels).is_dir() else [existing(labels)]
    by_stem: dict[str, list[Path]] = {}
    for other in (other for other in nearby if other.suffix.lower() in LABEL_SUFFIXES):
        by_stem.setdefault(_plain(source.stem if source.is_file() and len(nearby) == 1 else other.stem), []).append(
            other
        )
    sounds, found, skipped = [file for file in every if file.suffix.lower() in suffixes], [], []
    beside = {file.with_suffix("") for file in sounds}
    for file in sounds:
        name = file.relative_to(root)
        try:
            # Labels that lie beside some other recording belong to that one.
            free = [
                o
                for o in by_stem.get(_plain(file.stem), [])
                if o.parent == file.parent or o.with_suffix("") not in beside
            ]
            own = labels_for(file, free) if labelled else None
            if labelled and not own:
                raise ChordnetError("it has no .lab file")
            split = next((part.lower() for part in name.parts[:-1] if part.lower() in SPLITS), None)
            found.append(
                Recording(name.as_posix(), file, read_annotation(own) if own else None, name.parent.as_posix(), split)
            )
        except (ChordnetError, OSError) as error:
            skipped.append(Skipped(name.as_posix(), str(error)))
    if not found:
        raise ChordnetError(
            f"{path} holds no labelled recordings" + (" ({}: {})".format(*skipped[0]) if skipped else "")
        )
    return found, skipped


def synthesised(clips: int, seconds: float) -> list[Recording]:
    """Return clips that the package makes by itself, kept in the cache."""
    folder, rate = files.cache_folder() / f"synthetic-{__version__}-{seconds:g}s", 22_050
    found = []
    for number in range(clips):
        path = folder / f"{number:05}.flac"
        try:
            annotation = read_annotation(path.with_suffix(".lab"))
            audio.read(path, rate)
        except ChordnetError:
            sound, annotation = synthetic_clip(number, seconds, rate)
            files.write(path, audio.encode(sound, rate))
            files.write(path.with_suffix(".lab"), lab.write(annotation))
            annotation = read_annotation(path.with_suffix(".lab"))
        found.append(Recording(path.name, path, annotation, ".", None))
    return found


@torch.no_grad()
def cached_features(model: Recogniser, path: Path) -> torch.Tensor:
    """Return a file's features in half precision, computed once for each content and settings."""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(json.dumps([__version__, model.feature_settings], sort_keys=True).encode())
    entry = files.cache_folder() / "features" / f"{digest.hexdigest()}.npz"
    try:
        with entry.open("rb") as stream, np.load(stream) as stored:  # The archive's checksum catches a damaged entry.
            return torch.from_numpy(stored["features"])
    except Exception:  # Whatever is wrong with an entry, the remedy is to make it again.
        features, buffer = model.features(model.listen(path)).cpu().half(), io.BytesIO()
    np.savez(buffer, features=features.numpy())
    files.write(entry, buffer.getvalue())
    return features
