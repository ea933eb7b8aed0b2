"""What the Triton backend promises besides the contract: few launches, one stop, a check of itself, and compiling."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from chains import KINDS, random_case
from torch.testing import assert_close

from chordnet.errors import ChordnetWarning
from chordnet.inference import Dense, StayOrSwitch, chain, tree

pytest.importorskip("triton")

from device_costs import costs_of

from chordnet.inference.backends import triton as triton_backend
from chordnet.inference.backends.triton import checking, kernels, launching

pytestmark = pytest.mark.parametrize("backend", ["triton"], indirect=True)
FUNCTIONS = [chain.log_likelihood, chain.marginals, chain.expected_counts, chain.viterbi, chain.sample]


@pytest.fixture
def launches(monkeypatch):
    """The number of programs in each launch."""
    programs, run = [], launching.run

    def recorded(kernel, grid, *rest):
        programs.append(grid[0])
        run(kernel, grid, *rest)

    monkeypatch.setattr(launching, "run", recorded)
    return programs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spread", [1, 100])
def test_launches_do_not_grow_with_the_length_and_a_call_stops_once(backend, kind, spread):
    """With the wider spread, the rows underflow and are done again."""
    cases = [random_case(kind, 0, 4, time, batch=2, spread=spread, dtype=torch.float32) for time in (4, 9)]
    for function in FUNCTIONS:
        short, long = (
            costs_of(partial(function, *case.chain, torch.tensor([4 + 5 * n, 3])), case.leaves)
            for n, case in enumerate(cases)
        )
        assert short.launches == long.launches >= 1 and short.stops == long.stops <= 1
        assert long.operations <= short.operations + 2  # A card's libraries may split a larger sum in two.


def test_one_long_sequence_is_spread_over_many_programs(backend, launches, monkeypatch):
    monkeypatch.setattr("chordnet.inference.backends.triton.sweep.INTERPRETED", False)
    monkeypatch.setattr(launching, "run", lambda kernel, grid, *_: launches.append(grid[0]))
    monkeypatch.setattr(triton_backend, "supports", lambda problem: True)
    by_length = {}
    for time in (6000, 100_000):
        launches.clear()
        chain.viterbi(torch.zeros(64), torch.zeros(64, 64), torch.zeros(1, time, 64))
        by_length[time] = list(launches)
    assert len(by_length[6000]) == len(by_length[100_000])
    assert max(by_length[6000]) > 1000


@pytest.mark.parametrize("function", [tree.log_likelihood, tree.expected_counts, tree.marginals, tree.viterbi])
def test_the_tree_never_stops_and_its_products_do_not_grow_with_the_batch(backend, function):
    tables = [torch.randn(1, 1, 1), 100 * torch.randn(1, 1, 2, 2)]
    model = tree.Tree(tree.Shape((2, 2)), tables[0], np.zeros(7, int), tables[1], np.zeros(4, int))
    few, more = (costs_of(partial(function, model, 100 * torch.randn(rows, 4, 2)), tables) for rows in (1, 3))
    assert few.launches == more.launches and few.stops == more.stops == 0


@pytest.fixture
def unchecked(monkeypatch):
    """As a new process has it."""
    monkeypatch.setattr(checking, "_passed", set())
    monkeypatch.setattr(triton_backend, "_failed", set())


def test_a_kernel_is_checked_once(backend, unchecked, launches):
    arguments = random_case(StayOrSwitch, 0, 5, 3).arguments
    for expected in (2, 3, 4):
        chain.log_likelihood(*arguments)
        assert len(launches) == expected


@pytest.mark.parametrize("fault", ["wrong", "does not compile"])
@pytest.mark.parametrize("kernel", ["filter_kernel", "smooth_kernel", "trace_kernel"])
def test_a_faulty_kernel_gives_way_to_torch_with_one_remark(backend, unchecked, monkeypatch, fault, kernel):
    run = launching.run

    def faulty(launched, grid, arguments, layout):
        if launched is getattr(kernels, kernel):
            if fault != "wrong":
                raise RuntimeError("Failed to find C compiler.")
            arguments = [
                tuple(table.flip(-1) for table in given) if isinstance(given, tuple) else given for given in arguments
            ]
        run(launched, grid, arguments, layout)

    def answers():
        return chain.marginals(*arguments), chain.viterbi(*arguments), chain.entropy(*arguments)

    monkeypatch.setattr(launching, "run", faulty)
    arguments = random_case(Dense, 0, 5, 4).arguments
    with pytest.warns(ChordnetWarning, match="Triton kernels cannot be used") as remarks:
        found = answers()
    assert len(remarks) == 1
    with chain.using("loop"):
        assert_close(found, answers())


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_within_shared_memory_and_spills_nothing_at_the_shipped_sizes(backend, capability):
    if torch.cuda.is_available():
        pytest.skip("the other tests compile for the card that is here")
    script = Path(__file__).parents[2] / "scripts" / "compile_kernels.py"
    command = [sys.executable, script, "--json", "--capability", str(capability)]
    built = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert {row["kernel"] for row in built} == {"filter_kernel", "smooth_kernel", "trace_kernel", "log_matmul_kernel"}
    assert max(row["shared_bytes"] for row in built) <= 65_536
    assert not [row for row in built if row["chain"] in ("crf", "jazz") and row["spilled_bytes"]]
