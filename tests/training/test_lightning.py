"""The trainer does what it is told."""

import pytest
import torch
from torch.testing import assert_close
from training_runs import QUIET, logged, state_of, weights

import chordnet
from chordnet.errors import ChordnetError
from chordnet.models.hmm import Hmm
from chordnet.training import launch
from chordnet.training.settings import ChartData
from chordnet.training.tunes import Tunes

# 45 tunes make five batches.
EM = [*QUIET[:1], "logger=csv", "model=hmm", "model.states=4", "optimizer.batch_size=9"]
GRADIENT = [*EM, "optimizer=gradient"]
PLAIN_STEPS = [*GRADIENT, "optimizer._target_=torch.optim.SGD", "optimizer.anneal=false", "optimizer.substitution_lr=0"]


def train(folder, *overrides):
    launch.train(overrides, output=folder)
    return state_of(folder)


def test_max_steps_stops_within_an_epoch_validates_and_can_be_resumed(tmp_path):
    state = train(tmp_path / "cut", *PLAIN_STEPS, "+trainer.max_steps=7")
    assert (state["global_step"], state["chordnet"]["position"]) == (7, [1, 2])
    assert_close(weights(tmp_path / "cut")["intended.logits"], state["state_dict"]["model.intended.logits"])
    resumed, whole = (
        train(tmp_path / name, *PLAIN_STEPS, "+trainer.max_steps=13", "resume=true") for name in ("cut", "whole")
    )
    assert_close(resumed["state_dict"], whole["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "steps"), [([], 10), (["+trainer.min_steps=23"], 23), (["+trainer.min_epochs=4"], 20)]
)
def test_min_steps_outlasts_patience(tmp_path, settings, steps):
    assert train(tmp_path, *PLAIN_STEPS, "optimizer.lr=0", "optimizer.patience=1", *settings)["global_step"] == steps


def test_max_time_stops_gradient_training_within_an_epoch_and_em_at_its_end(tmp_path):
    brief = "+trainer.max_time={milliseconds:400}"
    slow = "callbacks.slow={_target_:lightning.pytorch.callbacks.LambdaCallback,on_train_batch_start:{_target_:hydra.utils.get_method,path:training_runs.dawdle}}"
    assert 1 <= train(tmp_path / "gradient", *GRADIENT, brief, slow)["chordnet"]["position"][1] <= 2
    assert train(tmp_path / "em", *EM, brief, slow)["chordnet"]["position"] == [1, 0]
    train(tmp_path / "whole", *EM, "optimizer.epochs=1")
    assert_close(weights(tmp_path / "em"), weights(tmp_path / "whole"), rtol=0, atol=0)


def test_under_em_a_step_is_an_m_step(tmp_path):
    assert train(tmp_path, *EM, "+trainer.max_steps=2")["chordnet"]["position"] == [2, 0]


def test_the_logged_losses_are_nats_a_slot_however_few_the_batches(tmp_path):
    still = [*PLAIN_STEPS, "optimizer.lr=0", "optimizer.epochs=1", "model.prior=0", "model.emission_prior=0"]
    train(tmp_path / "all", *still)
    assert train(tmp_path / "few", *still, "+trainer.limit_train_batches=2")["global_step"] == 2
    model, tunes = chordnet.load(tmp_path / "all"), Tunes.select(ChartData(), 0)
    for name, part in {"train_loss": tunes.train, "validation_loss": tunes.validation}.items():
        by_hand = -model.log_prob([tune.slots for tune in part]).mean().item() / 32
        assert logged(tmp_path / "all", name) == [pytest.approx(by_hand, rel=1e-5)]
        assert logged(tmp_path / "few", name) == [pytest.approx(by_hand, rel=0.05)]


def test_accumulating_five_batches_equals_one_of_all(tmp_path):
    steps = [*PLAIN_STEPS, "optimizer.epochs=2", "optimizer.lr=1"]
    accumulated = train(tmp_path / "a", *steps, "+trainer.accumulate_grad_batches=5")
    at_once = train(tmp_path / "b", *steps, "optimizer.batch_size=45")
    assert accumulated["global_step"] == 2
    assert_close(accumulated["state_dict"], at_once["state_dict"])


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        (["+optimizer.clip=0.001"], 2),
        (["+trainer.gradient_clip_val=0.001"], 2),
        (["+trainer.gradient_clip_val=0.001", "+trainer.gradient_clip_algorithm=value"], torch.inf),
    ],
)
def test_clipping_bounds_the_step(tmp_path, settings, order):
    launch.train([*PLAIN_STEPS, "+trainer.max_steps=0"], output=tmp_path / "start")
    train(tmp_path / "stepped", *PLAIN_STEPS, "optimizer.lr=100", "+trainer.max_steps=1", *settings)
    start, stepped = weights(tmp_path / "start"), weights(tmp_path / "stepped")
    step = torch.cat([(stepped[name] - start[name]).flatten() for name in start])
    assert step.norm(order).item() == pytest.approx(0.1, rel=1e-3)


def test_the_rate_is_annealed_over_the_steps_that_there_will_be(tmp_path):
    train(tmp_path, *GRADIENT, "+trainer.max_steps=4", "callbacks=learning_rate", "+trainer.log_every_n_steps=1")
    expected = 0.05 * (1 + torch.cos(torch.pi * (torch.arange(4) + 0.5) / 4)) / 2
    assert logged(tmp_path, "lr-AdamW")[-4:] == pytest.approx(expected.tolist(), rel=1e-4)


MODELS = {
    "hmm": ["model=hmm", "model.states=4", "optimizer=gradient"],
    "tree": ["model.states=4", "optimizer=gradient"],
    "key_sharing": ["model=key_sharing", "model.functions=3"],
    "transformer": ["model=transformer", "model.width=8", "model.layers=1", "optimizer.lr=0.02", "data.tunes=8"],
    "notes": ["model=notes", "model.width=8", "data.clips=6", "data.seconds=8"],
    "chroma": ["model=chroma", "optimizer=gradient", "optimizer.lr=0.01", "data.clips=3", "data.seconds=4"],
}


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed", "16-mixed", "bf16-true", "16-true"])
@pytest.mark.parametrize("name", MODELS)
def test_every_precision_learns(tmp_path, name, precision):
    state = train(
        tmp_path,
        *QUIET[:1],
        "logger=csv",
        *MODELS[name],
        "optimizer.epochs=4",
        "optimizer.patience=4",
        f"trainer.precision={precision}",
    )
    losses = logged(tmp_path, "train_loss")
    wanted = {"64-true": torch.float64, "bf16-true": torch.bfloat16, "16-true": torch.float16}.get(
        precision, torch.float32
    )
    assert losses[-1] < losses[0] and next(iter(state["state_dict"].values())).dtype == wanted
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())


def test_the_prior_of_a_recogniser_survives_half_precision():
    prior = chordnet.load("crf").half().decoder.prior
    assert torch.equal(prior.changes, chordnet.load("crf").decoder.prior.changes)


@pytest.mark.parametrize(
    "setting",
    [
        "+trainer.gradient_clip_val=1",
        "+trainer.accumulate_grad_batches=2",
        "+trainer.limit_train_batches=2",
        "+trainer.val_check_interval=0.5",
        "trainer.precision=bf16-true",
        "scheduler=plateau",
    ],
)
def test_em_refuses_what_makes_no_sense_for_it(tmp_path, setting):
    with pytest.raises(ChordnetError, match="makes no sense under EM"):
        launch.train([*EM, setting], output=tmp_path)


def test_em_under_the_manuals_mixed_precision_and_compiling(tmp_path):
    with torch.compiler.set_stance(force_backend="aot_eager"):
        for name, settings in {"plain": [], "fast": ["trainer.precision=bf16-mixed", "trainer.compile=true"]}.items():
            train(tmp_path / name, *QUIET, "model.states=4", "optimizer.epochs=2", *settings)
    assert_close(weights(tmp_path / "fast"), weights(tmp_path / "plain"), rtol=1e-4, atol=1e-4)


def test_a_nan_gradient_ends_the_run_by_name(tmp_path, monkeypatch):
    honest = Hmm.loss
    monkeypatch.setattr(Hmm, "loss", lambda model, batch: honest(model, batch) + (0 * model.start.logits).sqrt().sum())
    with pytest.raises(ChordnetError, match=r"gradient of start\.logits is NaN"):
        launch.train(GRADIENT, output=tmp_path)


@pytest.mark.parametrize(
    ("settings", "steps", "validations"),
    [
        (["+trainer.limit_val_batches=0"], 10, 0),
        (["+trainer.val_check_interval=2"], 10, 4),
        (["+trainer.check_val_every_n_epoch=2"], 10, 1),
        (["+trainer.num_sanity_val_steps=1", "+trainer.reload_dataloaders_every_n_epochs=1"], 10, 2),
        (["+trainer.fast_dev_run=true"], 1, 0),
        (["optimizer._target_=torch.optim.LBFGS", "optimizer.max_iter=2"], 10, 2),
        (["scheduler=one_cycle"], 10, 2),
        (
            [
                "optimizer.epochs=9",
                "callbacks.stop={_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:train_loss,min_delta:9,patience:1}",
            ],
            10,
            2,
        ),
    ],
    ids=str,
)
def test_other_ways_of_running_the_loop(tmp_path, settings, steps, validations):
    state = train(tmp_path, *GRADIENT, "optimizer.epochs=2", *settings)
    assert (state["global_step"], len(logged(tmp_path, "validation_loss"))) == (steps, validations)
    assert_close(weights(tmp_path)["intended.logits"], state["state_dict"]["model.intended.logits"], atol=0.01, rtol=0)


def test_the_averaged_weights_that_were_validated_are_the_ones_kept(tmp_path):
    averaging = "callbacks.average._target_=lightning.pytorch.callbacks.WeightAveraging"
    (metrics,) = launch.train([*GRADIENT, "optimizer.epochs=2", averaging], output=tmp_path)
    assert metrics["nll_per_slot"] == pytest.approx(metrics["validation_loss"], rel=1e-5)


def test_a_setting_that_lightning_refuses_late_gets_one_line(tmp_path):
    with pytest.raises(ChordnetError, match=r"bad trainer.*val_check_interval"):
        launch.train([*GRADIENT, "+trainer.val_check_interval=500"], output=tmp_path)
