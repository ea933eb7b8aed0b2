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
    chords, memory = torch.randint(len(model.vocabulary), (2, 110)), model.first_memory(2, 110)
    whole = model.predict(chords)
    for slot in range(110):
        log_probs, memory = model.step(chords[:, :slot], memory)
        assert_close(log_probs, whole[:, slot])
        if not model.learns_whole_tunes:
            assert_close(Autoregressive.step(model, chords[:, :slot], None)[0], whole[:, slot])


@pytest.mark.parametrize("time", [9, 25])
def test_the_transformers_blocks_are_normalised_and_hear_the_rest(time):
    model = transformer().double().eval()
    row = (["Dm7", "G7", "Cmaj7"] * 9)[: time - 1]
    scores = model.block_log_probs(model.vocabulary.encode([[*row, chord] for chord in model.vocabulary]), 8)
    assert abs(scores[:, -1].logsumexp(0)) < 1e-5  # The last block is the last slot.
    assert scores[:, 0].std() > 1e-4  # The first block is given it.


def test_the_transformer_knows_how_much_of_a_tune_is_left():
    model = transformer().double().eval()
    assert model.log_prob([["Dm7", "G7"]]) != model.log_prob([["Dm7", "G7", None, None]])
    row = [chordnet.parse_chord(symbol) for symbol in ("Dm7", "G7", "Cmaj7")]
    openings = model.log_prob([[row[0], None, None], row]).tolist()
    assert model.running_log_probs(row, [1, 3]) == pytest.approx(openings)


def test_a_model_that_knows_no_form_draws_each_section_once():
    for piece in chordnet.sample(transformer().eval(), 3, form="ABA", bars=6, ending="free", seed=0):
        assert piece.bars[:2] == piece.bars[4:] != piece.bars[2:4]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: chordnet.fill("Dm7 ? | Cmaj7", model), "fill gaps"),
        (lambda model: chordnet.likeliest("Dm7 ? | Cmaj7", model), "fill gaps"),
        (lambda model: chordnet.substitutes("Dm7 G7 | Cmaj7", model), "rank substitutes"),
        (lambda model: chordnet.reharmonize("Dm7 G7 | Cmaj7", model), "reharmonise"),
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
