"""The paper's Table 3, as a comparison on any corpus."""

from collections import Counter
from itertools import product
from typing import Any

from chordnet.corpora.splits import duplicate_groups
from chordnet.evaluation.cross_validation import Settings, double_cross_validate
from chordnet.evaluation.infill import standard_error
from chordnet.progression.model import ProgressionModel
from chordnet.progression.vocabulary import Encoded
from chordnet.training.run import Run, plain, say
from chordnet.training.tunes import Tunes, started

MODELS: dict[str, Settings] = {
    "Tree, untied": {"kind": "tree", "tied": False},
    "Tree, tied": {"kind": "tree", "tied": True},
    "HMM that knows the bar": {"kind": "hmm", "knows_bar": True},
    "HMM": {"kind": "hmm"},
}


def main(run: Run) -> dict[str, Any]:
    config = run.config
    tunes = Tunes.select(config.data, config.seed)
    pool = (tunes.train + tunes.validation)[: config.data.tunes]
    excerpts = [tunes.excerpts_of(tune)[0] for tune in pool]
    # As in the paper, the vocabulary is that of the whole corpus, so that every fold scores the same events.
    vocabulary, groups = tunes.vocabulary(excerpts), duplicate_groups(pool)
    shared = {name: config.model[name] for name in ("prior", "emission_prior")}
    run.begin()
    results = {}
    for name, fixed in MODELS.items():

        def build(settings: Settings, rows: Encoded, fixed: Settings = fixed) -> ProgressionModel:
            smoothing = {key: settings[key] for key in ("lam", "rho")} | {"learn_lam": False, "learn_rho": False}
            sizes = {key: value for key, value in settings.items() if key not in smoothing}
            sizes |= {"substitution": plain(config.model.substitution) | smoothing}
            return started(tunes.build(fixed | shared | sizes, vocabulary), rows)

        say(f"cross-validating: {name}")
        axes = {
            key: values for key, values in plain(config.grid).items() if fixed["kind"] == "tree" or key != "tree_states"
        }
        grid = [dict(zip(axes, values)) for values in product(*axes.values())]
        results[name] = double_cross_validate(
            build, grid, vocabulary.encode(excerpts), groups, **config.folds, seed=config.seed
        )
    table = [
        {
            "model": name,
            "infill_nll": float(result.infill_nll.mean()),
            "standard_error": standard_error(result.infill_nll),
            "minus_hmm": float((result.infill_nll - results["HMM"].infill_nll).mean()),
            "paired_standard_error": standard_error(result.infill_nll - results["HMM"].infill_nll),
            "usual_choice": Counter(" ".join(f"{k}={v}" for k, v in s.items()) for s in result.chosen).most_common(1)[
                0
            ][0],
        }
        for name, result in results.items()
    ]
    return {"table": table, "tunes": len(pool)}
