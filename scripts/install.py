"""Run ``pip install`` with these arguments, and show one line of progress. All that pip says goes to a log."""

import re
import subprocess
import sys
import time
from pathlib import Path

LOG = Path(sys.prefix, "install.log")
SECONDS_BETWEEN_LINES = 20  # Where there is no terminal to redraw one.


def stage_of(log: str) -> str:
    if installing := re.search(r"Installing collected packages: (.*)", log):
        return f"unpacking {installing[1].count(',') + 1} packages"
    fetched = re.findall(r"(?m)^\s*(?:Downloading|Using cached|Processing) (?:\S*/)?([\w.]+)-\S+\.whl(?: |$)", log)
    if fetched:
        progress = re.search(r"Progress (\d+) of ([1-9]\d*)\s*\Z", log)
        share = f", {int(progress[1]) / int(progress[2]):.0%}" if progress else ""
        return f"fetching package {len(fetched)}, {fetched[-1]}{share}"
    return "working out what is needed"


def main() -> int:
    command = [sys.executable, "-u", "-m", "pip", "install", "--progress-bar", "raw", *sys.argv[1:]]
    is_terminal = sys.stderr.isatty()
    started = time.monotonic()
    with LOG.open("w") as log, subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT) as pip:
        while pip.returncode is None:
            try:
                pip.wait(0.5 if is_terminal else SECONDS_BETWEEN_LINES)
            except subprocess.TimeoutExpired:
                line = f"  {time.monotonic() - started:3.0f} s  {stage_of(LOG.read_text(errors='replace'))}"
                print(f"\r\033[K{line}" if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
    if is_terminal:
        print("\r\033[K", end="", file=sys.stderr)
    if pip.returncode:
        last_lines = LOG.read_text(errors="replace").splitlines()[-15:]
        print(*last_lines, f"The install failed. All that pip said is in {LOG}", sep="\n", file=sys.stderr)
    return pip.returncode


if __name__ == "__main__":
    sys.exit(main())
