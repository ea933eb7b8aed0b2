"""An HMM whose state is a local key and a function in it, so that a ii-V in one key teaches all twelve."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from chordnet.errors import ChordnetError
from chordnet.inference import KeyShared, chain
from chordnet.inference.precision import full_precision, to_device, uniform_numbers
from chordnet.inference.semiring import LOG, SCALED, peak
from chordnet.inference.tree import Symbols
from chordnet.progression.colours import Colours
from chordnet.progression.model import ProgressionModel, check_sizes, cloned_emissions
from chordnet.progression.vocabulary import Encoded, Vocabulary
from chordnet.theory.chord import FAMILIES, NO_CHORD, QUALITIES, Chord
from chordnet.theory.pitch import pitch_class, respell
from chordnet.theory.progression import Metre

PERIOD = 32
_KEYS = 12
_DEPTHS = [min(4, (slot & -slot).bit_length() - 1) for slot in range(1, PERIOD + 1)]
# Training sees 32 slots at a time, so the step into the next 32 borrows from the step between their halves.
_LEAVING = [*range(PERIOD - 1), PERIOD // 2 - 1]
_ARRIVING = [_LEAVING[-1], *_LEAVING[:-1]]


class Layout(NamedTuple):
    """The chain for one metre. Each mode reweighs it, by evidence that every row of that mode receives."""

    transitions: KeyShared
    arriving: Float[Tensor, "mode place state"]
    leaving: Float[Tensor, "mode place state"]
    start: Float[Tensor, "mode state"]


def _log_totals(transitions: KeyShared, next_pulls: Tensor) -> Float[Tensor, "mode place state"]:
    """Return the total weight of the steps out of each state, given the pull on the states that they reach."""
    balanced, table_tops = transitions.balanced()
    backwards = balanced.holding([table.exp() for table in balanced.tables]).reversed()
    pull_tops = peak(next_pulls, -1)
    with full_precision(next_pulls.device):
        totals = backwards.push(SCALED, (next_pulls - pull_tops).exp().transpose(0, 1), *backwards.tables)
    return totals.transpose(0, 1).clamp_min(1e-37).log() + pull_tops + table_tops[:, None]


class KeySharingHmm(ProgressionModel):
    """A mixture, over major and minor, of chains of 12 x ``functions`` states that repeat every 32 slots.

    Moves between functions are shared by all keys, and depend on the depth of the boundary in the metrical
    tree. Each slot adds a probability of holding, and a pull towards some keys and functions, which is how
    phrases come home. Every step is normalised.
    """

    kind = "key_sharing"
    period = PERIOD
    depths: Tensor
    leaving_places: Tensor
    arriving_places: Tensor

    def __init__(
        self,
        functions: int = 96,
        qualities: Sequence[str] = FAMILIES,
        colours: Sequence[str] = (),
        waltz: bool = False,
        vocabulary: Any = None,
        **common: Any,
    ) -> None:
        """The vocabulary is always the ``qualities`` on all roots. ``waltz`` makes room for a twin in 3/4."""
        check_sizes(functions=functions, states=_KEYS * functions)
        if unknown := [name for name in qualities if name not in QUALITIES]:
            raise ChordnetError(f"{unknown[0]!r} is not one of Harte's qualities")
        chords = [Chord(respell(pitch_class(root), -6), QUALITIES[name]) for root in range(_KEYS) for name in qualities]
        super().__init__(Vocabulary([*chords, NO_CHORD]), **common)
        self.settings |= {
            "functions": functions,
            "qualities": list(qualities),
            "colours": list(colours),
            "waltz": waltz,
        }
        self.colours = Colours(colours) if colours else None
        common["metre"] = "3/4"
        self.waltz = KeySharingHmm(functions, qualities, colours, **common) if waltz else None
        self.functions, self.states, self.qualities = functions, _KEYS * functions, len(qualities)
        square = (functions, functions)
        self.intended = nn.Parameter(0.3 * torch.randn(functions, len(self.vocabulary)))
        self.moves = nn.Parameter(0.3 * torch.randn(2, *square))  # Within a key, and across keys.
        self.moves_by_depth = nn.Parameter(torch.zeros(max(_DEPTHS) + 1, 2, *square))
        self.shift = nn.Parameter(0.3 * torch.randn(functions, _KEYS) - 4)
        self.shift_by_depth = nn.Parameter(torch.zeros(max(_DEPTHS) + 1, functions, _KEYS))
        self.hold = nn.Parameter(torch.zeros(PERIOD - 1, functions))
        self.home = nn.Parameter(torch.zeros(2, 1, _KEYS, functions))
        self.pull = nn.Parameter(torch.zeros(PERIOD - 1, _KEYS, functions))
        self.function_pull = nn.Parameter(torch.zeros(2, PERIOD - 1, 1, functions))
        self.key_pull = nn.Parameter(torch.zeros(2, PERIOD - 1, _KEYS, 1))
        self.start = nn.Parameter(torch.zeros(2, _KEYS, functions))
        self.mode = nn.Parameter(torch.tensor([1.0, -1.0]))
        self.minor: bool | None = None
        for name, places in {"depths": _DEPTHS, "leaving_places": _LEAVING, "arriving_places": _ARRIVING}.items():
            self.register_buffer(name, torch.tensor(places), persistent=False)

    def start_from(self, frequencies: Tensor) -> None:
        self.intended.data = cloned_emissions(frequencies, self.functions)
        self.home.data[:, :, 0] = 1

    def conditioned(self, minor: bool, metre: Metre) -> ProgressionModel:
        if self.waltz and metre.slots != self.metre.slots:
            return self.waltz.conditioned(minor, metre)
        view = copy.copy(super().conditioned(minor, metre))
        view.minor = minor  # type: ignore[assignment]
        return view

    def log_intended(self) -> Tensor:
        """A function emits roots relative to the local key."""
        table = self.intended.log_softmax(-1)
        chords = torch.arange(table.shape[1], device=self.device)
        shifts = self.qualities * torch.arange(_KEYS, device=self.device)[:, None]
        no_chord = len(chords) - 1
        relative = torch.where(chords == no_chord, no_chord, (chords - shifts) % no_chord)
        return table.index_select(1, relative.flatten()).unflatten(1, relative.shape).transpose(0, 1).flatten(0, 1)

    def _transitions(self) -> KeyShared:
        moves = self.moves + self.moves_by_depth.index_select(0, self.depths)
        within = moves[:, 0] + self.hold.index_select(0, self.leaving_places).diag_embed()
        keys = torch.arange(_KEYS, device=self.device)
        intervals = (keys - keys[:, None]) % _KEYS
        shift = (self.shift + self.shift_by_depth).index_select(2, intervals.flatten()).unflatten(2, intervals.shape)
        return KeyShared(within, moves[:, 1], shift.index_select(0, self.depths))

    def layout(self) -> Layout:
        transitions = self._transitions()
        pulls = self.home + self.pull + self.function_pull + self.key_pull
        arriving = pulls.flatten(2).index_select(1, self.arriving_places)
        start = (self.start.flatten(1) + arriving[:, 0]).log_softmax(-1) + self.mode.log_softmax(0)[:, None]
        return Layout(transitions, arriving, -_log_totals(transitions, arriving.roll(-1, 1)), start)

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

    def _by_mode(
        self, evidence: Tensor, lengths: Tensor | None = None
    ) -> tuple[Tensor, KeyShared, Tensor, Tensor | None]:
        """Return the chain's arguments, with every row in each possible mode in turn."""
        layout, modes = self.layout(), (0, 1) if self.minor is None else (int(self.minor),)
        stacked = torch.cat([self._in_mode(layout, evidence, mode, lengths) for mode in modes])
        return (
            evidence.new_zeros(self.states),
            layout.transitions,
            stacked,
            None if lengths is None else lengths.repeat(len(modes)),
        )

    def _mode_posterior(
        self, arguments: tuple[Tensor, KeyShared, Tensor, Tensor | None]
    ) -> Float[Tensor, "mode batch"]:
        if self.minor is not None:
            return arguments[0].new_ones(1, len(arguments[2]))
        scores = chain.log_likelihood(*arguments).view(2, -1)
        return LOG.over(scores, LOG.sum(scores, 0)).exp()

    def joint(self, rows: Encoded, minor: Tensor) -> Float[Tensor, "batch"]:
        """Return log P(row, its mode), which training uses because it knows the mode."""
        layout, evidence = self.layout(), self.evidence(rows).expanded()
        evidence = self._in_mode(layout, evidence, to_device(minor.long(), self.device), rows.lengths)
        return chain.log_likelihood(evidence.new_zeros(self.states), layout.transitions, evidence, rows.lengths)

    def state_log_likelihood(self, evidence: Symbols, lengths: Tensor) -> Tensor:
        scores = chain.log_likelihood(*self._by_mode(evidence.expanded(), lengths))
        if self.minor is not None:
            return scores - self.mode.log_softmax(0)[int(self.minor)]
        return LOG.sum(scores.view(2, -1), 0)[0]

    def state_marginals(self, evidence: Tensor) -> Tensor:
        arguments = self._by_mode(evidence)
        shares = self._mode_posterior(arguments)
        return (chain.marginals(*arguments).unflatten(0, shares.shape) * shares[..., None, None]).sum(0)

    def draw_states(self, evidence: Tensor, draws: int, generator: torch.Generator | None) -> Tensor:
        arguments = self._by_mode(evidence)
        shares = self._mode_posterior(arguments)
        drawn = chain.sample(*arguments, draws=draws, generator=generator).unflatten(0, shares.shape)
        first = uniform_numbers(drawn.shape[1:3], shares, generator) < shares[0, :, None]
        return torch.where(first[..., None], drawn[0], drawn[-1])
