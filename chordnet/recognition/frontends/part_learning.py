"""Learning the CHM's parts without labels: candidates by co-occurrence, and a greedy choice by coverage."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn import functional

from chordnet.errors import ChordnetError
from chordnet.recognition.frontends.chm import THRESHOLD, Layer, Part, combined, peaks, widened
from chordnet.recognition.frontends.cqt import ConstantQ
from chordnet.walking import existing, files_in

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


def _co_occurrence(below: Tensor, reach: int) -> Float[Tensor, "low high offset"]:
    """Return how much each two parts fire together at each offset, where that is more than at the offsets beside."""
    bins = below.shape[-1]
    firing = below * (below > THRESHOLD)
    firing = (firing / firing.norm(dim=(1, 2), keepdim=True).clamp_min(1e-9)).square()
    pairs = ((firing[..., : bins - offset], firing[..., offset:]) for offset in range(reach + 1))
    counts = torch.stack([torch.einsum("flb,fhb->lh", low, high) for low, high in pairs], -1)
    return counts * (counts >= widened(counts))


def _candidates(below: Tensor, partials: Sequence[tuple[int, ...]], bins_per_octave: int) -> list[Part]:
    """Return the pairs that fire together most, each bigger than its halves, and no two alike."""
    closest = round(_CLOSEST * bins_per_octave)
    counts = _co_occurrence(below, min(round(_WIDEST * bins_per_octave), below.shape[-1] - 1))
    ranked = counts.flatten().argsort(descending=True, stable=True)[: int(counts.count_nonzero())]
    by_shape: dict[tuple[int, ...], Part] = {}
    for place in ranked.tolist():
        part = Part(*map(int, np.unravel_index(place, counts.shape)))
        shape = combined(part, partials)
        resolved = all(high - low >= closest for low, high in pairwise(shape))
        if resolved and len(shape) > max(len(partials[part.low]), len(partials[part.high])):
            by_shape.setdefault(shape, part)
        if len(by_shape) == _CANDIDATES:
            break
    return list(by_shape.values())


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
    below = peaks(spectra)
    is_peak = below[:, 0] > THRESHOLD
    shares = functional.normalize(is_peak.float(), 1) + functional.normalize(is_peak * below[:, 0] ** 4, 1)
    partials: list[tuple[int, ...]] = [(0,)]
    layers: list[list[Part]] = []
    for size in sizes:
        candidates = _candidates(below, partials, bins_per_octave)
        if not candidates or size < 1:
            raise ChordnetError(f"no parts could be learnt for layer {len(layers)}")
        covers = []
        for part in candidates:
            fired = Layer([part], below.shape[1])(below)[:, 0] > THRESHOLD
            covers.append(_coverage(fired, combined(part, partials))[is_peak])
        chosen = [candidates[index] for index in _greedy_cover(torch.stack(covers).float(), shares[is_peak], size)]
        layers.append(chosen)
        below = Layer(chosen, below.shape[1])(below)
        partials = [combined(part, partials) for part in chosen]
    return layers


def _greedy_cover(covers: Float[Tensor, "candidate peak"], worth: Float[Tensor, "peak"], size: int) -> list[int]:
    chosen: list[int] = []
    while len(chosen) < size:
        gains = covers @ worth
        if gains.max() <= 0:
            break
        chosen.append(int(gains.argmax()))
        worth = worth * (1 - covers[chosen[-1]])
    return chosen


def parts_from_keys(sizes: Sequence[int], keys: str | None, cqt: dict[str, Any] | None = None) -> list[list[Part]]:
    """Learn parts from a folder of single notes or, with none, from the 88 keys of a synthesised piano."""
    from chordnet.formats import audio
    from chordnet.synthesis.tones import Timbre

    if not sizes:
        return []
    transform = ConstantQ(**(cqt or {}))
    if keys:
        paths = [path for path in files_in(existing(keys)) if path.suffix.lower() in audio.SUFFIXES]
        if not paths:
            raise ChordnetError(f"{keys} holds no recordings of single notes")
        notes = [audio.read(path, transform.rate) for path in paths]
    else:
        notes = [Timbre(slope=1.0).tone(pitch, 1.2, transform.rate) for pitch in range(21, 109)]
    frames = loud_frames(transform, (torch.from_numpy(np.float32(note)) for note in notes))
    return learn_parts(frames, sizes, transform.bins_per_octave)
