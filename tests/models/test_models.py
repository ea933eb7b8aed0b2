"""One contract for every progression model."""

import itertools
from dataclasses import replace

import pytest
import torch
from torch.func import functional_call
from torch.testing import assert_close

from chordnet.errors import ChordnetError
from chordnet.models import em
from chordnet.models.hmm import Hmm
from chordnet.models.key_sharing import KeySharingHmm
from chordnet.models.metrical_tree import MetricalTree
from chordnet.models.vocabulary import Vocabulary
from chordnet.testing import ExactModelContract
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Metre

CHORDS = [parse_chord(symbol) for symbol in ("Cmaj7", "Dm7", "G7", "N")]
COMMON = {"vocabulary": Vocabulary(CHORDS), "substitution": {"lam": 0.5}}


def key_sharing(**substitution):
    model = KeySharingHmm(2, ["maj7", "min7", "7"], substitution={"lam": 0.5, **substitution})
    for parameter in model.parameters():
        parameter.data += 0.7 * torch.randn_like(parameter)
    return model


PAPER = {
    "hmm": lambda: Hmm(3, **COMMON),
    "bar_hmm": lambda: Hmm(3, knows_bar=True, **COMMON),
    "tree": lambda: MetricalTree(2, 3, bars=2, prior=0.5, **COMMON),
    "untied": lambda: MetricalTree(2, 3, bars=4, tied=False, **COMMON),
    "linked": lambda: MetricalTree(2, 3, bars=1, linked=True, prior=0.5, **COMMON),
    "waltz": lambda: MetricalTree(2, 3, bars=2, metre="3/4", slots_per_bar=3, **COMMON),
    "blues": lambda: MetricalTree(2, 3, bars=12, **COMMON),
}
MODELS = PAPER | {"key_sharing": key_sharing, "minor": lambda: key_sharing().conditioned(True, Metre())}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]().double().requires_grad_(False)


class TestContract(ExactModelContract):
    @pytest.fixture(params=MODELS)
    def model(self, request):
        return MODELS[request.param]()


def test_ragged_rows_score_as_prefixes(model):
    rows = [["Dm7", "G7", "Cmaj7"], ["Cmaj7"] * 37, ["N"]]
    assert_close(model.log_prob(rows), torch.cat([model.log_prob([[*row, None, None]]) for row in rows]))


def test_gradients_numerically_through_gaps_and_unknown_voicings(model):
    rows = model.vocabulary.encode([["Dm7", None, "Cmaj7", "f#0e2a2c3", "G7"], ["N", "G7"]])
    names, values = zip(*((name, value.clone().requires_grad_()) for name, value in model.named_parameters()))
    assert torch.autograd.gradcheck(
        lambda *given: functional_call(model, dict(zip(names, given)), (rows,)), values, fast_mode=True
    )


def test_gradients_of_the_marginals_by_the_parameters(model):
    weights = torch.randn(2, 5, len(model.vocabulary)).double()
    # gradcheck changes its inputs in place, and so changes the model.
    parameters = list(model.requires_grad_().parameters())
    assert torch.autograd.gradcheck(lambda *_: model.marginals(weights), parameters, fast_mode=True)


def test_an_impossible_row_of_weights_leaves_the_gradients_finite(model):
    weights = 40 * torch.randn(2, 4, len(model.vocabulary))
    weights[0, 1] = -torch.inf
    single = model.float().requires_grad_()
    posterior = single.marginals(weights.requires_grad_())
    assert not posterior[0].any() and single.log_evidence(weights)[0] == -torch.inf
    gradients = torch.autograd.grad(posterior.square().sum(), [weights, *single.parameters()])
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_a_models_inference_compiles_whole(model):
    weights = torch.randn(2, 4, len(model.vocabulary)).double()
    for method in (model.marginals, model.log_evidence):
        torch.compiler.reset()
        assert_close(torch.compile(method, fullgraph=True, backend="eager")(weights), method(weights))


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_a_model_in_half_precision_is_near_the_whole(model, precision):
    rows = [["Dm7", None, "Cmaj7", "G7"]]
    whole = model.log_prob(rows).item()
    assert model.to(precision).log_prob(rows).item() == pytest.approx(whole, abs=0.1)


def test_an_hmm_equals_a_sum_over_its_paths_at_any_temperature():
    model = PAPER["bar_hmm"]().double()
    for temperature in (1, 0.5):
        start, transition, intended = (
            (table.logits / temperature).softmax(-1) for table in (model.start, model.transition, model.intended)
        )
        emission = intended @ (model.substitution() / temperature).softmax(-1)
        total = sum(
            start[a] * emission[a, 1] * transition[0, a, b] * emission[b, 2] * transition[1, b, c] * emission[c, 0]
            for a, b, c in itertools.product(range(3), repeat=3)
        )
        assert_close(model.tempered(temperature).log_prob([["Dm7", "G7", "Cmaj7"]])[0], total.log())


def test_the_joint_of_key_sharing_is_the_mode_times_the_row_given_it():
    model, rows = key_sharing().double(), [["Dm7", "G7", "Cmaj7"], ["Cm7", "G7"]]
    by_mode = [model.joint(model.vocabulary.encode(rows), torch.tensor([minor] * 2)) for minor in (False, True)]
    for minor, joint, log_mode in zip((False, True), by_mode, model.mode.log_softmax(0)):
        assert_close(joint, log_mode + model.conditioned(minor, Metre()).log_prob(rows))
    assert_close(torch.logaddexp(*by_mode), model.log_prob(rows))


def test_key_sharing_hears_a_progression_alike_in_every_local_key():
    model = key_sharing(enabled=False).double()  # Voicings, and so distances, differ a little from key to key.
    for name in ("home", "pull", "key_pull", "start"):  # Only these know which key is the tune's.
        getattr(model, name).data.zero_()
    in_c, in_e_flat = model.log_prob([["Dm7", "G7", "Cmaj7", "A7"], ["Fm7", "Bb7", "Ebmaj7", "C7"]])
    assert_close(in_c, in_e_flat)
    assert abs(in_c - model.log_prob([["Dm7", "Ab7", "Cmaj7", "A7"]])[0]) > 1e-3


def test_a_function_emits_from_its_local_key():
    model = key_sharing()
    by_key = model.log_intended().view(12, model.functions, -1)
    ((in_c,), (in_e_flat,)) = (model.vocabulary.matches(parse_chord(symbol)) for symbol in ("G7", "Bb7"))
    assert_close(by_key[3, :, in_e_flat], by_key[0, :, in_c])


def test_em_refuses_parameters_that_it_would_leave_untrained():
    model = PAPER["hmm"]()
    model.extra = torch.nn.Linear(2, 2)
    with pytest.raises(ChordnetError, match=r"leave extra\.weight"):
        em.fit([model], [tunes(model)], 1)
    model.extra.requires_grad_(False)
    frozen = model.start.requires_grad_(False).logits.clone()
    em.fit([model], [tunes(model)], 1)
    assert torch.equal(model.start.logits, frozen)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_models_run_on_their_device(model, device):
    moved = model.float().to(device).requires_grad_()
    moved.log_prob([["Dm7", None, "Cmaj7"], ["G7"]]).sum().backward()
    weights = moved.weights([["Dm7", None]])
    assert {
        x.device.type for x in (moved.substitution.log_lam.grad, moved.marginals(weights), moved.draw(weights))
    } == {device}


def test_autocast_changes_nothing(model):
    rows, single = [["Dm7", None, "Cmaj7"]], model.float()
    with torch.autocast("cpu"):
        found = single.log_prob(rows)
    assert_close(found, single.log_prob(rows))


def tunes(model, count=12):
    return model.vocabulary.encode([[CHORDS[i] for i in torch.randint(4, (4 + n % 5,))] for n in range(count)])


@pytest.mark.parametrize("name", PAPER)
def test_em_never_lowers_its_objective(name):
    model = PAPER[name]().double()
    rows, objectives = tunes(model), []
    for _ in range(12):
        objectives.append((model(rows).sum() + model.log_prior()).item())
        em.fit([model], [rows], 1)
    assert all(later >= earlier - 1e-9 for earlier, later in itertools.pairwise(objectives))
    assert objectives[-1] > objectives[0]


def test_models_fitted_together_equal_models_fitted_alone():
    models = [PAPER["linked"]() for _ in range(3)]
    rows, alone = (
        [tunes(model, count) for model, count in zip(models, (2, 7, 4))],
        [PAPER["linked"]() for _ in range(3)],
    )
    for model, twin, its_rows in zip(models, alone, rows):
        twin.load_state_dict(model.state_dict())
        em.fit([twin], [its_rows], 3)
    em.fit(models, rows, 3)
    for model, twin in zip(models, alone):
        assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("enabled", [True, False])
def test_an_unseen_voicing_scores_finitely_and_by_its_likeness(enabled):
    seen = [parse_chord(notes) for notes in ("c1a2e3g3", "g1f2b2e3")]
    model = Hmm(2, prior=0.1, emission_prior=0.01, vocabulary=Vocabulary.of(seen), substitution={"enabled": enabled})
    em.fit([model], [model.vocabulary.encode([[seen[0]] * 4])], 5)
    same, near, far = model.log_prob([["c1a2e3g3"], ["c1a2c3e3"], ["f#1e2a#2d#3"]]).tolist()
    assert same > near > far > -100
    assert model.log_prob([["C6"]]).item() == pytest.approx(same)


def test_an_unseen_symbol_counts_as_the_nearest_plainer_one():
    vocabulary = Vocabulary.of([parse_chord("C"), parse_chord("G7b9")])
    found = [
        str(vocabulary[vocabulary.matches(parse_chord(c))[0]])
        for c in ("C/E", "Cadd9", "G7b9/B", "G13", "Dm", "F#m7b5")
    ]
    assert found == ["C", "C", "G7b9", "G7", "Dm7", "F#m7b5"]
    assert len(vocabulary) == 99
    assert Vocabulary.from_plain(vocabulary.to_plain()).chords == tuple(replace(c, typed="") for c in vocabulary)
