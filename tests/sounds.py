"""Sounds of known pitch, and files that hold them."""

import av
import numpy as np

from chordnet.synthesis import tones

CHORDS = {
    "C:maj": (48, 55, 60, 64, 67),
    "A:min": (45, 52, 57, 60, 64),
    "F:maj": (41, 53, 57, 60, 65),
    "G:maj": (43, 55, 59, 62, 67),
}


def cadence(rate, seconds=2.0, shift=0.0):
    """The four CHORDS in turn, ``shift`` semitones away."""
    notes = [tones.Played(n * seconds, (n + 1) * seconds, p) for n, own in enumerate(CHORDS.values()) for p in own]
    return tones.normalised(
        tones.mix(notes, lambda p: tones.Timbre().tone(p + shift, seconds, rate), 4 * seconds, rate)
    )


def heard(annotation, seconds=2.0):
    return [annotation.segments[index].label for index in annotation.indices((np.arange(4) + 0.5) * seconds)]


def save(path, samples, rate, codec, bit_rate=0, picture=False):
    """Write [channel, sample] floats, and if asked a video stream before them."""
    samples = np.atleast_2d(samples)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(samples)]
    with av.open(str(path), "w") as file:
        video = file.add_stream("mpeg4", 1, width=32, height=32) if picture else None
        stream = file.add_stream(codec, rate, layout=layout, options={"strict": "-2"})
        stream.cctx.bit_rate = bit_rate
        if video:
            file.mux([*video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))), *video.encode(None)])
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, np.float32).reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path
