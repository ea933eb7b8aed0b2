"""Scoring timed chords against a reference, with mir_eval."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.recognition import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.chord import NO_CHORD

HEADLINES = ("root", "majmin", "sevenths", "seg")
Pairs = Mapping[str, tuple[Annotation, Annotation]]


def compare(reference: Annotation, estimate: Annotation) -> dict[str, float]:
    """Return all of mir_eval's scores, from 0 to 1, over the span that the reference labels."""
    import mir_eval

    if not len(reference):
        raise ChordnetError("the reference labels nothing")
    start, end = reference.segments[0].start, reference.end
    inside = [
        s._replace(start=max(s.start, start), end=min(s.end, end)) for s in estimate if s.end > start and s.start < end
    ]
    estimate = Annotation(tuple(inside) or (Segment(start, end, NO_CHORD),))
    arguments = [part for one in (reference, estimate) for part in (one.intervals, [segment.label for segment in one])]
    with warnings.catch_warnings(action="ignore"):  # It warns of a track with no chord that a score can judge.
        return {name: float(score) for name, score in mir_eval.chord.evaluate(*arguments).items()}


def summarise(pairs: Pairs) -> dict[str, Any]:
    """Return each track's scores, and their means weighted by duration. A pair is a reference and an estimate."""
    tracks: list[dict[str, Any]] = []
    for name, (reference, estimate) in pairs.items():
        scores = compare(reference, estimate)
        tracks.append(
            {"track": name, "seconds": reference.end - reference.segments[0].start, **{k: scores[k] for k in HEADLINES}}
        )
    seconds = [track["seconds"] for track in tracks]
    return {"tracks": tracks} | {
        name: float(np.average([t[name] for t in tracks], weights=seconds)) for name in HEADLINES
    }


def confusion(pairs: Pairs) -> np.ndarray:
    """Return the seconds for which each major or minor chord, or N, was taken for each other."""
    seconds = np.zeros((25, 25))
    for reference, estimate in pairs.values():
        edges = np.union1d(reference.intervals, estimate.intervals)
        true, found = (
            labels.frame_labels(one, (edges[1:] + edges[:-1]) / 2, "majmin") for one in (reference, estimate)
        )
        np.add.at(seconds, (true[true >= 0], found[true >= 0]), np.diff(edges)[true >= 0])
    return seconds
