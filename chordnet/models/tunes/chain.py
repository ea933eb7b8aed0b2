"""The parameters of a model of whole tunes: a key-sharing chain for the new slots, and substitutions for the copies."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.components import check_sizes
from chordnet.inference import KeyShared
from chordnet.inference.precision import to_device, working_type
from chordnet.inference.semiring import peak
from chordnet.models.key_sharing import KEYS, between_keys, depth_before, in_every_key
from chordnet.models.latent import cloned_emissions
from chordnet.models.protocol import ExactModel
from chordnet.models.substitution import Substitution
from chordnet.models.tunes.forms import LAST_SLOTS
from chordnet.models.tunes.places import FEATURES, PERIOD, Places
from chordnet.models.vocabulary import Vocabulary
from chordnet.theory.chord import Chord

_DEPTHS = np.array([depth_before(slot or PERIOD) for slot in range(PERIOD)])
# No weight falls further than this below the largest of its kind, so that nothing underflows at a low temperature.
_LOWEST = -23.0
# The network is trained at the rate that suits the tables, so its weights count for less.
_INTO_NETWORK = 0.3
_OUT_OF_NETWORK = 0.04
ByState = Float[Tensor, "row state"]


def _weights(logits: Tensor, top: Tensor) -> Tensor:
    return (logits - top).clamp(_LOWEST, -_LOWEST).exp()


class Tables(NamedTuple):
    """A model as probabilities, for some places. Weights of steps and of entries are divided by their totals."""

    emission: Float[Tensor, "chord state"]
    moves: list[KeyShared]  # By depth in the metrical tree, with no weight on staying in a state.
    pull: Float[Tensor, "place state"]  # On the state that is reached.
    hold: Float[Tensor, "place 1 function"]
    step_totals: Float[Tensor, "place state"]
    entry: Float[Tensor, "chord state"]  # From the chord before.
    entry_totals: Float[Tensor, "place chord"]
    start: Float[Tensor, "state"]
    variation: Float[Tensor, "chord chord"]  # What a copy has when it departs from its original.
    departure: Float[Tensor, "fidelity left"]
    moved: Int[Tensor, "shift chord"]

    def moves_into(self, slot: int) -> KeyShared:
        return self.moves[_DEPTHS[slot % PERIOD]]


def stepped_back(moves: KeyShared, hold: Tensor, reached: ByState) -> ByState:
    """Return, for each state, the total over its steps of their weights times the values of the states reached."""
    within, across, shift = moves.tables
    functions = len(within)
    by_key = reached.view(-1, functions)
    crossed = (across @ by_key.T).view(functions, -1, KEYS)
    # Passing through one axis makes the gradient contiguous, without which the small products are done one by one.
    shifted = (crossed @ shift.mT.contiguous()).flatten().view(functions, -1)
    stayed = (by_key @ within.T).add_(shifted.T).view(-1, KEYS, functions)
    return stayed.addcmul(by_key.view_as(stayed), hold).flatten(1)


class PlacedChain(ExactModel):
    """A state is a local key and a function in it. A small network pulls each step by its place in the tune."""

    moved: Tensor

    def __init__(
        self, functions: int, width: int, qualities: Sequence[str], substitution: dict[str, Any] | None, **common: Any
    ) -> None:
        check_sizes(functions=functions, states=KEYS * functions, width=width)
        super().__init__(Vocabulary.on_all_roots(qualities), **common)
        self.substitution = Substitution(self.vocabulary, **(substitution or {}))
        self.period = PERIOD
        self.restlessness = 0.0  # What a view takes off the log-weight of staying in a state.
        self.functions = functions
        self.states = KEYS * functions
        self.qualities = len(qualities)
        chords = len(self.vocabulary)
        depths = _DEPTHS.max() + 1
        self.intended = nn.Parameter(0.3 * torch.randn(functions, chords))
        self.moves = nn.Parameter(0.3 * torch.randn(2, functions, functions))  # Within a key, and across keys.
        self.moves_by_depth = nn.Parameter(torch.zeros(depths, 2, functions, functions))
        self.shift = nn.Parameter(0.3 * torch.randn(functions, KEYS) - 4)
        self.shift_by_depth = nn.Parameter(torch.zeros(depths, functions, KEYS))
        self.start = nn.Parameter(torch.zeros(KEYS, functions))
        self.mode = nn.Parameter(torch.tensor([1.0, -1.0]))
        self.home = nn.Parameter(torch.zeros(2, KEYS, functions))
        self.place = nn.Parameter(torch.randn(FEATURES, width))
        self.pull = nn.Parameter(0.1 * torch.randn(width, KEYS * functions))
        self.function_pull = nn.Parameter(0.1 * torch.randn(width, functions))
        self.key_pull = nn.Parameter(0.1 * torch.randn(width, KEYS))
        self.hold = nn.Parameter(0.1 * torch.randn(width, functions))
        # These two are by the quality of a chord, or N, and then relative to its root.
        self.entry = nn.Parameter(torch.zeros(self.qualities + 1, KEYS, functions))
        self.variation = nn.Parameter(torch.zeros(self.qualities + 1, chords))
        self.variation_in_key = nn.Parameter(torch.zeros(chords))
        self.departure = nn.Parameter(torch.tensor([[-4.0], [-1.2]]).repeat(1, LAST_SLOTS + 1))
        downwards = in_every_key(torch.arange(chords)[None], self.qualities)
        self.register_buffer("moved", downwards[-torch.arange(KEYS)], persistent=False)

    @classmethod
    def from_config(cls, vocabulary: Any = None, **config: Any) -> Self:
        return cls(**config)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.data = cloned_emissions(frequencies, self.functions)
        self.home.data[:, 0] = 1
        self.variation_in_key.data = (frequencies + 1).log().log_softmax(0)

    def distances(self, chords: Sequence[Chord]) -> Float[Tensor, "chord other"]:
        return self.substitution.distances(chords)

    def _scaled(self, logits: Tensor) -> Tensor:
        return logits.to(working_type(logits)) / self.temperature

    def log_modes(self) -> Float[Tensor, "mode"]:
        return self._scaled(self.mode).log_softmax(0)

    def _emission(self) -> Float[Tensor, "chord state"]:
        played = in_every_key(self._scaled(self.intended).softmax(-1), self.qualities)
        if self.substitution.enabled:
            played = played @ self.at_temperature(self.substitution()).exp()
        return played.clamp_min(1e-20).T.contiguous()

    def _entry(self) -> Float[Tensor, "chord state"]:
        logits = self._scaled(self.entry)
        weights = _weights(logits, peak(logits, (1, 2)))
        on_roots = torch.stack([weights[:-1].roll(root, 1).flatten(1) for root in range(KEYS)])
        return torch.cat([on_roots.flatten(0, 1), weights[-1:].flatten(1)])

    def _variation(self) -> Float[Tensor, "chord chord"]:
        logits = torch.cat([in_every_key(self.variation[:-1], self.qualities), self.variation[-1:]])
        return self._scaled(logits + self.variation_in_key).log_softmax(-1).clamp_min(2 * _LOWEST).exp()

    def _moves(self) -> tuple[list[KeyShared], Float[Tensor, "depth function"]]:
        """Return the moves at each depth, and on their scale the log-weight of staying in each function."""
        within, across = self._scaled(self.moves + self.moves_by_depth).unbind(1)
        shift = self._scaled(self.shift + self.shift_by_depth)
        shift_top = peak(shift[..., 1:], -1)
        across = across + shift_top
        top = peak(torch.maximum(within, across), -1)
        elsewhere = 1 - torch.eye(self.functions, device=self.device)
        other_key = 1 - torch.eye(KEYS, device=self.device)
        tables = (_weights(within, top) * elsewhere, _weights(across, top), between_keys(_weights(shift, shift_top)))
        moves = [KeyShared.of([stay, go, by_key * other_key], None) for stay, go, by_key in zip(*tables)]
        return moves, (within - top).diagonal(0, 1, 2)

    def _pulls(self, features: Int[Tensor, "place feature"]) -> tuple[Tensor, Tensor]:
        """Return each place's log-weights on the states, and on staying in each function. The first feature is mode."""
        hidden = _OUT_OF_NETWORK * nn.functional.gelu(_INTO_NETWORK * self.place[features].sum(1))
        pull = self.home[features[:, 0]] + (hidden @ self.pull).unflatten(1, (KEYS, -1))
        pull = pull + (hidden @ self.function_pull)[:, None] + (hidden @ self.key_pull)[..., None]
        return self._scaled(pull.flatten(1)), self._scaled(hidden @ self.hold) - self.restlessness

    def tables(self, places: Places) -> Tables:
        moves, log_staying = self._moves()
        log_pull, log_hold = self._pulls(to_device(torch.from_numpy(places.features), self.device))
        pull = _weights(log_pull, peak(log_pull, 1))
        depths = torch.from_numpy(_DEPTHS[places.slot % PERIOD])
        hold = _weights(log_hold + log_staying[to_device(depths, self.device)], pull.new_zeros(()))[:, None]

        order = depths.argsort(stable=True)
        by_depth = to_device(order, self.device).split(depths.bincount(minlength=len(moves)).tolist())
        totals = [stepped_back(table, hold[group], pull[group]) for table, group in zip(moves, by_depth) if len(group)]
        entry = self._entry()
        start = self._scaled(self.start).flatten()
        departure = self._scaled(self.departure).sigmoid()
        return Tables(
            emission=self._emission(),
            moves=moves,
            pull=pull,
            hold=hold,
            step_totals=torch.cat(totals)[to_device(order.argsort(), self.device)],
            entry=entry,
            entry_totals=pull @ entry.T,
            start=_weights(start, peak(start, 0)),
            variation=self._variation(),
            departure=nn.functional.pad(departure, (0, 0, 0, 1)),
            moved=self.moved,
        )
