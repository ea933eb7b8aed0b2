"""Scoring what a recogniser says besides the chords: its beats, its bar lines, its key and its confidence."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from chordnet.evaluation.chords import Pairs
from chordnet.theory.annotation import Annotation

_BINS = 10


def beat_f(reference: Sequence[float], estimate: Sequence[float]) -> float:
    """Return mir_eval's F-measure, within 70 ms, over the span that the reference labels."""
    import mir_eval

    inside = [time for time in estimate if reference[0] - 0.07 <= time <= reference[-1] + 0.07]
    with warnings.catch_warnings(action="ignore"):  # It warns of an estimate with no beats.
        return float(mir_eval.beat.f_measure(np.array(reference), np.array(inside)))


@cache
def is_right(true: str, named: str) -> bool | None:
    """Judge one Harte label against another by mir_eval's ``tetrads_inv``, which passes over some references."""
    import mir_eval

    verdict = mir_eval.chord.tetrads_inv([true], [named])[0]
    return None if verdict < 0 else bool(verdict)


def _judged(reference: Annotation, estimate: Annotation) -> Iterator[tuple[float, float, bool]]:
    """Yield each stretch's seconds, its confidence, and whether it is right."""
    edges = np.union1d(reference.intervals, estimate.intervals)
    middles = (edges[:-1] + edges[1:]) / 2
    for seconds, true, named in zip(np.diff(edges), reference.indices(middles), estimate.indices(middles)):
        if min(true, named) >= 0 and (confidence := estimate.segments[named].confidence) is not None:
            verdict = is_right(reference.segments[true].label, estimate.segments[named].label)
            if verdict is not None:
                yield seconds, confidence, verdict


def calibration(pairs: Pairs) -> dict[str, float]:
    """The error is the mean gap between confidence and accuracy, over time, in ten bins of confidence."""
    judged = [stretch for pair in pairs.values() for stretch in _judged(*pair)]
    if not judged:
        return {}
    seconds, confidence, right = np.array(judged).T
    shares = seconds / seconds.sum()
    gaps = np.bincount(np.minimum(_BINS * confidence, _BINS - 1).astype(int), shares * (confidence - right))
    return {
        "confidence": float(shares @ confidence),
        "right": float(shares @ right),
        "calibration_error": float(np.abs(gaps).sum()),
    }


def summarise(pairs: Pairs) -> dict[str, float]:
    """Return means over the tracks, of whatever the references label and the estimates give."""
    scores: dict[str, list[float]] = {"beat_f": [], "downbeat_f": [], "key": []}
    finds_beats = any(estimate.beats for _, estimate in pairs.values())
    for reference, estimate in pairs.values():
        if reference.beats and finds_beats:
            scores["beat_f"].append(beat_f(reference.beats, estimate.beats))
        if reference.downbeats and finds_beats:
            scores["downbeat_f"].append(beat_f(reference.downbeats, estimate.downbeats))
        if true := reference.key:
            named = estimate.key
            scores["key"].append(bool(named and named.minor == true.minor and (named.tonic - true.tonic) % 12 == 0))
    return {name: float(np.mean(values)) for name, values in scores.items() if values} | calibration(pairs)
