"""The paper's Table 3, as a comparison on any corpus."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import product
from typing import Any, ClassVar

from chordnet.corpora.splits import duplicate_groups
from chordnet.evaluation.cross_validation import Validated, double_cross_validate
from chordnet.evaluation.infill import standard_error
from chordnet.models import Encoded, Vocabulary
from chordnet.training.processes import say
from chordnet.training.run import Metrics, Run
from chordnet.training.settings import NO_TRAINER, Config
from chordnet.training.tunes import Tunes

MODELS: dict[str, dict[str, Any]] = {
    "Tree, untied": {"kind": "tree", "tied": False},
    "Tree, tied": {"kind": "tree", "tied": True},
    "HMM that knows the bar": {"kind": "hmm", "knows_bar": True},
    "HMM": {"kind": "hmm"},
}
_CHOSEN_HERE = ("states", "tree_states", "tied", "substitution.lam", "substitution.rho")


@dataclass
class Folds:
    outer: int = 5
    inner: int = 3
    iterations: int = 15  # Of EM.


@dataclass
class Grid:
    tree_states: list[int] = field(default_factory=lambda: [2, 3])
    states: list[int] = field(default_factory=lambda: [16, 32])
    lam: list[float] = field(default_factory=lambda: [1.3, 3.0])
    rho: list[float] = field(default_factory=lambda: [0.9, 0.97])


@dataclass
class Settings(Config):
    unused: ClassVar[tuple[str, ...]] = (
        *NO_TRAINER,
        "start_from",
        "data.hop",
        *(f"model.{name}" for name in _CHOSEN_HERE),
    )

    folds: Folds = field(default_factory=Folds)
    grid: Grid = field(default_factory=Grid)


def _grid_points(grid: Grid, kind: str) -> list[dict[str, Any]]:
    axes = asdict(grid)
    if kind != "tree":
        del axes["tree_states"]
    return [dict(zip(axes, values)) for values in product(*axes.values())]


def _fresh(tunes: Tunes, vocabulary: Vocabulary, fixed: dict[str, Any], point: dict[str, Any], rows: Encoded) -> Any:
    sizes = dict(point)
    smoothing = {"lam": sizes.pop("lam"), "rho": sizes.pop("rho"), "learn_lam": False, "learn_rho": False}
    model = tunes.build(fixed | sizes | {"substitution": fixed["substitution"] | smoothing}, vocabulary)
    model.start_from(rows.frequencies())
    return model


def _row(name: str, result: Validated, baseline: Validated) -> Metrics:
    differences = result.infill_nll - baseline.infill_nll
    choices = Counter(" ".join(f"{axis}={value}" for axis, value in point.items()) for point in result.chosen)
    ((usual_choice, _),) = choices.most_common(1)
    return {
        "model": name,
        "infill_nll": float(result.infill_nll.mean()),
        "standard_error": standard_error(result.infill_nll),
        "minus_hmm": float(differences.mean()),
        "paired_standard_error": standard_error(differences),
        "usual_choice": usual_choice,
    }


def main(run: Run) -> Metrics:
    config = run.config
    tunes = Tunes.select(config.data, config.seed)
    pool = (tunes.train + tunes.validation)[: config.data.tunes]
    endings = [tunes.rows_of(tune)[0] for tune in pool]
    # As in the paper, the vocabulary is that of the whole corpus, so that every fold scores the same events.
    vocabulary = tunes.vocabulary(endings)
    rows = vocabulary.encode(endings)
    groups = duplicate_groups(pool)
    shared = {name: config.model[name] for name in ("prior", "emission_prior", "substitution")}
    run.begin()
    results = {}
    for name, fixed in MODELS.items():
        say(f"cross-validating: {name}")
        build = partial(_fresh, tunes, vocabulary, fixed | shared)
        grid = _grid_points(config.grid, fixed["kind"])
        results[name] = double_cross_validate(build, grid, rows, groups, **asdict(config.folds), seed=config.seed)
    return {"table": [_row(name, result, results["HMM"]) for name, result in results.items()], "tunes": len(pool)}
