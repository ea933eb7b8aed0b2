"""Checkpoints open safely, and those of every released format open for ever."""

import json
import math
from pathlib import Path

import pytest
import torch

import chordnet
from chordnet import checkpoint, registry
from chordnet.components import Model
from chordnet.errors import ChordnetError
from chordnet.models import Substitution
from chordnet.models.hmm import Hmm
from chordnet.recognition import Recogniser
from chordnet.recognition.frontends.bands import Bands
from chordnet.testing import small_vocabulary

KEPT = Path(__file__).with_name("checkpoints")
EXPECTED = json.loads((KEPT / "expected.json").read_text())


def fingerprint(model):
    """A number that depends on the settings and on nearly all the weights."""
    if model.kind == "transformer":
        return model.log_prob([["Dm7", "G7", "G7", "Cmaj7"] * 10]).item()
    if hasattr(model, "log_prob"):
        return model.log_prob([["Dm7", "G7", None, "Cmaj7"] * 10]).item()
    if model.front_end.takes != "audio":
        shape = (1, 5, *model.front_end.frame_shape)
        return model(torch.arange(float(math.prod(shape))).sin().view(shape))[0, 2, 7].item()
    features = model.features((torch.arange(12_000) * torch.tensor([[0.08], [0.1], [0.12]])).sin().sum(0))
    return model.decode(features, "majmin").confidence.log().mean().item() + features[3].sum().item()


def test_there_is_a_kept_checkpoint_of_every_kind():
    whole_models = {kind for kind in registry.BUILT_IN if issubclass(registry.class_of(kind), Model)}
    assert {chordnet.load(KEPT / name).kind for name in EXPECTED} == whole_models


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kept_checkpoint_gives_what_it_gave_when_it_was_made(name, tmp_path):
    chordnet.save(chordnet.load(KEPT / name), tmp_path / name)
    for path in (KEPT / name, tmp_path / name):
        assert fingerprint(chordnet.load(path)) == pytest.approx(EXPECTED[name], rel=1e-3)


@pytest.mark.parametrize(
    "name", ["jazz", "pop", "folk", "chorale", "crf", "stacked", "chm", "chroma", "notes", "melody"]
)
def test_shipped_models_are_small_and_leave_the_random_state_alone(name):
    state = torch.get_rng_state()
    assert not chordnet.load(name).training and checkpoint.locate(name).stat().st_size < 5_000_000
    assert torch.equal(torch.get_rng_state(), state)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored, _: stored | {"chordnet": 99}, "newer chordnet"),
        (lambda stored, _: stored | {"kind": "os.system"}, "no model of kind"),
        (lambda stored, _: stored | {"weights": {}}, "damaged"),
        (lambda stored, _: stored | {"settings": stored["settings"] | {"states": 10**9}}, "states must be"),
        (lambda stored, _: stored["weights"], "not a chordnet checkpoint"),
        (lambda stored, folder: stored | {"settings": Trap(folder / "sprung")}, "not a chordnet checkpoint"),
    ],
)
def test_a_foreign_checkpoint_gets_a_message_and_runs_nothing(tmp_path, change, message):
    torch.save(change(torch.load(KEPT / "hmm-1.ckpt", weights_only=True), tmp_path), tmp_path / "a.ckpt")
    with pytest.raises(ChordnetError, match=message):
        chordnet.load(tmp_path / "a.ckpt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("size", [0, 10, 1500])
def test_a_truncated_checkpoint(tmp_path, size):
    (tmp_path / "a.ckpt").write_bytes((KEPT / "hmm-1.ckpt").read_bytes()[:size])
    with pytest.raises(ChordnetError, match="damaged"):
        chordnet.load(tmp_path / "a.ckpt")


class Unregistered(Hmm):
    pass


class OtherBands(Bands):
    pass


class OtherSubstitution(Substitution):
    pass


def changed(**attributes):
    model = Hmm(2, vocabulary=small_vocabulary())
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Unregistered(2, vocabulary=small_vocabulary()), "Unregistered could not be loaded.*chordnet.models"),
        (lambda: torch.nn.Linear(2, 2), "Linear could not be loaded"),
        (lambda: Recogniser(OtherBands(), chordnet.load("crf").network), "OtherBands could not be loaded"),
        (lambda: changed(extra=torch.nn.Linear(2, 2)), "would not load.*extra.weight"),
        (lambda: changed(substitution=OtherSubstitution(small_vocabulary())), "does not make substitution"),
        (lambda: changed(settings={"states": Path("2")}), "plain values"),
    ],
)
def test_what_would_not_come_back_is_not_saved(tmp_path, build, message):
    with pytest.raises(ChordnetError, match=message):
        chordnet.save(build(), tmp_path / "a.ckpt")
    assert not list(tmp_path.iterdir())
