"""From a chord for each frame to timed segments, spelt in a key."""

from collections.abc import Sequence

import numpy as np

from chordnet.recognition.protocol import Decoded
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.key import Key, infer_key


def reconciled(signature: Key | None, inferred: Key) -> Key:
    """Programs write C major by default, and the relative major for a minor key, so a signature is only a hint."""
    if not signature or (signature == Key() and inferred.signature):
        return inferred
    if inferred.minor and (inferred.signature - signature.signature) % 12 == 0:
        return Key(signature.signature + 3, True)
    return signature


def to_annotation(
    decoded: Decoded,
    edges: Sequence[float] | np.ndarray,
    vocabulary: str,
    title: str = "",
    signature: Key | None = None,
    key: Key | None = None,
) -> Annotation:
    """Frame i runs from ``edges[i]`` to ``edges[i + 1]``. A ``key`` is certain, and a ``signature`` is a hint."""
    indices, frames = (part.numpy() for part in decoded.chords.cpu().unique_consecutive(return_counts=True))
    stops = frames.cumsum()
    starts = stops - frames
    seconds = np.diff(np.asarray(edges, float)).clip(1e-9)
    total_confidence = np.add.reduceat(seconds * decoded.confidence.cpu().double().numpy(force=True), starts)
    confidences = (total_confidence / np.add.reduceat(seconds, starts)).clip(0, 1).tolist()
    chords = labels.chords(vocabulary)
    segments = [
        Segment(float(edges[start]), float(edges[stop]), chords[index], confidence)
        for start, stop, index, confidence in zip(starts, stops, indices, confidences)
    ]
    held = [(segment.chord, segment.end - segment.start) for segment in segments if segment.chord]
    if not held:
        return Annotation(tuple(segments), key or signature, title)
    key = key or reconciled(signature, decoded.key or infer_key(held))
    spelt = (segment._replace(chord=key.spell(segment.chord)) if segment.chord else segment for segment in segments)
    return Annotation(tuple(spelt), key, title)
