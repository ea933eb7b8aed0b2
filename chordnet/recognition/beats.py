"""The beats of a recording, from librosa's tracker."""

import warnings

import numpy as np

from chordnet import kernel_cache
from chordnet.errors import ChordnetError

RATE = 11_025


def track_beats(samples: np.ndarray) -> np.ndarray:
    """Return the times of the beats, in seconds."""
    kernel_cache.ensure_writable()
    import librosa

    with warnings.catch_warnings(action="ignore"):
        onsets = librosa.onset.onset_strength(y=samples, sr=RATE, n_fft=1024, hop_length=256, n_mels=64)
        _, beats = librosa.beat.beat_track(onset_envelope=onsets, sr=RATE, hop_length=256, trim=False, units="time")
    if len(beats) < 2:
        raise ChordnetError("no beat could be found; give the tempo with --bpm")
    return np.asarray(beats)
