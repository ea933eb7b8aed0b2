"""Compile the Triton kernels for cards that need not be present, and list what each asks of a card.

    python scripts/compile_kernels.py [--capability 80 90] [--chains crf jazz ...] [--json]

The kernels are the ones that the engine launches for each chain, in each semiring and direction. The exit status is 1
if any needs more shared memory than its card has.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace

os.environ.pop("TRITON_INTERPRET", None)

import torch
import triton
from triton.backends.compiler import GPUTarget

from chordnet.display import terminal
from chordnet.inference import Dense, KeyShared, StayOrSwitch
from chordnet.inference.backends.triton import launching, products, sweep
from chordnet.inference.problem import Problem
from chordnet.inference.semiring import LOG, MAX, SCALED

SHARED_BYTES = {75: 65_536, 80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448, 100: 232_448, 120: 101_376}
# Each chain's structure, the shapes of its tables, its batch and its length.
CHAINS = {
    "crf": (StayOrSwitch, [(337,)] * 3, 2, 3),
    "jazz": (KeyShared, [(128, 128), (128, 128), (128, 12, 12)], 2, 3),
    "prior": (Dense, [(85, 85)], 2, 3),
    "hmm": (Dense, [(64, 64)], 256, 3),
    "chroma": (Dense, [(24, 24)], 1, 300),
    "dense337": (Dense, [(337, 337)], 2, 3),
}


class AbsentCard:
    """Stands in for Triton's driver, which is asked only what to compile for."""

    def __init__(self, capability: int) -> None:
        self.capability = capability

    def get_current_device(self) -> int:
        return self.capability

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.capability, 32)


def problems(name: str) -> Iterator[Problem]:
    structure, shapes, batch, time = CHAINS[name]
    transitions = structure(*(torch.zeros(1, 1, *shape) for shape in shapes))
    emission = torch.zeros(batch, time, transitions.states)
    plain = Problem(emission[:1, 0], transitions, emission, SCALED, torch.float32, torch.full((batch,), time - 1))
    counting = replace(plain, wants_flows=True, wants_counts=True, weights=torch.ones(batch))
    backwards = replace(counting, sources=emission).reversed()
    for problem in (counting, backwards, replace(plain, uniforms=torch.zeros(batch, 1, time))):
        yield problem
        yield problem.part(torch.arange(batch), LOG, torch.float64)
    yield replace(plain, ring=MAX)


def tree_products() -> None:
    """The shapes of the default tree: a join, a join along each spine, and a mix."""
    for rows, terms, columns in [(64, 64, 64), (1, 64, 64), (64, 64, 1), (2, 2, 4096)]:
        products.log_matmul(torch.zeros(rows, terms).double(), torch.zeros(terms, columns).double(), single=True)


def resources(compiled) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, stack = (int(re.search(rf"{field}:(\d+)", usage)[1]) for field in ("REG", "STACK"))
    return {"registers": registers, "spilled_bytes": stack, "shared_bytes": compiled.metadata.shared}


def built(name: str, capability: int) -> list[dict]:
    rows = {}

    def compile_only(kernel, grid, arguments, layout) -> None:
        compiled = kernel.warmup(*arguments, layout, grid=grid, **launching.options(layout))
        ring = getattr(layout, "ring", "log")
        described = {"card": capability, "chain": name, "kernel": kernel.__name__, "ring": ring, "warps": layout.warps}
        if compiled.hash not in rows:
            rows[compiled.hash] = described | resources(compiled)

    triton.runtime.driver.set_active(AbsentCard(capability))
    launching.run = compile_only
    if name == "tree":
        tree_products()
    else:
        for problem in problems(name):
            sweep.solve(replace(problem, wants_counts=False))
    return list(rows.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--capability", type=int, nargs="+", choices=SHARED_BYTES, default=[80, 90])
    parser.add_argument("--chains", nargs="+", choices=[*CHAINS, "tree"], default=[*CHAINS, "tree"])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [row for job in itertools.product(options.chains, options.capability) for row in built(*job)]
    print(json.dumps(rows) if options.json else terminal.table(rows))
    return any(row["shared_bytes"] > SHARED_BYTES[row["card"]] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
