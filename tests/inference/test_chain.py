"""One contract for every way of sweeping a chain, checked against enumeration and hmmlearn."""

import itertools
import math

import numpy as np
import pytest
import torch
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.inference import Dense, KeyShared, StayOrSwitch, chain

INF = math.inf


@pytest.fixture(autouse=True, params=["kernel", "loop", "scan", pytest.param("cuda", marks=pytest.mark.gpu)])
def method(request):
    on_gpu = request.param == "cuda"
    with chain.using("auto" if on_gpu else request.param):
        torch.set_default_device("cuda" if on_gpu else None)
        yield request.param
        torch.set_default_device(None)


def full_matrices(kind, tables):
    """The definition of each structure, in probabilities."""
    if kind is Dense:
        return tables[0].exp()
    a, b, c = (table.exp() for table in tables)
    if kind is StayOrSwitch:
        return a.diag_embed() + b[:, :, None] * c[:, None, :]
    same = torch.eye(c.shape[-1], dtype=a.dtype)
    full = torch.einsum("kl,tfg->tkflg", same, a) + torch.einsum("tfkl,tfg->tkflg", c * (1 - same), b)
    return full.flatten(3).flatten(1, 2)


def random_chain(kind, seed, states, time, batch=3, spread=1.0, zeros=0.0, count=2, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)

    def table(*shape):
        values = spread * torch.randn(shape, generator=generator, device="cpu")
        values[torch.rand(shape, generator=generator, device="cpu") < zeros] = -INF
        return values.to(torch.get_default_device(), dtype)

    half = (states + 1) // 2
    shapes = {
        Dense: [(states, states)],
        StayOrSwitch: [(states,)] * 3,
        KeyShared: [(half, half), (half, half), (half, 2, 2)],
    }[kind]
    states = 2 * half if kind is KeyShared else states
    schedule = torch.randint(count, (max(time - 1, 1),), generator=generator, device="cpu").tolist()
    lengths = torch.randint(1, time + 1, (batch,), generator=generator, device="cpu")
    return table(states), [table(count, *s) for s in shapes], schedule, table(batch, time, states), lengths


def enumerate_paths(start, matrices, schedule, emission):
    """Every path of one row, and its probability. Double precision has the range for these small cases."""
    time, states = emission.shape
    paths = torch.tensor(list(itertools.product(range(states), repeat=time)))
    joint = start.exp()[paths[:, 0]] * emission.exp()[torch.arange(time), paths].prod(1)
    for step in range(time - 1):
        joint = joint * matrices[schedule[step], paths[:, step], paths[:, step + 1]]
    return paths, joint


KINDS = [Dense, StayOrSwitch, KeyShared]
CASES = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 10**6),
        "states": st.integers(1, 4),
        "time": st.integers(1, 5),
        "batch": st.sampled_from([1, 3, 6]),
        "spread": st.sampled_from([1.0, 25.0]),
        "zeros": st.sampled_from([0.0, 0.3]),
        "dtype": st.sampled_from([torch.float32, torch.float64]),
    }
)


@pytest.mark.parametrize("kind", KINDS)
@given(case=CASES)
def test_everything_equals_enumeration(kind, case):
    start, tables, schedule, emission, lengths = random_chain(kind, **case)
    leaves = [t.double().clone().requires_grad_() for t in (start, emission, *tables)]
    matrices = full_matrices(kind, leaves[2:])
    padded = emission.clone()
    padded[torch.arange(emission.shape[1]) >= lengths.to(emission.device)[:, None]] = math.nan
    arguments = (start, kind(*tables, schedule), padded, lengths)
    counts, best, drawn = (
        chain.expected_counts(*arguments),
        chain.viterbi(*arguments),
        chain.sample(*arguments, draws=4),
    )
    close = {"atol": 1e-4, "rtol": 1e-4} if case["dtype"] == torch.float32 else {"atol": 1e-9, "rtol": 1e-9}
    total = sum(0 * leaf.exp().sum() for leaf in leaves)
    for row, length in enumerate(lengths.tolist()):
        paths, joint = enumerate_paths(leaves[0], matrices, schedule, leaves[1][row, :length])
        assert_close(counts.log_likelihood[row].double(), joint.sum().log().detach(), **close)
        assert_close(best.score[row].double(), joint.max().log().detach(), **close)
        chosen = torch.cat([best.path[row, None], drawn[row]])
        possible = bool(joint.sum() > 0)
        assert (chosen[:, length * possible :] == -1).all()
        if possible:
            weights = (chosen[:, None, :length] == paths).all(-1).double() @ joint.detach()
            assert_close(weights[0].log(), joint.max().log().detach(), **close)
            assert (weights > 0).all()
            total = total + joint.sum().log()
    expected = torch.autograd.grad(total, leaves)
    for found, wanted in zip((counts.start, counts.marginals, *counts.transition), expected):
        assert_close(found.double(), wanted, **close)
    assert_close(chain.log_likelihood(*arguments), counts.log_likelihood)
    assert_close(chain.marginals(*arguments), counts.marginals)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("states", [17, 38])
def test_many_states_and_rows_equal_a_literal_recursion(kind, states):
    start, tables, schedule, emission, lengths = random_chain(kind, 1, states, 70, batch=11, dtype=torch.float32)
    leaves = [t.double().requires_grad_() for t in (start, emission, *tables)]
    matrices = full_matrices(kind, leaves[2:]).log()
    scores = []
    for reduce in (torch.logsumexp, torch.amax):
        messages = [leaves[0] + leaves[1][:, 0]]
        for step, table in enumerate(schedule):
            messages.append(reduce(messages[-1][:, :, None] + matrices[table], 1) + leaves[1][:, step + 1])
        scores.append(reduce(torch.stack(messages)[lengths - 1, torch.arange(11)], 1))
    arguments = (start, kind(*tables, schedule), emission, lengths)
    counts = chain.expected_counts(*arguments)
    assert_close(counts.log_likelihood, scores[0].detach().float())
    assert_close(chain.viterbi(*arguments).score, scores[1].detach().float())
    for found, wanted in zip(
        (counts.start, counts.marginals, *counts.transition), torch.autograd.grad(scores[0].sum(), leaves)
    ):
        assert_close(found, wanted.float(), atol=1e-4, rtol=1e-4)


def test_a_long_chain_matches_hmmlearn():
    peer = CategoricalHMM(25, n_features=40)
    rng = np.random.default_rng(0)
    peer.startprob_ = rng.dirichlet(np.ones(25))
    peer.transmat_ = rng.dirichlet(np.ones(25), 25)
    peer.emissionprob_ = rng.dirichlet(np.ones(40), 25)
    symbols = rng.integers(40, size=(6000, 1))
    tables = (peer.startprob_, peer.transmat_, peer.emissionprob_.T[symbols[:, 0]][None])
    arguments = [torch.tensor(table).log().float() for table in tables]
    score, posterior = peer.score_samples(symbols)
    assert chain.log_likelihood(*arguments).item() == pytest.approx(score, abs=3e-3)
    assert_close(chain.marginals(*arguments)[0], torch.tensor(posterior).float(), atol=1e-5, rtol=0)
    best_score, path = peer.decode(symbols)
    best = chain.viterbi(*arguments)
    assert best.score.item() == pytest.approx(best_score, abs=5e-3)
    assert best.path[0].tolist() == path.tolist()


@pytest.mark.parametrize("gap", [120, 1200])
def test_zeros_in_the_transitions_do_not_hide_a_path(gap):
    emission = torch.tensor([[[0.0, -gap], [-gap - 80, 0]], [[0, 0], [0, 0]]])
    arguments = (torch.full((2,), 0.5).log(), torch.eye(2).log(), emission)
    assert chain.log_likelihood(*arguments).tolist() == pytest.approx([-gap - math.log(2), 0], abs=1e-4)
    assert_close(chain.marginals(*arguments)[0], torch.tensor([[0.0, 1], [0, 1]]))
    assert (chain.sample(*arguments, draws=20)[0] == 1).all()


def test_a_long_left_to_right_chain_equals_a_literal_recursion():
    table = (0.9 * torch.eye(6) + 0.1 * torch.eye(6).roll(1, 1).triu()).double().log()
    leaves = [t.requires_grad_() for t in (torch.eye(6)[0].double().log(), table, 30 * torch.randn(2, 80, 6).double())]
    # A literal log-sum-exp has no gradient at -inf, so a large number stands in for it.
    start, moves, emission = (leaf.clamp_min(-1e6) for leaf in leaves)
    messages = [start + emission[:, 0]]
    for slot in range(1, 80):
        messages.append((messages[-1][:, :, None] + moves).logsumexp(1) + emission[:, slot])
    wanted = torch.stack([messages[79][0], messages[49][1]]).logsumexp(1)
    found, weights = chain.log_likelihood(*leaves, [80, 50]), torch.tensor([2.0, 0.5]).double()
    assert_close(found, wanted)
    assert_close(*(torch.autograd.grad(scores @ weights, leaves) for scores in (found, wanted)))


def test_samples_of_an_underflowing_chain_follow_its_marginals():
    table, emission = torch.rand(4, 4).triu().log(), torch.randn(2, 7, 4)
    arguments = (torch.eye(4)[0].log(), table, emission.index_fill(2, torch.tensor([3]), -2000), [7, 4])
    drawn = chain.sample(*arguments, draws=4000)
    shares = (drawn[..., None] == torch.arange(4)).float().mean(1)
    assert_close(shares, chain.marginals(*arguments), atol=0.035, rtol=0)


def test_an_impossible_row_leaves_the_other_gradients_alone():
    start, (table,), _, emission, _ = random_chain(Dense, 0, 3, 4, count=1)
    emission[1, 2] = -INF
    table.requires_grad_()
    scores = chain.log_likelihood(start, table, emission)
    assert scores[1] == -INF
    without = chain.log_likelihood(start, table, emission[::2])
    assert_close(*(torch.autograd.grad(s.sum(), table) for s in (scores, without)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zeros", [0.0, 0.1])
def test_gradients_numerically(kind, zeros):
    start, tables, schedule, emission, lengths = random_chain(kind, 5, 3, 4, batch=2, zeros=zeros)
    leaves = [t.requires_grad_() for t in (start, emission, *tables)]

    def through(function):
        return lambda start, emission, *tables: function(start, kind(*tables, schedule), emission, lengths)

    def mixed_signs(*leaves):
        return through(chain.log_likelihood)(*leaves) @ torch.tensor([0.5, -2.0]).double()

    for function in (mixed_signs, through(chain.marginals), through(lambda *a: chain.viterbi(*a).score)):
        assert torch.autograd.gradcheck(function, leaves, fast_mode=True)
    assert torch.autograd.gradgradcheck(through(chain.log_likelihood), leaves, fast_mode=True)


def assert_draws_follow_enumeration(kind, start, tables, schedule, emission):
    paths, joint = enumerate_paths(start, full_matrices(kind, tables), schedule, emission[0])
    drawn = chain.sample(start, kind(*tables, schedule), emission, draws=20_000)[0]
    seen, expected = (drawn[:, None] == paths).all(-1).sum(0), 20_000 * joint / joint.sum()
    assert (seen[joint == 0] == 0).all()
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 2).all()


@pytest.mark.parametrize(("kind", "states", "time"), [*((kind, 3, 3) for kind in KINDS), (Dense, 20, 2)])
def test_sample_frequencies_match_the_exact_probabilities(kind, states, time):
    start, tables, schedule, emission, _ = random_chain(kind, 3, states, time, batch=1, dtype=torch.float32)
    emission[0, 1, 0] = -INF
    assert_draws_follow_enumeration(kind, start, tables, schedule, emission)


def test_many_draws_choose_among_several_keys_exactly():
    tables = [torch.randn(1, 2, 2), torch.randn(1, 2, 2), torch.randn(1, 2, 4, 4)]
    assert_draws_follow_enumeration(KeyShared, torch.randn(8), tables, [0], torch.randn(1, 2, 8))


def test_autocast_and_low_precision_products_do_not_reach_the_recursion():
    start, (table,), _, emission, _ = random_chain(Dense, 0, 32, 50, count=1, dtype=torch.float32)
    exact = chain.expected_counts(start, table, emission)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(start.device.type, torch.bfloat16):
            assert_close(chain.expected_counts(start, table, emission), exact, atol=0, rtol=0)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_threads_share_the_rows_without_changing_the_answer():
    start, (table,), _, emission, lengths = random_chain(Dense, 0, 20, 90, batch=61, dtype=torch.float32)
    alone = chain.expected_counts(start, table, emission, lengths)
    torch.set_num_threads(3)
    try:
        assert_close(chain.expected_counts(start, table, emission, lengths), alone, atol=1e-4, rtol=1e-4)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize("kind", KINDS)
def test_no_recursion_reads_from_the_device(kind):
    """Meta tensors have no values, so reading one, or mixing it with a host tensor, would raise."""
    start, tables, schedule, emission, lengths = random_chain(kind, 0, 4, 9)
    start, emission, *tables = (t.to("meta").requires_grad_() for t in (start, emission, *tables))
    arguments = (start, kind(*tables, schedule), emission, lengths)
    chain.log_likelihood(*arguments).sum().backward()
    with torch.no_grad():
        results = (start.grad, chain.marginals(*arguments), *chain.viterbi(*arguments), chain.sample(*arguments))
    assert all(result.is_meta for result in results)


def test_an_empty_batch_gives_empty_results():
    arguments = (torch.zeros(3), torch.zeros(3, 3), torch.zeros(0, 5, 3))
    assert chain.marginals(*arguments).shape == (0, 5, 3)
    assert chain.viterbi(*arguments).path.shape == (0, 5)


@pytest.mark.parametrize(
    ("start", "table", "emission", "lengths"),
    [
        ((2,), (3, 3), (1, 4, 3), None),
        ((3,), (2, 3), (1, 4, 3), None),
        ((3,), (3, 3), (4, 3), None),
        ((3,), (3, 3), (1, 4, 3), [5]),
    ],
)
def test_wrong_shapes_are_refused(start, table, emission, lengths):
    with pytest.raises(ChordnetError):
        chain.log_likelihood(torch.zeros(start), torch.zeros(table), torch.zeros(emission), lengths)
