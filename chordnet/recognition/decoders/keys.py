"""The key of a recording, from its chords, their moves, how it starts and ends, and its chroma."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from chordnet.recognition.spans import Spans, grouped

_MOVES = (2, 5, 7, 10)  # The semitones by which a root may rise to the next chord's.
_ROWS = 5 + 2 + 4 + 2 + 4 * len(_MOVES)


def profile(spans: Spans) -> Float[Tensor, "row 12"]:
    """Return all that bears on the key, as rows over the twelve pitch classes."""
    triads = grouped(spans.chords, "majmin")[:, :-1].unflatten(1, (2, 12))
    sounding = triads.sum((1, 2)) * spans.seconds.clamp_max(1.5)
    elapsed = sounding.cumsum(0)

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return torch.einsum("srp,s->rp", values, weights / (weights.sum() + 1e-6))

    sevenths = grouped(spans.chords, "sevenths")[:, :-1].unflatten(1, (5, 12))
    chroma = mean(spans.chroma, sounding)
    standardised = (chroma - chroma.mean(1, True)) / (chroma.std(1, keepdim=True) + 1e-3)
    rows = [mean(sevenths, sounding).sqrt(), 0.3 * standardised]
    rows += [mean(triads, sounding * (-distance / 2).exp()) for distance in (elapsed, elapsed[-1] - elapsed)]
    rows.append(mean(triads, sounding * spans.downbeat_odds.sigmoid()))
    moves = [torch.einsum("sap,sbp->abp", triads[:-1].roll(step, -1), triads[1:]).flatten(0, 1) for step in _MOVES]
    arrivals = torch.cat(moves)
    return torch.cat([*rows, (arrivals / (arrivals.sum() + 1)).sqrt()])


class Keys(nn.Module):
    """One small network scores each of the twelve tonics. ``usual`` is the log of each key's share of songs."""

    usual: Float[Tensor, "24"]

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Dropout(0.15), nn.Linear(12 * _ROWS, width), nn.ReLU(), nn.Dropout(0.3), nn.Linear(width, 2)
        )
        self.register_buffer("usual", torch.zeros(24))

    def forward(self, profiles: Float[Tensor, "*batch row 12"]) -> Float[Tensor, "*batch 24"]:
        """Return the log-probabilities of the major keys from C upwards, and then of the minor ones."""
        from_each_tonic = torch.stack([profiles.roll(-tonic, -1).flatten(-2) for tonic in range(12)], -2)
        return functional.log_softmax(self.score(from_each_tonic).mT.flatten(-2), -1)
