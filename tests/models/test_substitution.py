"""Equations 1 to 3, against their definitions and the paper's tables."""

import csv
import math

import pytest
import torch
from torch.func import functional_call

import chordnet
from chordnet.models.loudness import Loudness, piano_roll, winning_harmonics
from chordnet.models.substitution import Substitution
from chordnet.theory.notation import parse_chord


@pytest.fixture
def tables(data):
    return list(csv.DictReader((data.parent / "papers" / "paiement-tables-1-2.csv").read_text().splitlines()))


@pytest.mark.parametrize("rho", [0.5, 0.97])
def test_loudness_equals_a_literal_reading(rho):
    chord, loudest = parse_chord("a0c3g3b3"), {}
    for note in chord.notes:
        for harmonic in range(1, 2000):
            landed = round(note + 12 * math.log2(harmonic))
            loudest[landed] = max(loudest.get(landed, 0), rho ** (harmonic - 1))
    expected = [sum(value for note, value in loudest.items() if note % 12 == i and note <= 135) for i in range(12)]
    assert Loudness(rho).of_harmonics(winning_harmonics([chord]))[0].tolist() == pytest.approx(expected, abs=1e-5)
    assert Loudness(rho)(piano_roll([chord]))[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_loudness_of_a_soft_roll_equals_a_literal_reading_and_has_its_gradient():
    roll = torch.rand(2, 3, 128, dtype=torch.float64)
    loudest = {}
    for note, strength in enumerate(roll[1, 2].tolist()):
        for harmonic in range(1, 300):
            landed = round(note + 12 * math.log2(harmonic))
            loudest[landed] = max(loudest.get(landed, 0), strength * 0.9 ** (harmonic - 1))
    expected = [sum(value for note, value in loudest.items() if note % 12 == i and note <= 135) for i in range(12)]
    layer = Loudness(0.9).double()
    assert layer(roll)[1, 2].tolist() == pytest.approx(expected, rel=1e-6)
    assert torch.autograd.gradcheck(layer, roll.requires_grad_(), fast_mode=True)
    with pytest.raises(chordnet.ChordnetError, match="piano roll"):
        layer(torch.rand(3, 88))


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_blocks_take_batches_in_any_type(precision):
    layer, intended = Substitution(["C", "Am", "G7", "N"], lam=0.5), torch.randn(2, 5, 4).log_softmax(-1)
    expected = (intended.exp() @ layer().exp()).log()
    torch.testing.assert_close(layer.to(precision)(intended.to(precision)), expected.to(precision), atol=0.05, rtol=0)
    roll = torch.rand(2, 128)
    heard = Loudness().to(precision)(roll.to(precision))
    torch.testing.assert_close(heard, Loudness()(roll).to(precision), atol=0, rtol=0.03)


def test_three_distances_of_table_1():
    found = [chordnet.chord_distance("c1a2e3g3", other) for other in ("c1a2c3e3", "c1e2b2d3", "g1f2b2d#3")]
    assert found == pytest.approx([1.230, 3.162, 6.242], abs=0.05)


def test_all_of_table_1(tables):
    assert sum(row["chord"] != row["reference"] for row in tables) == 38
    for row in tables:
        assert chordnet.chord_distance(row["reference"], row["chord"], rho=0.97) == pytest.approx(
            float(row["distance"]), abs=0.05
        )


def test_the_ratios_of_table_2(tables):
    for column in (tables[:20], tables[20:]):
        found = Substitution([parse_chord(row["chord"]) for row in column], lam=1.3, exponent=1)()[0].exp()
        printed = torch.tensor([float(row["probability"]) for row in column])
        torch.testing.assert_close(found / found[0], printed / printed[0], rtol=0.07, atol=0)


@pytest.mark.parametrize("exponent", [1, 2])
def test_gradients_through_lam_and_rho_even_at_distance_zero(exponent):
    layer = Substitution([parse_chord(c) for c in ("C7", "c1e2g2a#2", "Dm7", "N")], lam=0.3, exponent=exponent).double()

    def probabilities(log_lam, logit_rho):
        return functional_call(layer, {"log_lam": log_lam, "loudness.logit_rho": logit_rho}).exp()

    assert torch.autograd.gradcheck(probabilities, (layer.log_lam, layer.loudness.logit_rho))


def test_no_chord_stands_only_for_itself_and_parameters_stay_in_range():
    layer = Substitution([parse_chord(c) for c in ("C", "Am", "N")], lam=0.01, learn_rho=False)
    assert layer()[2].exp().tolist() == layer()[:, 2].exp().tolist() == [0, 0, 1]
    assert layer.log_lam.requires_grad and not layer.loudness.logit_rho.requires_grad
    layer.log_lam.data.fill_(1e6), layer.loudness.logit_rho.data.fill_(1e6)
    assert layer.rho < 1 and not layer().isnan().any()
