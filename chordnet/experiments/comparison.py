"""The tree against the HMMs, with substitution and without, on few tunes and on all, scored on the test split.

Differences are paired by test tune.
"""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from chordnet import checkpoint
from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError
from chordnet.evaluation import infill
from chordnet.theory.corpus import Tune
from chordnet.training import fit
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import Config

MODELS: dict[str, dict[str, Any]] = {"bar_hmm": {"kind": "hmm", "knows_bar": True}, "hmm": {"kind": "hmm"}, "tree": {}}
_SHARED = ("prior", "emission_prior")


@dataclass
class Size:
    tunes: int | None = None
    states: int = 64
    draws: int = 1  # A figure is the mean over so many draws of the tunes.


@dataclass
class Settings(Config):
    sizes: dict[str, Size] = field(default_factory=dict)


def _infill_nll(run: Run, test: list[Tune], size_name: str, name: str, substitutes: bool) -> Tensor:
    config = run.config
    size = run.config.sizes[size_name]
    model = config.model if name == "tree" else MODELS[name] | {key: config.model[key] for key in _SHARED}
    model = model | {"states": size.states, "substitution": config.model["substitution"] | {"enabled": substitutes}}
    data = replace(config.data, tunes=size.tunes)
    scores = []
    for seed in range(config.seed, config.seed + size.draws):
        stage = run.stage(f"{size_name}-{name}-{substitutes}-{seed}", fit.main, model=model, data=data, seed=seed)
        trained = checkpoint.load(stage.path)
        scores.append(infill.score(trained, infill.last_slots(trained, test)).infill_nll)
    return torch.stack(scores).mean(0)


def main(run: Run) -> Metrics:
    data = run.config.data
    test = open_corpus(data.name, data.path, data.url, data.sha256).split("test")
    if not test:
        raise ChordnetError("this experiment needs data with a test split, such as the benchmark")
    scores = {}
    table = []
    for size, name, substitutes in product(run.config.sizes, MODELS, [True, False]):
        nll = scores[size, name, substitutes] = _infill_nll(run, test, size, name, substitutes)
        row = {"tunes": size, "model": name, "substitution": str(substitutes), "infill_nll": float(nll.mean())}
        rivals = {"bar_hmm": scores[size, "bar_hmm", substitutes], "substituting": scores[size, name, True]}
        for rival, rival_nll in rivals.items():
            row[f"minus_{rival}"] = float((nll - rival_nll).mean())
            row[f"error_{rival}"] = infill.standard_error(nll - rival_nll)
        table.append(row)
    return {"table": table, "test_tunes": len(test)}
