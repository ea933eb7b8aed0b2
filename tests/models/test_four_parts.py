"""The four-part model and its writer, against enumeration."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.models import Vocabulary
from chordnet.models.four_parts import FourParts
from chordnet.models.four_parts_lattice import Lattice
from chordnet.testing import ExactModelContract, small_vocabulary
from chordnet.theory.chord import NO_CHORD
from chordnet.theory.key import Key
from chordnet.theory.part_writing import named
from chordnet.theory.voicing import name_notes

CADENCE = [(50, 60, 65, 69), (43, 59, 65, 67), (48, 59, 64, 67)]  # Dm7, G7 and Cmaj7.
TONIC, SUBDOMINANT, DOMINANT = (48, 64, 67, 72), (53, 65, 69, 72), (55, 62, 67, 71)
PARALLEL_DOMINANT = (55, 67, 71, 74)  # It follows SUBDOMINANT in octaves and fifths.
TOO_LOW = (36, 55, 64, 72)
HYMN = [TONIC, SUBDOMINANT, DOMINANT, PARALLEL_DOMINANT, (48, 60, 67, 76), TOO_LOW]


def random_model(voicings, **settings):
    torch.manual_seed(0)
    model = FourParts(Vocabulary([*map(named, voicings), NO_CHORD]), **settings)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


class TestContract(ExactModelContract):
    @pytest.fixture(params=[None, True])
    def model(self, request):
        model = random_model(CADENCE, lapse=0.05)
        return model.conditioned(request.param, model.metre)


@pytest.fixture
def model():
    return random_model(HYMN).double().requires_grad_(False)


@pytest.fixture
def writer(model):
    return model.composing_in(Key())


def every_row(model, slots):
    return list(itertools.product(model.vocabulary, repeat=slots))


def test_parallels_have_only_the_probability_of_a_lapse(model):
    first, second = named(SUBDOMINANT), named(PARALLEL_DOMINANT)
    pair, only_first, only_second = model.log_prob([[first, second], [first], [second]])
    assert_close(pair - only_first, math.log(model.lapse) + only_second)


def test_a_voicing_scores_alike_under_another_name_and_an_unknown_one_is_finite():
    first_inversion = (47, 62, 65, 67)
    model = random_model([TONIC, first_inversion])
    assert named(first_inversion).sound != name_notes(first_inversion).sound
    rows = [[chord, "C"] for chord in (named(first_inversion), name_notes(first_inversion), name_notes([47, 61, 66]))]
    known, renamed, unknown = model.log_prob(rows).tolist()
    assert known == pytest.approx(renamed) and -math.inf < unknown < known


@pytest.mark.parametrize("slots", [1, 2, 3, 4])
def test_the_writers_rows_of_one_length_sum_to_one(writer, slots):
    assert abs(writer.log_prob(every_row(writer, slots)).logsumexp(0)) < 1e-9


def test_the_writer_never_breaks_a_rule_or_leaves_the_range(writer):
    rows = [[TONIC, DOMINANT, TONIC, TONIC], [SUBDOMINANT, *[PARALLEL_DOMINANT] * 3], [TOO_LOW] * 4]
    good, parallel, low = writer.log_prob([list(map(named, row)) for row in rows]).tolist()
    assert math.isfinite(good) and parallel == low == -math.inf
    impossible = writer.weights([[named(SUBDOMINANT), named(PARALLEL_DOMINANT), None, None]])
    assert (writer.draw(impossible, 3) == -1).all() and not writer.marginals(impossible).any()


@pytest.mark.parametrize("temperature", [1, 3])
def test_the_writer_is_exact_under_any_weights(writer, temperature):
    writer = writer.tempered(temperature)
    size = len(writer.vocabulary)
    weights = torch.randn(2, 4, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    weights[1, 1, 0] = -math.inf
    rows = torch.cartesian_prod(*[torch.arange(size)] * 4)
    joint = writer.log_prob(every_row(writer, 4)) + weights[:, torch.arange(4), rows].sum(-1)
    assert_close(writer.log_evidence(weights), joint.logsumexp(1))

    posterior = joint.softmax(1)
    by_slot = torch.einsum("br,rtc->btc", posterior, torch.nn.functional.one_hot(rows).double())
    assert_close(writer.marginals(weights), by_slot)

    draws = 20_000
    drawn = writer.draw(weights, draws, torch.Generator().manual_seed(0))
    for numbers, probabilities in zip(drawn @ size ** torch.arange(3, -1, -1), posterior):
        seen, expected = numbers.bincount(minlength=len(rows)), draws * probabilities
        assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 3).all() and not seen[expected == 0].any()


def test_the_writer_sums_over_gaps_in_rows_of_several_lengths(writer):
    tonic = named(TONIC)
    with_gap, alone = writer.log_prob([[tonic, None, tonic, tonic], [tonic] * 2])
    assert_close(with_gap, writer.log_prob([[tonic, chord, tonic, tonic] for chord in writer.vocabulary]).logsumexp(0))
    assert_close(alone, writer.log_prob([[tonic] * 2])[0])


def test_a_lattices_marginals_are_the_gradient_of_its_total_and_have_their_own():
    torch.manual_seed(0)
    start, tables, evidence = (torch.randn(shape, dtype=torch.float64) for shape in [(3,), (2, 4), (2, 4, 3)])
    lattice = Lattice(start, torch.tensor([0, 0, 1, 2]), torch.tensor([0, 1, 0, 1]), tables, [0, 1, 1])
    (gradient,) = torch.autograd.grad(lattice.log_total(evidence.requires_grad_()).sum(), evidence)
    assert_close(lattice.marginals(evidence), gradient)
    assert torch.autograd.gradcheck(lattice.marginals, evidence)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"slots_per_bar": 2}, "4 slots to a bar"), ({"lapse": 0}, "lapse must"), ({"caution": -1}, "caution above")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ChordnetError, match=message):
        random_model(CADENCE, **settings)


def test_chord_symbols_are_not_enough_to_learn_from():
    with pytest.raises(ChordnetError, match="voicings of four notes"):
        FourParts(small_vocabulary())


def test_a_key_that_no_voicing_suits_is_refused():
    with pytest.raises(ChordnetError, match="no voicing"):
        random_model([TOO_LOW]).composing_in(Key())
