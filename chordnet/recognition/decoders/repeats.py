"""A song's repeats inform each other: each beat also hears the beats that sit in the most similar passages."""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.recognition.spans import Spans, grouped

_MATCHES = 8
_CONTEXT = 8  # The beats before and after that make up a passage.
_NEAREST = 4  # A beat's own neighbours are no repeat of it.
_BLOCK, _REACH = 256, 1024  # Matches are sought within some ten minutes each way, so the time is linear.


def _directions(spans: Spans) -> Float[Tensor, "view span value"]:
    """Return two views of each beat as unit vectors: its chroma less the song's usual, and its likely triads."""
    shapes = (spans.chroma - spans.chroma.mean(-1, keepdim=True)).flatten(1)
    chroma = functional.normalize(shapes - 0.5 * shapes.mean(0), dim=-1)
    triads = grouped(spans.chords, "majmin")[:, :-1].sqrt()
    return torch.stack([chroma, triads])


def _passages(directions: Float[Tensor, "span value"]) -> Float[Tensor, "span offset*value"]:
    padded = functional.pad(directions, (0, 0, _CONTEXT, _CONTEXT))
    weights = torch.hann_window(2 * _CONTEXT + 3, periodic=False, dtype=directions.dtype)[1:-1].sqrt()
    return (padded.unfold(0, 2 * _CONTEXT + 1, 1) * weights).flatten(1)


def _matches(passages: Float[Tensor, "span value"]) -> Int[Tensor, "span match"]:
    count = len(passages)
    blocks = []
    for first in range(0, count, _BLOCK):
        here = torch.arange(first, min(count, first + _BLOCK))
        others = torch.arange(max(0, first - _REACH), min(count, first + _BLOCK + _REACH))
        likeness = passages[here] @ passages[others[0] : others[-1] + 1].T
        likeness.masked_fill_((here[:, None] - others).abs() < _NEAREST, -math.inf)
        blocks.append(others[likeness.topk(min(_MATCHES, count)).indices])
    return torch.cat(blocks)


def compared(spans: Spans) -> tuple[Int[Tensor, "span match"], Float[Tensor, "span match 10"]]:
    """Return each beat's matches, and what is known of each pair.

    That is, in both views, how alike the two beats are, the next beats around them, and the passages before and after
    them; and then how sure the network is of each.
    """
    directions = _directions(spans)
    matches = _matches(_passages(torch.cat([*directions], -1)))
    padded = functional.pad(directions, (0, 0, _CONTEXT, _CONTEXT))
    count = len(matches)
    by_offset = torch.stack(
        [
            (padded[:, offset : offset + count, None] * padded[:, matches + offset]).sum(-1)
            for offset in range(2 * _CONTEXT + 1)
        ]
    )
    stretches = [(0, _CONTEXT), (_CONTEXT, _CONTEXT + 1), (_CONTEXT - 2, _CONTEXT + 3), (_CONTEXT + 1, None)]
    likeness = torch.cat([by_offset[start:stop].mean(0) for start, stop in stretches])
    sureness = directions[1].amax(-1).square()
    facts = [*likeness, sureness[:, None].expand_as(matches), sureness[matches]]
    return matches, torch.stack(facts, -1)


class Repeats(nn.Module):
    """Learns how far to trust each match, beside the beat itself."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        last = nn.Linear(width, 1)
        last.bias.data -= 3  # At first a match counts for little.
        self.trust = nn.Sequential(nn.Linear(10, width), nn.Tanh(), last)

    def forward(self, chords: Tensor, matches: Tensor, facts: Tensor) -> Float[Tensor, "span chord"]:
        own = torch.arange(len(matches))[:, None]
        trust = self.trust(4 * facts - 2)[..., 0].masked_fill((matches - own).abs() < _NEAREST, -math.inf)
        weights = functional.pad(trust, (1, 0)).softmax(-1)
        return functional.embedding_bag(torch.cat([own, matches], 1), chords, mode="sum", per_sample_weights=weights)
