"""The time and peak memory of recognize from a cold start: on a song, on a batch of 180, and on the chart of an hour.

python scripts/check_memory.py SONG
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from chordnet.display import terminal
from chordnet.formats import audio

RATE = 22_050
SONGS = 180
PEAK = "import atexit; atexit.register(lambda: open('peak', 'w').write(open('/proc/self/status').read()))"


def measured(name: str, program: str) -> dict:
    began = time.perf_counter()
    status = os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-c", f"{PEAK}\n{program}"])
    seconds = time.perf_counter() - began
    if status:
        sys.exit(f"{name} failed")
    kilobytes = int(Path("peak").read_text().split("VmHWM:")[1].split()[0])
    return {"job": name, "seconds": seconds, "peak_MB": kilobytes // 1024}


def recognizing(*arguments: str) -> str:
    command = ["recognize", *arguments, "-o", "out", "--overwrite"]
    return f"from chordnet.cli import main; raise SystemExit(main({command}))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("song", type=Path)
    sound = audio.read(parser.parse_args().song, RATE)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("batch").mkdir()
        for number, seconds in enumerate(np.linspace(120, 240, SONGS)):
            Path(f"batch/{number}.wav").write_bytes(audio.wav(np.resize(sound, int(seconds * RATE)), RATE))
        Path("hour.wav").write_bytes(audio.wav(np.resize(sound, 3600 * RATE), RATE))
        jobs = {
            "import torch": "import torch",
            "one song": recognizing(f"batch/{SONGS // 2}.wav"),
            "the chart of an hour": recognizing("hour.wav", "--format", "chart"),
            f"{SONGS} songs": recognizing("batch"),
        }
        print(terminal.table([measured(name, program) for name, program in jobs.items()]))


if __name__ == "__main__":
    main()
