"""Scoring timed chords against a reference, with mir_eval."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from chordnet.errors import ChordnetError
from chordnet.theory import labels
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.chord import NO_CHORD

HEADLINES = ("root", "majmin", "sevenths", "seg")
Pairs = Mapping[str, tuple[Annotation, Annotation]]


def compare(reference: Annotation, estimate: Annotation) -> dict[str, float]:
    """Return all of mir_eval's scores, from 0 to 1, over the span that the reference labels."""
    import mir_eval

    if not len(reference):
        raise ChordnetError("the reference labels nothing")
    start = reference.segments[0].start
    end = reference.end
    overlapping = [segment for segment in estimate if segment.end > start and segment.start < end]
    inside = [segment._replace(start=max(segment.start, start), end=min(segment.end, end)) for segment in overlapping]
    estimate = Annotation(tuple(inside) or (Segment(start, end, NO_CHORD),))
    arguments: list[Any] = []
    for annotation in (reference, estimate):
        arguments += [annotation.intervals, [segment.label for segment in annotation]]
    with warnings.catch_warnings(action="ignore"):  # It warns of a track with no chord that a score can judge.
        return {name: float(score) for name, score in mir_eval.chord.evaluate(*arguments).items()}


def summarise(pairs: Pairs) -> dict[str, Any]:
    """Return each track's scores, and their means weighted by duration. A pair is a reference and an estimate."""
    tracks: list[dict[str, Any]] = []
    for name, (reference, estimate) in pairs.items():
        scores = compare(reference, estimate)
        seconds = reference.end - reference.segments[0].start
        tracks.append({"track": name, "seconds": seconds} | {measure: scores[measure] for measure in HEADLINES})
    summary: dict[str, Any] = {"tracks": tracks}
    durations = [track["seconds"] for track in tracks]
    for measure in HEADLINES:
        summary[measure] = float(np.average([track[measure] for track in tracks], weights=durations))
    return summary


def confusion(pairs: Pairs) -> np.ndarray:
    """Return the seconds for which each major or minor chord, or N, was taken for each other."""
    seconds = np.zeros((25, 25))
    for reference, estimate in pairs.values():
        edges = np.union1d(reference.intervals, estimate.intervals)
        middles = (edges[1:] + edges[:-1]) / 2
        true = labels.frame_labels(reference, middles, "majmin")
        estimated = labels.frame_labels(estimate, middles, "majmin")
        judged = true >= 0
        np.add.at(seconds, (true[judged], estimated[judged]), np.diff(edges)[judged])
    return seconds
