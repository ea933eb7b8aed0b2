"""The tree against the HMMs, with substitution and without, on few tunes and on all, scored on the test split.

    python scripts/compare_progressions.py benchmark.jsonl WORK

With 52 tunes each figure is a mean over three draws of the tunes. Differences are paired by test tune.
"""

import argparse
from itertools import product
from pathlib import Path

import torch

import chordnet
from chordnet.corpora.reading import read_corpus
from chordnet.display import terminal
from chordnet.evaluation import infill
from chordnet.training import launch

SIZES = {"52": (["data.tunes=52", "model.states=32"], range(3)), "all": ([], range(1))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    test, scores, rows = read_corpus(options.benchmark).split("test"), {}, []
    for size, name, smoothed in product(SIZES, ["bar_hmm", "hmm", "tree"], [True, False]):
        runs = []
        for seed in SIZES[size][1]:
            folder = options.work / f"{size}-{name}-{smoothed}-{seed}"
            if not (folder / "metrics.json").exists():
                overrides = [f"model={name}", f"model.substitution.enabled={smoothed}", f"seed={seed}", *SIZES[size][0]]
                launch.train(
                    [*overrides, "resume=true", "trainer.enable_progress_bar=false"], options.benchmark, folder
                )
            model = chordnet.load(folder)
            runs.append(infill.score(model, infill.last_slots(model, test)).infill_nll)
        own = scores[size, name, smoothed] = torch.stack(runs).mean(0)
        row = {"tunes": size, "model": name, "substitution": str(smoothed), "infill_nll": float(own.mean())}
        for label, other in {
            "bar_hmm": scores[size, "bar_hmm", smoothed],
            "substituting": scores[size, name, True],
        }.items():
            row |= {f"minus_{label}": float((own - other).mean()), f"error_{label}": infill.standard_error(own - other)}
        rows.append(row)
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
