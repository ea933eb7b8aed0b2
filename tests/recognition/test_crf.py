"""The CRF against enumeration, and the recognisers against their contract."""

import itertools
import math

import pytest
import sounds
import torch
from chordnet_examples.listener import Lstm, StftChroma
from torch.testing import assert_close

import chordnet
from chordnet.recognition import Recogniser
from chordnet.recognition.decoders.crf import CrfDecoder
from chordnet.recognition.frontends.bands import Bands
from chordnet.recognition.frontends.cqt import ConstantQ
from chordnet.recognition.frontends.profiles import PitchProfiles
from chordnet.recognition.networks.layers import Intervals, Neighbours, along_time
from chordnet.recognition.networks.parts import RefinedLayer
from chordnet.testing import RecogniserContract
from chordnet.theory import labels
from chordnet.theory.key import Key

RECOGNISERS = {
    "crf": lambda: chordnet.load("crf"),
    "chroma": lambda: chordnet.load("chroma"),
    "outside": lambda: Recogniser(StftChroma(learn=True), Lstm((1, 12), 4)),
    "mixed": lambda: Recogniser(StftChroma(), {"kind": "pitch_classes", "width": 8}),
}


class TestContract(RecogniserContract):
    @pytest.fixture(params=RECOGNISERS)
    def model(self, request):
        return RECOGNISERS[request.param]()


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("block", [Bands, ConstantQ, lambda: PitchProfiles(["chroma", "chm"], [[(0, 0, 48)]])])
def test_front_ends_take_batches_in_any_type(block, precision):
    samples = (torch.arange(6000) * torch.tensor([0.08, 0.16, 0.12, 0.24])[:, None]).sin().view(2, 2, -1).sum(1)
    expected, features = block()(samples), block().to(precision)(samples.to(precision))
    assert features.dtype == precision and (features - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16, torch.float64])
def test_a_whole_recogniser_in_any_type(precision):
    samples = torch.from_numpy(sounds.cadence(11_025))
    in_single, converted = chordnet.load("crf"), chordnet.load("crf").to(precision)
    assert [s.label for s in converted.recognize(samples, 11_025)] == [
        s.label for s in in_single.recognize(samples, 11_025)
    ]


def test_a_layer_of_parts_equals_a_literal_reading():
    layer, planes = RefinedLayer([], 3, 2, (-19, 1, 28)).double(), torch.randn(3, 84, 2, 5).double()
    expected = layer.mix.bias.view(2, 1, 1, 1).repeat(1, 72, 2, 5)
    for (place, offset), pitch in itertools.product(enumerate(layer.offsets), range(72)):
        if 0 <= pitch + offset < 84:
            expected[:, pitch] += torch.einsum("pl,lbt->pbt", layer.weights[:, place], planes[:, pitch + offset])
    assert_close(layer(planes), expected.relu())
    assert torch.autograd.gradcheck(
        lambda planes, *_: layer(planes), (planes.requires_grad_(), *layer.parameters()), fast_mode=True
    )


def test_a_layer_of_intervals_equals_a_literal_reading():
    layer, planes = Intervals(3, 2).double(), torch.randn(3, 12, 2, 5).double()
    by_root = [torch.einsum("oik,ikbt->obt", layer.weight, planes.roll(-root, 1)) for root in range(12)]
    assert_close(layer(planes), torch.stack(by_root, 1) + layer.bias)


@pytest.mark.parametrize("distance", [2, 9])
def test_a_step_of_the_context_equals_a_literal_reading(distance):
    step, planes = Neighbours(3, distance).double(), torch.randn(3, 12, 2, 7).double()
    padded = torch.nn.functional.pad(planes, (distance, distance))
    around = torch.cat([padded[..., start : start + 7] for start in (0, distance, 2 * distance)])
    assert_close(along_time(step, planes), planes + step.mix(around).relu())
    arguments = (planes.requires_grad_(), *step.parameters())
    assert torch.autograd.gradcheck(lambda planes, *_: along_time(step, planes), arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda planes, *_: along_time(step, planes), arguments, fast_mode=True)


def path_weight(scores, path, switch):
    """A switch may come back to the same chord."""
    steps = [math.exp(switch) + (before == after) for before, after in itertools.pairwise(path)]
    return math.prod(steps) * math.exp(sum(scores[frame][chord] for frame, chord in enumerate(path)))


@pytest.mark.parametrize("loose_edges", [False, True])
def test_the_loss_equals_enumeration(loose_edges):
    scores, targets = torch.randn(2, 5, 3).double().log_softmax(-1), torch.tensor([[0, 0, 2, -1, 1], [1, 0, 0, -1, -1]])
    expected = 0
    for row, wanted in zip(scores.tolist(), [[0, 0, 2, -1, 1], [1, 0, 0]]):
        reach = int(loose_edges)
        allowed = [
            range(3) if label < 0 else set(wanted[max(0, t - reach) : t + reach + 1]) - {-1}
            for t, label in enumerate(wanted)
        ]
        any_path, labelled = (
            sum(path_weight(row, path, -1.0) for path in itertools.product(*options))
            for options in ([range(3)] * len(wanted), allowed)
        )
        expected += math.log(any_path / labelled) - sum(row[t][label] for t, label in enumerate(wanted) if label >= 0)
    decoder = CrfDecoder(-1.0, loose_edges).double()
    assert decoder.loss(scores, targets, torch.tensor([5, 3])).item() == pytest.approx(expected)
    arguments = (scores.requires_grad_(), decoder.switch)
    assert torch.autograd.gradcheck(lambda scores, _: decoder.loss(scores, targets, torch.tensor([5, 3])), arguments)


def place(symbol, vocabulary="full"):
    return labels.index(chordnet.parse_chord(symbol), vocabulary)


def decoded(decoder, frames, vocabulary="full"):
    """Each frame gives some chords their probabilities."""
    probabilities = torch.full((len(frames), len(labels.chords("full"))), 1e-9)
    for frame, shares in enumerate(frames):
        for symbol, share in shares.items():
            probabilities[frame, place(symbol)] = share
    result = decoder.decode(probabilities.log(), torch.zeros(len(frames), dtype=torch.bool), "full", vocabulary)
    return [str(labels.chords(vocabulary)[index]) for index in result.chords], result


def test_the_path_and_its_confidence_equal_enumeration():
    symbols, shares = ["C", "Am", "G"], torch.randn(6, 3).softmax(1)
    weights = {path: path_weight(shares.log().tolist(), path, -1.0) for path in itertools.product(range(3), repeat=6)}
    best = max(weights, key=weights.get)
    names, result = decoded(CrfDecoder(-1.0), [dict(zip(symbols, frame)) for frame in shares], "majmin")
    assert names == [symbols[chord] for chord in best] and len(set(best)) > 1
    through = [sum(weight for path, weight in weights.items() if path[t] == best[t]) for t in range(6)]
    assert result.confidence.tolist() == pytest.approx([weight / sum(weights.values()) for weight in through], rel=1e-4)


@pytest.mark.parametrize("rare", ["Csus4", "C6"], ids=["another triad", "the same triad"])
@pytest.mark.parametrize(("odds", "wins"), [(2.6, False), (2.8, True)])
def test_a_rare_chord_must_be_e_times_as_probable(rare, odds, wins):
    names, _ = decoded(CrfDecoder(), [{"C": 1 / (1 + odds), rare: odds / (1 + odds)}] * 4)
    assert names == [rare if wins else "C"] * 4


def test_a_triad_is_chosen_before_its_sevenths():
    assert decoded(CrfDecoder(), [{"C": 0.2, "C7": 0.25, "Cmaj7": 0.15, "Em": 0.4}] * 3)[0] == ["C7"] * 3


class Cycle:
    """A progression model that only ever goes round I, IV, V, and in minor round i, iv, v."""

    metre = None
    vocabulary = tuple(map(chordnet.parse_chord, ["C", "F", "G", "Cm", "Fm", "Gm"]))

    def __init__(self, minor=False):
        self.minor = minor

    def conditioned(self, minor, metre):
        return Cycle(minor)

    def weights(self, rows):
        return None

    def draw(self, weights, draws, generator):
        return (torch.tensor([0, 0, 1, 2] * 8) + 3 * self.minor).expand(1, draws, -1)


@pytest.mark.parametrize(
    ("key", "one", "four", "five"), [("C", "C", "F", "G"), ("A", "A", "D", "E"), ("Dm", "Dm", "Gm", "Am")]
)
def test_the_prior_names_the_key_and_settles_a_doubt_in_the_direction_that_it_learnt(key, one, four, five):
    decoder = CrfDecoder(-2.0)
    sure = [{chord: 1.0} for chord in [one, one, four, five] * 2]
    frames = [*sure, {one: 1.0}, {four: 0.45, five: 0.55}]
    assert decoded(decoder, frames)[0][-1] == five
    decoder.prior.learn(Cycle(), draws=10)
    names, result = decoded(decoder, frames)
    assert (names[-1], result.key) == (four, Key.parse(key))


def test_the_network_works_under_torchs_transforms():
    network, features = chordnet.load("crf").network, torch.rand(2, 1, 9, 2, 252)
    expected = network(features[:, 0])
    assert_close(torch.func.vmap(network)(features)[:, 0], expected, atol=1e-3, rtol=1e-4)
    assert_close(torch.compile(network, fullgraph=True, backend="aot_eager")(features[:, 0]), expected)
    leaf = features[0].clone().requires_grad_()
    network(leaf).sum().backward()
    assert_close(torch.func.grad(lambda given: network(given).sum())(features[0]), leaf.grad)
