"""A conditional random field over chords, on features that are folded to the twelve pitch classes.

Every weight is shared by the twelve roots. Inside the network, tensors are [channel, pitch, batch, time], so
that each layer is one large matrix product.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference import StayOrSwitch, chain
from chordnet.inference.precision import to_device
from chordnet.progression.model import check_sizes
from chordnet.recognition import labels
from chordnet.recognition.gaussian_hmm import Batch
from chordnet.recognition.prior import ChangePrior
from chordnet.recognition.recogniser import Decoded, allowing, in_chunks
from chordnet.theory.key import Key
from chordnet.theory.pitch import degree_semitones

Planes = Float[Tensor, "channel pitch batch time"]


class Mix(nn.Module):
    """A linear map of the channels, the same at every pitch and time."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * torch.randn(outputs, inputs) / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, planes: Planes) -> Planes:
        return torch.addmm(self.bias, self.weight, planes.flatten(1)).unflatten(1, planes.shape[1:])


class Intervals(nn.Module):
    """A linear map in which each pitch class hears all twelve, with weights by interval."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 12) / math.sqrt(12 * inputs))
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1, 1))

    def forward(self, planes: Planes) -> Planes:
        circulant = torch.stack([self.weight.roll(root, 2) for root in range(12)], 1).flatten(2).flatten(0, 1)
        return (circulant @ planes.flatten(2).flatten(0, 1)).view(-1, *planes.shape[1:]) + self.bias


class Neighbours(nn.Module):
    """A residual step that hears the frames so far before and after."""

    def __init__(self, width: int, distance: int) -> None:
        super().__init__()
        self.distance, self.mix = distance, Mix(3 * width, width, gain=0.5)

    def forward(self, planes: Planes) -> Planes:
        if not planes.is_cpu:  # A card's convolutions, and their gradients, are in TF32 unless told otherwise.
            padded = functional.pad(planes, (self.distance, self.distance))
            around = padded.unfold(-1, planes.shape[-1], self.distance).movedim(-2, 0)
            return planes + self.mix(around.flatten(0, 1)).relu()
        # With the channels last in memory, a convolution is faster than stacking and multiplying.
        image = planes.flatten(1, 2).movedim(0, -1).contiguous()[None].movedim(-1, 1)
        kernel = self.mix.weight.unflatten(1, (1, 3, -1)).movedim(-1, 1)
        heard = functional.conv2d(image, kernel, self.mix.bias[:, 0], 1, (0, self.distance), (1, self.distance))
        return (image + heard.relu_())[0].unflatten(1, planes.shape[1:3])


@cache
def _layout() -> tuple[Tensor, Tensor]:
    """For each chord of the full vocabulary, return the rows of the head that hold its quality and its bass."""
    kinds = [
        (quality, degree_semitones(bass))
        for quality, basses in enumerate(labels.BASSES.values())
        for bass in basses.split()
    ]
    own = [
        [12 * quality + root, 12 * len(labels.BASSES) + (root + bass) % 12]
        for quality, bass in kinds
        for root in range(12)
    ]
    return tuple(torch.tensor(own).T)  # type: ignore[return-value]


@cache
def _groups(fine: str, coarse: str) -> Int[Tensor, "state"]:
    return torch.tensor([labels.index(chord, coarse) for chord in labels.chords(fine)])


@cache
def _handicaps(vocabulary: str) -> Float[Tensor, "state"]:
    """A rare chord must be e times as probable as a common one to be chosen, as it misleads more when wrong."""
    common = {chord.degrees for chord in labels.chords("sevenths")}
    return torch.tensor([-float(chord.degrees not in common) for chord in labels.chords(vocabulary)])


class Crf(nn.Module):
    """Features are [batch, time, channel, 12]. A chord either stays or, at a learnt cost, switches to any other."""

    kind: ClassVar[str] = "folded_crf"
    chunk_frames = 2048

    def __init__(
        self,
        channels: int,
        width: int = 32,
        distances: Sequence[int] = (1, 2, 4, 8),
        prior_weight: float = 0.0,
        switch: float = -7.0,
    ) -> None:
        super().__init__()
        check_sizes(channels=channels, width=width, depth=len(distances), reach=sum(distances), step=min(distances))
        self.settings: dict[str, Any] = {
            "channels": channels,
            "width": width,
            "distances": list(distances),
            "prior_weight": prior_weight,
        }
        self.reach = sum(distances) + 2
        self.local, self.intervals = Mix(channels, width // 2), Intervals(width // 2, width)
        self.context = nn.Sequential(*(Neighbours(width, distance) for distance in distances))
        self.summary, self.rivals = Mix(width, width // 4), Intervals(width // 4, width)
        self.final = Neighbours(width, 2)
        self.head = Mix(width, len(labels.BASSES) + 2, gain=0.3)
        self.kind_bias = nn.Parameter(torch.zeros(len(labels.chords("full")) // 12, 1, 1, 1))
        self.switch = nn.Parameter(torch.tensor(switch))
        self.prior = ChangePrior()

    def fold(self, features: Tensor) -> Planes:
        return features.permute(2, 3, 0, 1).contiguous()

    def forward(self, features: Tensor) -> Float[Tensor, "batch time chord"]:
        """Return each frame's own log-probabilities over the full vocabulary."""
        hidden = self.context(self.intervals(self.local(self.fold(features)).relu()).relu())
        head = self.head(self.final(hidden + self.rivals(self.summary(hidden).relu()).relu()))
        quality, bass = (head.flatten(0, 1).index_select(0, to_device(rows, head.device)) for rows in _layout())
        chords = ((quality + bass).unflatten(0, (-1, 12)) + self.kind_bias).flatten(0, 1)
        return torch.cat([chords, 3 * head[-1].mean(0, keepdim=True)]).permute(1, 2, 0).float().log_softmax(-1)

    def _chain(self, evidence: Tensor) -> tuple[Tensor, StayOrSwitch, Tensor]:
        nothing = evidence.new_zeros(evidence.shape[-1])
        return nothing, StayOrSwitch(nothing, nothing + self.switch, nothing), evidence

    def allowed(self, targets: Int[Tensor, "batch time"], states: int) -> Float[Tensor, "batch time state"]:
        return allowing(targets, states)

    def loss(self, batch: Batch) -> Tensor:
        """Return -ln P(labels | features) under the chain, plus each frame's own cross-entropy.

        The chain's term alone says little until whole segments are nearly right, and so learns slowly.
        """
        evidence = self(batch.features)
        allowed = self.allowed(batch.labels, evidence.shape[-1])
        free, bound = (chain.log_likelihood(*self._chain(e), batch.lengths) for e in (evidence, evidence + allowed))
        frames = functional.nll_loss(
            evidence.flatten(0, 1), batch.labels.flatten(), ignore_index=labels.UNKNOWN, reduction="sum"
        )
        return (free - bound).sum() + frames

    def _pooled(self, probabilities: Tensor, vocabulary: str) -> Float[Tensor, "1 time state"]:
        pooled = probabilities.new_zeros(len(probabilities), len(labels.chords(vocabulary)))
        groups = to_device(_groups("full", vocabulary), pooled.device)
        return pooled.index_add_(1, groups, probabilities).clamp_min_(1e-12).log_()[None]

    def frame_probabilities(self, features: Tensor) -> Float[Tensor, "time chord"]:
        return in_chunks(lambda part: self(part[None])[0].exp(), features, 1, self.chunk_frames, self.reach)

    def _under_prior(self, key: Key, vocabulary: str) -> Float[Tensor, "state state"]:
        """Return transitions in which a change costs, on average, what it does without the prior."""
        changes = self.settings["prior_weight"] * self.prior.log_changes(key, vocabulary).clamp_min(-9)
        usual = (changes.fill_diagonal_(-math.inf).softmax(1) * changes.clamp_min(-99)).sum(1, keepdim=True)
        return (changes - usual + self.switch).fill_diagonal_(0)

    def decode(self, features: Tensor, vocabulary: str) -> Decoded:
        """Choose the triads first, and then the chords within them.

        A triad's probability is spread over its sevenths and inversions, and so would lose to a plainer rival
        in a single pass. Where there is a prior, the first choice gives the key, and is then made again under it.
        """
        probabilities, quiet = self.frame_probabilities(features), ~features.flatten(1).any(1)
        probabilities.masked_fill_(quiet[:, None], 0)
        probabilities[:, -1].masked_fill_(quiet, 1)
        coarse = "triads" if vocabulary == "full" else "majmin"
        handicaps = to_device(_handicaps(vocabulary), probabilities.device)
        pooled = self._pooled(probabilities * handicaps.exp() if vocabulary == "full" else probabilities, coarse)
        start, plain, evidence = self._chain(pooled)
        path = chain.viterbi(start, plain, evidence).path[0]
        key = self.prior.key(path, coarse) if self.prior.shares.max() > 1 else None
        if key and self.settings["prior_weight"]:
            path = chain.viterbi(start, self._under_prior(key, coarse), evidence).path[0]
        start, plain, evidence = self._chain(self._pooled(probabilities, vocabulary))
        del probabilities
        outside = to_device(_groups(vocabulary, coarse), path.device) != path[:, None]
        chords = chain.viterbi(start, plain, (evidence + handicaps).masked_fill_(outside, -math.inf)).path[0]
        return Decoded(chords, chain.marginals(start, plain, evidence)[0].gather(1, chords[:, None])[:, 0], key)
