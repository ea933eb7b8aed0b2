"""Exact inference on a tree of states z over a chain of states h (Paiement, Eck and Bengio, Figure 2).

Each node's z depends on its parent's; slot t's h depends on its leaf's z and on the h before it. A sequence longer
than one tree is covered by a row of trees, each root depending on the root before. This is the junction tree of
that graph, as log(time) rounds of batched products: O(time * (z * h**3 + z**2 * h**2)) at most.

Nodes are numbered level by level from the roots, left to right. Nodes that begin past a row's length do not
exist, and have marginals of 0 and states of -1, as do all the nodes of an impossible row.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference.exactness import (
    Answer,
    checked_lengths,
    differentiable,
    exactly,
    full_precision,
    needs_gradient,
    uncompiled,
    widest,
    working_type,
)
from chordnet.inference.semiring import LOG, MAX, SCALED, Semiring, finite
from chordnet.inference.spans import LEFT, RIGHT, Recursion, Spans

Lengths = Int[Tensor, "batch"] | Sequence[int] | None
_CHUNK_ELEMENTS = 1 << 25


@dataclass(frozen=True)
class Shape:
    """``branching[d]`` children to a node at depth d, in each of ``trees`` linked trees."""

    branching: tuple[int, ...]
    trees: int = 1

    def __post_init__(self) -> None:
        if not self.branching or min(self.branching) < 2 or self.trees < 1:
            raise ChordnetError(f"a tree needs two or more children to a node, not {list(self.branching)}")

    @property
    def widths(self) -> list[int]:
        """The number of nodes at each depth."""
        return [self.trees * math.prod(self.branching[:depth]) for depth in range(len(self.branching) + 1)]

    @property
    def slots(self) -> int:
        return self.widths[-1]

    @property
    def levels(self) -> list[np.ndarray]:
        """The numbers of the nodes at each depth."""
        return np.split(np.arange(sum(self.widths)), np.cumsum(self.widths[:-1]))

    @property
    def first_slots(self) -> np.ndarray:
        return np.concatenate([np.arange(0, self.slots, self.slots // width) for width in self.widths])


@dataclass(frozen=True)
class Tree:
    """The tables, and which of them each node and slot uses.

    ``log_branch[branch_of[node], i, j]`` is log P(z = j | parent = i). A root's parent is the root before it;
    the first has none, and reads row 0 of its table. ``log_transition[transition_of[t], z, i, j]`` is
    log P(h[t] = j | leaf = z, h[t - 1] = i), where slot 0 likewise reads i = 0. Either index may have a leading
    batch axis, so that one call serves several models, such as restarts or folds.
    """

    shape: Shape
    log_branch: Float[Tensor, "branch_table z z"]
    branch_of: Int[np.ndarray, "*batch node"]
    log_transition: Float[Tensor, "transition_table z h h"]
    transition_of: Int[np.ndarray, "*batch time"]


class Symbols(NamedTuple):
    """Evidence ``log_table[ids]``. Unlike the tensor that it stands for, it shows which spans are identical."""

    log_table: Float[Tensor, "symbol h"]
    ids: Int[Tensor, "batch time"]

    def expanded(self) -> Float[Tensor, "batch time h"]:
        return torch.nn.functional.embedding(self.ids.to(self.log_table.device), self.log_table)


Evidence = Float[Tensor, "batch time h"] | Symbols


class Marginals(NamedTuple):
    chain: Float[Tensor, "batch time h"]
    nodes: Float[Tensor, "batch node z"]


class Counts(NamedTuple):
    """Expected uses of each table's entries. ``emission`` is shaped as the evidence, or as its table."""

    log_likelihood: Float[Tensor, "batch"]
    branch: Float[Tensor, "branch_table z z"]
    transition: Float[Tensor, "transition_table z h h"]
    emission: Tensor


class States(NamedTuple):
    chain: Int[Tensor, "batch *draw time"]
    nodes: Int[Tensor, "batch *draw node"]


class BestPath(NamedTuple):
    states: States
    score: Float[Tensor, "batch"]


@dataclass
class _Problem:
    """Branch, transition and evidence tables, and for each the entry of every row's nodes or slots.

    An entry of -1 marks what lies past the row's end.
    """

    shape: Shape
    tables: tuple[Tensor, ...]
    entries: tuple[np.ndarray, ...] = field(repr=False)

    @classmethod
    def checked(cls, tree: Tree, evidence: Evidence, lengths: Lengths) -> "_Problem":
        if isinstance(evidence, Tensor):
            ids = np.arange(math.prod(evidence.shape[:-1])).reshape(evidence.shape[:-1])
            table = evidence.flatten(0, -2)
        else:
            table, ids = evidence.log_table, evidence.ids.numpy(force=True)
        z, h, slots = tree.log_branch.shape[-1], table.shape[-1], tree.shape.slots
        if ids.ndim != 2 or not 1 <= ids.shape[1] <= slots:
            raise ChordnetError(f"the evidence must be [batch, time, state], with 1 to {slots} slots")
        if tree.log_branch.shape[1:] != (z, z) or tree.log_transition.shape[1:] != (z, h, h):
            raise ChordnetError(f"the tables must be [table, {z}, {z}] and [table, {z}, {h}, {h}]")
        given = checked_lengths(lengths, *ids.shape)
        ends = np.full((len(ids), 1), ids.shape[1]) if given is None else given.numpy()[:, None]
        there = np.arange(slots) < ends
        tables = (tree.log_branch, tree.log_transition, table)
        entries = (
            np.where(tree.shape.first_slots < ends, tree.branch_of, -1),
            np.where(there, tree.transition_of, -1),
            np.where(there, np.pad(ids, ((0, 0), (0, slots - ids.shape[1]))), -1),
        )
        return cls(tree.shape, tuple(t.to(working_type(*tables)) for t in tables), entries)

    def chunks(self, rows: Tensor | None, ring: Semiring, draws: int = 0) -> Iterator[np.ndarray]:
        """Split rows so that the memory in use does not grow with their number."""
        _, z, h, _ = self.tables[1].shape
        each = self.shape.slots * h * max(z * h * (1 if ring is SCALED else h), draws)
        chosen = np.arange(len(self.entries[0])) if rows is None else rows.numpy()
        yield from np.array_split(chosen, max(1, min(len(chosen), -(-len(chosen) * each // _CHUNK_ELEMENTS))))

    def used(self, rows: np.ndarray) -> list[tuple[Tensor, np.ndarray]]:
        """For each table, return the entries that these rows use, and the rows' indices into just those."""
        found = []
        for table, entries in zip(self.tables, self.entries):
            kept = np.unique(entries[rows][entries[rows] >= 0])
            local = np.where(entries[rows] < 0, len(kept), np.searchsorted(kept, entries[rows]))
            found.append((torch.from_numpy(kept).to(table.device), local))
        return found


def _inside(
    shape: Shape, tables: Sequence[Tensor], entries: Sequence[np.ndarray], ring: Semiring
) -> tuple[Tensor, Tensor, Callable[[int, Callable], States]]:
    """Return each row's score, whether it may have underflowed, and a function that traces paths."""
    device, lifted = tables[0].device, []
    taken_off = torch.zeros(len(entries[0]), dtype=widest(device), device=device)
    for index, (table, entry) in enumerate(zip(tables, entries)):
        # One more entry stands for what does not exist. It must contribute a factor of exactly one.
        nothing = 0.0 if ring is MAX or index == 2 else -math.log(table.shape[-1])
        table = torch.cat([table, table.new_full((1, *table.shape[1:]), nothing)])
        top = finite(table.flatten(1).amax(1))
        lifted.append(ring.lift(table - top.view(-1, *[1] * (table.ndim - 1))))
        taken_off = taken_off + top[torch.from_numpy(entry).to(device)].sum(1, dtype=taken_off.dtype)
    (branches, transitions, evidence), (branch_ids, transition_ids, symbols) = lifted, entries
    recursion = Recursion(ring, evidence, symbols, branches, branch_ids)
    slots = np.arange(shape.slots)

    def leaves(values: Tensor, ids: np.ndarray, last_slots: np.ndarray) -> Spans:
        scale = taken_off.new_zeros(len(values))
        return Spans(values, scale, scale != 0, ids, last_slots, lambda *states: None)

    inner = leaves(transitions, transition_ids[:, 1:-1], slots[1:-1])
    left = leaves(transitions[:, :, :1], transition_ids[:, :1], slots[:1])
    end = leaves(ring.lift(torch.zeros_like(transitions[:1, :, :, :1])), 0 * symbols[:, :1], slots[-1:])
    right = recursion.join(leaves(transitions, transition_ids[:, -1:], slots[-1:]), end)
    roots, *levels = shape.levels
    unjoined: list[Spans] = []
    for depth, children in reversed(list(enumerate(shape.branching))):
        nodes = levels[depth]
        left, right = recursion.mix(left, nodes[:1]), recursion.mix(right, nodes[-1:])
        inner = inner[:0] if unjoined else recursion.mix(inner, nodes[1:-1])
        for child in range(children - 1 if depth else 0):
            first, last = slice(child, child + 1), slice(len(nodes) - 3 - child, len(nodes) - 2 - child)
            if unjoined:
                left = recursion.under(left, LEFT, [own[first] for own in unjoined], nodes[1:-1][first])
                right = recursion.under(right, RIGHT, [own[last] for own in unjoined], nodes[1:-1][last])
            else:
                left, right = recursion.join(left, inner[first]), recursion.join(inner[last], right)
        if depth and not unjoined:
            siblings = [inner[children - 1 + child : len(nodes) - 1 - children : children] for child in range(children)]
            # Under two spines, every node of depth 2 lies against one of them. These spans are the least often shared.
            if depth == 2 and len(levels[0]) == 2 and branches.shape[-1] <= evidence.shape[-1]:
                unjoined = siblings
            else:
                inner = reduce(recursion.join, siblings)
    # The roots need no matrices: one vector passes under their children, from right to left.
    for child in reversed(range(len(levels[0]) - 1)):
        tree, place = divmod(child + 1, shape.branching[0])
        if not place:
            right = recursion.mix(right, roots[tree : tree + 1])
        right = recursion.join(inner[child - 1 : child] if child else left, right)
    whole = recursion.mix(right, roots[:1])
    ids = recursion.index(whole.ids[:, 0])
    score = taken_off + whole.log_scale[ids] + ring.log(whole.values[ids, 0, 0, 0])

    def trace(draws: int, uniform: Callable) -> States:
        origin = ids.new_zeros(draws, len(ids), 1)
        recursion.uniform = uniform
        recursion.chain_states = ids.new_empty(draws, *symbols.shape)
        recursion.node_states = ids.new_empty(draws, *branch_ids.shape)
        whole.trace(slots[:1], origin, origin, origin)
        return States(recursion.chain_states.transpose(0, 1), recursion.node_states.transpose(0, 1))

    return score, whole.unsafe[ids], trace


def _answer(
    problem: _Problem,
    counts: bool = False,
    weights: Tensor | None = None,
    draws: int = 0,
    uniform: Callable[[torch.Size], Tensor | None] | None = None,
) -> Answer:
    """Find the scores, and the weighted counts or some paths if asked. No ``uniform`` means the best path."""

    def solve(rows: Tensor | None, ring: Semiring, dtype: torch.dtype) -> Answer:
        totals = tuple(table.new_zeros(table.shape, dtype=dtype) for table in problem.tables) if counts else ()
        parts = []
        for chunk in problem.chunks(rows, ring, draws):
            kept, entries = zip(*problem.used(chunk))
            tables = [t.detach()[k].to(dtype).requires_grad_(counts) for t, k in zip(problem.tables, kept)]
            score, unsafe, trace = _inside(problem.shape, tables, entries, ring)
            void = unsafe | (score == -math.inf)
            parts.append({"score": score.detach(), "unsafe": unsafe})
            if counts:
                weight = (~void * (1 if weights is None else weights[chunk])).to(score.dtype)
                for total, index, count in zip(totals, kept, torch.autograd.grad(score, tables, weight)):
                    total.index_add_(0, index, count)
            if draws:
                found = trace(draws, uniform or (lambda shape: None))
                for name, states, entry in zip(States._fields, found, problem.entries[1::-1]):
                    missing = torch.from_numpy(entry[chunk] < 0).to(void.device) | void[:, None]
                    parts[-1][name] = states.masked_fill(missing[:, None], -1)
        joined = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return Answer(joined.pop("unsafe"), joined, totals)

    like = problem.tables[0]
    with full_precision(like.device), torch.inference_mode(False), torch.set_grad_enabled(counts):
        return solve(None, MAX, like.dtype) if draws and uniform is None else exactly(solve, like)


def _count(problem: _Problem, weights: Tensor | None) -> tuple[Tensor, tuple[Tensor, ...]]:
    answer = _answer(problem, counts=True, weights=weights)
    return answer.rows["score"].to(problem.tables[0].dtype), answer.sums


def _literal(problem: _Problem, ring: Semiring = LOG) -> Tensor:
    """Return the scores by ordinary autograd, which can differentiate them to any order."""
    kept, entries = zip(*problem.used(np.arange(len(problem.entries[0]))))
    tables = [table[index] for table, index in zip(problem.tables, kept)]
    return _inside(problem.shape, tables, entries, ring)[0].to(tables[0].dtype)


def _time(evidence: Evidence) -> int:
    return (evidence if isinstance(evidence, Tensor) else evidence.ids).shape[1]


@uncompiled
def log_likelihood(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Float[Tensor, "batch"]:
    """Return log P(x) for each row, or -inf where it is impossible. Its gradient is the expected counts."""
    problem = _Problem.checked(tree, evidence, lengths)
    if needs_gradient(problem.tables):
        return differentiable(lambda weights: _count(problem, weights), lambda: _literal(problem), problem.tables)
    return _answer(problem).rows["score"].to(problem.tables[0].dtype)


@uncompiled
def expected_counts(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Counts:
    """Return the E-step, summed over the batch."""
    score, (branch, transition, emission) = _count(_Problem.checked(tree, evidence, lengths), None)
    return Counts(
        score, branch, transition, emission.view(evidence.shape) if isinstance(evidence, Tensor) else emission
    )


@uncompiled
def marginals(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Marginals:
    """Return P(h[t] | x) and P(z[node] | x), as probabilities, without gradients."""
    problem = _Problem.checked(tree, evidence, lengths)
    # With a copy of its table to itself, a node's or a slot's counts are its marginals.
    tables, entries = list(problem.tables), list(problem.entries)
    for index in (0, 2):
        shared = entries[index]
        tables[index] = tables[index][torch.from_numpy(shared.flatten()).to(tables[index].device)]
        entries[index] = np.where(shared < 0, -1, np.arange(shared.size).reshape(shared.shape))
    branch, _, emission = _answer(replace(problem, tables=tuple(tables), entries=tuple(entries)), counts=True).sums
    chain = emission.unflatten(0, entries[2].shape)[:, : _time(evidence)]
    return Marginals(chain, branch.sum(1).unflatten(0, entries[0].shape))


@uncompiled
def viterbi(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> BestPath:
    """Return the most probable states of each row, and their log P(z, h, x)."""
    problem = _Problem.checked(tree, evidence, lengths)
    found = _answer(problem, draws=1).rows
    score = _literal(problem, MAX) if needs_gradient(problem.tables) else found["score"].to(problem.tables[0].dtype)
    return BestPath(States(found["chain"][:, 0, : _time(evidence)], found["nodes"][:, 0]), score)


@uncompiled
def sample(
    tree: Tree, evidence: Evidence, lengths: Lengths = None, *, draws: int = 1, generator: torch.Generator | None = None
) -> States:
    """Return states drawn from P(z, h | x). A generator on the CPU serves tensors on any device."""
    device = tree.log_branch.device

    def uniform(shape: torch.Size) -> Tensor:
        return torch.rand(shape, generator=generator, device=generator.device if generator else device).to(device)

    found = _answer(_Problem.checked(tree, evidence, lengths), draws=draws, uniform=uniform).rows
    return States(found["chain"][:, :, : _time(evidence)], found["nodes"])
