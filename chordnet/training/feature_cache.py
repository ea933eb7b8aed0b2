"""Features and labels on disk, from which training reads only the frames that it needs.

A recording has two entries. Its features are named by its content and by the front end, so a copy or a move costs
only a hash. Its card holds its labels and points to those features. That is named by the files' paths, sizes and
times, so an unchanged recording is not even opened. Every frame has a checksum, and a damaged entry is made again.
"""

import copy
import hashlib
import inspect
import json
import math
import random
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from chordnet import __version__, files
from chordnet.corpora.recordings import Recording
from chordnet.errors import ChordnetError, located
from chordnet.recognition import AudioFrontEnd, FrontEnd, Recogniser, marks
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation
from chordnet.theory.corpus import Skipped
from chordnet.training import processes

_DIGEST_BYTES = 32
_FRAME_SUM = 0xA5A5  # What the 16-bit words of a sound frame add up to.
_CHECKED_AT_ONCE = 4096
_CARD_COLUMNS = 1 + marks.PER_FRAME  # A frame's chord, and then its marks of beats.


class Track(NamedTuple):
    """A recording that is in the cache. ``labels_sum`` is a checksum of its labels."""

    recording: Recording
    card: str
    content: str
    frames: int
    labels_sum: int


class Excerpt(NamedTuple):
    """Some of a track's frames, with their chords and their marks of beats."""

    features: Tensor
    chords: Tensor
    beats: Tensor


def _identity(front_end: FrontEnd, keeps_samples: bool) -> bytes:
    """Return a digest of all that the features depend on but the recording, the front end's own source included."""
    if isinstance(front_end, AudioFrontEnd) and keeps_samples:
        return hashlib.sha256(f"{__version__} samples {front_end.rate} {front_end.hop}".encode()).digest()
    digest = hashlib.sha256(json.dumps([__version__, front_end.kind, front_end.settings], sort_keys=True).encode())
    for tensor in front_end.state_dict().values():
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    with suppress(OSError, TypeError):
        digest.update(Path(inspect.getfile(type(front_end))).read_bytes())
    return digest.digest()


class FeatureCache:
    """For a front end that has parameters to learn, a frame's "features" are its hop of samples."""

    def __init__(self, model: Recogniser) -> None:
        self.front_end = copy.deepcopy(model.front_end).cpu().eval()
        self.vocabulary = model.vocabularies[-1]
        self.keeps_samples = model.trains_front_end
        shape = (model.hop,) if self.keeps_samples else self.front_end.frame_shape
        precision = "f2" if self.keeps_samples or self.front_end.survives_half_precision else "f4"
        self.frame_type = np.dtype([("centre", "f8"), ("values", precision, shape), ("balance", "u2")])
        self.identity = _identity(self.front_end, self.keeps_samples)
        self.folder = files.cache_folder() / "frames"

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name[:2]}/{name}"

    def _card_name(self, recording: Recording) -> str:
        facts: list[object] = [self.vocabulary, _CARD_COLUMNS]
        for path in filter(None, (recording.path, recording.labels, recording.companion)):
            status = path.stat()
            facts += [str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        return hashlib.sha256(self.identity + json.dumps(facts).encode()).hexdigest()

    def _read_card(self, name: str) -> tuple[str, np.ndarray] | None:
        """Return the name of the features, and the labels."""
        try:
            stored = Path(self._path(name)).read_bytes()
        except OSError:
            return None
        body, checksum = stored[:-4], stored[-4:]
        if len(body) <= _DIGEST_BYTES or zlib.crc32(body).to_bytes(4) != checksum:
            return None
        return body[:_DIGEST_BYTES].hex(), np.frombuffer(body, np.int16, offset=_DIGEST_BYTES).reshape(
            -1, _CARD_COLUMNS
        )

    def _stored_frames(self, content: str) -> float:
        try:
            return Path(self._path(content)).stat().st_size / self.frame_type.itemsize
        except OSError:
            return 0

    def _read_frames(self, content: str, start: int, stop: int) -> np.ndarray | None:
        try:
            frames = np.fromfile(
                self._path(content), self.frame_type, stop - start, offset=start * self.frame_type.itemsize
            )
        except OSError, ValueError:
            return None
        if len(frames) != stop - start or (_word_sums(frames) != _FRAME_SUM).any():
            return None
        return frames

    def known(self, recording: Recording) -> Track | None:
        card = self._card_name(recording)
        stored = self._read_card(card)
        if stored is None:
            return None
        content, frame_labels = stored
        if self._stored_frames(content) != len(frame_labels):
            return None
        return Track(recording, card, content, len(frame_labels), _labels_sum(frame_labels))

    @torch.no_grad()
    def _computed(self, path: Path) -> np.ndarray:
        if isinstance(self.front_end, AudioFrontEnd) and self.keeps_samples:
            samples = self.front_end.listen(path)
            edges = self.front_end.edges(len(samples))
            values = torch.nn.functional.pad(samples, (0, -len(samples) % self.front_end.hop)).view(len(edges) - 1, -1)
        else:
            values, edges, *_ = self.front_end.hear(path, torch.device("cpu"))
        frames = np.zeros(len(edges) - 1, self.frame_type)
        if values.shape != frames["values"].shape:
            wanted = list(frames["values"].shape)
            raise ChordnetError(f"the front end gave {list(values.shape)}, where its frame_shape calls for {wanted}")
        frames["centre"] = self.front_end.centres(edges)
        frames["values"] = values.float().numpy()
        if not np.isfinite(frames["values"]).all():
            raise ChordnetError("its features are not finite")
        frames["balance"] = np.uint16(_FRAME_SUM) - _word_sums(frames)
        return frames

    def _stored_centres(self, content: str) -> np.ndarray | None:
        count = math.ceil(self._stored_frames(content))
        centres = []
        for start in range(0, count, _CHECKED_AT_ONCE):
            frames = self._read_frames(content, start, min(count, start + _CHECKED_AT_ONCE))
            if frames is None:
                return None
            centres.append(frames["centre"].copy())
        return np.concatenate(centres) if centres else None

    def add(self, recording: Recording, afresh: bool = False) -> Track | Skipped:
        """Make whichever of a recording's entries is missing. A recording that cannot be read is skipped."""
        if not afresh and (track := self.known(recording)):  # Another rank has got here first.
            return track
        card = self._card_name(recording)
        try:
            annotation = recording.annotation or Annotation(())
            if recording.labels and not annotation:
                raise ChordnetError(f"{recording.labels} labels nothing")
            with recording.path.open("rb") as stream:
                digest = hashlib.file_digest(stream, lambda: hashlib.sha256(self.identity)).digest()
            centres = None if afresh else self._stored_centres(digest.hex())
            frames = self._computed(recording.path) if centres is None else None
        except (ChordnetError, OSError) as error:
            return Skipped(recording.name, str(error))
        if frames is not None:
            files.write(Path(self._path(digest.hex())), frames.tobytes())
            centres = frames["centre"]
        assert centres is not None
        chords = labels.frame_labels(annotation, centres, self.vocabulary)
        frame_labels = np.column_stack([chords, marks.frame_marks(annotation.grid, centres)]).astype(np.int16)
        body = digest + frame_labels.tobytes()
        files.write(Path(self._path(card)), body + zlib.crc32(body).to_bytes(4))
        return Track(recording, card, digest.hex(), len(centres), _labels_sum(frame_labels))

    def fill(self, recordings: Sequence[Recording], workers: int | None) -> list[Track | Skipped]:
        """Return each recording's track, having computed those that are missing in parallel."""
        results: dict[int, Track | Skipped] = {}
        for index, recording in enumerate(recordings):
            if track := self.known(recording):
                results[index] = track
        missing = [index for index in range(len(recordings)) if index not in results]
        random.Random(processes.rank()).shuffle(missing)  # Ranks that start together then share out the work.
        added = processes.in_parallel(self.add, [recordings[i] for i in missing], "Computing features", workers)
        results.update(zip(missing, added))
        return [results[index] for index in range(len(recordings))]

    def read(self, track: Track, start: int = 0, stop: int | None = None) -> Excerpt:
        stop = track.frames if stop is None else min(stop, track.frames)
        frames = self._read_frames(track.content, start, stop)
        card = self._read_card(track.card)
        if frames is None or card is None:
            with located(track.recording.path):
                if self.add(track.recording, afresh=True) != track:
                    raise ChordnetError("it has changed since the run began")
            frames = self._read_frames(track.content, start, stop)
            card = self._read_card(track.card)
        if frames is None or card is None:
            raise ChordnetError(f"the cache in {self.folder} does not keep what is written to it")
        features = torch.from_numpy(frames["values"].copy()).float()
        frame_labels = torch.from_numpy(card[1][start:stop].astype(np.int64))
        return Excerpt(features, frame_labels[:, 0], frame_labels[:, 1:])


def _labels_sum(frame_labels: np.ndarray) -> int:
    """The sum of a track that has no beats is that of its chords, as run folders record it."""
    has_beats = (frame_labels[:, 1:] != marks.UNKNOWN).any()
    return zlib.crc32((frame_labels if has_beats else frame_labels[:, 0]).tobytes())


def _word_sums(frames: np.ndarray) -> np.ndarray:
    return frames.view(np.uint16).reshape(len(frames), -1).sum(1, dtype=np.uint16)
