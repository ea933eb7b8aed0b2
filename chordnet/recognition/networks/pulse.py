"""The network that hears beats and downbeats, from onsets and from changes of harmony."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.components import Model, check_sizes
from chordnet.inference.precision import working_type
from chordnet.recognition import marks
from chordnet.recognition.frontends import bands, onsets
from chordnet.recognition.networks.layers import Frames
from chordnet.recognition.networks.shifts import AcrossTime, in_autocast_type
from chordnet.recognition.protocol import Batch

_SPANS = (3, 6, 12, 24)  # In frames: a change of harmony is sought between so many before and so many after.
_FASTEST_STRETCH = 1.2


def harmonic_change(features: Float[Tensor, "batch time row bin"]) -> Float[Tensor, "batch change time"]:
    """Return, for the bass and the treble and for each span, how far the chroma ahead is from that behind."""
    chroma = bands.chroma(features).flatten(2).mT
    changes = []
    for span in _SPANS:
        means = functional.avg_pool1d(functional.pad(chroma, (span, span)), span, 1).unflatten(1, (2, 12))
        shapes = means - means.mean(2, keepdim=True)
        directions = shapes * (shapes.square().sum(2, keepdim=True) + 0.01).rsqrt()
        changes.append((directions[..., span + 1 :] - directions[..., : -span - 1]).square().sum(2))
    return torch.cat(changes, 1)


class _Block(nn.Module):
    """A residual step that hears the ticks so far before and after."""

    def __init__(self, width: int, distance: int) -> None:
        super().__init__()
        self.distance = distance
        self.hear = nn.Linear(3 * width, width)
        self.mix = nn.Linear(width, width)

    def forward(self, ticks: Frames) -> Frames:
        inputs = in_autocast_type(ticks, self.hear.weight.unflatten(1, (3, -1)), self.hear.bias)
        return ticks + self.mix(AcrossTime.apply(*inputs, self.distance))


def _stretched(values: Float[Tensor, "batch channel tick"], factor: float) -> Float[Tensor, "batch channel tick"]:
    return functional.interpolate(values, max(2, round(values.shape[-1] * factor)), mode="linear")


class PulseNetwork(Model):
    """After ``BandsAndOnsets``, it gives for each tick the log-odds of a beat, and of that beat's being the first."""

    def __init__(
        self, width: int = 40, distances: Sequence[int] = (1, 2, 4, 8, 16, 32, 64, 128, 3, 11, 27, 45)
    ) -> None:
        super().__init__()
        check_sizes(width=width, depth=len(distances), step=min(distances), reach=sum(distances))
        self.reach = max(_SPANS) + sum(distances) // onsets.TICKS + 3  # In frames.
        self.from_onsets = nn.Linear(2 * onsets.MEL_BANDS, width)
        self.from_harmony = nn.Linear(2 * len(_SPANS), width)
        self.blocks = nn.Sequential(*(_Block(width, distance) for distance in distances))
        self.head = nn.Linear(width, 2)

    def _inputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loudness of each band and the changes of harmony, both [batch, channel, tick]."""
        changes = functional.interpolate(harmonic_change(features), scale_factor=onsets.TICKS, mode="linear")
        return (200 * onsets.ticks_of(features)).log1p().mT, changes

    def _log_odds(self, loudness: Tensor, changes: Tensor) -> Float[Tensor, "batch tick 2"]:
        levels = loudness.permute(2, 0, 1)
        before = functional.pad(levels, (0, 0, 0, 0, 1, 0))[:-1]
        heard = self.from_onsets(torch.cat([0.3 * levels, 2 * (levels - before).relu()], -1))
        hidden = heard.relu() + self.from_harmony(changes.permute(2, 0, 1))
        hidden = functional.dropout(hidden, 0.1, self.training)
        log_odds = self.head(self.blocks(hidden)).transpose(0, 1)
        return log_odds.to(working_type(log_odds))

    def forward(self, features: Float[Tensor, "batch time row bin"]) -> Float[Tensor, "batch time tick 2"]:
        return self._log_odds(*self._inputs(features.to(self.dtype))).unflatten(1, (-1, onsets.TICKS))

    def loss(self, batch: Batch) -> Tensor:
        """In training, each batch is played at another tempo. A tick beside a beat counts as half of one."""
        if batch.beats is None:
            return 0 * self.head.bias.sum()
        inputs = [*self._inputs(batch.features.to(self.dtype)), _targets(batch.beats.flatten(1)).to(self.dtype)]
        if self.training:
            factor = _FASTEST_STRETCH ** float(2 * torch.rand(()) - 1)
            inputs = [_stretched(values, factor) for values in inputs]
        beat, downbeat = self._log_odds(*inputs[:2]).unbind(-1)
        is_known, is_beat, is_placed, is_first = inputs[2].to(beat.dtype).unbind(1)
        cross_entropy = functional.binary_cross_entropy_with_logits
        by_beats = cross_entropy(beat, is_beat, is_known, reduction="sum")
        return by_beats + cross_entropy(downbeat, is_first / is_placed.clamp_min(1e-6), is_placed, reduction="sum")


def _targets(ticks: Int[Tensor, "batch tick"]) -> Float[Tensor, "batch 4 tick"]:
    """Return where beats are labelled at all, the beats, those whose place is known, and the downbeats."""
    is_first = ticks == marks.DOWNBEAT
    is_placed = is_first | (ticks == marks.LATER_BEAT)
    peaks = torch.stack([is_placed | (ticks == marks.SOME_BEAT), is_placed, is_first], 1).float()
    widened = torch.maximum(peaks, 0.5 * functional.max_pool1d(peaks, 3, 1, 1))
    return torch.cat([(ticks != marks.UNKNOWN)[:, None].float(), widened], 1)
