"""The paper's features: chroma, and the CHM's octave-invariant layer, each as twelve pitch classes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from chordnet.errors import ChordnetError
from chordnet.inference.precision import working_type
from chordnet.recognition.frames import in_chunks, silent
from chordnet.recognition.frontends.chm import Chm
from chordnet.recognition.frontends.cqt import ConstantQ
from chordnet.recognition.protocol import AudioFrontEnd

STREAMS = ("chroma", "chm")


class PitchProfiles(AudioFrontEnd):
    """A frame is [stream, 12]. Each stream has length 1 or, in silence, 0."""

    chunk_frames = 150  # On the CPU, where such a chunk stays in the cache. A card takes four times as many.
    survives_half_precision = True

    def __init__(
        self,
        streams: Sequence[str] = ("chroma",),
        parts: Sequence[Sequence[Sequence[int]]] = (),
        cqt: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if not streams or not set(streams) <= set(STREAMS):
            raise ChordnetError(f"the streams must be among {', '.join(STREAMS)}")
        self.streams = list(streams)
        self.cqt = ConstantQ(**(cqt or {}))
        self.chm = Chm(parts, self.cqt.bins_per_octave).requires_grad_(False)
        self.rate = self.cqt.rate
        self.hop = self.cqt.hop
        self.frame_shape = (len(streams), 12)

    def _scaled_by_level(self, samples: Float[Tensor, "batch sample"]) -> Float[Tensor, "batch time stream 12"]:
        spectrum = self.cqt(samples)
        level = spectrum.amax(-1, keepdim=True)
        streams = [self.chm(spectrum) if name == "chm" else (spectrum / level).sqrt() for name in self.streams]
        folded = torch.stack([self.cqt.pitch_classes(stream) for stream in streams], -2)
        return functional.normalize(folded, dim=-1) * level[..., None]

    def forward(self, samples: Float[Tensor, "batch sample"]) -> Float[Tensor, "batch time stream 12"]:
        margin = math.ceil(self.cqt.reach / self.hop)
        precise = samples.to(working_type(samples))
        frames = self.chunk_frames if samples.is_cpu else 4 * self.chunk_frames
        scaled = in_chunks(self._scaled_by_level, precise, self.hop, frames, margin)
        sounding = ~silent(scaled.norm(dim=-1).amax(-1))
        return (functional.normalize(scaled, dim=-1) * sounding[..., None, None]).to(samples.dtype)
