"""The paper's decoder: for each stream of features, a 24-state HMM with Gaussian emissions."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference import chain
from chordnet.inference.precision import full_precision, to_device, working_type
from chordnet.recognition.frames import allowing
from chordnet.recognition.protocol import Decoded, Decoder
from chordnet.theory import labels as chord_labels

STATES = 24
_RIDGE = 1e-3
Vectors = Float[Tensor, "batch time 12"]


def circle_of_fifths() -> Float[Tensor, "24 24"]:
    """Return transitions that fall with distance round the doubly nested circle, ... F, a, C, e, G, b, D ..."""
    fifths = torch.arange(12) * 7 % 12
    places = torch.cat([2 * fifths, 2 * (fifths - 4) + 1])
    distance = ((places[:, None] - places + 12) % 24 - 12).abs()
    return functional.normalize(12.5 - distance, 1, 1)


class StreamHmm(nn.Module):
    """Its Gaussians are kept relative to the root and, if ``tied``, shared by the twelve roots."""

    rotations: Tensor

    def __init__(self, tied: bool, evidence_weight: float) -> None:
        super().__init__()
        self.copies = 12 if tied else 1
        self.evidence_weight = evidence_weight
        chords = chord_labels.chords("majmin")[: STATES : self.copies]
        triads = torch.tensor([[float(note in chord.intervals) for note in range(12)] for chord in chords])
        self.means = nn.Parameter(functional.normalize(triads + 0.35))
        self.whitening = nn.Parameter(torch.eye(12).repeat(len(chords), 1, 1) / 0.15)
        self.logits = nn.Parameter(circle_of_fifths().log())
        self.register_buffer("rotations", (torch.arange(STATES)[:, None] + torch.arange(12)) % 12, persistent=False)

    def log_emission(self, vectors: Float[Tensor, "*batch 12"]) -> Float[Tensor, "*batch 24"]:
        precision = working_type(vectors, self.means)
        whitening = self.whitening.to(precision).triu().repeat_interleave(self.copies, 0)
        means = self.means.to(precision).repeat_interleave(self.copies, 0)
        unrotated = whitening.gather(1, self.rotations.argsort(1)[:, :, None].expand(-1, -1, 12))
        with full_precision(vectors.device):
            white_vectors = torch.einsum("...i,sij->...sj", vectors.to(precision), unrotated)
            white_means = torch.einsum("si,sij->sj", means, whitening)
        log_determinants = whitening.diagonal(0, 1, 2).abs().log().sum(1)
        return log_determinants - (white_vectors - white_means).square().sum(-1) / 2 - 6 * math.log(2 * math.pi)

    def _chain(self, evidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        start = evidence.new_full((STATES,), -math.log(STATES))
        return start, self.logits.to(evidence).log_softmax(1), evidence

    def _heard(self, vectors: Vectors, labels: Tensor, lengths: Tensor) -> Bool[Tensor, "batch time 1"]:
        within_row = to_device(torch.arange(vectors.shape[1]) < lengths[:, None], vectors.device)
        return (within_row & (labels < STATES) & vectors.any(-1))[..., None]

    def _labelled_chain(self, vectors: Vectors, labels: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Labels are evidence like any other, so training with them and without is one algorithm."""
        evidence = self.log_emission(vectors) * self._heard(vectors, labels, lengths)
        return self._chain(evidence + allowing(labels, STATES))

    def log_likelihood(self, vectors: Vectors, labels: Tensor, lengths: Tensor) -> Float[Tensor, "batch"]:
        return chain.log_likelihood(*self._labelled_chain(vectors, labels, lengths), lengths)

    @torch.no_grad()
    def count(self, vectors: Vectors, labels: Tensor, lengths: Tensor) -> list[Tensor]:
        """Return the total log-likelihood, the expected transitions, and each state's moments of (features, 1)."""
        counts = chain.expected_counts(*self._labelled_chain(vectors, labels, lengths), lengths)
        assert isinstance(counts.transition, Tensor)
        shares = (counts.marginals * self._heard(vectors, labels, lengths)).flatten(0, 1)
        extended = functional.pad(vectors, (0, 1), value=1).flatten(0, 1).to(shares)
        products = (extended[:, :, None] * extended[:, None]).flatten(1)
        with full_precision(vectors.device):
            moments = shares.T @ products
        return [counts.log_likelihood.sum(), counts.transition, moments.view(STATES, 13, 13)]

    @torch.no_grad()
    def maximise(self, transitions: Tensor, moments: Tensor) -> None:
        """The M-step. A state that the data never visits keeps its Gaussian, and so does whatever is frozen."""
        if self.logits.requires_grad:
            self.logits.copy_((transitions + circle_of_fifths().to(transitions)).log().log_softmax(1))
        order = functional.pad(self.rotations, (0, 1), value=12)
        states = torch.arange(STATES, device=order.device)[:, None, None]
        from_root = moments[states, order[:, :, None], order[:, None]]
        pooled = from_root.unflatten(0, (-1, self.copies)).sum(1).cpu().double()
        frames = pooled[:, 12:, 12:]
        seen = frames.flatten() > 12
        averages = pooled[seen] / frames[seen]
        means = averages[:, 12, :12]
        covariance = averages[:, :12, :12] - means[:, :, None] * means[:, None] + _RIDGE * torch.eye(12)
        if self.means.requires_grad:
            self.means[seen] = means.to(self.means)
        if self.whitening.requires_grad:
            self.whitening[seen] = torch.linalg.inv(torch.linalg.cholesky(covariance)).mT.to(self.whitening)

    @torch.no_grad()
    def forward(self, vectors: Float[Tensor, "time 12"]) -> tuple[Int[Tensor, "time"], Float[Tensor, "time 24"]]:
        """Return the Viterbi path and the marginals. Overlapping frames are not independent, hence the weight."""
        evidence = torch.cat([self.log_emission(part) for part in vectors.split(4096)]) * vectors.any(-1, keepdim=True)
        arguments = self._chain(self.evidence_weight * evidence[None])
        return chain.viterbi(*arguments).path[0], chain.marginals(*arguments)[0]


class GaussianDecoder(Decoder):
    """In place of scores it takes the features, which are [..., stream, 12]. It has no state for ``N``."""

    def __init__(self, streams: int = 1, tied: bool = True, evidence_weight: float = 0.3) -> None:
        super().__init__()
        self.streams: Any = nn.ModuleList(StreamHmm(tied, evidence_weight) for _ in range(streams))

    def loss(self, scores: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        by_stream = zip(self.streams, scores.unbind(-2))
        return -torch.stack([hmm.log_likelihood(vectors, labels, lengths) for hmm, vectors in by_stream]).sum()

    def count(self, features: Tensor, labels: Tensor, lengths: Tensor) -> list[Tensor]:
        log_likelihoods, counts = [], []
        for hmm, vectors in zip(self.streams, features.unbind(-2)):
            log_likelihood, transitions, moments = hmm.count(vectors, labels, lengths)
            log_likelihoods.append(log_likelihood)
            counts += [transitions, moments]
        return [-torch.stack(log_likelihoods).sum(), *counts]

    def maximise(self, counts: Sequence[Tensor]) -> None:
        for hmm, transitions, moments in zip(self.streams, counts[::2], counts[1::2]):
            hmm.maximise(transitions, moments)

    def paths(self, features: Tensor) -> tuple[Int[Tensor, "stream time"], Float[Tensor, "stream time 24"]]:
        paths, marginals = zip(*(hmm(vectors) for hmm, vectors in zip(self.streams, features.unbind(-2))))
        return torch.stack(paths), torch.stack(marginals)

    def combine(self, paths: Int[Tensor, "stream time"]) -> Int[Tensor, "time"]:
        return paths[0]

    def decode(self, scores: Tensor, silent: Bool[Tensor, "time"], scored: str, vocabulary: str) -> Decoded:
        paths, marginals = self.paths(scores)
        chords = self.combine(paths)
        confidence = marginals.mean(0).gather(1, chords[:, None])[:, 0]
        return Decoded(chords.masked_fill(silent, STATES), confidence.masked_fill(silent, 1))
