"""What a backend is asked about a chain, and what it answers."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from chordnet.inference.precision import to_device
from chordnet.inference.semiring import MAX, Semiring
from chordnet.inference.transitions import Tables, Transitions


@dataclass
class Problem:
    """A chain whose tensors have one type, and what is wanted besides its score.

    The tables are [set, table, ...]. The rows are shared out equally among the sets, in order, so there is one set
    for all of them, or one each, or anything between. A row takes the slots from ``begins`` up to ``lengths``.

    A *flow* is what reaches a slot's states when weight is carried back from later slots, by
    P(h[t] | h[t + 1], x[:t + 1]). Weight enters as ``weights`` times the filtered message at a row's last slot, and as
    ``sources`` at any slot, with either sign. With weights of 1 and no sources, the flows are the marginals. In
    general they are the gradient by the evidence, and the *counts* are the gradient by the tables.
    """

    log_start: Float[Tensor, "#batch state"]
    transitions: Transitions
    log_emission: Float[Tensor, "batch time state"]
    ring: Semiring
    precision: torch.dtype  # That the caller wants, which is less than the tensors' when rows are redone.
    lengths: Int[Tensor, "batch"] | None = None
    begins: Int[Tensor, "batch"] | None = None
    wants_predictions: bool = False
    wants_flows: bool = False
    wants_counts: bool = False
    weights: Float[Tensor, "batch"] | None = None
    sources: Float[Tensor, "batch time state"] | None = None
    uniforms: Float[Tensor, "batch draw time"] | None = None

    @property
    def sets(self) -> int:
        return self.transitions.tables[0].shape[0]

    @property
    def wants_paths(self) -> bool:
        """The best one in the ring of maxima, or else one for each draw of ``uniforms``."""
        return self.ring is MAX or self.uniforms is not None

    @property
    def keeps_messages(self) -> bool:
        return self.wants_paths or self.wants_flows or self.wants_predictions

    @property
    def signed(self) -> bool:
        return self.weights is not None or self.sources is not None

    @property
    def ragged(self) -> bool:
        return self.lengths is not None or self.begins is not None

    def live(self) -> Bool[Tensor, "batch time"]:
        """Return which slots belong to each row."""
        live = live_slots(self.log_emission, self.lengths)
        if self.begins is not None:
            live = live & ~live_slots(self.log_emission, self.begins)
        return live

    def reversed(self) -> "Problem":
        """Return the chain from its end to its start, without the start's weights. Short rows then begin late."""
        time = self.log_emission.shape[1]
        transitions = self.transitions.reversed()
        if transitions.count > 1 and time > 1:
            transitions.schedule = transitions.steps(time).flip(0)
        return replace(
            self,
            log_start=torch.zeros_like(self.log_start[:1]),
            transitions=transitions,
            log_emission=self.log_emission.flip(1),
            lengths=None,
            begins=None if self.lengths is None else time - self.lengths,
            sources=None if self.sources is None else self.sources.flip(1),
        )

    def sets_of(self, rows: Int[Tensor, "row"]) -> Int[Tensor, "row"]:
        return rows // (len(self.log_emission) // self.sets)

    def part(self, rows: Int[Tensor, "row"], ring: Semiring, dtype: torch.dtype) -> "Problem":
        """Return some rows in another arithmetic. Unless all the rows share their tables, each gets its own set."""

        def chosen(tensor: Tensor | None) -> Tensor | None:
            if tensor is None:
                return None
            tensor = tensor[to_device(rows, tensor.device)]
            return tensor.to(dtype) if tensor.is_floating_point() else tensor

        tables = self.transitions.tables
        if self.sets > 1:
            sets = to_device(self.sets_of(rows), tables[0].device)
            tables = tuple(table[sets] for table in tables)
        by_row = {name: chosen(getattr(self, name)) for name in _BY_ROW}
        return replace(
            self,
            log_start=chosen(self.log_start.expand(len(self.log_emission), -1)),  # type: ignore[arg-type]
            transitions=self.transitions.holding([table.to(dtype) for table in tables]),
            ring=ring,
            **by_row,  # type: ignore[arg-type]
        )


_BY_ROW = ("log_emission", "lengths", "begins", "weights", "sources", "uniforms")


@dataclass
class Answer:
    """The score is NaN exactly where a NaN reached the row. Outside a row's slots, flows are 0 and paths -1.

    ``unsafe`` rows may have underflowed: the rest of what they hold means nothing, and they add nothing to the counts.
    ``log_predicted[:, t]`` is the normalised message of slot t after its step, and is anything if there is no step.
    """

    score: Float[Tensor, "batch"]
    unsafe: Bool[Tensor, "batch"] | None = None
    log_predicted: Float[Tensor, "batch time-1 state"] | None = None
    flows: Float[Tensor, "batch time state"] | None = None
    counts: Tables = ()
    paths: Int[Tensor, "batch draw time"] | None = None


def live_slots(log_emission: Tensor, lengths: Tensor | None) -> Bool[Tensor, "batch time"]:
    """Return which slots come before each row's length."""
    batch, time, _ = log_emission.shape
    device = log_emission.device
    if lengths is None:
        return torch.ones(batch, time, dtype=torch.bool, device=device)
    return torch.arange(time, device=device) < to_device(lengths, device)[:, None]
