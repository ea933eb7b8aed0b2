"""The paper's pipeline, each stage against a literal reading of its definition."""

import cmath
import math

import numpy as np
import pytest
import sounds
import torch
from scipy.stats import multivariate_normal
from sklearn.tree import DecisionTreeClassifier
from torch.testing import assert_close

from chordnet.formats import audio
from chordnet.recognition.decoders.gaussian import StreamHmm, circle_of_fifths
from chordnet.recognition.decoders.stacking import DecisionTree, outcomes_of
from chordnet.recognition.frontends.chm import SOFTNESS, THRESHOLD, Chm
from chordnet.recognition.frontends.cqt import ConstantQ
from chordnet.recognition.frontends.ear import EarFilter, gain
from chordnet.recognition.frontends.part_learning import learn_parts, loud_frames
from chordnet.recognition.paper import Stacked
from chordnet.synthesis.tones import Timbre

PARTS = [[(0, 0, 48), (0, 0, 28)], [(0, 1, 48), (1, 0, 0)], [(0, 1, 20)]]


@pytest.fixture(scope="module")
def cqt():
    return ConstantQ(ear=False)


def test_the_cqt_equals_its_definition(cqt):
    samples = torch.randn(1, 4500)
    found = cqt(samples)[0]
    assert found.shape == (5, 345)
    for frame, number in [(0, 0), (2, 100), (2, 175), (4, 344), (1, 260)]:
        hertz = 55 * 2 ** (number / 48)
        half = int(min(0.1 * 20_000, 20_000 / hertz / (2 ** (1 / 48) - 1)) / 2)
        window = np.hamming(2 * half + 1)
        terms = [
            weight * samples[0, 1000 * frame + at].item() * cmath.exp(-2j * math.pi * hertz * at / 20_000)
            for at, weight in zip(range(-half, half + 1), window)
            if 0 <= 1000 * frame + at < 4500
        ]
        assert found[frame, number].item() == pytest.approx(2 * abs(sum(terms)) / window.sum(), rel=1e-3)


def test_the_ear_filter_has_its_gain_and_no_delay():
    for hertz in (110, 1000, 3300):
        sine = torch.sin(2 * math.pi * hertz * torch.arange(8000) / 20_000)[None]
        expected = sine * 10 ** (gain(torch.tensor(hertz)) / 20)
        assert_close(EarFilter(20_000)(sine)[:, 2000:6000], expected[:, 2000:6000], atol=0.01, rtol=0)


def test_the_chm_equals_a_literal_implementation():
    spectrum = torch.rand(130) ** 4
    below = [
        [
            math.sqrt(spectrum[x] / spectrum.max()) * (0 < x < 129 and spectrum[x - 1] < spectrum[x] >= spectrum[x + 1])
            for x in range(130)
        ]
    ]
    chm = Chm(PARTS)
    for parts, found in zip(PARTS, chm.activations(spectrum)[1:]):
        layer = []
        for low, high, offset in parts:
            pairs = [
                (below[low][x], max(below[high][max(0, x + offset - 1) : x + offset + 2]) if x + offset < 130 else 0)
                for x in range(130)
            ]
            layer.append([float(a + b) / (1 + math.exp((THRESHOLD - min(a, b)) / SOFTNESS)) for a, b in pairs])
        assert_close(found, torch.tensor(layer), atol=1e-4, rtol=1e-4)
        below = layer
    assert chm(spectrum).tolist() == pytest.approx(
        [max(max(part[place::48]) for part in below) for place in range(48)], abs=1e-4
    )


def test_transposing_the_input_shifts_the_features():
    model = Stacked(parts=PARTS[:2])
    low, high = (model.features(torch.from_numpy(sounds.cadence(model.rate, 1, shift)))[10::20] for shift in (12, 15))
    for stream in range(2):
        fits = [(low[:, stream].roll(shift, 1) * high[:, stream]).sum(1).mean() for shift in range(12)]
        assert np.argmax(fits) == 3 and fits[3] > 0.9


@pytest.mark.parametrize("samples", [torch.zeros(1, 3000), torch.ones(2, 3)])
def test_gradients_are_finite_on_silence_and_on_a_few_samples(samples):
    model = Stacked(parts=PARTS[:2]).requires_grad_()
    samples = samples.clone().requires_grad_()
    model.features(samples).sum().backward()
    assert samples.grad.isfinite().all() and model.chm.layers[0].weights.grad.isfinite().all()


def test_chm_gradients_numerically():
    assert torch.autograd.gradcheck(
        Chm(PARTS).double(), (0.1 + torch.rand(2, 120).double()).requires_grad_(), fast_mode=True
    )


def test_the_real_piano_teaches_the_octave_and_the_fifth(data):
    cqt = ConstantQ()
    notes = [torch.from_numpy(audio.read(path, cqt.rate)[:40_000]) for path in (data / "piano-keys").glob("[01]*_*")]
    assert len(notes) == 88
    assert {48, 28} <= {part.offset for part in learn_parts(loud_frames(cqt, notes), [5])[0]}


def test_parts_are_found_and_not_put_in(cqt):
    time = torch.arange(8000) / cqt.rate
    bells = [
        sum(torch.sin(2 * math.pi * hertz * ratio * time) for ratio in (1, 2 ** (37 / 48)))
        for hertz in range(700, 2000, 130)
    ]
    assert learn_parts(loud_frames(cqt, bells), [3])[0][0].offset == 37
    strings = [torch.from_numpy(Timbre().tone(pitch, 0.4, cqt.rate)) for pitch in range(60, 80)]
    assert learn_parts(loud_frames(cqt, strings), [3])[0][0].offset == 48


def test_the_circle_of_fifths():
    after_c = circle_of_fifths()[0]
    assert after_c.argsort(descending=True)[:3].sort()[0].tolist() == [0, 12 + 4, 12 + 9]  # C, Em and Am
    assert after_c[7] == after_c[5] > after_c[2] > after_c[6]


def drawn(decoder):
    states = torch.randint(24, (4, 30)).repeat_interleave(10, 1)
    vectors = (
        decoder.means.detach().repeat_interleave(decoder.copies, 0).gather(1, decoder.rotations.argsort(1))[states]
    )
    return vectors + 0.1 * torch.randn(4, 300, 12), states


@pytest.mark.parametrize("tied", [True, False])
def test_fitted_gaussians_equal_scipys(tied):
    decoder = StreamHmm(tied, 1.0)
    vectors, states = drawn(decoder)
    decoder.maximise(*decoder.count(vectors, states, torch.full((4,), 300))[1:])
    own = torch.cat([vectors[states == 12 + root].roll(2 - root, 1) for root in (range(12) if tied else [2])]).numpy()
    peer = multivariate_normal(own.mean(0), np.cov(own.T, bias=True) + 1e-3 * np.eye(12))
    assert decoder.log_emission(vectors[0, :20])[:, 14].tolist() == pytest.approx(
        peer.logpdf(vectors[0, :20].numpy()), rel=1e-3, abs=1e-2
    )


def test_em_without_labels_raises_the_likelihood_and_finds_the_chords():
    decoder = StreamHmm(True, 1.0)
    vectors, states = drawn(decoder)
    unlabelled, totals = (torch.full_like(states, -1), torch.full((4,), 300)), []
    for _ in range(4):
        total, *counts = decoder.count(vectors, *unlabelled)
        totals.append(total.item())
        decoder.maximise(*counts)
    assert totals[0] < totals[1] <= totals[3] + 0.1
    assert (decoder(vectors[0])[0] == states[0]).float().mean() > 0.97


def test_the_stored_tree_predicts_as_scikit_learns():
    paths = torch.randint(24, (2, 20_000))
    truth, tree = torch.where(paths[0] < 12, paths[0], paths[1]), DecisionTree()
    assert torch.equal(tree(paths), paths[0])
    tree.fit(outcomes_of(paths, truth), min_frames=1, transposed=False)
    questions = torch.nn.functional.one_hot(paths.T, 24).flatten(1)
    assert tree(paths).tolist() == DecisionTreeClassifier().fit(questions, truth).predict(questions).tolist()
