"""The tree over the chain, against enumeration and against pyAgrum's junction tree."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.inference import tree


def random_tree(shape, seed, z=2, h=2, batch=3, spread=1.0, zeros=0.0, dtype=torch.float64):
    rng = np.random.default_rng(seed)

    def table(*size):
        return torch.tensor(np.where(rng.random(size) < zeros, -math.inf, spread * rng.normal(size=size))).to(dtype)

    branch_of, transition_of = rng.integers(3, size=sum(shape.widths)), rng.integers(2, size=shape.slots)
    model = tree.Tree(shape, table(3, z, z), branch_of, table(2, z, h, h), transition_of)
    symbols = tree.Symbols(table(3, h), torch.tensor(rng.integers(3, size=(batch, shape.slots))))
    return model, symbols, torch.tensor(rng.integers(1, shape.slots + 1, size=batch))


def parents(shape):
    found = [None, *range(shape.trees - 1)]
    for level, children in zip(shape.levels, shape.branching):
        found += np.repeat(level, children).tolist()
    return found


def log_joint(model, evidence, nodes, chain):
    """Score whole assignments [assignment, node] and [assignment, time] by the definition; -1 is absent."""
    total = 0
    for node, parent in enumerate(parents(model.shape)):
        if nodes[0, node] >= 0:
            total = (
                total
                + model.log_branch[model.branch_of[node], 0 if parent is None else nodes[:, parent], nodes[:, node]]
            )
    for slot, leaf in enumerate(model.shape.levels[-1][: len(evidence)]):
        table = model.log_transition[model.transition_of[slot]]
        total = total + table[nodes[:, leaf], chain[:, slot - 1] if slot else 0, chain[:, slot]]
        total = total + evidence[slot, chain[:, slot]]
    return total


def assignments(model, length):
    z, h = model.log_transition.shape[1:3]
    ranges = [range(z) if first < length else [-1] for first in model.shape.first_slots] + [range(h)] * length
    every = torch.tensor(np.stack(np.meshgrid(*ranges, indexing="ij"), -1).reshape(-1, len(ranges)))
    return every[:, :-length], every[:, -length:]


SHAPES = [((2,), 1), ((3,), 1), ((2, 2), 1), ((3, 2), 1), ((2, 3), 1), ((2,), 3), ((3,), 2)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@given(
    seed=st.integers(0, 10**6),
    spread=st.sampled_from([1.0, 25.0]),
    zeros=st.sampled_from([0.0, 0.15]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_everything_equals_enumeration(shape, seed, spread, zeros, dtype):
    assert_equals_enumeration(shape, seed, spread, zeros, dtype)


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
@pytest.mark.parametrize("shape", [((3, 2), 1), ((2,), 2)], ids=str)
@pytest.mark.parametrize(("spread", "zeros"), [(1.0, 0.0), (25.0, 0.15)])
def test_the_products_of_a_card_equal_enumeration(backend, shape, spread, zeros):
    assert_equals_enumeration(shape, 1, spread, zeros, torch.float32)


def assert_equals_enumeration(shape, seed, spread, zeros, dtype):
    shape = tree.Shape(*shape)
    model, symbols, lengths = random_tree(
        shape, seed, h=3 if shape.slots < 5 else 2, spread=spread, zeros=zeros, dtype=dtype
    )
    leaves = [t.double().clone().requires_grad_() for t in (model.log_branch, model.log_transition, symbols.log_table)]
    literal = replace(model, log_branch=leaves[0], log_transition=leaves[1])
    arguments = (model, symbols, lengths)
    counts, posterior = tree.expected_counts(*arguments), tree.marginals(*arguments)
    best, drawn = tree.viterbi(*arguments), tree.sample(*arguments, draws=3)
    close = {"atol": 2e-4, "rtol": 1e-4} if dtype == torch.float32 else {"atol": 1e-9, "rtol": 1e-9}
    total = sum(0 * leaf.exp().sum() for leaf in leaves)
    for row, length in enumerate(lengths.tolist()):
        evidence = leaves[2][symbols.ids[row, :length]]
        nodes, chain = assignments(model, length)
        joint = log_joint(literal, evidence, nodes, chain)
        assert_close(counts.log_likelihood[row].double(), joint.logsumexp(0).detach(), **close)
        assert_close(best.score[row].double(), joint.max().detach(), **close)
        if joint.max() == -math.inf:
            assert (drawn.chain[row] == -1).all() and (posterior.chain[row] == 0).all()
            continue
        total, weights = total + joint.logsumexp(0), joint.detach().softmax(0)
        for found, states in ((posterior.nodes[row], nodes), (posterior.chain[row, :length], chain)):
            is_state = (states[..., None] == torch.arange(found.shape[-1])).double()
            assert_close(found.double(), torch.einsum("a,ans->ns", weights, is_state), **close)
        found = log_joint(literal, evidence, best.states.nodes[row, None], best.states.chain[row, None])
        assert_close(found[0].detach(), joint.max().detach(), **close)
        assert log_joint(literal, evidence, drawn.nodes[row], drawn.chain[row]).isfinite().all()
        assert (drawn.chain[row, :, length:] == -1).all()
    for found, wanted in zip(counts[1:], torch.autograd.grad(total, leaves)):
        assert_close(found.double(), wanted, **close)
    assert_close(tree.log_likelihood(model, symbols.log_table[symbols.ids], lengths), counts.log_likelihood, **close)


@pytest.mark.parametrize("shape", [((2, 2, 2, 2, 2), 1), ((2, 3, 3), 1), ((3, 2, 2, 2), 1), ((2, 2, 3), 3)], ids=str)
def test_real_sizes_match_pyagrum(shape):
    pyagrum = pytest.importorskip("pyagrum")
    shape = tree.Shape(*shape)
    model, symbols, _ = random_tree(shape, 0, z=4, h=16, batch=1, dtype=torch.float32)
    model = replace(
        model, log_branch=model.log_branch.log_softmax(-1), log_transition=model.log_transition.log_softmax(-1)
    )
    network = pyagrum.BayesNet()

    def add(name, table, *givens):
        network.add(name, table.shape[-1])
        for given_name in reversed(givens):
            network.addArc(given_name, name)
        network.cpt(name)[:] = table.double().exp().numpy()

    for node, parent in enumerate(parents(shape)):
        table = model.log_branch[model.branch_of[node]]
        add(f"z{node}", table[0]) if parent is None else add(f"z{node}", table, f"z{parent}")
    for slot, leaf in enumerate(shape.levels[-1]):
        table = model.log_transition[model.transition_of[slot]]
        add(f"h{slot}", table, f"z{leaf}", f"h{slot - 1}") if slot else add("h0", table[:, 0], f"z{leaf}")
    peer = pyagrum.LazyPropagation(network)
    peer.setEvidence({f"h{t}": e.exp().tolist() for t, e in enumerate(symbols.log_table[symbols.ids[0]])})
    for name, found in zip("hz", tree.marginals(model, symbols)):
        wanted = np.array([peer.posterior(f"{name}{index}").toarray() for index in range(found.shape[1])])
        assert_close(found[0], torch.tensor(wanted).float(), atol=1e-5, rtol=0)
    assert tree.log_likelihood(model, symbols).item() == pytest.approx(math.log(peer.evidenceProbability()), abs=1e-4)


@pytest.mark.parametrize("shape", [((2, 2), 1), ((2,), 2)], ids=str)
def test_sample_frequencies_match_the_exact_probabilities(shape):
    model, symbols, _ = random_tree(tree.Shape(*shape), 2, batch=1)
    nodes, chain = assignments(model, 4)
    expected = 50_000 * log_joint(model, symbols.log_table[symbols.ids[0]], nodes, chain).softmax(0)
    drawn = tree.sample(model, symbols, draws=50_000)
    bits = torch.cat([drawn.nodes[0], drawn.chain[0]], 1)
    seen = (bits @ 2 ** torch.arange(bits.shape[1]).flip(0)).bincount(minlength=len(expected))
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 3).all()


@pytest.mark.parametrize("branching", [(2, 2, 2), (2, 3, 3, 2)], ids=str)
def test_deep_draws_of_ragged_rows_follow_the_marginals(branching):
    arguments = random_tree(tree.Shape(branching), 4, z=3, h=4, batch=4)
    for states, wanted in zip(tree.sample(*arguments, draws=4000), tree.marginals(*arguments)):
        shares = (states[..., None] == torch.arange(wanted.shape[-1])).double().mean(1)
        assert_close(shares, wanted, atol=0.04, rtol=0)


@pytest.mark.parametrize("trees", [1, 2])
def test_deep_best_paths_score_as_claimed_and_beat_every_draw(trees):
    model, symbols, _ = random_tree(tree.Shape((2, 3, 2, 2), trees), 0, z=3, h=4, batch=1)
    evidence, best, drawn = (
        symbols.log_table[symbols.ids[0]],
        tree.viterbi(model, symbols),
        tree.sample(model, symbols, draws=50),
    )
    assert_close(log_joint(model, evidence, best.states.nodes, best.states.chain), best.score)
    assert (log_joint(model, evidence, drawn.nodes[0], drawn.chain[0]) <= best.score).all()


def test_gradients_numerically():
    model, symbols, lengths = random_tree(tree.Shape((2, 3), 2), 1)

    def scores(branch, transition, table):
        changed = replace(model, log_branch=branch, log_transition=transition)
        return tree.log_likelihood(changed, tree.Symbols(table, symbols.ids), lengths)

    leaves = [t.requires_grad_() for t in (model.log_branch, model.log_transition, symbols.log_table)]
    assert torch.autograd.gradcheck(scores, leaves)
    assert torch.autograd.gradgradcheck(scores, leaves, fast_mode=True)


@pytest.mark.parametrize("spread", [1.0, 300.0])
def test_gradients_of_the_marginals_numerically(spread):
    model, symbols, lengths = random_tree(tree.Shape((2, 2, 2)), 1, zeros=0.05)
    symbols.log_table[0] *= spread
    model.log_transition[0, :, :, 0] -= spread

    def posterior(branch, transition, table):
        changed = replace(model, log_branch=branch, log_transition=transition)
        return tree.marginals(changed, tree.Symbols(table, symbols.ids), lengths)

    leaves = [t.requires_grad_() for t in (model.log_branch, model.log_transition, symbols.log_table)]
    assert torch.autograd.gradcheck(posterior, leaves, fast_mode=True)


@pytest.mark.parametrize("backend", ["numba", "triton"], indirect=True)
def test_nan_shows_in_the_row_that_it_reaches_and_no_others(backend):
    model, symbols, _ = random_tree(tree.Shape((2, 2)), 0, dtype=torch.float32)
    clean, lengths = symbols.expanded(), [4, 4, 2]
    evidence = clean.clone()
    evidence[1:, 2, 0] = math.nan
    for function in (tree.log_likelihood, lambda *a: tree.marginals(*a).chain, lambda *a: tree.viterbi(*a).score):
        found = function(model, evidence, lengths)
        assert found[1].isnan().any()
        assert_close(found[::2], function(model, clean, lengths)[::2])
    with pytest.raises(ChordnetError, match="NaN"):
        tree.sample(model, evidence, lengths)


def test_a_batch_is_planned_once_for_its_score_and_its_gradient(monkeypatch):
    plans, plan = [], tree.operators.plan
    monkeypatch.setattr(tree.operators, "plan", lambda *arguments: plans.append(1) or plan(*arguments))
    model, symbols, lengths = random_tree(tree.Shape((2, 2, 3)), 77, batch=5)
    symbols.log_table.requires_grad_()
    (tree.log_likelihood(model, symbols, lengths) @ torch.randn(5).double()).backward()
    assert len(plans) == 1


@pytest.mark.parametrize("gap", [120, 1200])
def test_zeros_in_the_transitions_do_not_hide_a_path(gap):
    transitions = torch.stack([torch.full((1, 2, 2), 0.5), torch.eye(2)[None]]).log()
    model = tree.Tree(tree.Shape((2,)), torch.zeros(1, 1, 1), np.zeros(3, int), transitions, np.arange(2))
    score = tree.log_likelihood(model, torch.tensor([[[0.0, -gap], [-gap - 80, 0]]]))
    assert score.item() == pytest.approx(-gap - math.log(2))


def test_chunks_autocast_and_inference_mode_change_nothing(monkeypatch):
    arguments = random_tree(tree.Shape((2, 2, 2)), 0, h=5, batch=9, dtype=torch.float32)
    whole = tree.expected_counts(*arguments)
    monkeypatch.setattr(tree.operators, "_CHUNK_ELEMENTS", 1000)
    with torch.autocast("cpu"), torch.inference_mode():
        assert_close(tree.expected_counts(*arguments), whole)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_results_stay_on_the_device(device):
    model, symbols, lengths = random_tree(tree.Shape((2, 2, 2), 2), 0)
    moved = replace(model, log_branch=model.log_branch.to(device), log_transition=model.log_transition.to(device))
    arguments = (moved, tree.Symbols(symbols.log_table.to(device), symbols.ids), lengths)
    counts = tree.expected_counts(*arguments)
    results = itertools.chain(
        counts, tree.marginals(*arguments), tree.sample(*arguments), tree.viterbi(*arguments).states
    )
    assert {result.device.type for result in results} == {device}
    if device != "meta":
        assert_close(counts, tree.expected_counts(model, symbols, lengths), check_device=False)
