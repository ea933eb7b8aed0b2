"""The tree's E-step against pyAgrum's junction tree, on the last 16 bars of a benchmark's training tunes.

    pip install '.[peers]'
    python scripts/benchmark_tree.py benchmark.jsonl [--threads 1]

pyAgrum builds its junction tree once and has only its evidence changed. It is asked for every node's marginal
alone, which is less than an E-step needs, and is timed on a sample of the tunes, as it takes each one separately.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pyagrum
import torch

from chordnet.display import terminal
from chordnet.inference import tree
from chordnet.models import em
from chordnet.models.metrical_tree import MetricalTree
from chordnet.models.vocabulary import Vocabulary
from chordnet.reading import read_corpus
from chordnet.theory.chord import FAMILY_CHORDS


def network(tables: tree.Tree) -> pyagrum.BayesNet:
    graph, levels = pyagrum.BayesNet(), tables.shape.levels

    def add(name: str, log_table: torch.Tensor, *parents: str) -> None:
        graph.add(name, log_table.shape[-1])
        for parent in reversed(parents):
            graph.addArc(parent, name)
        graph.cpt(name)[:] = log_table.double().exp().numpy()

    add("z0", tables.log_branch[0, 0])
    for node in range(1, sum(tables.shape.widths)):
        add(f"z{node}", tables.log_branch[tables.branch_of[node]], f"z{(node - 1) // 2}")
    add("h0", tables.log_transition[-1, :, 0], f"z{levels[-1][0]}")
    for slot, leaf in list(enumerate(levels[-1]))[1:]:
        add(f"h{slot}", tables.log_transition[tables.transition_of[slot]], f"z{leaf}", f"h{slot - 1}")
    return graph


@torch.no_grad()
def peer_seconds(model: MetricalTree, rows, threads: int) -> float:
    tables, evidence = model.tree(32), model.evidence(rows).expanded()
    graph = network(tables)
    engine, times = pyagrum.LazyPropagation(graph), []
    engine.setNumberOfThreads(threads)
    for row, ours in zip(evidence, tree.marginals(tables, evidence).chain):
        began = time.perf_counter()
        engine.updateEvidence({f"h{slot}": weights for slot, weights in enumerate(row.exp().tolist())})
        posteriors = {name: engine.posterior(name) for name in graph.names()}
        times.append(time.perf_counter() - began)
        assert np.allclose([posteriors[f"h{slot}"].toarray() for slot in range(32)], ours, atol=1e-4), (
            "the answers differ"
        )
    return float(np.median(times[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    vocabulary, table = Vocabulary(FAMILY_CHORDS), []
    rows = vocabulary.encode([tune.slots[-32:] for tune in read_corpus(options.benchmark).split("train")])
    for tree_states, states in [(4, 16), (8, 32), (2, 64)]:
        model = MetricalTree(tree_states, states, vocabulary=vocabulary)
        model.start_from(rows.frequencies())
        times = []
        for _ in range(5):
            began = time.perf_counter()
            counts = em.expectation([model], [rows])[1]
            times.append((time.perf_counter() - began) / len(rows))
            em.maximisation([model], counts)
        ours, theirs = 1000 * float(np.median(times)), 1000 * peer_seconds(model, rows[:12], options.threads)
        table.append(
            {"states": f"{tree_states} x {states}", "ms_a_tune": ours, "pyagrum_ms": theirs, "ratio": theirs / ours}
        )
    print(terminal.table(table))


if __name__ == "__main__":
    main()
