"""Time every command from a cold start, and its Python call once warm, on a small input and a large one.

    python scripts/time_commands.py [--seed 0]

The inputs are made afresh from the seed: 8 and 320 bars, and 10 seconds and 30 minutes of MP3. Times are wall
seconds, and memory is the command's peak.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import chordnet
from chordnet.display import terminal
from chordnet.evaluation import infill
from chordnet.formats import audio
from chordnet.formats.text.writing import chart
from chordnet.reading import read_corpus
from chordnet.synthesis.clips import synthetic_clip

# A small process of its own starts each command, because a child's peak memory begins at its parent's.
LAUNCHER = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss); sys.exit(bool(status))"
)


def cold(*arguments: str) -> dict:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", LAUNCHER, sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{arguments} failed: {done.stderr}")
    return {"cold_s": time.perf_counter() - began, "peak_MB": int(done.stdout) // 1024}


def jobs(bars: int, seconds: int, seed: int) -> dict:
    (tune,) = chordnet.sample(bars=bars, key="Eb", seed=seed)
    for suffix in ("txt", "mid"):
        chordnet.write(tune, f"tune.{suffix}")
    Path("melody.abc").write_text("X:1\nL:1/8\nK:Eb\n" + "EFGA B2G2 | A2c2 B4 | FGAc B2D2 | E8 |\n" * (bars // 4))
    chordnet.write(chordnet.harmonize("melody.abc")[0], "tune.musicxml")
    chordnet.write(chordnet.sample(n=3 * bars, seed=seed), "tunes.txt")
    Path("gaps.txt").write_text(
        chart(chordnet.read(tune)).replace("| Fm7 ", "| F? ").replace("| Bb7 ", "| ? ") + "| ? |"
    )
    sound = np.resize(synthetic_clip(seed, 10, 32_000)[0], seconds * 32_000)
    Path("song.mp3").write_bytes(audio.encode(sound, 32_000, "mp3", "libmp3lame", 96_000))
    return {
        f"sample --bars {bars} -o out.mid": lambda: chordnet.write(chordnet.sample(bars=bars), "out.mid"),
        "fill gaps.txt": lambda: chordnet.fill("gaps.txt"),
        "score tune.txt": lambda: chordnet.score("tune.txt"),
        "substitutes tune.txt": lambda: chordnet.substitutes("tune.txt"),
        "substitutes tune.txt --amount 0.3": lambda: chordnet.reharmonize("tune.txt"),
        "harmonize melody.abc": lambda: chordnet.harmonize("melody.abc"),
        "convert tune.musicxml -o out.abc": lambda: chordnet.write(chordnet.read("tune.musicxml"), "out.abc"),
        "convert tune.musicxml -o out.pdf": lambda: chordnet.write(chordnet.read("tune.musicxml"), "out.pdf"),
        "convert tune.txt -o out.wav": lambda: chordnet.write(chordnet.read("tune.txt"), "out.wav"),
        "recognize song.mp3": lambda: chordnet.recognize("song.mp3"),
        "recognize song.mp3 --model stacked": lambda: chordnet.recognize("song.mp3", "stacked"),
        "recognize tune.mid": lambda: chordnet.recognize("tune.mid"),
        "evaluate --model jazz --data tunes.txt --endings": lambda: infill.evaluate(
            chordnet.load("jazz"), read_corpus("tunes.txt"), endings_only=True
        ),
        "train --data tunes.txt optimizer.epochs=5": None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    rows = [
        {"command": "(import torch)", "size": "", **cold("-c", "import torch"), "warm_s": None},
        {"command": "--help", "size": "", **cold("-m", "chordnet", "--help")},
    ]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for size, (bars, seconds) in {"small": (8, 10), "large": (320, 1800)}.items():
            for command, call in jobs(bars, seconds, seed).items():
                if size == "large" and command.startswith("evaluate"):
                    continue  # It takes as long for each tune, and so many minutes.
                warm = call and min(timeit.repeat(call, number=1, repeat=3 if size == "small" else 1))
                rows.append(
                    {"command": command, "size": size, **cold("-m", "chordnet", *command.split()), "warm_s": warm}
                )
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
