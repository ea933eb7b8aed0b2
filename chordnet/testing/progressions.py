"""What every progression model must do, checked against enumeration and finite differences.

The model should be small, and its vocabulary must be able to hear Cmaj7, Dm7 and G7.
"""

import itertools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call
from torch.testing import assert_close

from chordnet import checkpoint
from chordnet.errors import Unsupported
from chordnet.models import ExactModel, Excerpts, ProgressionModel, Vocabulary
from chordnet.theory.notation import parse_chord

_DRAWS = 20_000
_CADENCE = ["Dm7", "G7", "Cmaj7"]


def small_vocabulary() -> Vocabulary:
    """Return four chords, which are few enough for every row of them to be listed."""
    return Vocabulary(parse_chord(symbol) for symbol in ("Cmaj7", "Dm7", "G7", "N"))


def _prepared(model: ProgressionModel) -> Any:
    torch.manual_seed(0)
    return model.double().eval().requires_grad_(False)


def _pairs(model: ProgressionModel) -> list[tuple]:
    return list(itertools.product(model.vocabulary, repeat=2))


def _assert_drawn_as(first: Tensor, second: Tensor, probabilities: Tensor) -> None:
    """Compare how often each pair of chords was drawn with the table of their probabilities."""
    seen = (first * len(probabilities) + second).bincount(minlength=probabilities.numel())
    expected = len(first) * probabilities.flatten()
    assert ((seen - expected).abs() <= 4.5 * expected.sqrt() + 3).all(), "the draws do not follow log_prob"


class ProgressionModelContract:
    """Checks that rows sum to 1, that draws follow them, the gradients, and the round trip through a checkpoint.

    Subclass it under a name that begins with Test, and give a pytest fixture ``model``.
    """

    def test_rows_of_one_length_sum_to_one(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        assert abs(model.log_prob(_pairs(model)).logsumexp(0)) < 1e-9
        for opening in (["Dm7"], _CADENCE * 13):
            continued = model.log_prob([[*opening, chord] for chord in model.vocabulary])
            # A model of whole tunes knows where a row ends, so the opening alone would be another question.
            unfinished = [*opening, None] if model.learns_whole_tunes else opening
            assert_close(continued.logsumexp(0), model.log_prob([unfinished])[0])

    def test_rows_in_a_batch_score_as_they_do_alone(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        rows = [_CADENCE, ["Cmaj7"] * 37, ["G7"]]
        assert_close(model.log_prob(rows), torch.cat([model.log_prob([row]) for row in rows]))

    def test_a_gap_is_summed_over_or_refused(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        try:
            with_gap = model.log_prob([["Dm7", None, "Cmaj7"]])[0]
        except Unsupported as refusal:
            assert not isinstance(model, ExactModel) and model.kind in str(refusal)
        else:
            assert_close(with_gap, model.log_prob([["Dm7", chord, "Cmaj7"] for chord in model.vocabulary]).logsumexp(0))

    def test_draws_follow_the_probabilities(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        probabilities = model.log_prob([["Dm7", *pair] for pair in _pairs(model)]).softmax(0)
        drawn = model.draw(model.weights([["Dm7", None, None]]), _DRAWS)[0]
        assert {str(model.vocabulary[index]) for index in drawn[:, 0].unique()} == {"Dm7"}
        _assert_drawn_as(drawn[:, 1], drawn[:, 2], probabilities.view(len(model.vocabulary), -1))

    def test_draws_follow_soft_weights(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        weights = -torch.rand(2, len(model.vocabulary), dtype=torch.float64)
        weights[1, 0] = -torch.inf
        log_probs = model.log_prob(_pairs(model)).view(len(model.vocabulary), -1)
        weighted = log_probs + weights[0, :, None] + weights[1]
        drawn = model.draw(weights[None], _DRAWS)[0]
        _assert_drawn_as(drawn[:, 0], drawn[:, 1], weighted.flatten().softmax(0).view_as(weighted))

    def test_a_seed_fixes_the_samples(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        assert model.sample(40, 3, seed=1) == model.sample(40, 3, seed=1) != model.sample(40, 3, seed=2)

    def test_a_low_temperature_is_plainer(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        cold, hot = (model.tempered(temperature).log_prob(_pairs(model)) for temperature in (0.1, 10))
        assert abs(cold.logsumexp(0)) < 1e-6 and cold.max() > hot.max()

    def test_gradients_numerically(self, model: ProgressionModel) -> None:
        model = _prepared(model)
        rows = model.vocabulary.encode([_CADENCE * 2, ["G7"]])
        names = [name for name, _ in model.named_parameters()]
        values = [parameter.clone().requires_grad_() for parameter in model.parameters()]

        def log_probs(*parameters: Tensor) -> Tensor:
            return functional_call(model, dict(zip(names, parameters)), (rows,))

        assert torch.autograd.gradcheck(log_probs, values, fast_mode=True)

    def test_training_raises_the_probability_of_its_data(self, model: ProgressionModel) -> None:
        torch.manual_seed(0)
        rows = model.vocabulary.encode([_CADENCE * 2] * 24)
        major = torch.zeros(len(rows), dtype=torch.bool)
        before = model.eval()(rows).mean().item()
        optimizer = torch.optim.Adam(model.requires_grad_().train().parameters(), 0.02)
        for _ in range(25):
            optimizer.zero_grad()
            model.loss(Excerpts(rows, minor=major, final=~major)).backward()
            optimizer.step()
        assert model.eval()(rows).mean() > before

    def test_it_comes_back_from_a_checkpoint(self, model: ProgressionModel, tmp_path: Path) -> None:
        checkpoint.save(model, tmp_path / "model.ckpt")
        loaded = checkpoint.load(tmp_path / "model.ckpt")
        assert type(loaded) is type(model)
        if model.minor is not None:
            loaded = loaded.conditioned(model.minor, model.metre)
        assert_close(loaded.log_prob([_CADENCE]), model.eval().log_prob([_CADENCE]).float())


class ExactModelContract(ProgressionModelContract):
    """Also checks the marginals, and draws between fixed chords, against enumeration."""

    def test_marginals_and_draws_between_fixed_chords(self, model: ExactModel) -> None:
        model = _prepared(model)
        log_probs = model.log_prob([["Dm7", *pair, "Cmaj7"] for pair in _pairs(model)])
        probabilities = log_probs.softmax(0).view(len(model.vocabulary), -1)
        weights = model.weights([["Dm7", None, None, "Cmaj7"]])
        assert_close(model.log_evidence(weights)[0], log_probs.logsumexp(0))
        assert_close(model.marginals(weights)[0, 1:3], torch.stack([probabilities.sum(1), probabilities.sum(0)]))
        drawn = model.draw(weights, _DRAWS)[0]
        _assert_drawn_as(drawn[:, 1], drawn[:, 2], probabilities)

    def test_a_choice_of_chords_is_summed_over(self, model: ExactModel) -> None:
        model = _prepared(model)
        assert_close(model.log_prob([[("Dm7", "G7")]])[0], model.log_prob([["Dm7"], ["G7"]]).logsumexp(0))
        assert model.log_prob([[None], [None] * 5, [None] * 70]).abs().max() < 1e-9

    def test_an_encoder_can_be_trained_through_it(self, model: ExactModel) -> None:
        model = _prepared(model)
        weights = torch.randn(2, 5, len(model.vocabulary), dtype=torch.float64)
        weights[0, 1, 1:] = -torch.inf
        (gradient,) = torch.autograd.grad(model.log_evidence(weights.requires_grad_()).sum(), weights)
        assert_close(gradient, model.marginals(weights))
        assert torch.autograd.gradcheck(model.marginals, weights, fast_mode=True)
