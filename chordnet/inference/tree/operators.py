"""The tree's three operators. Each takes its own options first, and then the fields of a ``Rows``."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.log_matmul import log_ring
from chordnet.inference.precision import full_precision, to_device, widest
from chordnet.inference.registration import Arguments, Cotangents, Operator, pull_back
from chordnet.inference.semiring import LOG, MAX, SCALED, Semiring
from chordnet.inference.tree.execution import Execution, uploaded
from chordnet.inference.tree.planning import Entries, Plan, plan
from chordnet.inference.tree.shape import Shape

_PARAMETERS = (
    "Tensor[] tables, Tensor branch_of, Tensor transition_of, Tensor ids, Tensor? lengths, "
    "int[] branching, int trees, str backend"
)
_CHUNK_ELEMENTS = 1 << 25  # On a card, where a chunk costs launches, four times as many.


class Rows(NamedTuple):
    """A batch as the operators take it. The indices are best on the host, which plans by them."""

    tables: list[Tensor]  # Branch, transition and evidence.
    branch_of: Int[Tensor, "*batch node"]
    transition_of: Int[Tensor, "*batch slot"]
    ids: Int[Tensor, "batch time"]
    lengths: Int[Tensor, "batch"] | None
    branching: list[int]
    trees: int
    backend: str

    @property
    def shape(self) -> Shape:
        return Shape(tuple(self.branching), self.trees)

    def entries(self) -> list[Tensor]:
        """Return the entry of each table for every row's nodes or slots, and -1 past the row's end."""
        shape, (batch, time) = self.shape, self.ids.shape
        ends = torch.full((batch, 1), time, device="cpu") if self.lengths is None else self.lengths.cpu()[:, None]
        has_node = torch.tensor(shape.first_slots.tolist(), device="cpu") < ends
        has_slot = torch.arange(shape.slots, device="cpu") < ends
        ids = torch.nn.functional.pad(self.ids.cpu(), (0, shape.slots - time))
        return [self.branch_of.where(has_node, -1), self.transition_of.where(has_slot, -1), ids.where(has_slot, -1)]


def _split(arguments: Arguments) -> tuple[Any, Rows]:
    count = len(Rows._fields)
    return arguments[:-count], Rows(*arguments[-count:])


@lru_cache(16)
def _cached_plan(shape: Shape, passes_under: bool, rows: int, *entries: bytes) -> Plan:
    """A gradient goes over the same rows as its score did, and so does each epoch's validation."""
    return plan(shape, Entries(*(np.frombuffer(used, np.int64).reshape(rows, -1) for used in entries)), passes_under)


class _Chunk(NamedTuple):
    rows: Tensor
    kept: list[Tensor]
    tables: list[Tensor]
    execution: Execution
    counted: Tensor  # The rows that are possible, and that this ring has the range for.


class _Batch:
    def __init__(self, rows: Rows) -> None:
        self.tables, self.shape = rows.tables, rows.shape
        self.device, self.dtype = rows.tables[0].device, rows.tables[0].dtype
        self.backend = rows.backend or backends.current()
        time = rows.ids.shape[1]
        if rows.lengths is not None:
            rows = rows._replace(lengths=rows.lengths.cpu())
            if not all(1 <= length <= time for length in rows.lengths.numpy()):  # type: ignore[union-attr]
                raise ChordnetError(f"lengths must be between 1 and {time}")
        self.entries = [used.long().numpy() for used in rows.entries()]
        self.scores = self.tables[0].new_empty(len(rows.ids))

    def _arithmetics(self) -> list[tuple[Semiring, torch.dtype]]:
        """Return the rings to try in turn. A card goes straight to one that cannot fail, and so is never asked."""
        wide = widest(self.device)
        exact = (log_ring(self.backend, single=self.dtype == torch.float32), wide)
        if backends.wants_triton(self.tables[0], self.backend):
            return [exact]
        return [*dict.fromkeys([(SCALED, self.dtype), (SCALED, wide)]), exact]

    def _chunks(self, rows: np.ndarray, ring: Semiring, width: int, cubic: bool) -> list[np.ndarray]:
        """Split rows so that the memory in use does not grow with their number."""
        _, z, h, _ = self.tables[1].shape
        each = self.shape.slots * h * max(z * h * (h if cubic and ring is not SCALED else 1), width)
        most = _CHUNK_ELEMENTS * (1 if self.device.type == "cpu" else 4)
        return np.array_split(rows, min(len(rows), math.ceil(len(rows) * each / most)))

    def _executed(self, rows: np.ndarray, ring: Semiring, dtype: torch.dtype) -> _Chunk:
        _, z, h, _ = self.tables[1].shape
        planned = _cached_plan(self.shape, z <= h, len(rows), *(used[rows].tobytes() for used in self.entries))
        on_device, *kept = uploaded([rows, *planned.kept], self.device)
        tables = [table.detach().index_select(0, index).to(dtype) for table, index in zip(self.tables, kept)]
        with full_precision(self.device):
            execution = Execution(planned, [table.requires_grad_(torch.is_grad_enabled()) for table in tables], ring)
        score = execution.score.detach()
        self.scores.index_copy_(0, on_device, score.to(self.dtype))
        counted = score != -math.inf if execution.unsafe is None else ~execution.unsafe
        return _Chunk(on_device, kept, tables, execution, counted)

    def chunks(self, best: bool = False, width: int = 0, cubic: bool = False) -> Iterator[_Chunk]:
        """Yield the rows a chunk at a time, and again in a wider arithmetic if they may have underflowed.

        ``width`` is the number of draws, and ``cubic`` says that logarithms will keep every term of their sums.
        """
        rows = np.arange(len(self.scores))
        for ring, dtype in [(MAX, self.dtype)] if best else self._arithmetics():
            if not len(rows):
                return
            unsafe = []
            for part in self._chunks(rows, ring, width, cubic):
                chunk = self._executed(part, ring, dtype)
                yield chunk
                unsafe.append(chunk.execution.unsafe)
            if ring is SCALED:
                rows = rows[torch.cat(unsafe).numpy(force=True)]  # type: ignore[arg-type]

    def flows(self, weights: Tensor | None, directions: Sequence[Tensor] = ()) -> list[Tensor]:
        """Return the gradient of the scores times ``weights``, plus that of the counts times ``directions``."""
        # Leaving inference mode is also what lets autograd work inside an operator.
        with torch.inference_mode(False), torch.enable_grad(), full_precision(self.device):
            self.scores = torch.empty_like(self.scores)
            totals = [torch.zeros_like(table) for table in self.tables]
            for chunk in self.chunks(cubic=bool(directions)):
                score = chunk.execution.score
                counted = chunk.counted.to(score.dtype)
                outputs, cotangents = [], []
                if weights is not None:
                    outputs, cotangents = [score], [counted * weights.detach()[chunk.rows]]
                if directions:
                    outputs += torch.autograd.grad(score, chunk.tables, counted, create_graph=True)
                    cotangents += [direction.detach()[index] for direction, index in zip(directions, chunk.kept)]
                for total, index, flow in zip(
                    totals, chunk.kept, torch.autograd.grad(outputs, chunk.tables, cotangents)
                ):
                    total.index_add_(0, index, flow.to(self.dtype))
        return totals


def _literal_score(*fields: Any) -> list[Tensor]:
    """Give every node and slot a copy of its table, so that the plan depends on no tensor's values."""
    rows = Rows(*fields)
    tables, entries = [], []
    for table, used in zip(rows.tables, rows.entries()):
        nothing = 0.0 if table.ndim == 2 else -math.log(table.shape[-1])
        extended = torch.cat([table, table.new_full((1, *table.shape[1:]), nothing)])
        tables.append(extended[to_device(used.flatten(), table.device)])
        entries.append(np.arange(used.numel()).reshape(used.shape))
    score = Execution(plan(rows.shape, Entries(*entries), passes_under=False), tables, LOG).score
    return [score.to(rows.tables[0].dtype)]


def _by_tables(function: Callable[..., list[Tensor]], rows: Rows, cotangents: Cotangents) -> list[Tensor]:
    return pull_back(function, rows, cotangents, [field == "tables" for field in Rows._fields])[0]


class _Posterior(Operator):
    """Gives the score and, if asked, the expected counts of each table."""

    name = "tree_posterior"
    parameters = f"bool counts, {_PARAMETERS}"
    saved_outputs = slice(1, None)

    def compute(self, *arguments: Any) -> list[Tensor]:
        (counts,), rows = _split(arguments)
        batch = _Batch(rows)
        if counts:
            flows = batch.flows(torch.ones_like(batch.scores))
            return [batch.scores, *flows]
        with torch.no_grad():
            for _ in batch.chunks():
                pass
        return [batch.scores]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (counts,), rows = _split(arguments)
        score = rows.tables[0].new_empty(rows.ids.shape[0])
        return [score, *(table.new_empty(table.shape) for table in rows.tables * counts)]

    def literal(self, *arguments: Any) -> list[Tensor]:
        (counts,), rows = _split(arguments)
        (score,) = _literal_score(*rows)
        return [score, *_by_tables(_literal_score, rows, [torch.ones_like(score)])] if counts else [score]

    def gradient(self, arguments: Arguments, outputs: list[Tensor], cotangents: Cotangents, wanted: Arguments) -> Any:
        _, rows = _split(arguments)
        weights, *of_counts = cotangents
        directions = []
        if any(cotangent is not None for cotangent in of_counts):
            directions = [
                torch.zeros_like(table) if given is None else given for table, given in zip(rows.tables, of_counts)
            ]
        known = [] if directions else [output.detach() for output in outputs]
        return [None, FLOWS(weights, directions, known, *rows), *[None] * (len(rows) - 1)]


class _Flows(Operator):
    """Gives ``_Batch.flows``. ``known`` may hold the counts, if they have been found already."""

    name = "tree_flows"
    parameters = f"Tensor? weights, Tensor[] directions, Tensor[] known, {_PARAMETERS}"

    def compute(self, *arguments: Any) -> list[Tensor]:
        (weights, directions, known), rows = _split(arguments)
        if known and weights.is_cpu and (weights == weights[:1]).all():
            return [count * weights[:1].sum() for count in known]
        return _Batch(rows).flows(weights, directions)

    def shapes(self, *arguments: Any) -> list[Tensor]:
        return [table.new_empty(table.shape) for table in _split(arguments)[1].tables]

    def literal(self, *arguments: Any) -> list[Tensor]:
        (weights, directions, _), rows = _split(arguments)
        return _by_tables(lambda *fields: POSTERIOR.literal(bool(directions), *fields), rows, [weights, *directions])


class _Paths(Operator):
    """Gives the states of the nodes and then of the slots, [batch, draw, variable], and the score.

    Without uniforms there is one draw: the best, with its own score.
    """

    name = "tree_paths"
    parameters = f"Tensor? uniforms, {_PARAMETERS}"

    def compute(self, *arguments: Any) -> list[Tensor]:
        (uniforms,), rows = _split(arguments)
        batch = _Batch(rows)
        states = self.shapes(*arguments)[0]
        with torch.no_grad():
            for chunk in batch.chunks(best=uniforms is None, width=states.shape[1]):
                chosen = None if uniforms is None else uniforms[chunk.rows].to(chunk.tables[0].dtype)
                states.index_copy_(0, chunk.rows, chunk.execution.trace(chosen, states.shape[2]))
        if uniforms is not None and batch.scores.isnan().any():  # A path has no way to show a NaN.
            raise ChordnetError("cannot sample from a tree that holds NaN")
        exists = to_device(torch.from_numpy(np.concatenate(batch.entries[:2], 1) >= 0), batch.device)
        exists = exists & (batch.scores > -math.inf)[:, None]
        return [states.where(exists[:, None], -1), batch.scores]

    def shapes(self, *arguments: Any) -> list[Tensor]:
        (uniforms,), rows = _split(arguments)
        like = rows.tables[0]
        batch = rows.ids.shape[0]
        draws = 1 if uniforms is None else uniforms.shape[1]
        return [
            like.new_empty(batch, draws, rows.shape.nodes + rows.shape.slots, dtype=torch.long),
            like.new_empty(batch),
        ]


POSTERIOR = _Posterior()
FLOWS = _Flows()
PATHS = _Paths()
