"""A network on features that are folded to the twelve pitch classes. Every weight is shared by the twelve roots."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.components import check_sizes
from chordnet.errors import ChordnetError
from chordnet.inference.precision import working_type
from chordnet.recognition.networks.layers import Intervals, Mix, Neighbours, Planes, along_time
from chordnet.recognition.protocol import Network
from chordnet.theory import labels
from chordnet.theory.pitch import degree_semitones


def _head_rows() -> list[tuple[int, int]]:
    """For each chord of the full vocabulary, return the rows of the head that hold its quality and its bass."""
    first_bass_row = 12 * len(labels.BASSES)
    return [
        (12 * quality + root, first_bass_row + (root + degree_semitones(bass)) % 12)
        for quality, basses in enumerate(labels.BASSES.values())
        for bass in basses.split()
        for root in range(12)
    ]


class PitchClassNetwork(Network):
    """A frame is [..., 12], from C upwards. Each step of the context hears the frames one of the distances away."""

    head_rows: Tensor

    def __init__(self, frame_shape: Sequence[int], width: int = 32, distances: Sequence[int] = (1, 2, 4, 8)) -> None:
        super().__init__()
        if frame_shape[-1] != 12:
            raise ChordnetError(f"this network takes frames that end in 12 pitch classes, not {list(frame_shape)}")
        channels = torch.Size(frame_shape[:-1]).numel()
        check_sizes(channels=channels, width=width, depth=len(distances))
        check_sizes(reach=sum(distances), step=min(distances), quarter_width=width // 4)
        self.reach = sum(distances) + 2
        self.local = Mix(channels, width // 2)
        self.intervals = Intervals(width // 2, width)
        self.context = nn.Sequential(*(Neighbours(width, distance) for distance in distances))
        self.summary = Mix(width, width // 4)
        self.rivals = Intervals(width // 4, width)
        self.final = Neighbours(width, 2)
        self.head = Mix(width, len(labels.BASSES) + 2, gain=0.3)  # The qualities, the bass, and no chord.
        self.kind_bias = nn.Parameter(torch.zeros(len(labels.chords("full")) // 12, 1, 1, 1))
        self.register_buffer("head_rows", torch.tensor(_head_rows()).T.contiguous(), persistent=False)

    def fold(self, features: Tensor) -> Planes:
        return features.reshape(*features.shape[:2], -1, 12).permute(2, 3, 0, 1).contiguous()

    def forward(self, features: Tensor) -> Float[Tensor, "batch time chord"]:
        hidden = self.local(self.fold(features)).relu()
        hidden = along_time(self.context, self.intervals(hidden).relu())
        hidden = hidden + self.rivals(self.summary(hidden).relu()).relu()
        head = self.head(along_time(self.final, hidden))
        quality, bass = (head.flatten(0, 1).index_select(0, rows) for rows in self.head_rows)
        chords = ((quality + bass).unflatten(0, (-1, 12)) + self.kind_bias).flatten(0, 1)
        no_chord = 3 * head[-1].mean(0, keepdim=True)
        logits = torch.cat([chords, no_chord]).permute(1, 2, 0)
        return logits.log_softmax(-1, dtype=working_type(logits))
