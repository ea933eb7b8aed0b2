"""Reading last.ckpt: whether it suits the run, bringing an old one up to date, and telling Lightning where it is."""

from pathlib import Path
from typing import Any

import torch

from chordnet import checkpoint, upgrading
from chordnet.components import Model
from chordnet.errors import ChordnetError
from chordnet.models import ProgressionModel
from chordnet.training.batches import Position

State = dict[str, Any]
_STAGES = ("ready", "started", "processed", "completed")


def check(path: Path, model: Model, fingerprint: str) -> None:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        stored = state["state_dict"]
        state["optimizer_states"]
    except Exception as error:  # A damaged archive or pickle can raise almost anything.
        raise ChordnetError(f"{path} is damaged, so the run cannot be resumed") from error
    if "chordnet" in state:
        same_data = state["chordnet"]["data"] == fingerprint
    else:  # Version 0.1.0 kept nothing of its data but the vocabulary.
        stored = _renamed(stored, model)
        best = checkpoint.load(path.with_name("model.ckpt"))
        same_data = not isinstance(model, ProgressionModel) or best.vocabulary.chords == model.vocabulary.chords
    if not same_data:
        raise ChordnetError(
            f"cannot resume {path.parent} with other data than it began with; use --from to go on from it"
        )
    shapes = {f"model.{name}": tensor.shape for name, tensor in model.state_dict().items()}
    if shapes != {name: tensor.shape for name, tensor in stored.items()}:
        raise ChordnetError(f"cannot resume {path.parent}: its model had other parameters")


def _new_name(old_key: str, model: Model) -> str:
    return upgrading.weight_name(old_key.removeprefix("model."), model.kind)


def _renamed(stored: State, model: Model) -> State:
    added = {name: tensor for name, tensor in model.state_dict().items() if name.endswith("prior.weight")}
    weights = added | {_new_name(key, model): tensor for key, tensor in stored.items()}
    return {f"model.{name}": tensor for name, tensor in weights.items()}


def upgrade(state: State, model: Model, trained: list[str], by_gradient: bool) -> None:
    """Version 0.1.0 saved at the end of an epoch, counted no steps, and had a second optimiser for λ and ρ."""
    parameters = dict(model.named_parameters())
    in_old_order = [name for key in state["state_dict"] if (name := _new_name(key, model)) in parameters]
    smoothing = [name for name in in_old_order if name.startswith("substitution.")]
    optimised = [name for name in in_old_order if not name.startswith(("substitution.", "front_end."))]
    state["state_dict"] = _renamed(state["state_dict"], model)

    adamw, *smoothing_adam = state["optimizer_states"]
    moments = {optimised[index]: values for index, values in adamw["state"].items()}
    group = adamw["param_groups"][0] | {"params": list(range(len(trained)))}
    by_index = {index: moments[name] for index, name in enumerate(trained) if name in moments}
    state["optimizer_states"] = [{"state": by_index, "param_groups": [group]}]

    epochs = state["epoch"] + 1
    loop = state["loops"]["fit_loop"]
    if by_gradient:
        steps = max((int(values["step"]) for values in moments.values()), default=0)
        counter = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
    else:
        steps = epochs
        counter = loop["epoch_loop.manual_optimization.optim_step_progress"]
    counter["total"] = {"ready": steps, "completed": steps}
    state["global_step"] = loop["epoch_loop.state_dict"]["_batches_that_stepped"] = steps

    callbacks = state["callbacks"]
    waited = next(values["wait_count"] for name, values in callbacks.items() if name.startswith("_Patience"))
    state["callbacks"] = {"BestModel": {"best": callbacks["_Keeper"]["best"], "waited": waited, "improved": False}}
    if smoothing_adam:
        state["callbacks"]["Smoothing"] = {smoothing[i]: values for i, values in smoothing_adam[0]["state"].items()}
    state["chordnet"] = {"position": [epochs, 0], "totals": []}


def align(state: State, position: Position) -> None:
    """Set Lightning's counters to just before the next batch, whichever hook the state was saved in."""
    loop = state["loops"]["fit_loop"]
    begun = position.epoch + (position.batch > 0)
    epochs = dict(zip(_STAGES, (begun, begun, position.epoch, position.epoch)))
    loop["epoch_progress"] = {"total": epochs, "current": dict(epochs)}
    batches = loop["epoch_loop.batch_progress"]
    batches["total"] = dict.fromkeys(_STAGES, batches["total"]["completed"])
    batches["current"] = dict.fromkeys(_STAGES, position.batch)
    batches["is_last_batch"] = False
    state["epoch"] = position.epoch
    state["callbacks"].pop("Timer", None)  # Each command gets the whole of its max_time.
