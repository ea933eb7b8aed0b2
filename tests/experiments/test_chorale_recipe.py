"""Reading Bach's voices, and the chorale recipe, on a few of his chorales."""

from dataclasses import replace

import pytest
from training_runs import QUIET

import chordnet
from chordnet.corpora import chorales
from chordnet.errors import ChordnetError
from chordnet.experiments.chorale import reduced
from chordnet.models.four_parts_phrases import Place
from chordnet.training import launch

music21 = pytest.importorskip("music21")
SPLITS = {"bwv66.6": "train", "bwv347": "train", "bwv269": None, "bwv253": "validation", "bwv255": "test"}


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    paths = [path for path in music21.corpus.getComposer("bach") if path.stem in SPLITS]
    cache = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(music21.corpus, "getComposer", lambda name: paths)
        patch.setattr(chorales.files, "cache_folder", lambda: cache)
        sung = chorales.sung()
    return {tune.name: chorales.Chorale(replace(tune, split=SPLITS[tune.name]), beats) for tune, beats in sung}


def test_voices_keep_their_unisons_and_fermatas(pieces):
    assert "bwv269" not in pieces  # It is in 3/4.
    beats = pieces["bwv66.6"].beats
    assert beats[0] == (3, [57, 57, 64, 73], [56, 59, 64, 71], False)
    assert [number for number, beat in enumerate(beats) if beat.has_fermata] == [3, 7, 11, 19, 27, 28, 35]
    places = [beat.in_phrase for beat in reduced(pieces["bwv66.6"])]
    assert places[:5] == [Place.OPENING, Place.TWO_TO_GO, Place.ONE_TO_GO, Place.CADENCE, Place.OPENING]
    assert places[-1] == Place.CLOSE


def test_the_recipe_learns_without_the_test_split_and_its_model_can_be_fine_tuned(pieces, tmp_path, monkeypatch):
    unreadable = pieces["bwv255"]._replace(beats=None)
    monkeypatch.setattr(chorales, "sung", lambda: list((pieces | {"bwv255": unreadable}).values()))
    (brief,) = launch.train(["experiment=chorale", "steps=1"], output=tmp_path / "brief")
    (longer,) = launch.train(["experiment=chorale", "steps=8", "decay=1"], output=tmp_path / "longer")
    assert longer["train_tunes"] == 2 and longer["train_move_nll"] < brief["train_move_nll"]
    assert chordnet.load(tmp_path / "longer").kind == "four_parts"

    overrides = [*QUIET, "data=chorales", "~data.min_count", "optimizer.epochs=1"]
    (tuned,) = launch.train(overrides, output=tmp_path / "tuned", start_from=tmp_path / "longer")
    assert tuned["nll_per_slot"] <= tuned["nll_per_slot_before"] == pytest.approx(longer["nll_per_slot"])


@pytest.mark.parametrize(
    ("override", "message"), [("model=bar_hmm", "fits model=four_parts"), ("steps=0", "steps must")]
)
def test_the_recipe_refuses_what_it_cannot_use(tmp_path, override, message):
    with pytest.raises(ChordnetError, match=message):
        launch.train(["experiment=chorale", override], output=tmp_path)
