"""Run a program in a process of its own, and measure it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A small process starts each program, because a child's peak memory begins at its parent's.
_LAUNCHER = """
import os, resource, subprocess, sys
megabytes, seconds, *command = sys.argv[1:]
for limit, cap in [(resource.RLIMIT_DATA, int(megabytes) << 20), (resource.RLIMIT_CPU, int(seconds))]:
    if cap:
        resource.setrlimit(limit, (cap, cap))
child = subprocess.Popen(command)
_, status, usage = os.wait4(child.pid, 0)
print(f"\\n{os.waitstatus_to_exitcode(status)} {usage.ru_maxrss // 1024}")
"""


class Measured(NamedTuple):
    status: int
    seconds: float
    megabytes: int
    output: str
    errors: str


def python(*arguments: str, checkout: Path | None = None, megabytes: int = 0, seconds: int = 0) -> Measured:
    """``checkout`` holds another version of the package. Any ``megabytes`` and CPU ``seconds`` are caps."""
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    command = [sys.executable, "-c", _LAUNCHER, str(megabytes), str(seconds), sys.executable, *arguments]
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    status, peak = map(int, figures.split())
    return Measured(status, time.perf_counter() - began, peak, output, done.stderr)
