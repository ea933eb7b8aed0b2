"""One contract for every progression model."""

import itertools
from dataclasses import replace

import pytest
import torch
from torch.func import functional_call
from torch.testing import assert_close

from chordnet.progression import em
from chordnet.progression.hmm import Hmm
from chordnet.progression.key_sharing import KeySharingHmm
from chordnet.progression.metrical_tree import MetricalTree
from chordnet.progression.vocabulary import Vocabulary
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Metre

CHORDS = [parse_chord(symbol) for symbol in ("Cmaj7", "Dm7", "G7", "N")]
COMMON = {"vocabulary": Vocabulary(CHORDS), "substitution": {"lam": 0.5}}


def key_sharing():
    model = KeySharingHmm(2, ["maj7", "min7", "7"], substitution={"lam": 0.5})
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


def test_probabilities_sum_to_one_and_gaps_sum_over_chords(model):
    rows = [[a, "G7", b] for a, b in itertools.product(model.vocabulary, repeat=2)]
    assert_close(model.log_prob(rows).logsumexp(0), model.log_prob([[None, "G:7", "?"]])[0])
    assert model.log_prob([[None], [None] * 5, [None] * 70]).abs().max() < 1e-9
    assert_close(model.log_prob([[("Dm7", "G7")]])[0], model.log_prob([["Dm7"], ["G7"]]).logsumexp(0))


def test_ragged_rows_score_as_they_do_alone_and_as_prefixes(model):
    rows = [["Dm7", "G7", "Cmaj7"], ["Cmaj7"] * 37, ["N"]]
    assert_close(model.log_prob(rows), torch.cat([model.log_prob([[*row, None, None]]) for row in rows]))


def test_marginals_and_samples_match_enumeration(model):
    pairs = list(itertools.product(model.vocabulary, repeat=2))
    exact = model.log_prob([["Dm7", a, b, "Cmaj7"] for a, b in pairs]).softmax(0).view(len(model.vocabulary), -1)
    weights = model.weights([["Dm7", None, None, "Cmaj7"]])
    assert_close(model.marginals(weights)[0, 1:3], torch.stack([exact.sum(1), exact.sum(0)]))
    assert_close(model.log_evidence(weights), model.log_prob([["Dm7", None, None, "Cmaj7"]]))
    drawn = model.draw(weights, 20_000)[0]
    seen, expected = (drawn[:, 1] * len(exact) + drawn[:, 2]).bincount(minlength=len(pairs)), 20_000 * exact.flatten()
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 3).all()
    assert {str(model.vocabulary[index]) for index in drawn[:, 0]} == {"Dm7"}


def test_gradients_numerically_through_every_parameter(model):
    rows = model.vocabulary.encode([["Dm7", None, "Cmaj7", "f#0e2a2c3", "G7"], ["N", "G7"]])
    names, values = zip(*((name, value.clone().requires_grad_()) for name, value in model.named_parameters()))
    assert torch.autograd.gradcheck(
        lambda *own: functional_call(model, dict(zip(names, own)), (rows,)), values, fast_mode=True
    )


def test_an_encoder_can_be_trained_through_the_marginals_and_the_evidence(model):
    weights = torch.randn(2, 5, len(model.vocabulary)).double()
    weights[0, 1, 1:] = -torch.inf
    (gradient,) = torch.autograd.grad(model.log_evidence(weights.requires_grad_()).sum(), weights)
    assert_close(gradient, model.marginals(weights))
    assert torch.autograd.gradcheck(model.marginals, weights, fast_mode=True)
    # gradcheck changes its inputs in place, and so changes the model.
    parameters = list(model.requires_grad_().parameters())
    assert torch.autograd.gradcheck(lambda *_: model.marginals(weights.detach()), parameters, fast_mode=True)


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


def test_a_low_temperature_is_plainer(model):
    def entropy(own):
        posterior = own.marginals(own.weights([[None] * 4]))
        return -(posterior * posterior.clamp_min(1e-30).log()).sum()

    assert entropy(model.tempered(0.1)) < entropy(model.tempered(10))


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
    for model, twin, own in zip(models, alone, rows):
        twin.load_state_dict(model.state_dict())
        em.fit([twin], [own], 3)
    em.fit(models, rows, 3)
    for model, twin in zip(models, alone):
        assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("enabled", [True, False])
def test_an_unseen_voicing_scores_finitely_and_by_its_likeness(enabled):
    seen = [parse_chord(notes) for notes in ("c1a2e3g3", "g1f2b2e3")]
    model = Hmm(2, prior=0.1, emission_prior=0.01, vocabulary=Vocabulary.of(seen), substitution={"enabled": enabled})
    em.fit([model], [model.vocabulary.encode([[seen[0]] * 4])], 5)
    own, near, far = model.log_prob([["c1a2e3g3"], ["c1a2c3e3"], ["f#1e2a#2d#3"]]).tolist()
    assert own > near > far > -100
    assert model.log_prob([["C6"]]).item() == pytest.approx(own)


def test_an_unseen_symbol_counts_as_the_nearest_plainer_one():
    vocabulary = Vocabulary.of([parse_chord("C"), parse_chord("G7b9")])
    found = [
        str(vocabulary[vocabulary.matches(parse_chord(c))[0]])
        for c in ("C/E", "Cadd9", "G7b9/B", "G13", "Dm", "F#m7b5")
    ]
    assert found == ["C", "C", "G7b9", "G7", "Dm7", "F#m7b5"]
    assert len(vocabulary) == 99
    assert Vocabulary.from_plain(vocabulary.to_plain()).chords == tuple(replace(c, typed="") for c in vocabulary)
