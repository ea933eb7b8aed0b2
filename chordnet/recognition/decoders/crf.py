"""A conditional random field over chords, in which a chord either stays or, at a learnt cost, switches to any other."""

import math
from functools import cache
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

from chordnet.inference import Dense, StayOrSwitch, chain
from chordnet.inference.precision import to_device
from chordnet.recognition.decoders.prior import ChangePrior
from chordnet.recognition.frames import allowing
from chordnet.recognition.protocol import Decoded, Decoder
from chordnet.theory import labels as chord_labels
from chordnet.theory.key import Key

Evidence = Float[Tensor, "batch time state"]


@cache
def groups_of(fine: str, coarse: str) -> Int[Tensor, "state"]:
    return torch.tensor([chord_labels.index(chord, coarse) for chord in chord_labels.chords(fine)])


@cache
def _handicaps(vocabulary: str) -> Float[Tensor, "state"]:
    """A rare chord must be e times as probable as a common one to be chosen, as it misleads more when wrong."""
    common = {chord.degrees for chord in chord_labels.chords("sevenths")}
    return torch.tensor([0.0 if chord.degrees in common else -1.0 for chord in chord_labels.chords(vocabulary)])


def _pooled(probabilities: Float[Tensor, "time chord"], fine: str, coarse: str) -> Float[Tensor, "1 time state"]:
    pooled = probabilities.new_zeros(len(probabilities), len(chord_labels.chords(coarse)))
    groups = to_device(groups_of(fine, coarse), pooled.device)
    return pooled.index_add_(1, groups, probabilities).clamp_min_(1e-12).log_()[None]


class Switches(NamedTuple):
    """The log-weight of a change of chord. If there are several, the schedule says which holds at each step."""

    log_weights: Float[Tensor, "*table"]
    schedule: Int[Tensor, "step"] | None = None

    def chain(self, evidence: Evidence) -> tuple[Tensor, StayOrSwitch, Evidence]:
        nothing = evidence.new_zeros(evidence.shape[-1])
        return nothing, StayOrSwitch(nothing, nothing + self.log_weights[..., None], nothing, self.schedule), evidence


class CrfDecoder(Decoder):
    """With ``loose_edges``, labels are not exact to the frame, so beside a change either chord will do."""

    def __init__(self, switch: float = -7.0, loose_edges: bool = False) -> None:
        super().__init__()
        self.loose_edges = loose_edges
        self.switch = nn.Parameter(torch.tensor(float(switch)))
        self.prior = ChangePrior()

    def _chain(self, evidence: Evidence) -> tuple[Tensor, StayOrSwitch, Evidence]:
        return Switches(self.switch).chain(evidence)

    def allowed(self, labels: Int[Tensor, "batch time"], states: int) -> Evidence:
        allowed = allowing(labels, states)
        if not self.loose_edges:
            return allowed
        nearby = torch.cat([labels[:, :1], labels, labels[:, -1:]], 1).unfold(1, 3, 1)
        nearby = torch.where(nearby < 0, labels[..., None], nearby)
        return allowed.scatter_(2, nearby.clamp_min(0), 0)

    def loss(self, scores: Evidence, labels: Tensor, lengths: Tensor) -> Tensor:
        """Return -ln P(labels | features) under the chain, plus each frame's cross-entropy.

        The chain's term alone says little until whole segments are nearly right, and so learns slowly.
        """
        any_path = chain.log_likelihood(*self._chain(scores), lengths)
        labelled_paths = chain.log_likelihood(*self._chain(scores + self.allowed(labels, scores.shape[-1])), lengths)
        by_frame = functional.nll_loss(
            scores.flatten(0, 1), labels.flatten(), ignore_index=chord_labels.UNKNOWN, reduction="sum"
        )
        return (any_path - labelled_paths).sum() + by_frame

    def _under_prior(self, key: Key, vocabulary: str, switches: Switches) -> Float[Tensor, "*table state state"]:
        """Return transitions in which a change costs, on average, what it does without the prior."""
        changes = self.prior.weight * self.prior.log_changes(key, vocabulary).clamp_min(-9)
        changes.fill_diagonal_(-math.inf)
        usual = (changes.softmax(1) * changes.clamp_min(-99)).sum(1, keepdim=True)
        tables = changes - usual + switches.log_weights[..., None, None]
        tables.diagonal(0, -2, -1).zero_()
        return tables

    def triad_path(self, evidence: Evidence, triads: str, switches: Switches, key: Key | None) -> Int[Tensor, "time"]:
        """Given a key, the prior says which changes are likely."""
        start, transitions, _ = switches.chain(evidence)
        if key is None or not self.prior.weight:
            return chain.viterbi(start, transitions, evidence).path[0]
        tables = self._under_prior(key, triads, switches).to(evidence)
        return chain.viterbi(start, Dense(tables, switches.schedule), evidence).path[0]

    def path_within(
        self, evidence: Evidence, path: Tensor, triads: str, vocabulary: str, switches: Switches
    ) -> Int[Tensor, "time"]:
        """Choose among the chords that have the path's triads. The evidence is overwritten."""
        other_triad = to_device(groups_of(vocabulary, triads), path.device) != path[:, None]
        return chain.viterbi(*switches.chain(evidence.masked_fill_(other_triad, -math.inf))).path[0]

    def _choose_triads(self, evidence: Evidence, triads: str) -> tuple[Int[Tensor, "time"], Key | None]:
        """Where there is a prior, a first choice gives the key, and is then made again under it."""
        path = self.triad_path(evidence, triads, Switches(self.switch), None)
        if not self.prior.is_learnt():
            return path, None
        key = self.prior.key(path, triads)
        if self.prior.weight:
            path = self.triad_path(evidence, triads, Switches(self.switch), key)
        return path, key

    def decode(self, scores: Tensor, silent: Bool[Tensor, "time"], scored: str, vocabulary: str) -> Decoded:
        """Choose the triads first, and then the chords within them.

        A triad's probability is spread over its sevenths and inversions, and so would lose to a plainer rival
        in a single pass.
        """
        probabilities = scores.exp().masked_fill_(silent[:, None], 0)
        probabilities[:, -1].masked_fill_(silent, 1)
        evidence = _pooled(probabilities, scored, vocabulary)
        triads = "majmin"
        if vocabulary == "full":
            triads = "triads"
            probabilities *= to_device(_handicaps(vocabulary), probabilities.device).exp()
        triad_path, key = self._choose_triads(_pooled(probabilities, scored, triads), triads)
        del probabilities
        handicapped = evidence + to_device(_handicaps(vocabulary), evidence.device)
        chords = self.path_within(handicapped, triad_path, triads, vocabulary, Switches(self.switch))
        del handicapped
        posterior = chain.marginals(*self._chain(evidence))[0]
        return Decoded(chords, posterior.gather(1, chords[:, None])[:, 0], key)
