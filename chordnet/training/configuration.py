"""From what Hydra composed to typed settings. Whatever would have no effect is refused on the way."""

import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, fields
from importlib import import_module
from types import ModuleType
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from chordnet import checkpoint, registry
from chordnet.errors import ChordnetError
from chordnet.models import ProgressionModel, Substitution
from chordnet.recognition import Recogniser
from chordnet.training import targets
from chordnet.training.settings import AudioData, ChartData, Config, Em, Gradient

_DOWNLOADED = ("irb", "irb_benchmark", "billboard", "jazz", "pop")
_TOO_LONG_TO_RECORD = ("vocabulary", "parts")


def task_module(task: str) -> ModuleType:
    """Return the module whose ``main`` takes the run. It may also have a subclass of ``Config``, named ``Settings``."""
    name = task
    if "." not in task:
        name = "chordnet.training.fit" if task == "fit" else f"chordnet.experiments.{task}"
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        raise ChordnetError(f"there is no task {task!r}: {error}") from error
    if not hasattr(module, "main"):
        raise ChordnetError(f"there is no task {task!r}: {name} has no function main")
    return module


def overridden(overrides: Sequence[str]) -> set[str]:
    """Return the names that overrides set. Hydra's own, which Lightning adds for its processes, are left out."""
    names = {re.split("[=@]", override.lstrip("+"))[0] for override in overrides if not override.startswith("~")}
    return {name for name in names if not name.startswith("hydra")}


def _model_class(model: dict[str, Any]) -> Any:
    if "_target_" in model:
        model["kind"] = registry.require_kind(targets.located("model", model.pop("_target_")))
    if "kind" not in model:
        raise ChordnetError("the model group needs a kind")
    model_class = registry.class_of(model["kind"])
    if not issubclass(model_class, ProgressionModel | Recogniser):
        raise ChordnetError(f"{model['kind']} is not a whole model; name it as a part of model=recogniser")
    return model_class


def _check_model(model: dict[str, Any], model_class: Any) -> None:
    constructors = [vars(base)["__init__"] for base in model_class.__mro__ if "__init__" in vars(base)]
    parameters = targets.parameters_of(model_class.from_config, *constructors)
    for name in ("self", "vocabulary"):
        parameters.pop(name, None)
    for name in {"metre", "slots_per_bar"} & model.keys():
        raise ChordnetError(f"model.{name} follows the data; set data.{name}")
    targets.check_arguments("model", {name: value for name, value in model.items() if name != "kind"}, parameters)
    if issubclass(model_class, ProgressionModel) and isinstance(model.get("substitution"), dict):
        targets.check_arguments("model.substitution", model["substitution"], targets.parameters_of(Substitution))


def _starting_model(start_from: str, composed_kind: object, given: Collection[str]) -> dict[str, Any]:
    model = checkpoint.load(start_from)
    if "model" in given and composed_kind != model.kind:
        raise ChordnetError(f"model= would have no effect: {start_from} is of kind {model.kind}")
    settings = {name: value for name, value in model.settings.items() if name not in _TOO_LONG_TO_RECORD}
    return {"kind": model.kind, **settings}


def _with_defaults(composed: DictConfig, given: Collection[str]) -> tuple[Config, dict[str, Any]]:
    """Return the schema that the choices of task, data and optimizer call for, and all the values, resolved."""
    written: Any = OmegaConf.to_container(composed)
    for group in ("data", "model", "optimizer", "trainer"):
        if not isinstance(written.get(group), dict):
            raise ChordnetError(f"the configuration has no {group} group")
    schema_class = getattr(task_module(str(composed.task)), "Settings", Config)
    optimizer_name = written["optimizer"].get("name", "gradient")
    if optimizer_name not in ("em", "gradient"):
        raise ChordnetError(f"optimizer.name must be em or gradient, not {optimizer_name!r}")
    data = AudioData() if written["data"].get("name") == "audio" else ChartData()
    schema = schema_class(data=data, optimizer=Em() if optimizer_name == "em" else Gradient())
    if optimizer_name == "em":  # A model's file may suggest a rate, for those who train it by gradient.
        for name in asdict(Gradient()).keys() - asdict(Em()).keys():
            if f"optimizer.{name}" in given:
                raise ChordnetError(f"optimizer.{name} would have no effect under EM; add optimizer=gradient")
            written["optimizer"].pop(name, None)
    values: Any = OmegaConf.to_container(OmegaConf.merge(schema.to_plain(), written), resolve=True)
    # A user's own variable, which other settings refer to, has now done its work.
    for name in values.keys() - asdict(schema).keys():
        if re.search(rf"\$\{{{re.escape(name)}\b", str(written)):
            del values[name]
    return schema, values


def _gather_options(schema: Any, values: dict[str, Any], group: str = "") -> None:
    """Move keys that the schema lacks into its ``options``, or refuse them if it has none."""
    known = {field.name for field in fields(schema)}
    others = {name: values.pop(name) for name in list(values) if name not in known}
    if "options" in known:
        values["options"] = values.get("options", {}) | others
    elif others:
        raise targets.unknown_setting(group + next(iter(others)), known)


def _check_data_suits(model_class: type, data: Any) -> None:
    if issubclass(model_class, Recogniser) and not isinstance(data, AudioData):
        raise ChordnetError(f"data={data.name} holds progressions, and this model learns from audio; use data=audio")
    if issubclass(model_class, ProgressionModel) and isinstance(data, AudioData):
        raise ChordnetError("data=audio holds recordings, and this model learns from progressions")


def typed(composed: DictConfig, given: Collection[str]) -> Config:
    """``given`` are the names that the user overrode."""
    try:
        schema, values = _with_defaults(composed, given)
        if values["start_from"]:
            values["model"] = _starting_model(str(values["start_from"]), values["model"].get("kind"), given)
        model_class = _model_class(values["model"])
        schema.data.name = values["data"]["name"]
        _check_data_suits(model_class, schema.data)
        if not values["start_from"]:
            _check_model(values["model"], model_class)
        _gather_options(schema, values)
        for group in ("data", "optimizer", "trainer"):
            _gather_options(getattr(schema, group), values[group], f"{group}.")
        if isinstance(values["freeze"], str):
            values["freeze"] = [values["freeze"]]
        config: Any = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), targets.escaped(values)))
    except OmegaConfBaseException as error:
        place = f"{error.full_key}: " if error.full_key else ""
        raise ChordnetError(f"bad configuration: {place}{targets.first_line(error)}") from error
    _adopt_trainer_options(config, given)
    config.check()
    return config


def _adopt_trainer_options(config: Config, given: Collection[str]) -> None:
    """Two of Lightning's arguments are other names for the optimizer group's settings."""
    for argument, name in {"max_epochs": "epochs", "gradient_clip_val": "clip"}.items():
        value = config.trainer.options.get(argument)
        if not isinstance(value, int | float) or value <= 0 or not hasattr(config.optimizer, name):
            continue
        if f"optimizer.{name}" in given and getattr(config.optimizer, name) != value:
            raise ChordnetError(f"optimizer.{name} would have no effect beside trainer.{argument}; give only one")
        setattr(config.optimizer, name, value)


def refuse_if_given(given: Collection[str], setting: str, reason: str) -> None:
    """A setting that ends in a dot stands for a group's keys, and not for the choice of the group."""
    for name in sorted(given):
        if name == setting or name.startswith(setting.rstrip(".") + "."):
            raise ChordnetError(f"{name} would have no effect: {reason}")


def check_effects(config: Config, given: Collection[str]) -> None:
    """Refuse overrides that the other settings leave with nothing to do."""
    data = config.data
    idle = dict.fromkeys(config.unused, f"the task {config.task} does not use it")
    if "trainer.options" in idle:
        idle |= {f"trainer.{name}": idle["trainer.options"] for name in config.trainer.options}
    if config.start_from:
        idle["model."] = f"the model is {config.start_from}, as it was saved"
    if config.model["kind"] != "stacked":
        idle["stacking"] = "only model=stacked has a decision tree"
    if config.model.get("layers") == []:
        idle["model.keys"] = "this model has no parts to learn"
    if config.scheduler:
        idle["optimizer.anneal"] = "the scheduler sets the rate"
    if isinstance(data, ChartData) and (data.path or data.name not in _DOWNLOADED):
        idle |= dict.fromkeys(["data.url", "data.sha256"], "nothing is downloaded")
    if isinstance(data, AudioData) and data.path:
        idle |= dict.fromkeys(["data.clips", "data.seconds"], "clips are synthesised only without --data")
    if isinstance(data, AudioData) and not (data.path and data.labelled):
        idle["data.labels"] = "no label files are read"
    for setting, reason in idle.items():
        refuse_if_given(given, setting, reason)
