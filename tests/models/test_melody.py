"""The melody encoder, how its evidence is decoded, and how a harmonisation is scored."""

from fractions import Fraction

import pytest
import torch
from torch.testing import assert_close

import chordnet
from chordnet.composing.harmonising import likeliest_roots
from chordnet.evaluation import harmonising
from chordnet.models.hmm import Hmm
from chordnet.models.melody import MelodyEncoder, learning, note_shares
from chordnet.models.melody.features import hear
from chordnet.models.melody.keys import as_written
from chordnet.models.melody.network import KINDS
from chordnet.models.vocabulary import Vocabulary
from chordnet.theory.chord import FAMILIES
from chordnet.theory.key import Key
from chordnet.theory.notating import score_of


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "a.abc").write_text('X:1\nM:4/4\nL:1/4\nK:D\nA|"D"F2 A F|"G"G4-|"A7"G E z C|"D"D4|]')
    return chordnet.read(tmp_path / "a.abc")


def heard(sheet):
    return hear(score_of(sheet).melody(), sheet.outline, 2)


def test_each_slot_hears_the_notes_that_sound_in_it(sheet):
    above_c = note_shares(heard(sheet))[:, 0]
    shares = [{note: share for note, share in enumerate(row) if share} for row in above_c.tolist()]
    assert shares[:7] == [{9: 0.5}, {6: 1}, {6: 0.5, 9: 0.5}, {7: 1}, {7: 1}, {4: 0.5, 7: 0.5}, {1: 0.5}]


@torch.no_grad()
def test_transposing_a_melody_transposes_every_answer(sheet):
    encoder = MelodyEncoder(2, 8, 1).eval()
    low, high = encoder(heard(sheet)), encoder(heard(sheet.moved(3)))
    assert_close(high.evidence, low.evidence.roll(3, 1))
    assert_close(high.keys, low.keys.roll(3, 0))


def test_evidence_learns_through_a_chain():
    torch.manual_seed(0)
    chain = Hmm(4, vocabulary=Vocabulary.on_all_roots(FAMILIES)).requires_grad_(False)
    chords = torch.zeros(1, 3, 12, len(KINDS))
    chords[0, [0, 1, 2], [2, 7, 0], [KINDS.index(kind) for kind in ("min", "7", "maj")]] = 1
    evidence = torch.zeros(1, 3, 12, len(FAMILIES), requires_grad=True)
    learning.chain_loss(chain, evidence, chords).backward()
    most_wanted = [divmod(index, len(FAMILIES)) for index in evidence.grad[0].flatten(1).argmin(1).tolist()]
    assert [(root, FAMILIES[family]) for root, family in most_wanted] == [(2, "min7"), (7, "7"), (0, "maj7")]


def test_a_stall_is_broken_where_that_loses_least():
    probabilities = torch.zeros(6, 12)
    probabilities[:, 0] = torch.tensor([0.9, 0.8, 0.55, 0.9, 0.52, 0.9])
    probabilities[:, 7] = 1 - probabilities[:, 0]
    is_open = torch.tensor([True, True, True, True, False, True])
    assert likeliest_roots(probabilities, torch.arange(6), is_open, 7).tolist() == [0] * 6
    assert likeliest_roots(probabilities, torch.arange(6), is_open, 6).tolist() == [0, 0, 7, 0, 0, 0]


def test_a_heard_key_is_written_as_a_mode_of_the_signature(sheet):
    melody = score_of(sheet).melody()
    assert [as_written(Key.parse(key), melody).name for key in ("Em", "Bm", "F")] == ["E dorian", "B minor", "D major"]


def test_agreement_is_by_time_and_leaves_out_silence():
    source, other = (chordnet.read(text).progression for text in ("| N.C. | C . . G | F |", "| C | Cm G | Dm |"))
    assert harmonising.root_agreement(source, other) == (Fraction(3), Fraction(8))
    assert [harmonising.stalls(chordnet.read("| C " * bars + "| C7 | F |").progression) for bars in (6, 7)] == [
        False,
        True,
    ]
