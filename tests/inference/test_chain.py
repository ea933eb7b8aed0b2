"""One contract for every backend, checked against enumeration and hmmlearn."""

import math

import numpy as np
import pytest
import torch
from chains import KINDS, SHARING, random_case, tolerance
from hmmlearn.hmm import CategoricalHMM
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.inference import Dense, KeyShared, StayOrSwitch, chain

INF = math.inf
pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("kind", KINDS)
def test_everything_equals_enumeration(kind, options):
    case = random_case(kind, **options)
    exact, close = case.tracked(torch.float64), tolerance(options["dtype"])
    counts = chain.expected_counts(*case.arguments)
    best = chain.viterbi(*case.arguments)
    drawn = chain.sample(*case.arguments, draws=4)
    total = 0
    for row, length in enumerate(case.lengths.tolist()):
        paths, joint = exact.paths(row)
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
    for found, wanted in zip((counts.start, counts.marginals, *counts.transition), exact.gradient(total), strict=True):
        assert_close(found.double(), wanted, **close)
    assert_close(chain.log_likelihood(*case.arguments), counts.log_likelihood)
    assert_close(chain.marginals(*case.arguments), counts.marginals)


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_of_scores_and_marginals_equal_enumeration(kind, options):
    case = random_case(kind, **options).tracked()
    exact = case.tracked(torch.float64)
    row_weights, slot_weights = torch.randn(len(case.emission)).double(), torch.randn_like(exact.emission)
    scores = chain.log_likelihood(*case.arguments)
    found = (scores.where(scores > -INF, 0) * row_weights).sum() + (
        chain.marginals(*case.arguments) * slot_weights
    ).sum()
    wanted = 0
    for row, length in enumerate(case.lengths.tolist()):
        if (likelihood := exact.paths(row)[1].sum()) > 0:
            wanted += row_weights[row] * likelihood.log() + (exact.marginals(row) * slot_weights[row, :length]).sum()
    assert_close(case.gradient(found), exact.gradient(wanted), check_dtype=False, **tolerance(options["dtype"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("states", "sharing"), [(17, "scheduled"), (38, "one"), (70, "by row")])
def test_many_states_and_rows_equal_a_literal_recursion(kind, states, sharing, interpreted):
    time = 4 if interpreted and sharing != "one" else 34
    batch = 2 if interpreted and sharing == "by row" else 19
    case = random_case(kind, 1, states, time, batch=batch, dtype=torch.float32, sharing=sharing, keys=5)
    assert_equals_recursion(case)


@pytest.mark.parametrize(("kind", "states"), [(Dense, 337), (StayOrSwitch, 337), (KeyShared, 12 * 128)])
@pytest.mark.parametrize("spread", [1.0, 30.0])
@pytest.mark.interpreted_once
def test_the_shipped_sizes_equal_a_literal_recursion(kind, states, spread):
    assert_equals_recursion(random_case(kind, 2, states, 3, batch=2, spread=spread, dtype=torch.float32, keys=12))


def assert_equals_recursion(case):
    exact = case.tracked(torch.float64)
    scores = exact.recursion()
    counts = chain.expected_counts(*case.arguments)
    assert_close(counts.log_likelihood, scores.detach().float())
    found = (counts.start, counts.marginals, *counts.transition)
    assert_close(found, torch.autograd.grad(scores.sum(), exact.leaves), check_dtype=False, atol=1e-4, rtol=1e-4)
    best = case.recursion(torch.amax).float()
    assert_close(chain.viterbi(*case.arguments).score, best)
    assert_close(chain.viterbi(*case.tracked().arguments).score, best)  # This one adds up the path's own terms.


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


def test_paths_that_fall_far_behind_keep_single_precision():
    """The two states never mix. Each leads by 20,000 nats for a while, and they end nearly level."""
    emission = torch.zeros(1, 41, 2)
    emission[0, :20, 0] = emission[0, 20:40, 1] = -1000.1
    emission[0, 40, 0] = -1
    posterior = chain.marginals(torch.zeros(2), torch.eye(2).log(), emission)
    assert_close(posterior, torch.tensor([-1.0, 0]).softmax(0).expand(1, 41, 2))


def test_samples_of_an_underflowing_chain_follow_its_marginals():
    table, emission = torch.rand(4, 4).triu().log(), torch.randn(2, 7, 4)
    arguments = (torch.eye(4)[0].log(), table, emission.index_fill(2, torch.tensor([3]), -2000), [7, 4])
    drawn = chain.sample(*arguments, draws=4000)
    shares = (drawn[..., None] == torch.arange(4)).float().mean(1)
    assert_close(shares, chain.marginals(*arguments), atol=0.035, rtol=0)


def test_an_impossible_row_leaves_the_other_gradients_alone():
    start, transitions, emission = random_case(Dense, 0, 3, 4, sharing="one").chain
    emission[1, 2] = -INF
    table = transitions.tables[0][0].clone().requires_grad_()
    scores = chain.log_likelihood(start, table, emission)
    assert scores[1] == -INF
    without = chain.log_likelihood(start, table, emission[::2])
    assert_close(*(torch.autograd.grad(s.sum(), table) for s in (scores, without)))


@pytest.mark.parametrize("kind", KINDS)
def test_nan_shows_in_the_rows_that_it_reaches_and_no_others(kind):
    """Four rows have a NaN in one place each. The fifth has none, and the sixth ends before its own."""
    clean = random_case(kind, 0, 18, 4, batch=6, dtype=torch.float32, sharing="by step")
    clean = clean._replace(lengths=torch.tensor([4, 4, 4, 4, 4, 2]))
    case = clean.holding(*(tensor.clone() for tensor in clean.leaves))
    case.start[0, 3] = case.emission[1, 2, 17] = math.nan
    case.tables[0][2, 1].view(-1)[1] = case.tables[-1][3, 2].view(-1)[1] = case.tables[0][5, 1] = math.nan
    functions = [
        chain.log_likelihood,
        chain.marginals,
        chain.entropy,
        lambda *arguments: chain.viterbi(*arguments).score,
        lambda *arguments: chain.best_paths(*arguments, k=2).scores,
        lambda *arguments: chain.filter(*arguments).log_likelihood,
        lambda *arguments: chain.kl_divergence(clean.chain, arguments[:3], arguments[3]),
    ]
    for function in functions:
        found = function(*case.arguments)
        assert found[:4].isnan().all()
        with chain.using("loop"):
            assert_close(found[4:], function(*clean.arguments)[4:])
    assert (chain.viterbi(*case.arguments).path[:4] == -1).all()
    with pytest.raises(ChordnetError, match="NaN"):
        chain.sample(*case.arguments)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("zeros", [0.0, 0.1])
@pytest.mark.interpreted_once
def test_gradients_numerically(kind, zeros, interpreted):
    options = {"fast_mode": True, "nondet_tol": 1e-12, "check_undefined_grad": not interpreted}
    case = random_case(kind, 5, 3, 4, batch=2, zeros=zeros).tracked()

    def through(function):
        return lambda *leaves: function(*case.holding(*leaves).arguments)

    def mixed_signs(*arguments):
        return chain.log_likelihood(*arguments) @ torch.tensor([0.5, -2.0]).double()

    def transition_counts(*arguments):
        return chain.expected_counts(*arguments).transition

    for function in (mixed_signs, chain.marginals, transition_counts, lambda *a: chain.viterbi(*a).score):
        assert torch.autograd.gradcheck(through(function), case.leaves, **options)
    for function in (chain.log_likelihood, chain.marginals):
        assert torch.autograd.gradgradcheck(through(function), case.leaves, **options)


def assert_draws_follow_enumeration(case, rows=1, draws=20_000):
    """The draws come from so many copies of the case's one row."""
    paths, joint = case.paths(0)
    start, transitions, emission = case.chain
    drawn = chain.sample(start, transitions, emission.expand(rows, -1, -1), draws=draws).flatten(0, 1)
    seen, expected = (drawn[:, None] == paths).all(-1).sum(0), rows * draws * joint / joint.sum()
    assert (seen[joint == 0] == 0).all()
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 2).all()


@pytest.mark.parametrize(("kind", "states", "time"), [*((kind, 3, 3) for kind in KINDS), (Dense, 20, 2)])
def test_sample_frequencies_match_the_exact_probabilities(kind, states, time):
    case = random_case(kind, 3, states, time, batch=1, dtype=torch.float32)
    case.emission[0, 1, 0] = -INF
    assert_draws_follow_enumeration(case)
    assert_draws_follow_enumeration(case, rows=48, draws=60)


def test_many_draws_choose_among_several_keys_exactly():
    assert_draws_follow_enumeration(random_case(KeyShared, 0, 8, 2, batch=1, dtype=torch.float32, keys=4))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sharing", SHARING)
def test_one_seed_gives_one_draw_on_every_backend(kind, sharing):
    arguments = random_case(kind, 0, 10, 9, batch=2, sharing=sharing).arguments
    drawn = chain.sample(*arguments, generator=torch.Generator().manual_seed(0))
    with chain.using("loop"):
        assert_close(drawn, chain.sample(*arguments, generator=torch.Generator().manual_seed(0)))


def test_plain_tensors_and_broadcast_tables_serve_for_each_row_and_step():
    case = random_case(Dense, 0, 3, 4, sharing="by step")
    counts = chain.expected_counts(case.start, case.tables[0], case.emission, case.lengths.to(case.start.device))
    assert_close(counts.log_likelihood, case.recursion())
    assert (counts.start.shape, counts.transition.shape) == (case.start.shape, case.tables[0].shape)

    case = random_case(StayOrSwitch, 0, 3, 4, sharing="by step")
    stay, leave, enter = case.tables[0], case.tables[1][0], case.tables[2][0, 0]
    found = chain.log_likelihood(case.start, StayOrSwitch(stay, leave, enter), case.emission, case.lengths)
    assert_close(found, case._replace(tables=torch.broadcast_tensors(stay, leave, enter)).recursion())


def test_autocast_and_low_precision_products_do_not_reach_the_recursion():
    arguments = random_case(Dense, 0, 32, 12, dtype=torch.float32, sharing="one").chain
    exact = chain.expected_counts(*arguments)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(arguments[0].device.type, torch.bfloat16):
            assert_close(chain.expected_counts(*arguments), exact, atol=0, rtol=0)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_an_empty_batch_gives_empty_results():
    arguments = (torch.zeros(3), torch.zeros(3, 3), torch.zeros(0, 5, 3))
    assert chain.marginals(*arguments).shape == (0, 5, 3)
    assert chain.viterbi(*arguments).path.shape == (0, 5)
    assert chain.best_paths(*arguments).paths.shape == (0, 5, 5)
    assert chain.entropy(*arguments).shape == (0,)


@pytest.mark.parametrize(
    ("start", "table", "emission", "lengths"),
    [
        ((2,), (3, 3), (1, 4, 3), None),
        ((3,), (2, 3), (1, 4, 3), None),
        ((3,), (3, 3), (4, 3), None),
        ((3,), (3, 3), (1, 4, 3), [5]),
        ((3,), (3, 3), (1, 4, 3), [0]),
        ((3,), (3, 3), (1, 4, 3), [4, 4]),
        ((3, 3), (3, 3), (2, 4, 3), None),
        ((3,), (2, 4, 3, 3), (2, 4, 3), None),
        ((3,), (3, 3, 3, 3), (2, 4, 3), None),
        ((3,), (0, 3, 3), (2, 4, 3), None),
    ],
)
def test_wrong_shapes_are_refused(start, table, emission, lengths):
    lengths = None if lengths is None else torch.tensor(lengths)
    with pytest.raises(ChordnetError):
        chain.log_likelihood(torch.zeros(start), torch.zeros(table), torch.zeros(emission), lengths)


def test_a_schedule_must_name_tables():
    with pytest.raises(ChordnetError, match="from 0 to 1"):
        chain.viterbi(torch.zeros(3), Dense(torch.zeros(2, 3, 3), [0, 2]), torch.zeros(1, 4, 3))
