"""The paper's recognisers: a 24-state HMM with Gaussian emissions, on chroma or on the CHM's features."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.errors import ChordnetError
from chordnet.inference import chain
from chordnet.inference.precision import full_precision, to_device
from chordnet.recognition import labels
from chordnet.recognition.chm import Chm
from chordnet.recognition.cqt import ConstantQ
from chordnet.recognition.recogniser import Decoded, Recogniser, allowing, in_chunks, silent

STATES = 24
STREAMS = ("chroma", "chm")
_RIDGE = 1e-3


def circle_of_fifths() -> Float[Tensor, "24 24"]:
    """Return transitions that fall with distance round the doubly nested circle, ... F, a, C, e, G, b, D ..."""
    fifths = torch.arange(12) * 7 % 12
    places = torch.cat([2 * fifths, 2 * (fifths - 4) + 1])
    distance = ((places[:, None] - places + 12) % 24 - 12).abs()
    return functional.normalize(12.5 - distance, 1, 1)


class Batch(NamedTuple):
    """Features, and an index into a vocabulary for each frame, or UNKNOWN."""

    features: Float[Tensor, "batch time ..."]
    labels: Int[Tensor, "batch time"]
    lengths: Int[Tensor, "batch"]


class Decoder(nn.Module):
    """One HMM. Its Gaussians are kept relative to the root and, if ``tied``, shared by the twelve roots."""

    rotations: Tensor

    def __init__(self, tied: bool, evidence_weight: float) -> None:
        super().__init__()
        self.copies, self.evidence_weight = 12 if tied else 1, evidence_weight
        triads = torch.tensor(
            [[float(note in chord.intervals) for note in range(12)] for chord in labels.chords("majmin")[:STATES]]
        )
        self.means = nn.Parameter(functional.normalize(triads[:: self.copies] + 0.35))
        self.whitening = nn.Parameter(torch.eye(12).repeat(len(self.means), 1, 1) / 0.15)
        self.logits = nn.Parameter(circle_of_fifths().log())
        self.register_buffer("rotations", (torch.arange(STATES)[:, None] + torch.arange(12)) % 12, persistent=False)

    def log_emission(self, vectors: Float[Tensor, "*batch 12"]) -> Float[Tensor, "*batch 24"]:
        whitening, means = (table.repeat_interleave(self.copies, 0) for table in (self.whitening.triu(), self.means))
        unrotated = whitening.gather(1, self.rotations.argsort(1)[:, :, None].expand(-1, -1, 12))
        with full_precision(vectors.device):
            white = torch.einsum("...i,sij->...sj", vectors, unrotated) - torch.einsum("si,sij->sj", means, whitening)
        return whitening.diagonal(0, 1, 2).abs().log().sum(1) - white.square().sum(-1) / 2 - 6 * math.log(2 * math.pi)

    def _chain(self, evidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return evidence.new_full((STATES,), -math.log(STATES)), self.logits.log_softmax(1), evidence

    def _training_chain(self, vectors: Tensor, batch: Batch) -> tuple[tuple[Tensor, ...], Tensor]:
        """Labels are evidence like any other, so training with them and without is one algorithm."""
        live = torch.arange(vectors.shape[1]) < batch.lengths[:, None]
        heard = ((batch.labels < STATES) & to_device(live, vectors.device) & vectors.any(-1))[..., None]
        return (*self._chain(self.log_emission(vectors) * heard + allowing(batch.labels, STATES)), batch.lengths), heard

    def log_likelihood(self, vectors: Float[Tensor, "batch time 12"], batch: Batch) -> Float[Tensor, "batch"]:
        return chain.log_likelihood(*self._training_chain(vectors, batch)[0])

    @torch.no_grad()
    def count(self, vectors: Float[Tensor, "batch time 12"], batch: Batch) -> list[Tensor]:
        """Return the total log-likelihood, the expected transitions, and each state's moments of (features, 1)."""
        arguments, heard = self._training_chain(vectors, batch)
        counts, extended = chain.expected_counts(*arguments), functional.pad(vectors, (0, 1), value=1).flatten(0, 1)
        with full_precision(vectors.device):
            moments = (counts.marginals * heard).flatten(0, 1).T @ (extended[:, :, None] * extended[:, None]).flatten(1)
        assert isinstance(counts.transition, Tensor)
        return [counts.log_likelihood.sum(), counts.transition, moments.view(STATES, 13, 13)]

    @torch.no_grad()
    def maximise(self, transitions: Tensor, moments: Tensor) -> None:
        """The M-step. A state that the data never visits keeps its Gaussian."""
        self.logits.copy_((transitions + circle_of_fifths().to(transitions)).log().log_softmax(1))
        order = functional.pad(self.rotations, (0, 1), value=12)
        relative = moments[torch.arange(STATES, device=order.device)[:, None, None], order[:, :, None], order[:, None]]
        pooled = relative.unflatten(0, (-1, self.copies)).sum(1).cpu().double()
        seen, second = pooled[:, 12, 12] > 12, pooled / pooled[:, 12:, 12:].clamp_min(1e-9)
        means = second[:, 12, :12]
        covariance = second[:, :12, :12] - means[:, :, None] * means[:, None] + _RIDGE * torch.eye(12)
        self.means[seen] = means[seen].to(self.means)
        self.whitening[seen] = torch.linalg.inv(torch.linalg.cholesky(covariance[seen])).mT.to(self.whitening)

    @torch.no_grad()
    def forward(self, vectors: Float[Tensor, "time 12"]) -> tuple[Int[Tensor, "time"], Float[Tensor, "time 24"]]:
        """Return the Viterbi path and the marginals. Overlapping frames are not independent, hence the weight."""
        evidence = torch.cat([self.log_emission(part) for part in vectors.split(4096)]) * vectors.any(-1, keepdim=True)
        arguments = self._chain(self.evidence_weight * evidence[None])
        return chain.viterbi(*arguments).path[0], chain.marginals(*arguments)[0]


class GaussianHmm(Recogniser):
    """Features are [time, stream, 12], of length 1 or, in silence, 0."""

    kind = "gaussian_hmm"
    vocabularies = ("majmin",)
    chunk_frames = 600

    def __init__(
        self,
        streams: Sequence[str] = ("chroma",),
        parts: Sequence[Sequence[Sequence[int]]] = (),
        cqt: dict[str, Any] | None = None,
        tied: bool = True,
        evidence_weight: float = 0.3,
    ) -> None:
        super().__init__()
        if not streams or not set(streams) <= set(STREAMS):
            raise ChordnetError(f"the streams must be among {', '.join(STREAMS)}")
        self.streams, self.cqt = list(streams), ConstantQ(**(cqt or {}))
        self.rate, self.hop = self.cqt.rate, self.cqt.hop
        self.chm = Chm(parts, self.cqt.bins_per_octave).requires_grad_(False)
        self.decoders: Any = nn.ModuleList(Decoder(tied, evidence_weight) for _ in streams)
        self.settings = {
            "streams": self.streams,
            "parts": [list(map(list, layer)) for layer in parts],
            "cqt": dict(cqt or {}),
        }
        self.settings |= {"tied": tied, "evidence_weight": evidence_weight}

    @property
    def feature_settings(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in ("streams", "parts", "cqt")}

    def forward(self, samples: Float[Tensor, "batch sample"]) -> Float[Tensor, "batch time stream 12"]:
        """Return the features before any frame is silenced, each scaled by its frame's level."""
        spectrum = self.cqt(samples)
        level = spectrum.amax(-1, keepdim=True)
        folded = [
            self.cqt.pitch_classes(self.chm(spectrum) if name == "chm" else (spectrum / level).sqrt())
            for name in self.streams
        ]
        return functional.normalize(torch.stack(folded, -2), dim=-1) * level[..., None]

    def features(self, samples: Tensor) -> Tensor:
        margin = -(-self.cqt.reach // self.hop)
        scaled = in_chunks(
            lambda part: self(to_device(part[None], self.device))[0], samples, self.hop, self.chunk_frames, margin
        )
        return functional.normalize(scaled, dim=-1) * ~silent(scaled.norm(dim=-1).amax(-1))[:, None, None]

    def loss(self, batch: Batch) -> Tensor:
        return -sum(own.log_likelihood(batch.features[:, :, i], batch).sum() for i, own in enumerate(self.decoders))  # type: ignore[return-value]

    def count(self, batch: Batch) -> list[Tensor]:
        found = [own.count(batch.features[:, :, i], batch) for i, own in enumerate(self.decoders)]
        return [-sum(own[0] for own in found), *(count for own in found for count in own[1:])]  # type: ignore[list-item]

    def maximise(self, counts: Sequence[Tensor]) -> None:
        for decoder, transitions, moments in zip(self.decoders, counts[::2], counts[1::2]):
            decoder.maximise(transitions, moments)

    def paths(self, features: Tensor) -> tuple[Int[Tensor, "stream time"], Float[Tensor, "stream time 24"]]:
        paths, marginals = zip(*(decoder(features[:, i]) for i, decoder in enumerate(self.decoders)))
        return torch.stack(paths), torch.stack(marginals)

    def combine(self, paths: Int[Tensor, "stream time"]) -> Int[Tensor, "time"]:
        return paths[0]

    def decode(self, features: Tensor, vocabulary: str) -> Decoded:
        (paths, marginals), quiet = self.paths(features), ~features.flatten(1).any(1)
        chords = self.combine(paths)
        return Decoded(
            chords.masked_fill(quiet, STATES), marginals.mean(0).gather(1, chords[:, None])[:, 0].masked_fill(quiet, 1)
        )
