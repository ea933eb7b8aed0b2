"""Exact inference on a tree of states z over a chain of states h (Paiement, Eck and Bengio, Figure 2).

Each node's z depends on its parent's; slot t's h depends on its leaf's z and on the h before it. A sequence longer
than one tree is covered by a row of trees, each root depending on the root before. This is the junction tree of
that graph, as log(time) rounds of batched products: O(time * (z * h**3 + z**2 * h**2)) at most.

Nodes are numbered level by level from the roots, left to right. Nodes that begin past a row's length do not
exist, and have marginals of 0 and states of -1, as do all the nodes of an impossible row.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from chordnet.errors import ChordnetError
from chordnet.inference import backends
from chordnet.inference.chain_inputs import Lengths, as_lengths
from chordnet.inference.precision import to_device, uniform_numbers, widest, working_type
from chordnet.inference.registration import may_differentiate, needs_gradient
from chordnet.inference.tree.operators import PATHS, POSTERIOR, Rows
from chordnet.inference.tree.shape import Shape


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
        return torch.nn.functional.embedding(to_device(self.ids, self.log_table.device), self.log_table)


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


def _rows(tree: Tree, evidence: Evidence, lengths: Lengths) -> Rows:
    if isinstance(evidence, Tensor):
        table = evidence.flatten(0, -2)
        ids = torch.arange(len(table), device="cpu").view(evidence.shape[:-1])
    else:
        table, ids = evidence
    z = tree.log_branch.shape[-1]
    h = table.shape[-1]
    slots = tree.shape.slots
    if ids.ndim != 2 or not 1 <= ids.shape[1] <= slots:
        raise ChordnetError(f"the evidence must be [batch, time, state], with 1 to {slots} slots")
    if tree.log_branch.shape[1:] != (z, z) or tree.log_transition.shape[1:] != (z, h, h):
        raise ChordnetError(f"the tables must be [table, {z}, {z}] and [table, {z}, {h}, {h}]")
    tables = [tree.log_branch, tree.log_transition, table]
    dtype = working_type(*tables)
    return Rows(
        [table.to(dtype) for table in tables],
        torch.as_tensor(tree.branch_of, device="cpu"),
        torch.as_tensor(tree.transition_of, device="cpu"),
        ids,
        as_lengths(lengths, ids.shape[0]),
        list(tree.shape.branching),
        tree.shape.trees,
        backends.current(),
    )


def log_likelihood(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Float[Tensor, "batch"]:
    """Return log P(x) for each row, or -inf where it is impossible. Its gradient is the expected counts."""
    rows = _rows(tree, evidence, lengths)
    # As for a chain, the CPU counts now in the hope that the loss weighs every row alike.
    early = needs_gradient(rows.tables) and tree.log_branch.is_cpu and not torch.compiler.is_exporting()
    return POSTERIOR(early, *rows)[0]


def expected_counts(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Counts:
    """Return the E-step, summed over the batch."""
    score, branch, transition, emission = POSTERIOR(True, *_rows(tree, evidence, lengths))
    if isinstance(evidence, Tensor):
        emission = emission.view(evidence.shape)
    return Counts(score, branch, transition, emission)


def marginals(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> Marginals:
    """Return P(h[t] | x) and P(z[node] | x), as probabilities."""
    rows = _rows(tree, evidence, lengths)
    branch, transition, table = rows.tables
    # With a copy of its table to itself, a node's or a slot's counts are its marginals.
    branches, node_ids = _copies(branch, rows.branch_of.expand(rows.ids.shape[0], -1))
    slots, slot_ids = _copies(table, _within_rows(rows))
    apart = Rows([branches, transition, slots], node_ids, rows.transition_of, slot_ids, *rows[4:])
    _, by_node, _, by_slot = POSTERIOR(True, *apart)
    return Marginals(by_slot.unflatten(0, slot_ids.shape), by_node.sum(1).unflatten(0, node_ids.shape))


def _within_rows(rows: Rows) -> Int[Tensor, "batch time"]:
    """Return the ids with 0 past each row's length, where they may be anything."""
    if rows.lengths is None:
        return rows.ids
    ids = rows.ids
    return ids.where(torch.arange(ids.shape[1], device=ids.device) < rows.lengths.to(ids.device)[:, None], 0)


def _copies(table: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    copies = table.index_select(0, to_device(ids.flatten(), table.device))
    return copies, torch.arange(ids.numel(), device="cpu").view(ids.shape)


def _states(rows: Rows, uniforms: Tensor | None) -> tuple[States, Tensor]:
    variables, score = PATHS(uniforms, [table.detach() for table in rows.tables], *rows[1:])
    nodes = rows.shape.nodes
    return States(variables[..., nodes : nodes + rows.ids.shape[1]], variables[..., :nodes]), score


def viterbi(tree: Tree, evidence: Evidence, lengths: Lengths = None) -> BestPath:
    """Return the most probable states of each row, and their log P(z, h, x)."""
    rows = _rows(tree, evidence, lengths)
    (chain, nodes), score = _states(rows, None)
    states = States(chain[:, 0], nodes[:, 0])
    if may_differentiate(rows.tables):
        score = _log_joint(rows, states).to(score.dtype).where(score > -math.inf, score)
    return BestPath(states, score)


def _log_joint(rows: Rows, states: States) -> Float[Tensor, "batch"]:
    branch, transition, table = rows.tables
    shape = rows.shape
    time = rows.ids.shape[1]
    device = table.device
    z = states.nodes.clamp_min(0)
    h = states.chain.clamp_min(0)
    # Each node's parent, where the first root has one that is always in state 0.
    parents = [torch.nn.functional.pad(z[:, : shape.trees - 1], (1, 0))]
    for level, children in zip(z.split(shape.widths, 1), shape.branching):
        parents.append(level.repeat_interleave(children, 1))
    leaves = z[:, shape.nodes - shape.slots :][:, :time]
    before = torch.nn.functional.pad(h[:, :-1], (1, 0))
    by_node = branch[to_device(rows.branch_of, device), torch.cat(parents, 1), z]
    by_slot = transition[to_device(rows.transition_of[..., :time], device), leaves, before, h]
    by_slot = by_slot + table[to_device(_within_rows(rows), device), h]
    terms = torch.cat([by_node.where(states.nodes >= 0, 0), by_slot.where(states.chain >= 0, 0)], 1)
    return terms.sum(1, dtype=widest(device))


def sample(
    tree: Tree, evidence: Evidence, lengths: Lengths = None, *, draws: int = 1, generator: torch.Generator | None = None
) -> States:
    """Return states drawn from P(z, h | x). A generator on the CPU serves tensors on any device. NaN is an error."""
    rows = _rows(tree, evidence, lengths)
    shape = (rows.ids.shape[0], draws, tree.shape.nodes + tree.shape.slots)
    return _states(rows, uniform_numbers(shape, rows.tables[0], generator))[0]
