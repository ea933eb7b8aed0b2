"""Entropy, KL divergence, the k best paths and the resumable filter, against enumeration on every backend."""

import math
import random

import pytest
import torch
from chains import KINDS, SHARING, random_case, tolerance
from torch.testing import assert_close

from chordnet.inference import Dense, StayOrSwitch, chain

INF = math.inf
pytestmark = pytest.mark.usefixtures("backend")


def cross_entropy(first, second):
    """Of two tables of the paths' joint probabilities."""
    possible = first > 0
    return -(first[possible] / first.sum() * (second[possible].log() - second.sum().log())).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_entropy_and_its_gradient(kind, options):
    case = random_case(kind, **options).tracked()
    exact, close = case.tracked(torch.float64), tolerance(options["dtype"])
    joints = [exact.paths(row)[1] for row in range(len(case.lengths))]
    wanted = torch.stack([cross_entropy(joint, joint) if joint.any() else 0 * joint.sum() for joint in joints])
    found, weights = chain.entropy(*case.arguments), torch.randn_like(wanted)
    assert_close(found.double(), wanted, **close)
    assert (found >= 0).all()
    assert_close(case.gradient(found.double() @ weights), exact.gradient(wanted @ weights), check_dtype=False, **close)


@pytest.mark.parametrize("kind", KINDS)
def test_kl_divergence_and_its_gradient(kind, options):
    rng = random.Random(options["seed"])
    other, sharing = rng.choice([kind, kind, *KINDS]), rng.choice([*SHARING, "one"])
    options = options | {"states": 2 if options["states"] < 3 else 4}
    p = random_case(kind, **options).tracked()
    changes = {"seed": options["seed"] + 1, "sharing": sharing, "zeros": options["zeros"] / 10}
    q = random_case(other, **options | changes)._replace(lengths=p.lengths).tracked()
    exact_p, exact_q, close = p.tracked(torch.float64), q.tracked(torch.float64), tolerance(options["dtype"])
    found = chain.kl_divergence(p.arguments[:3], q.arguments[:3], p.lengths)
    total = 0
    for row in range(len(found)):
        first, second = exact_p.paths(row)[1], exact_q.paths(row)[1]
        if not first.any():
            assert found[row] == 0
        elif ((first > 0) & (second == 0)).any():
            assert found[row] == INF
        else:
            wanted = cross_entropy(first, second) - cross_entropy(first, first)
            assert_close(found[row].double(), wanted, **close)
            total = total + wanted
    leaves, exact_leaves = [*p.leaves, *q.leaves], [*exact_p.leaves, *exact_q.leaves]
    gradients = torch.autograd.grad(found.where(found < INF, 0).sum(), leaves)
    wanted = torch.autograd.grad(total + sum(0 * leaf.exp().sum() for leaf in exact_leaves), exact_leaves)
    assert_close(gradients, wanted, check_dtype=False, **close)


def test_a_forbidden_path_makes_the_divergence_infinite_however_unlikely_it_is():
    start, emission = torch.zeros(2), torch.tensor([[[0.0, -5000], [0, -5000]]])
    open_chain = (start, torch.zeros(2, 2), emission)
    assert chain.kl_divergence(open_chain, (start, torch.tensor([[0.0, 0], [0, -INF]]), emission)) == INF
    assert chain.kl_divergence(open_chain, open_chain) == 0


def test_the_two_ways_of_staying_are_one_move():
    nothing, never, emission = torch.zeros(2), torch.full((2,), -INF), torch.randn(1, 4, 2).double()
    emission[..., 1] = -INF  # The only path stays in state 0.
    by_switching, by_staying = StayOrSwitch(never, nothing, nothing), StayOrSwitch(nothing, never, never)
    assert_close(chain.kl_divergence((nothing, by_switching, emission), (nothing, by_staying, emission)).item(), 0.0)
    assert_close(chain.entropy(nothing, StayOrSwitch(nothing, nothing, nothing), emission).item(), 0.0)


@pytest.mark.parametrize("kind", KINDS)
def test_best_paths(kind, options):
    k = [7, 2, 1, 4, 3][options["seed"] % 5]
    case, close = random_case(kind, **options), tolerance(options["dtype"])
    found = chain.best_paths(*case.arguments, k=k)
    for row, length in enumerate(case.lengths.tolist()):
        paths, joint = case.paths(row)
        wanted = torch.cat([joint, torch.zeros(k)]).topk(k).values.log()
        assert_close(found.scores[row].double(), wanted, **close)
        existing = int(wanted.isfinite().sum())
        matches = (found.paths[row, :existing, None, :length] == paths).all(-1)
        assert_close((matches.double() @ joint).log(), wanted[:existing], **close)
        assert matches.sum(0).max() <= 1
        assert (found.paths[row, existing:] == -1).all() and (found.paths[row, :, length:] == -1).all()
    assert_close(chain.best_paths(*case.tracked().arguments, k=k).scores, found.scores, **close)


def test_best_paths_lists_every_one_of_many_ties_once():
    found = chain.best_paths(torch.zeros(2), torch.zeros(2, 2), torch.zeros(1, 3, 2), k=9)
    assert sorted((found.paths[0, :8].cpu() @ torch.tensor([4, 2, 1], device="cpu")).tolist()) == list(range(8))
    assert found.scores[0].tolist() == [0] * 8 + [-INF]


@pytest.mark.parametrize("kind", KINDS)
def test_the_filter_and_its_gradient(kind, options):
    case = random_case(kind, **options).tracked()
    exact, close = case.tracked(torch.float64), tolerance(options["dtype"])
    found = chain.filter(*case.arguments)
    state_weights, slot_weights = torch.randn_like(exact.emission), torch.randn_like(exact.emission[..., 0])
    total = wanted_total = 0
    for row, length in enumerate(case.lengths.tolist()):
        so_far = 1
        for slot in range(length):
            paths, joint = exact.paths(row, slot + 1)
            by_state = torch.zeros_like(exact.emission[0, 0]).index_add(0, paths[:, -1], joint)
            if not joint.any():
                assert (found.log_filtered[row, slot] == -INF).all()
                continue
            log_filtered, log_normaliser = found.log_filtered[row, slot], found.log_normalisers[row, slot]
            assert_close(log_filtered.double(), (by_state / joint.sum()).log(), **close)
            assert_close(log_normaliser.double(), (joint.sum() / so_far).log(), **close)
            possible = by_state > 0
            weights = state_weights[row, slot, possible]
            total += log_filtered[possible].double() @ weights + log_normaliser * slot_weights[row, slot]
            wanted_total += (by_state[possible] / joint.sum()).log() @ weights + (
                joint.sum() / so_far
            ).log() * slot_weights[row, slot]
            so_far = joint.sum()
        assert_close(found.log_likelihood[row].double(), joint.sum().log(), **close)
        assert (found.log_filtered[row, length:] == -INF).all() and (found.log_normalisers[row, length:] == 0).all()
    assert_close(case.gradient(total), exact.gradient(wanted_total), check_dtype=False, **close)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sharing", SHARING)
@pytest.mark.interpreted_once
def test_a_resumed_filter_equals_the_whole(kind, sharing):
    case = random_case(kind, 0, 4, 9, spread=10, zeros=0.1, sharing=sharing).tracked()
    start, transitions, emission = case.chain
    whole = chain.filter(start, transitions, emission)
    state, messages = start, []
    for first, stop in [(0, 2), (2, 3), (3, 9)]:
        if sharing == "by step":
            transitions = kind(*(table[:, max(first - 1, 0) : stop - 1] for table in case.tables))
        state = chain.filter(state, transitions, emission[:, first:stop])
        messages.append(state.log_filtered)
    assert_close(torch.cat(messages, 1), whole.log_filtered)
    assert_close(state.log_likelihood, chain.log_likelihood(*case.chain))
    assert_close(case.gradient(state.log_likelihood.sum()), case.gradient(chain.log_likelihood(*case.chain).sum()))


@pytest.mark.parametrize("sharing", ["scheduled", "in turn", "by row"])
def test_rows_of_a_resumed_filter_may_advance_unevenly(sharing):
    case = random_case(Dense, 0, 3, 8, sharing=sharing)
    state, transitions, emission = case.chain
    seen = [0, 0, 0]
    for lengths in [[3, 1, 2], [0, 3, 1], [2, 2, 2]]:
        chunk = torch.stack([emission[row, first : first + 3] for row, first in enumerate(seen)])
        state = chain.filter(state, transitions, chunk, lengths)
        seen = [before + more for before, more in zip(seen, lengths)]
        assert_close(state.log_likelihood, case._replace(lengths=torch.tensor(seen)).recursion())
    assert state.slots.tolist() == seen


def test_a_resumed_filter_remembers_a_state_that_it_had_all_but_ruled_out():
    stay = torch.eye(2).log()
    first = chain.filter(torch.zeros(2), stay, torch.tensor([[[0.0, -120]]]))
    second = chain.filter(first, stay, torch.tensor([[[-200.0, 0]]]))
    assert second.log_likelihood.item() == pytest.approx(-120)
