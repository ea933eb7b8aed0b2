"""Models that cannot sum over gaps: the Transformer, and the manual's GRU."""

import pytest
import torch
from chordnet_examples.gru import Gru
from torch.testing import assert_close

import chordnet
from chordnet.errors import Unsupported
from chordnet.models import Autoregressive
from chordnet.models.transformer import Transformer
from chordnet.testing import ProgressionModelContract, small_vocabulary


def transformer():
    model = Transformer(8, 2, 2, qualities=["maj7", "min7", "7"])
    for layer in model.layers:
        layer.by_distance.data.normal_(std=0.1)
    return model


MODELS = {"transformer": transformer, "gru": lambda: Gru(6, 0.5, vocabulary=small_vocabulary())}


class TestContract(ProgressionModelContract):
    @pytest.fixture(params=MODELS)
    def model(self, request):
        return MODELS[request.param]()


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_steps_with_a_memory_equal_the_prediction_of_a_whole_row(name):
    model = MODELS[name]().double().eval()
    chords, memory = torch.randint(len(model.vocabulary), (2, 70)), None
    whole = model.predict(chords)
    for slot in range(70):
        log_probs, memory = model.step(chords[:, :slot], memory)
        assert_close(log_probs, whole[:, slot])
        assert_close(Autoregressive.step(model, chords[:, :slot], None)[0], whole[:, slot])


@pytest.mark.parametrize("time", [9, 25])
def test_the_transformers_blocks_are_normalised_and_hear_the_rest(time):
    model = transformer().double().eval()
    row = (["Dm7", "G7", "Cmaj7"] * 9)[: time - 1]
    scores = model.block_log_probs(model.vocabulary.encode([[*row, chord] for chord in model.vocabulary]), 8)
    assert abs(scores[:, -1].logsumexp(0)) < 1e-5  # The last block is the last slot.
    assert scores[:, 0].std() > 1e-4  # The first block is given it.
    left_to_right = model.log_prob([[*row, "Cmaj7"], row])
    assert scores[0, -1].item() == pytest.approx((left_to_right[0] - left_to_right[1]).item(), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: chordnet.fill("Dm7 ? | Cmaj7", model), "fill gaps"),
        (lambda model: chordnet.likeliest("Dm7 ? | Cmaj7", model), "fill gaps"),
        (lambda model: chordnet.substitutes("Dm7 G7 | Cmaj7", model), "rank substitutes"),
        (lambda model: chordnet.reharmonize("Dm7 G7 | Cmaj7", model), "reharmonise"),
        (lambda model: chordnet.sample(model, form="AABA"), "sections of a form"),
        (lambda model: model.log_prob([["Dm7", ("G7", "Cmaj7")]]), "choice of chords"),
    ],
)
def test_what_would_not_be_exact_is_refused_by_name(call, words):
    with pytest.raises(Unsupported, match=f"transformer cannot .*{words}"):
        call(transformer().eval())


def test_a_constraint_too_rare_for_rejection_is_refused():
    model = MODELS["gru"]()
    with pytest.raises(Unsupported, match="by rejection"):
        model.sample([None, *["G7", "Dm7"] * 20])
