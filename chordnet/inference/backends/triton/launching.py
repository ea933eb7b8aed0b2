"""The one place where kernels are launched. Replacing ``run`` counts the launches, or compiles them without a card."""

from typing import Any

import numpy as np
import torch

from chordnet.inference.backends.triton.layout import INTERPRETED

_REGISTERS = 65_536  # Of one multiprocessor.


def options(layout: Any) -> dict[str, int]:
    """Left to itself, the assembler spills a few registers to fit more programs on a processor."""
    limits = {} if torch.version.hip else {"maxnreg": min(255, _REGISTERS // (32 * layout.warps))}
    return {"num_warps": layout.warps, "num_stages": 1, **limits}


def run(kernel: Any, grid: tuple[int, ...], arguments: tuple[Any, ...], layout: Any) -> None:
    if not INTERPRETED:
        kernel[grid](*arguments, layout, **options(layout))
        return
    with np.errstate(all="ignore"):  # The interpreter is NumPy, which would remark on every log(0).
        kernel[grid](*arguments, layout)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, layout: Any) -> None:
    run(kernel, grid, arguments, layout)
