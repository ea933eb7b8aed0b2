"""Audio files, through PyAV: wav, flac, mp3, ogg, opus, m4a, and the sound of a video."""

import io
import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import IO

import av
import numpy as np

from chordnet.errors import ChordnetError, remark
from chordnet.formats.audio_timeline import Faults, Timeline, pieces

SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".caf", ".wma"),
    *(".mp4", ".mkv", ".mov", ".webm", ".avi"),
)
MAX_SECONDS = 6 * 3600
_BLOCK = 1 << 16
# A playlist that poses as audio must not make FFmpeg open other files or the network.
_OPTIONS = {"max_size": str(1 << 18), "format_whitelist": "wav,w64,flac,mp3,ogg,mov,aac,aiff,caf,asf,matroska,avi"}
# FFmpeg searches a 16-bit WAV's first packets for a compressed stream, which takes longer than decoding a song.
_OPTIONS["max_probe_packets"] = "1"


def _mono(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Average [channel, sample] blocks, turning over any channel that has so far cancelled the loudest."""
    products = None
    for block in blocks:
        block = block if np.isfinite(block.sum()) else np.nan_to_num(block, nan=0, posinf=0, neginf=0)
        if len(block) > 1:
            sparse = np.ascontiguousarray(block[:, :: 1 + block.shape[1] // 4096], np.float64)
            products = sparse @ sparse.T + (products if products is not None and len(products) == len(block) else 0)
            loudest = products.diagonal().argmax()
            power = products.diagonal()
            opposed = products[loudest] < -0.5 * np.sqrt(power * power[loudest])
            block = (np.where(opposed, -1, 1).astype(np.float32) / len(block) @ block)[None]
        yield block


def _resampled(blocks: Iterable[np.ndarray], old: int, new: int) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler("flt", "mono", new)
    for block in _mono(blocks):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), "flt", "mono")
        frame.sample_rate = old
        yield from (done.to_ndarray()[0] for done in resampler.resample(frame))
    yield from (done.to_ndarray()[0] for done in resampler.resample(None) if done is not None)


def _joined(blocks: Iterable[np.ndarray], rate: int) -> np.ndarray:
    """Grow one buffer in place, so that a long recording is not held twice."""
    buffer = bytearray()
    for block in blocks:
        buffer += block.data
        if len(buffer) > 4 * rate * MAX_SECONDS:
            raise ChordnetError(f"longer than {MAX_SECONDS // 3600} hours")
    return np.frombuffer(buffer, np.float32)


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Gather frames of one format into large blocks of floats. Interleaved, they may have any number of channels."""
    converter = av.AudioResampler("flt", frame_size=_BLOCK)
    for frame in chain(frames, [None]):
        if frame is not None:
            frame.pts = None
        for block in converter.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1).T


def _samples(stream: IO[bytes], rate: int, faults: Faults) -> Iterator[np.ndarray]:
    with av.open(stream, "r", options=_OPTIONS) as container:
        if not container.streams.audio:
            raise ChordnetError("there is no audio in it")
        # FFmpeg takes any file that is named like a.flac for audio, but then finds no rate in it.
        if not any(sound.cctx and sound.cctx.sample_rate for sound in container.streams.audio):
            raise ChordnetError("not audio that can be read")
        if (container.duration or 0) > MAX_SECONDS * av.time_base:
            raise ChordnetError(f"longer than {MAX_SECONDS // 3600} hours")
        frames = Timeline(container, faults)
        for (old, *_), run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
            yield from _resampled(_blocks(run), old, rate)


def _streamed(path: Path, rate: int, faults: Faults) -> Iterator[np.ndarray]:
    try:
        with path.open("rb") as stream:
            for piece in pieces(stream, faults):
                yield from _samples(piece, rate, faults)
    except (av.FFmpegError, OSError) as error:
        unopened = isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError)
        raise ChordnetError(str(error.strerror) if unopened else "not audio that can be read") from error


def read(path: Path, rate: int) -> np.ndarray:
    """Return a file's sound as one channel at this rate, at the times at which a player would play it."""
    faults = Faults()
    samples = _joined(_streamed(path, rate, faults), rate)
    seconds = len(samples) / rate
    if inner := [time for time in faults.damaged_at if 0.1 < time < seconds - 0.1]:
        remark(f"{path} is damaged, first at {inner[0]:.1f} s; what is lost was taken as silence")
    if faults.is_cut_short:
        remark(f"{path} is cut short, and ends at {seconds:.1f} s")
    return samples


def _full_scale(samples: np.ndarray) -> tuple[float, float]:
    """Return the zero and the full scale of integer samples.

    Wide integers often hold narrower samples, as a list of 16-bit ones does once it is an array.
    """
    is_unsigned = samples.dtype.kind == "u"
    peak = max(int(samples.max()), -1 - int(samples.min()))
    widths = [bits for bits in (16, 24, 32) if bits < 8 * samples.itemsize and peak < 2 ** (bits - (not is_unsigned))]
    scale = 2.0 ** (min(widths, default=8 * samples.itemsize) - 1)
    return scale * is_unsigned, scale


def conform(samples: np.ndarray, old: int, new: int) -> np.ndarray:
    """Return samples as ``read`` would. Of two axes, the shorter is the channels; integers are full scale."""
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu" or not 1000 <= old <= 10**6:
        raise ChordnetError("give numbers as [sample], [channel, sample] or [sample, channel], at 1 kHz to 1 MHz")
    channels = np.atleast_2d(samples.T if samples.ndim == 2 and len(samples) > samples.shape[1] else samples)
    blocks = (
        channels[:, at : at + _BLOCK].astype(np.float32, copy=False)
        for at in range(0, channels.shape[1] if channels.size else 0, _BLOCK)
    )
    if samples.dtype.kind != "f" and samples.size:
        zero, scale = _full_scale(samples)
        blocks = ((block - zero) / scale for block in blocks)
    return _joined(_resampled(blocks, int(old), new) if channels.size else [], new)


def _pcm(samples: np.ndarray) -> np.ndarray:
    return (32767 * samples.clip(-1, 1)).round().astype("<i2")


def wav(samples: np.ndarray, rate: int) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(_pcm(samples).tobytes())
    return buffer.getvalue()


def _encoded(
    blocks: Iterable[np.ndarray], rate: int, container: str, codec: str, bit_rate: int, **options: str
) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", container) as file:
        stream = file.add_stream(codec, rate, layout="mono", options=options)
        assert isinstance(stream, av.AudioStream)
        stream.cctx.bit_rate = bit_rate
        written = 0
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(_pcm(block)[None], "s16", "mono")
            frame.sample_rate = rate
            frame.pts = written
            written += len(block)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return buffer.getvalue()


def encode(samples: np.ndarray, rate: int, container: str = "flac", codec: str = "flac", bit_rate: int = 0) -> bytes:
    """Return one channel as a compressed file."""
    return _encoded([samples if len(samples) else np.zeros(1)], rate, container, codec, bit_rate)


def as_mp3(path: Path, rate: int, bit_rate: int) -> bytes:
    """Return what ``read`` would as an MP3, without ever holding all the samples."""
    blocks = chain(_streamed(path, rate, Faults()), [np.zeros(1)])
    # LAME's quick mode takes a third of the time, and is no further from the sound.
    return _encoded(filter(len, blocks), rate, "mp3", "libmp3lame", bit_rate, compression_level="7")
