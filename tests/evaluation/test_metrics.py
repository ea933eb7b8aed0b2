"""Chord scores against mir_eval's own cases, and infill scores against their definition."""

import json

import numpy as np
import pytest
import torch

from chordnet import read
from chordnet.corpora.sources import open_corpus
from chordnet.evaluation import chords, infill, style
from chordnet.evaluation.cross_validation import double_cross_validate
from chordnet.formats import lab
from chordnet.models.hmm import Hmm
from chordnet.models.vocabulary import Vocabulary
from chordnet.reading import read_annotation


@pytest.mark.parametrize("number", range(10))
def test_mir_evals_cases(data, number):
    reference, estimate = (read_annotation(data / "mir-eval" / f"{name}{number:02}.lab") for name in ("ref", "est"))
    assert chords.compare(reference, estimate) == pytest.approx(
        json.loads((data / "mir-eval" / f"output{number:02}.json").read_text()), abs=1e-6
    )


def test_every_isophonics_file_scores_against_itself(unpacked):
    found = {path: (read_annotation(path),) * 2 for path in unpacked("isophonics/labs.tar.gz").rglob("*.lab")}
    scores = chords.summarise(found)
    assert len(found) == 180 and [scores[name] for name in chords.HEADLINES] == pytest.approx([1] * 4)


def test_tracks_weigh_by_duration_and_odd_labels_still_score():
    pairs = {
        "long": (lab.read("0 3 C:aug7\n3 9 G"), lab.read("0 20 C")),
        "short": (lab.read("0 1 A:min"), lab.read("0 1 A:min7")),
    }
    assert chords.summarise(pairs)["root"] == pytest.approx(0.4)
    assert chords.confusion(pairs)[[0, 7, 21], [0, 0, 21]].tolist() == [3, 6, 1]


def test_infill_is_the_mean_conditional_of_four_blocks():
    row = open_corpus("starter").tunes[0].slots
    model = Hmm(4, vocabulary=Vocabulary.of(row))
    gapped = model.log_prob([[*row[:at], *[None] * 8, *row[at + 8 :]] for at in (0, 8, 16, 24)])
    found = infill.score(model, model.vocabulary.encode([row, row[:8]]))
    assert found.infill_nll.tolist() == pytest.approx(
        [(gapped - model.log_prob([row])).mean().item(), -model.log_prob([row[:8]]).item()], rel=1e-5
    )


def test_double_cross_validation_keeps_groups_whole_and_chooses_well():
    rows = [tune.slots for tune in open_corpus("starter").tunes[:12] for _ in range(2)]
    vocabulary, seen = Vocabulary.of(chord for row in rows for chord in row), []

    def build(settings, own):
        seen.append(own.ids)
        return Hmm(2, vocabulary=vocabulary, substitution=settings)

    result = double_cross_validate(
        build, [{"lam": 0.001}, {"lam": 3.0}], vocabulary.encode(rows), np.arange(24) // 2, 3, 2, 3
    )
    assert result.chosen == [{"lam": 3.0}] * 3 and (result.infill_nll > 0).all()
    assert all((torch.unique(ids, dim=0, return_counts=True)[1] == 2).all() and len(ids) <= 16 for ids in seen)


def test_style():
    eight = "Dm7 G7 | Cmaj7 | Em7b5 A7 | Dm7 | " * 2
    rows = [read(f"key: C\n{text}").slots() for text in (eight, "C | C | C | C | C | F | G7 | C")]
    assert (style.starts_on_tonic(rows), style.ends_on_tonic(rows), style.change_rate(rows)) == (0.5, 0.5, 13 / 30)
    assert (style.repetition(rows, 2), style.arrivals(rows, 2), style.stalls(rows, 2)) == (0.25, 0.5, 0.5)
