"""Which run of a sweep is the best."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chordnet.errors import ChordnetError, remark

Metrics = Mapping[str, Any]


def measure_of(runs: Sequence[Metrics]) -> str:
    """Each kind of model has a loss of its own, but ``nll_per_slot`` is the same measure for any progression model."""
    return "nll_per_slot" if all(run.get("nll_per_slot") for run in runs) else "validation_loss"


def best_of(runs: Sequence[Metrics]) -> int | None:
    """Return the place of the run that did best on the validation data, if any has a figure."""
    measure = measure_of(runs)
    losses = {place: run[measure] for place, run in enumerate(runs) if math.isfinite(run.get(measure) or math.nan)}
    return min(losses, key=losses.__getitem__, default=None)


def is_sweep(folder: Path) -> bool:
    return (folder / "multirun.yaml").is_file() and not (folder / "model.ckpt").exists()


def best_run(folder: Path) -> Path:
    """Return the folder of a sweep's best finished run, and say which it is."""
    finished = [path for path in sorted(folder.glob("*/metrics.json")) if path.with_name("model.ckpt").is_file()]
    try:
        runs = [json.loads(path.read_bytes()) for path in finished]
        best = best_of(runs)
    except (ValueError, TypeError, AttributeError) as error:
        raise ChordnetError(f"a metrics.json in {folder} is damaged; name one run's folder") from error
    if best is None:
        raise ChordnetError(f"no run of the sweep in {folder} has finished; name one run's folder")
    remark(f"using {finished[best].parent}, the best of {len(runs)} runs by {measure_of(runs)} on validation")
    return finished[best].parent
