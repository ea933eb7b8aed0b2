"""Training on bands that are moved in pitch and buried in noise, to name what the undisturbed ones are named."""

from collections.abc import Callable

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from chordnet.inference.precision import to_device
from chordnet.recognition.frontends import bands
from chordnet.recognition.protocol import Batch
from chordnet.theory import labels

_WIDEST_SHIFT = 4  # Semitones.
_SHARPENING = 2.0
_SURE = 0.4  # A frame teaches only if its likeliest chord is this probable.


def transposed(chords: Int[Tensor, "batch chord"], semitones: Int[Tensor, "batch 1"]) -> Int[Tensor, "batch chord"]:
    """Move indices into the full vocabulary. ``N`` and unknown chords stay."""
    has_root = (chords >= 0) & (chords < len(labels.chords("full")) - 1)
    return torch.where(has_root, chords // 12 * 12 + (chords + semitones) % 12, chords)


def disturbed(
    features: Float[Tensor, "batch time window bin"], semitones: Int[Tensor, "batch 1"]
) -> Float[Tensor, "batch time window bin"]:
    """Move each row up by its semitones, and add noise of any colour, up to some 10 dB below the music."""
    margin = _WIDEST_SHIFT * bands.BINS_PER_SEMITONE
    bins = torch.arange(bands.BINS, device=features.device)
    sources = (margin + bins - semitones * bands.BINS_PER_SEMITONE)[:, None, None]
    moved = functional.pad(features, (margin, margin)).gather(-1, sources.expand_as(features))
    level, tilt = torch.rand(2, len(features), 1, 1, 1, device=features.device)
    floor = 0.02 * level**3 * ((1 - 3 * tilt) * (bins / bands.BINS - 0.5)).exp()
    power = -torch.rand_like(moved).clamp_min(1e-6).log()  # The power in a band of noise is exponential.
    return (moved.square() + floor.square() * power + 1e-24).sqrt().to(features.dtype)


def scores_and_disagreement(
    score: Callable[[Tensor], Tensor], batch: Batch
) -> tuple[Float[Tensor, "batch time chord"], Int[Tensor, "batch time"], Tensor]:
    """Score a disturbed batch. Return that, its labels, and the cross-entropy with the plain one where it has none."""
    features = batch.features[:, :, : len(bands.WINDOWS)]
    semitones = torch.randint(-_WIDEST_SHIFT, _WIDEST_SHIFT + 1, (len(features), 1), device=features.device)
    scores = score(disturbed(features, semitones))
    frames = torch.arange(features.shape[1], device=features.device)
    unlabelled = (batch.labels == labels.UNKNOWN) & (frames < to_device(batch.lengths, features.device)[:, None])
    rows = (unlabelled.float().mean(1) > 0.1).nonzero()[:, 0]
    disagreement = scores.new_zeros(())
    if len(rows):
        with torch.no_grad():
            plain = score(features[rows])
        chords = torch.arange(scores.shape[-1], device=scores.device)[None]
        moved_back = scores[rows].gather(-1, transposed(chords, semitones[rows])[:, None].expand_as(plain))
        # Left to itself, a network would drift towards N wherever it is unsure.
        teaches = unlabelled[rows] & (plain[..., :-1].amax(-1).exp() > _SURE)
        disagreement = -((_SHARPENING * plain).softmax(-1) * moved_back).sum(-1)[teaches].sum()
    return scores, transposed(batch.labels, semitones), disagreement
