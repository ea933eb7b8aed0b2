"""Learning the CHM's parts without labels: candidates by co-occurrence, and a greedy choice by coverage."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn import functional

from chordnet.errors import ChordnetError
from chordnet.recognition.chm import THRESHOLD, Layer, Part, combined, peaks, widened
from chordnet.recognition.cqt import ConstantQ

_CANDIDATES = 120
_FRAMES_PER_NOTE = 8
# In octaves. Partials within a critical band of each other are heard as one, and would fire on any noise.
_CLOSEST, _WIDEST = 0.3, 2.5


def loud_frames(cqt: ConstantQ, notes: Iterable[Tensor]) -> Float[Tensor, "frame bin"]:
    """Return a few frames of each recorded note, from just after its attack."""
    frames = []
    for samples in notes:
        spectrum = cqt(samples[None])[0]
        frames.append(spectrum[int(spectrum.sum(1).argmax()) + 1 :: 2][:_FRAMES_PER_NOTE])
    return torch.cat(frames)


def _candidates(below: Tensor, partials: Sequence[tuple[int, ...]], closest: int, reach: int) -> list[Part]:
    """Return the pairs that fire together most, each bigger than its halves, and no two alike."""
    firing, bins = below * (below > THRESHOLD), below.shape[-1]
    firing = (firing / firing.norm(dim=(1, 2), keepdim=True).clamp_min(1e-9)).square()
    counts = torch.stack(
        [torch.einsum("flb,fhb->lh", firing[..., : bins - at], firing[..., at:]) for at in range(reach + 1)], -1
    )
    counts = counts * (counts >= widened(counts))
    found: dict[tuple[int, ...], Part] = {}
    for place in counts.flatten().argsort(descending=True, stable=True)[: int(counts.count_nonzero())].tolist():
        part = Part(*map(int, torch.unravel_index(torch.tensor(place), counts.shape)))
        shape = combined(part, partials)
        resolved = all(high - low >= closest for low, high in pairwise(shape))
        if resolved and len(shape) > max(len(partials[part.low]), len(partials[part.high])):
            found.setdefault(shape, part)
        if len(found) == _CANDIDATES:
            break
    return list(found.values())


def _coverage(fired: Bool[Tensor, "frame bin"], shape: tuple[int, ...]) -> Bool[Tensor, "frame bin"]:
    """Mark the bins that a part's activations account for."""
    moved = [functional.pad(fired, (offset, 0))[:, : fired.shape[1]] for offset in shape]
    return widened(torch.stack(moved).any(0))


@torch.no_grad()
def learn_parts(
    spectra: Float[Tensor, "frame bin"], sizes: Sequence[int], bins_per_octave: int = 48
) -> list[list[Part]]:
    """Return up to ``sizes[i]`` parts for each layer i.

    Each part chosen is the one that covers most of what is still uncovered, where a peak of A0 is worth its
    share of its frame's peaks plus its share of their energy.
    """
    below, partials, layers = peaks(spectra), [(0,)], list[list[Part]]()
    is_peak = below[:, 0] > THRESHOLD
    shares = functional.normalize(is_peak.float(), 1) + functional.normalize(is_peak * below[:, 0] ** 4, 1)
    for size in sizes:
        candidates = _candidates(
            below,
            partials,
            round(_CLOSEST * bins_per_octave),
            min(round(_WIDEST * bins_per_octave), spectra.shape[1] - 1),
        )
        if not candidates or size < 1:
            raise ChordnetError(f"no parts could be learnt for layer {len(layers)}")
        fired = (Layer([part], below.shape[1])(below)[:, 0] > THRESHOLD for part in candidates)
        covers = torch.stack(
            [_coverage(own, combined(part, partials))[is_peak] for part, own in zip(candidates, fired)]
        ).float()
        worth, chosen = shares[is_peak], list[Part]()
        while len(chosen) < size and (gains := covers @ worth).max() > 0:
            chosen.append(candidates[int(gains.argmax())])
            worth = worth * (1 - covers[gains.argmax()])
        layers.append(chosen)
        below, partials = Layer(chosen, below.shape[1])(below), [combined(part, partials) for part in chosen]  # type: ignore[misc]
    return layers
