"""Train on more and more hours of audio, and measure the memory, the time to start, and the speed.

    python scripts/benchmark_streaming.py WORK [--hours 5 50] [--ranks 1] [OVERRIDE ...]

The recordings are a minute each and all differ, and take 100 MB an hour in WORK with their cache. Each size is run
twice: for no steps, which fills the cache, and for one epoch. Every run may have only 1,024 files open. Memory is the
peak of the largest process.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from chordnet import files
from chordnet.display import terminal
from chordnet.formats import audio, lab
from chordnet.synthesis.clips import synthetic_clip

RATE, SECONDS, SOURCES = 8000, 60, 8
QUIET = ["trainer.enable_progress_bar=false", "logger=none", "overwrite=true"]


def write_recordings(folder: Path, count: int) -> None:
    """A few clips, each at many levels."""
    missing = [number for number in range(count) if not (folder / f"{number:05}.lab").exists()]
    clips = [synthetic_clip(seed, SECONDS, RATE) for seed in range(SOURCES)] if missing else []
    for number in missing:
        sound, annotation = clips[number % SOURCES]
        files.write(folder / f"{number:05}.wav", audio.wav(sound * 0.9999**number, RATE))
        files.write(folder / f"{number:05}.lab", lab.write(annotation))


def limit_open_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def train(work: Path, overrides: list[str]) -> dict:
    command = [sys.executable, "-m", "chordnet", "train", "--data", work / "audio", "-o", work / "run", *overrides]
    environment = os.environ | {"CHORDNET_CACHE": str(work / "cache")}
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment, preexec_fn=limit_open_files)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the run failed")
    metrics = json.loads((work / "run" / "metrics.json").read_text())
    return {
        "seconds": time.perf_counter() - began,
        "peak_MB": usage.ru_maxrss // 1024,
        "majmin": metrics["majmin_frames"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--hours", type=float, nargs="+", default=[5, 50])
    parser.add_argument("--ranks", type=int, default=1)
    options = parser.parse_intermixed_args()
    ranks = ["trainer=ddp", f"trainer.devices={options.ranks}"] if options.ranks > 1 else []
    rows = []
    for hours in sorted(options.hours):
        count = round(hours * 3600 / SECONDS)
        write_recordings(options.work / "audio", count)
        overrides = ["model=crf", *QUIET, f"data.tracks={count}", "data.validation=0.05", *options.overrides]
        filling = train(options.work, [*overrides, "trainer.max_steps=0"])
        epoch = train(options.work, [*overrides, *ranks, "optimizer.epochs=1"])
        rows.append(
            {"hours": hours, "files": count, "filling_s": filling["seconds"], "filling_MB": filling["peak_MB"], **epoch}
        )
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
