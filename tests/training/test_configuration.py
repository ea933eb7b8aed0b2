"""Configs are typed, each one builds what it names, and nothing is accepted only to be ignored."""

from pathlib import Path

import pytest
import torch
from training_runs import CLIPS, QUIET, SMALL, logged, state_of

import chordnet
from chordnet import conf
from chordnet.cli import main
from chordnet.errors import ChordnetError
from chordnet.models import Vocabulary
from chordnet.recognition.frontends import part_learning
from chordnet.testing import small_vocabulary
from chordnet.theory.progression import Metre
from chordnet.training import configuration, launch, optimisers, targets, trainer
from chordnet.training.settings import AudioData, Gradient
from chordnet.training.tunes import Tunes

CHOICES = [f"{path.parent.name}={path.stem}" for path in sorted(Path(conf.__file__).parent.glob("*/*.yaml"))]
NEEDS = {"data=audio": ["model=chroma"], "scheduler": ["optimizer=gradient"]}
VOICINGS = Vocabulary(map(chordnet.parse_chord, ["c2g2e3c4", "g1g2d3b3", "N"]))
GRADIENT = [*SMALL, "optimizer=gradient"]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_builds_its_model_optimiser_and_trainer(choice, tmp_path, monkeypatch):
    monkeypatch.setattr(part_learning, "loud_frames", lambda *_: None)  # Learning parts takes seconds.
    monkeypatch.setattr(part_learning, "learn_parts", lambda *_: [[(0, 0, 48)], [(0, 0, 28)]])
    monkeypatch.setattr("chordnet.synthesis.tones.Timbre.tone", lambda *_: [0.0])
    config = launch.compose([choice, *NEEDS.get(choice, NEEDS.get(choice.partition("=")[0], []))], output=tmp_path)
    assert callable(configuration.task_module(config.task).main)
    if isinstance(config.data, AudioData):
        model = targets.build_model(config.model)
    else:
        tunes = Tunes(config.data, Metre.parse(config.data.metre or "4/4"), [], [], False)
        model = tunes.build(config.model, VOICINGS if config.model["kind"] == "four_parts" else small_vocabulary())
    chordnet.save(model, tmp_path / "model.ckpt")
    assert chordnet.load(tmp_path).kind == config.model["kind"]
    if isinstance(config.optimizer, Gradient):
        optimizer = optimisers.optimizer(config, list(model.parameters()))
        assert not config.scheduler or optimisers.scheduler(config, optimizer, 100)["scheduler"].optimizer is optimizer
    else:
        assert model.em_parameters()
    if choice != "trainer=gpu" or torch.cuda.is_available():
        assert trainer.build(config, tmp_path, []).max_epochs == config.optimizer.epochs


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["+sede=1"], "did you mean seed"),
        (["+data.foo=1"], "no setting data.foo"),
        (["model.state=4"], "did you mean model.states"),
        (["model.substitution.lambda=4"], "did you mean model.substitution.lam"),
        (["+trainer.max_step=4"], "did you mean trainer.max_steps"),
        (["optimizer.epochs=many"], "optimizer.epochs.*many"),
        (["optimizer.epochs=0"], "from 1 up"),
        (["model.tied=maybe"], "true or false"),
        (["+trainer.max_steps=soon"], "whole number"),
        (["+optimizer.lr=0.1"], "no effect under EM"),
        (["+optimizer._target_=torch.optim.SGD"], "no effect under EM"),
        (["+optimizer.momentum=0.9"], "no setting optimizer.momentum"),
        (["optimizer=gradient", "+optimizer.momentum=0.9"], "bad optimizer.*momentum"),
        (["optimizer=gradient", "optimizer._target_=torch.optim.Nope"], "cannot be imported"),
        (["optimizer=gradient", "scheduler=plateau", "optimizer.anneal=true"], "scheduler sets the rate"),
        (["+stacking.folds=3"], "only model=stacked"),
        (["data.url=http://127.0.0.1/a.zip"], "nothing is downloaded"),
        (["experiment=table3", "optimizer.epochs=3"], "table3 does not use it"),
        (["experiment=table3", "+trainer.max_steps=3"], "table3 does not use it"),
        (["model=transformer", "optimizer.substitution_lr=1"], "no λ"),
        (["model=chroma", "model.keys=somewhere"], "no parts"),
        (["model=chroma", "data.equaliser=3"], "cannot vary"),
        (["model=crf", "data=irb"], "learns from audio"),
        (["model=key_sharing", "optimizer=em"], "no M-step"),
        (["model=neural_hmm", "optimizer=em"], "would leave state_codes"),
        (["model._target_=torch.nn.Linear"], "could not be loaded again"),
        (["model.kind=bands"], "not a whole model"),
        (["callbacks.mine._target_=torch.nn.Identity"], "not a Lightning Callback"),
        (["callbacks.mine.every=2"], "needs a _target_"),
        (["+trainer.logger=false"], "logger group"),
        (["freeze=[encoder]"], "layers are substitution, root"),
        (["freeze=['*']"], "nothing is left"),
        (["task=nope"], "no task"),
    ],
    ids=str,
)
def test_a_senseless_override_gets_one_line_and_leaves_nothing(tmp_path, overrides, message):
    with pytest.raises(ChordnetError, match=message) as refusal:
        launch.train(overrides, output=tmp_path / "run")
    assert "\n" not in str(refusal.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("override", ["model.functions=4", "model=hmm"])
def test_the_model_group_cannot_change_a_starting_model(override):
    with pytest.raises(ChordnetError, match="no effect"):
        launch.compose([override], start_from="jazz")


def test_clips_are_not_synthesised_beside_data(tmp_path):
    with pytest.raises(ChordnetError, match=r"data\.clips would have no effect"):
        launch.compose([*CLIPS, "model=crf"], tmp_path)


@pytest.mark.parametrize("plus", ["", "+", "++"])
def test_any_optimiser_comes_by_its_target(tmp_path, plus):
    launch.train([*GRADIENT, f"{plus}optimizer._target_=torch.optim.SGD", "+optimizer.momentum=0.9"], output=tmp_path)
    (optimizer,) = state_of(tmp_path)["optimizer_states"]
    assert optimizer["param_groups"][0]["momentum"] == 0.9 and set(optimizer["state"][0]) == {"momentum_buffer"}
    assert "_target_: torch.optim.SGD" in (tmp_path / "config.yaml").read_text()


def test_the_users_own_configs(tmp_path, capsys):
    folder = tmp_path / "my configs (é), 'all' ${x}"
    for name, text in {
        "optimizer/rms": "_target_: torch.optim.RMSprop\n_partial_: true\nlr: ${base_rate}\nalpha: 0.5",
        "scheduler/halving": "_target_: torch.optim.lr_scheduler.StepLR\nstep_size: 1\ngamma: 0.5",
        "logger/mine": "_target_: lightning.pytorch.loggers.CSVLogger\nsave_dir: ${hydra:runtime.output_dir}\nname: mine",
        "callbacks/mine": "rates:\n  _target_: lightning.pytorch.callbacks.LearningRateMonitor\n"
        "best:\n  _target_: lightning.pytorch.callbacks.ModelCheckpoint\n  monitor: validation_loss\n  dirpath: ${output}/best",
        "experiment/mine": "# @package _global_\ndefaults:\n  - override /optimizer: rms\nbase_rate: 0.04",
        "model/hmm": "kind: hmm",
    }.items():
        chordnet.files.write(folder / f"{name}.yaml", text)
    overrides = [*SMALL[:1], *SMALL[2:], "experiment=mine", "scheduler=halving", "logger=mine", "+callbacks=mine"]
    arguments = ["train", "--config-dir", str(folder), *overrides, "-o", str(tmp_path / "run")]
    assert main([*arguments, "--show-config"]) == 0 and "alpha: 0.5" in capsys.readouterr().out
    assert main(arguments) == 0
    assert logged(tmp_path / "run" / "mine", "lr-RMSprop") == pytest.approx([0.04, 0.02, 0.01])
    assert len(list((tmp_path / "run" / "best").glob("*.ckpt"))) == 1
    assert main([*arguments, "model=hmm"]) == 1 and "rename it" in capsys.readouterr().err


def test_mlflow_on_a_local_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow

    launch.train([*QUIET[:1], *SMALL[2:], "logger=mlflow"], output=tmp_path)
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("chordnet").experiment_id])
    history = [metric.value for metric in client.get_metric_history(run.info.run_id, "validation_loss")]
    assert history == pytest.approx(logged(tmp_path / "csv", "validation_loss"))
    assert (run.data.params["model.states"], run.info.status) == ("6", "FINISHED")
