"""The model of whole tunes, against its definition written out with dense matrices, and against enumeration."""

import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from chordnet.models import Excerpts
from chordnet.models.protocol import Outline, Passage
from chordnet.models.tunes import TuneModel, learning
from chordnet.models.tunes.cases import Cases
from chordnet.models.tunes.forms import LITERAL, LOOSE, NEW, Copy, Forms, cut_to, delayed, with_longer_bridge
from chordnet.models.tunes.library import FITS, Template, fitted
from chordnet.models.tunes.places import places_of
from chordnet.testing import ExactModelContract
from chordnet.theory.progression import Metre

FORMS = {
    2: [(Copy(1, 2, 1, 5, LOOSE),)],
    3: [(Copy(2, 3, 2),), (Copy(1, 2, 1, 7),)],
    4: [(Copy(2, 3, 2),), (Copy(1, 2, 1, 5, LOOSE), Copy(3, 4, 1, 2)), (Copy(2, 4, 2, 0, LOOSE),), (Copy(1, 4, 1),)],
    12: [(Copy(4, 8, 4),), (Copy(4, 10, 4, 3, LOOSE),), (Copy(2, 6, 2), Copy(8, 12, 6, 5))],
}


def small(qualities=("maj7", "min7", "7")):
    torch.manual_seed(0)
    model = TuneModel(2, 4, 16, qualities=qualities, substitution={"lam": 0.5})
    for name, parameter in model.named_parameters():
        parameter.data += torch.randn_like(parameter) * ("substitution" not in name)
    templates = [Template(form, time, True, 2) for time, forms in FORMS.items() for form in forms]
    model.library.hold(templates, torch.randn(len(templates)), torch.zeros(FITS), torch.zeros(2))
    return model


@pytest.fixture
def tiny():
    return small(["maj7"]).double().requires_grad_(False)


class TestContract(ExactModelContract):
    @pytest.fixture(params=["either mode", "minor"])
    def model(self, request):
        return small() if request.param == "either mode" else small().conditioned(True, Metre())


def dense_steps(tables, slot, place):
    within, across, shift = tables.moves_into(slot).tables
    staying = torch.block_diag(*[within + tables.hold[place, 0].diag()] * 12)
    moving = torch.einsum("fkl,fg->kflg", shift, across).reshape_as(staying)
    weights = (staying + moving) * tables.pull[place]
    return weights / weights.sum(1, keepdim=True)


def by_definition(model, chords):
    """Multiply each slot's probability given those before it, form by form, sharing nothing."""
    cases = Cases.of(model._rows([0], len(chords)))
    places = places_of(cases)
    tables = model.tables(places)
    total = 0
    for case, (log_prior, source, shift, fidelity, left) in enumerate(zip(*cases.forms)):
        probability = np.exp(log_prior) * model.log_modes()[cases.minor[case]].exp()
        state = None
        for slot, chord in enumerate(chords):
            place = places.numbers[case, slot]
            if source[slot] != NEW:
                original = model.vocabulary[chords[source[slot]]].transposed(7 * int(shift[slot]))
                (moved,) = model.vocabulary.matches(original)
                departure = tables.departure[fidelity[slot], left[slot]]
                probability *= (1 - departure) * (moved == chord) + departure * tables.variation[moved, chord]
                state = None
                continue
            if state is None:
                state = (tables.entry[chords[slot - 1]] if slot else tables.start) * tables.pull[place]
            else:
                state = state @ dense_steps(tables, slot, place)
            state = state / state.sum() * tables.emission[chord]
            probability *= state.sum()
        total += probability
    return total.log()


def test_a_row_has_the_probability_that_the_definition_gives_it():
    model = small().double().requires_grad_(False)
    opening = torch.randint(37, (4,)).tolist()
    for chords in (opening * 3, [*opening, *opening, 3, 4, 36, 0], torch.randint(37, (13,)).tolist()):
        row = [model.vocabulary[chord] for chord in chords]
        assert_close(model.log_prob([row])[0], by_definition(model, chords))


@pytest.mark.parametrize("outline", [Outline(), Outline(ties=(-1, -1, 0, -1)), Outline(is_binding=True)])
def test_any_weights_give_what_enumeration_does(tiny, outline):
    model = tiny.conditioned(False, Metre()).following(outline)
    rows = torch.cartesian_prod(*[torch.arange(13)] * 4)
    table = model(model.vocabulary.numbered(rows)).view(13, 13, 13, 13)
    assert abs(table.logsumexp((0, 1, 2, 3))) < 1e-9

    weights = torch.randn(4, 13, dtype=torch.float64)
    weights[1] = torch.eye(13)[2].log() - 0.3
    weights[3, :6] = -torch.inf
    joint = table + weights[0, :, None, None, None] + weights[1, :, None, None] + weights[2, :, None] + weights[3]
    posterior = joint.flatten().softmax(0).view_as(joint)
    assert_close(model.log_evidence(weights[None])[0], joint.logsumexp((0, 1, 2, 3)))
    by_slot = [posterior.sum([axis for axis in range(4) if axis != slot]) for slot in range(4)]
    assert_close(model.marginals(weights[None])[0], torch.stack(by_slot))

    drawn = model.draw(weights[None], 60_000, torch.Generator().manual_seed(0))[0]
    seen = (drawn @ 13 ** torch.arange(3, -1, -1)).bincount(minlength=13**4)
    expected = 60_000 * posterior.flatten()
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 3 * (expected > 0)).all()


def test_rows_that_share_work_score_as_they_do_alone(tiny):
    tune = [tiny.vocabulary[chord] for chord in (0, 5, 7, 0, 0, 5, 7, 0, 9, 2, 7, 0)]
    rows = [[*tune[:start], None, None, *tune[start + 2 :]] for start in range(11)]
    filled = [[*tune[:4], *pair, *tune[6:]] for pair in itertools.product(tiny.vocabulary, repeat=2)]
    assert_close(tiny.log_prob(rows), torch.cat([tiny.log_prob([row]) for row in rows]))
    assert_close(tiny.log_prob(rows)[4], tiny.log_prob(filled).logsumexp(0))


def test_the_forward_pass_agrees_with_the_backward_one(tiny):
    tune = [tiny.vocabulary[chord] for chord in (0, 5, 7, 0, 0, 5, 7, 0, 9, 2, 7, 0)]
    openings = tiny.log_prob([[*tune[:stop], *[None] * (12 - stop)] for stop in range(1, 13)])
    assert tiny.running_log_probs(tune, range(1, 13)) == pytest.approx(openings.tolist())


def test_marginals_need_no_gradients_from_the_caller(tiny):
    expected = tiny.marginals(tiny.weights([["C", None, "G"]]))
    with torch.inference_mode():
        assert_close(tiny.marginals(tiny.weights([["C", None, "G"]])), expected)


def test_what_no_form_allows_is_impossible(tiny):
    model = tiny.following(Outline(ties=(-1, 0)))
    weights = model.weights([["C", "D"], ["C", "C"]])
    assert model.log_evidence(weights).isfinite().tolist() == [False, True]
    assert model.draw(weights, 2).tolist() == [[[-1, -1]] * 2, [[0, 0]] * 2]
    assert not model.marginals(weights)[0].any()


def test_binding_sections_repeat_but_for_their_endings(tiny):
    sections = (Passage("a", 0, 8), Passage("b", 8, 16), Passage("a", 16, 24))
    model = tiny.following(Outline(sections, is_binding=True))
    drawn = model.draw(model.weights([[None] * 24]), 200, torch.Generator().manual_seed(0))[0]
    assert (drawn[:, :6] == drawn[:, 16:22]).all()
    assert 0.2 < (drawn[:, 6:8] == drawn[:, 22:]).all(1).float().mean() < 0.8


@pytest.mark.parametrize("time", [1, 7, 24, 28, 31, 40, 48, 64, 500])
def test_a_template_fits_any_length_with_copies_that_look_back(time):
    template = Template((Copy(8, 14, 8), Copy(24, 32, 24, 2, LOOSE)), 32, True, 2)
    for form, fit in fitted(template, time):
        assert 0 <= fit < FITS
        assert all(0 < copy.distance <= copy.start < copy.stop <= time for copy in form)
        assert all(first.stop <= second.start for first, second in itertools.pairwise(form))


def test_cutting_and_delaying_a_form():
    form = (Copy(8, 14, 8), Copy(24, 32, 24))
    assert cut_to(form, 26) == form[:1] and cut_to(form, 28) == (form[0], Copy(24, 28, 24))
    assert delayed(form, 4) == (Copy(12, 18, 8), Copy(28, 36, 24))
    assert delayed(form, -4) == (Copy(24, 28, 24),)
    assert with_longer_bridge(form, 8) == (form[0], Copy(32, 40, 32)) and with_longer_bridge(form, -8) is None
    tied = Forms.of({form: 1.0}, 32).tied([-1] * 31 + [0])
    assert (tied.source[0, 31], tied.fidelity[0, 31], tied.source[0, 30]) == (0, LITERAL, 6)


def test_the_forms_of_the_training_tunes_are_found_and_weighed():
    generator = torch.Generator().manual_seed(0)
    model = TuneModel(2, 4, 40)
    a, b, c = torch.randint(96, (3, 40, 16), generator=generator)
    up_a_fourth = (a + 5 * 8) % 96
    rows = torch.cat([torch.cat([a, a, b, a], 1)[:30], torch.cat([a, b, up_a_fourth, c], 1)[30:]])
    is_whole = torch.ones(40, dtype=torch.bool)
    train = Excerpts(model.vocabulary.numbered(rows), ~is_whole, is_whole, is_whole, tune=torch.arange(40))
    learning.learn_forms(model.library, model.guide, train, model.moved.numpy())
    first, second = (form for form, _ in model.library.weights(64, True, 2).most_common(3) if form)
    assert first == (Copy(16, 32, 16), Copy(48, 64, 48))
    assert second == (Copy(32, 48, 32, 5),)
