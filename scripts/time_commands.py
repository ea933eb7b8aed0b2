"""Time every command from a cold start, and its Python call once warm, on inputs of three sizes.

    python scripts/time_commands.py [--seed 0] [--against CHECKOUT]

The inputs are made afresh from the seed. Times are wall seconds, and memory is the command's peak. With --against,
the version in another checkout is timed too, turn about. Link its conf/ into its chordnet/ first.
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import measured
import numpy as np

import chordnet
from chordnet.display import terminal
from chordnet.formats import audio
from chordnet.synthesis.clips import synthetic_clip


class Size(NamedTuple):
    bars: int
    seconds: int
    tunes: int  # To train on. A tenth as many are evaluated.


SIZES = {"small": Size(8, 10, 24), "usual": Size(32, 180, 96), "ten times": Size(320, 1800, 960)}
JOBS = {
    "sample --bars {bars} -o out.mid": "write(sample(bars={bars}), 'out.mid')",
    "sample -n {tunes}": "sample(n={tunes})",
    "fill gaps.txt": "fill('gaps.txt')",
    "score tune.txt": "score('tune.txt')",
    "substitutes tune.txt": "substitutes('tune.txt')",
    "substitutes tune.txt --amount 0.3": "reharmonize('tune.txt')",
    "harmonize melody.abc": "harmonize('melody.abc')",
    "convert tune.musicxml -o out.abc": "write(read('tune.musicxml'), 'out.abc')",
    "convert tune.musicxml -o out.pdf": "write(read('tune.musicxml'), 'out.pdf')",
    "convert tune.txt -o out.wav": "write(read('tune.txt'), 'out.wav')",
    "recognize song.mp3": "recognize('song.mp3')",
    "recognize song.mp3 --format html -o page --overwrite": None,
    "recognize song.mp3 --model stacked": "recognize('song.mp3', 'stacked')",
    "recognize tune.mid": "recognize('tune.mid')",
    "evaluate --model jazz --data some.txt": None,
    "train --data tunes.txt optimizer.epochs=5": None,
}
WARM = """
import timeit
from chordnet import *
first = timeit.timeit(lambda: {call}, number=1)
print(min(timeit.repeat(lambda: {call}, number=1, repeat=1 if first > 3 else 3)))
"""


def make_inputs(size: Size, seed: int) -> None:
    (tune,) = chordnet.sample(bars=size.bars, key="Eb", seed=seed)
    chordnet.write(tune.progression, "tune.txt")
    chordnet.write(tune, "tune.mid")
    chart = Path("tune.txt").read_text()
    Path("gaps.txt").write_text(chart.replace("| Fm7 ", "| F? ").replace("| Bb7 ", "| ? ") + "| ? |")
    phrase = "EFGA B2G2 | A2c2 B4 | FGAc B2D2 | E8 |\n"
    Path("melody.abc").write_text("X:1\nL:1/8\nK:Eb\n" + phrase * (size.bars // 4))
    chordnet.write(chordnet.harmonize("melody.abc")[0], "tune.musicxml")
    tunes = [sheet.progression for sheet in chordnet.sample(n=size.tunes, seed=seed)]
    chordnet.write(tunes, "tunes.txt")
    chordnet.write(tunes[::10], "some.txt")
    sound = np.resize(synthetic_clip(seed, 10, 32_000)[0], size.seconds * 32_000)
    Path("song.mp3").write_bytes(audio.encode(sound, 32_000, "mp3", "libmp3lame", 96_000))


def timed(command: str, call: str | None, checkout: Path | None = None) -> dict:
    """Another version may lack the command, and then has no figures."""
    cold = measured.python("-m", "chordnet", *command.split(), checkout=checkout)
    if cold.status and checkout is None:
        sys.exit(f"{command} failed: {cold.errors}")
    if cold.status:
        return dict.fromkeys(["cold", "warm", "MB"])
    warm = call and float(measured.python("-c", WARM.format(call=call), checkout=checkout).output)
    return {"cold": cold.seconds, "warm": warm, "MB": cold.megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--against", type=lambda name: Path(name).resolve(), metavar="CHECKOUT")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for arguments in (["-c", "import torch"], ["-c", "import lightning"], ["-m", "chordnet", "--help"]):
        start = measured.python(*arguments)
        print(f"{arguments[-1]}: {start.seconds:.2f} s, {start.megabytes} MB")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, size in SIZES.items():
            make_inputs(size, options.seed)
            rows = []
            for command, call in JOBS.items():
                job = (command.format(**size._asdict()), call and call.format(**size._asdict()))
                other = timed(*job, options.against) if options.against else {}
                rows.append({name: job[0], **timed(*job), **{f"its {key}": value for key, value in other.items()}})
            print(f"\n{terminal.table(rows)}", flush=True)


if __name__ == "__main__":
    main()
