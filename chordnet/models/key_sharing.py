"""An HMM whose state is a local key and a function in it, so that a ii-V in one key teaches all twelve."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.components import check_sizes
from chordnet.inference import KeyShared, chain
from chordnet.inference.precision import full_precision, to_device, uniform_numbers, working_type
from chordnet.inference.semiring import LOG, SCALED, peak
from chordnet.inference.tree import Symbols
from chordnet.models.colours import Colours
from chordnet.models.latent import LatentModel, cloned_emissions
from chordnet.models.protocol import Excerpts, ProgressionModel
from chordnet.models.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import FAMILIES
from chordnet.theory.progression import Metre

PERIOD = 32
KEYS = 12
_MODES = 2  # Major, then minor.
# Training sees 32 slots at a time, so the step into the next 32 borrows from the step between their halves.
_LEAVING = [*range(PERIOD - 1), PERIOD // 2 - 1]
_ARRIVING = [_LEAVING[-1], *_LEAVING[:-1]]


def depth_before(slot: int) -> int:
    """Return how high in the metrical tree the boundary before a slot is: 0 within a bar, and at most 4."""
    return min(4, (slot & -slot).bit_length() - 1)


_DEPTHS = [depth_before(slot) for slot in range(1, PERIOD + 1)]


def in_every_key(table: Float[Tensor, "function chord"], qualities: int) -> Float[Tensor, "key*function chord"]:
    """Move a table, whose chords are these qualities on each root and then N, to each of the twelve keys."""
    chords = torch.arange(table.shape[1], device=table.device)
    shifts = qualities * torch.arange(KEYS, device=table.device)[:, None]
    no_chord = len(chords) - 1
    relative = torch.where(chords == no_chord, no_chord, (chords - shifts) % no_chord)
    by_function_and_key = table.index_select(1, relative.flatten()).unflatten(1, relative.shape)
    return by_function_and_key.transpose(0, 1).flatten(0, 1)


def between_keys(by_interval: Float[Tensor, "depth function key"]) -> Float[Tensor, "depth function key key"]:
    keys = torch.arange(KEYS, device=by_interval.device)
    intervals = (keys - keys[:, None]) % KEYS
    return by_interval.index_select(2, intervals.flatten()).unflatten(2, intervals.shape)


class Layout(NamedTuple):
    """The chain for one metre. Each mode reweighs it, by evidence that every row of that mode receives."""

    transitions: KeyShared
    arriving: Float[Tensor, "mode place state"]
    leaving: Float[Tensor, "mode place state"]
    start: Float[Tensor, "mode state"]


class Chains(NamedTuple):
    """The arguments of the engine's functions."""

    log_start: Float[Tensor, "state"]
    transitions: KeyShared
    evidence: Float[Tensor, "row time state"]
    lengths: Tensor | None


def _log_totals(transitions: KeyShared, next_pulls: Tensor) -> Float[Tensor, "mode place state"]:
    """Return the total weight of the steps out of each state, given the pull on the states that they reach."""
    balanced, table_tops = transitions.balanced()
    backwards = balanced.holding([table.exp() for table in balanced.tables]).reversed()
    pull_tops = peak(next_pulls, -1)
    with full_precision(next_pulls.device):
        totals = backwards.push(SCALED, (next_pulls - pull_tops).exp().transpose(0, 1), *backwards.tables)
    return totals.transpose(0, 1).clamp_min(1e-37).log() + pull_tops + table_tops[:, None]


class KeySharingHmm(LatentModel):
    """A mixture, over major and minor, of chains of 12 x ``functions`` states that repeat every 32 slots.

    Moves between functions are shared by all keys, and depend on the depth of the boundary in the metrical
    tree. Each slot adds a probability of holding, and a pull towards some keys and functions, which is how
    phrases come home. Every step is normalised.
    """

    depths: Tensor
    leaving_places: Tensor
    arriving_places: Tensor

    def __init__(
        self,
        functions: int = 96,
        qualities: Sequence[str] = FAMILIES,
        colours: Sequence[str] = (),
        waltz: bool = False,
        **common: Any,
    ) -> None:
        """The vocabulary is always the ``qualities`` on all roots. ``waltz`` makes room for a twin in 3/4."""
        check_sizes(functions=functions, states=KEYS * functions)
        super().__init__(Vocabulary.on_all_roots(qualities), **common)
        self.colours = Colours(colours) if colours else None
        in_three: dict[str, Any] = common | {"metre": "3/4"}
        self.waltz = KeySharingHmm(functions, qualities, colours, **in_three) if waltz else None
        self.period = PERIOD
        self.functions = functions
        self.states = KEYS * functions
        self.qualities = len(qualities)
        depths = max(_DEPTHS) + 1
        self.intended = nn.Parameter(0.3 * torch.randn(functions, len(self.vocabulary)))
        self.moves = nn.Parameter(0.3 * torch.randn(2, functions, functions))  # Within a key, and across keys.
        self.moves_by_depth = nn.Parameter(torch.zeros(depths, 2, functions, functions))
        self.shift = nn.Parameter(0.3 * torch.randn(functions, KEYS) - 4)
        self.shift_by_depth = nn.Parameter(torch.zeros(depths, functions, KEYS))
        self.hold = nn.Parameter(torch.zeros(PERIOD - 1, functions))
        self.home = nn.Parameter(torch.zeros(_MODES, 1, KEYS, functions))
        self.pull = nn.Parameter(torch.zeros(PERIOD - 1, KEYS, functions))
        self.function_pull = nn.Parameter(torch.zeros(_MODES, PERIOD - 1, 1, functions))
        self.key_pull = nn.Parameter(torch.zeros(_MODES, PERIOD - 1, KEYS, 1))
        self.start = nn.Parameter(torch.zeros(_MODES, KEYS, functions))
        self.mode = nn.Parameter(torch.tensor([1.0, -1.0]))
        for name, places in {"depths": _DEPTHS, "leaving_places": _LEAVING, "arriving_places": _ARRIVING}.items():
            self.register_buffer(name, torch.tensor(places), persistent=False)

    @classmethod
    def from_config(cls, vocabulary: Any = None, **config: Any) -> Self:
        return cls(**config)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.data = cloned_emissions(frequencies, self.functions)
        self.home.data[:, :, 0] = 1

    def for_metre(self, metre: Metre) -> ProgressionModel:
        if self.waltz and metre.slots != self.metre.slots:
            return self.waltz.for_metre(metre)
        return super().for_metre(metre)

    def log_intended(self) -> Tensor:
        """A function emits roots relative to the local key."""
        return in_every_key(self.intended.log_softmax(-1, dtype=working_type(self.intended)), self.qualities)

    def _scaled(self, logits: Tensor) -> Tensor:
        """Apply the temperature to logits that are normalised later."""
        logits = logits.to(working_type(logits))
        return logits if self.temperature == 1 else logits / self.temperature

    def _log_modes(self) -> Float[Tensor, "mode"]:
        return self._scaled(self.mode).log_softmax(0)

    def _transitions(self) -> KeyShared:
        moves = self._scaled(self.moves + self.moves_by_depth).index_select(0, self.depths)
        holding = self._scaled(self.hold).index_select(0, self.leaving_places)
        within = moves[:, 0] + holding.diag_embed()
        shift = between_keys(self._scaled(self.shift + self.shift_by_depth))
        return KeyShared(within, moves[:, 1], shift.index_select(0, self.depths))

    def layout(self) -> Layout:
        transitions = self._transitions()
        pulls = self._scaled(self.home + self.pull + self.function_pull + self.key_pull)
        arriving = pulls.flatten(2).index_select(1, self.arriving_places)
        leaving = -_log_totals(transitions, arriving.roll(-1, 1))
        start_given_mode = (self._scaled(self.start).flatten(1) + arriving[:, 0]).log_softmax(-1)
        return Layout(transitions, arriving, leaving, start_given_mode + self._log_modes()[:, None])

    def _in_mode(self, layout: Layout, evidence: Tensor, mode: Tensor | int, lengths: Tensor | None = None) -> Tensor:
        """Add a mode's weights to the evidence. A row's last slot is not left, so it has no normaliser."""
        time = evidence.shape[1]
        slots = torch.arange(time, device=self.device)
        places = slots % PERIOD
        arriving = torch.cat([layout.start[:, None], layout.arriving.index_select(1, places[1:])], 1)
        leaving = layout.leaving.index_select(1, places)
        if lengths is None or (not torch.compiler.is_compiling() and (lengths == time).all()):
            return evidence + (arriving + leaving * (slots < time - 1)[:, None])[mode]
        is_left = slots < to_device(lengths, self.device)[:, None] - 1
        return evidence + arriving[mode] + leaving[mode] * is_left[..., None]

    def _in_each_mode(self, evidence: Tensor, lengths: Tensor | None = None) -> Chains:
        """Return every row in each possible mode in turn."""
        layout = self.layout()
        modes = range(_MODES) if self.minor is None else [int(self.minor)]
        stacked = torch.cat([self._in_mode(layout, evidence, mode, lengths) for mode in modes])
        stacked_lengths = None if lengths is None else lengths.repeat(len(modes))
        return Chains(evidence.new_zeros(self.states), layout.transitions, stacked, stacked_lengths)

    def _mode_posterior(self, chains: Chains) -> Float[Tensor, "mode batch"]:
        if self.minor is not None:
            return chains.evidence.new_ones(1, len(chains.evidence))
        scores = chain.log_likelihood(*chains).view(_MODES, -1)
        return LOG.over(scores, LOG.sum(scores, 0)).exp()

    def joint(self, rows: Encoded, minor: Tensor) -> Float[Tensor, "batch"]:
        """Return log P(row, its mode)."""
        layout = self.layout()
        modes = to_device(minor.long(), self.device)
        evidence = self._in_mode(layout, self.evidence(rows).expanded(), modes, rows.lengths)
        return chain.log_likelihood(evidence.new_zeros(self.states), layout.transitions, evidence, rows.lengths)

    def loss(self, batch: Excerpts) -> Tensor:
        """Training knows each row's mode, and so need not sum over them."""
        return -self.joint(batch.rows, batch.minor).sum()

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        scores = chain.log_likelihood(*self._in_each_mode(evidence.expanded(), lengths))
        if self.minor is not None:
            return scores - self._log_modes()[int(self.minor)]
        return LOG.sum(scores.view(_MODES, -1), 0)[0]

    def state_marginals(self, evidence: Tensor) -> Tensor:
        chains = self._in_each_mode(evidence)
        shares = self._mode_posterior(chains)
        by_mode = chain.marginals(*chains).unflatten(0, shares.shape)
        return (by_mode * shares[..., None, None]).sum(0)

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        chains = self._in_each_mode(evidence)
        shares = self._mode_posterior(chains)
        by_mode = chain.sample(*chains, draws=draws, generator=generator).unflatten(0, shares.shape)
        in_first_mode = uniform_numbers(by_mode.shape[1:3], shares, generator) < shares[0, :, None]
        return torch.where(in_first_mode[..., None], by_mode[0], by_mode[-1])
