"""Try each limit that the manual states: at it, which must work, and past it, which must get one line.

    python scripts/check_limits.py [NAME ...]

Each command has 6 GB of memory and ten minutes of the processor.
"""

import os
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import measured
import numpy as np

from chordnet.formats import audio
from chordnet.synthesis.clips import synthetic_clip

MEGABYTES = 6000
SECONDS = 600
PHRASE = "| Cmaj7 | Am7 D7 | Dm7 | G7 |\n"


def chart(bars: int) -> None:
    Path("in.txt").write_text(PHRASE * (bars // 4) + "| C6 |\n" * (bars % 4))


def gaps(bars: int) -> None:
    chart(bars)
    Path("in.txt").write_text(Path("in.txt").read_text().replace("Dm7", "?"))


def melody(bars: int) -> None:
    Path("in.abc").write_text("X:1\nL:1/4\nK:C\n" + "CEGE | FAcA | GBdB | c4 |\n" * (bars // 4) + "c4 |" * (bars % 4))


def lines(count: int) -> None:
    Path("in.txt").write_text("[C]One [G]line of chords\n" + "and one of words\n" * (count - 1))


def labels(megabytes: int) -> None:
    rows = (f"{2 * row:09}.000000 {2 * row + 2:09}.000000 {'CFG'[row % 3]}:maj\n" for row in range(megabytes * 25_000))
    Path("in.lab").write_text("".join(rows))


def archive(files: int) -> None:
    with zipfile.ZipFile("in.zip", "w") as file:
        for number in range(files):
            file.writestr(f"{number}.txt", PHRASE)


def recording(minutes: int) -> None:
    sound = np.resize(synthetic_clip(0, 60, 8000)[0], minutes * 60 * 8000)
    Path("in.wav").write_bytes(audio.wav(sound, 8000))


def nothing(_: int) -> None:
    pass


# How to make the input, its size at the limit and past it, and the command.
LIMITS: dict[str, tuple[Callable[[int], None], int, int, str]] = {
    "audio": (recording, 360, 361, "recognize in.wav"),
    "bars": (chart, 20_000, 20_001, "convert in.txt -o out.musicxml"),
    "midi": (chart, 20_000, 20_001, "convert in.txt -o out.mid"),
    "lines": (lines, 100_000, 100_001, "convert in.txt -o out.cho"),
    "sample": (nothing, 2048, 2049, "sample --bars {}"),
    "fill": (gaps, 2048, 2049, "fill in.txt"),
    "score": (chart, 2048, 2049, "score in.txt"),
    "substitutes": (chart, 2048, 2049, "substitutes in.txt"),
    "reharmonise": (chart, 2048, 2049, "substitutes in.txt --amount 0.3"),
    "harmonize": (melody, 2048, 2049, "harmonize in.abc"),
    "engraving": (melody, 1000, 1001, "convert in.abc -o out.pdf"),
    "draws": (nothing, 62_500, 62_501, "sample -n {}"),
    "file": (labels, 32, 34, "convert in.lab -o out.csv"),
    "archive": (archive, 200_000, 200_001, "convert in.zip --tune 1"),
    "states": (nothing, 4096, 4097, "train model=hmm model.states={} optimizer.epochs=1 logger=none"),
    "preview": (chart, 1796, 1801, "convert in.txt -o out.wav"),
}


def holds(name: str) -> bool:
    make, limit, beyond, command = LIMITS[name]
    runs = []
    for size in (limit, beyond):
        make(size)
        arguments = command.format(size).split()
        runs.append(measured.python("-m", "chordnet", *arguments, megabytes=MEGABYTES, seconds=SECONDS))
    at, past = runs
    print(f"{name} at {limit:,}: {at.seconds:.0f} s, {at.megabytes} MB", *[at.errors[-500:]] * bool(at.status))
    print(f"    past it, in {past.seconds:.0f} s: {past.errors.strip()[-300:]}", flush=True)
    return at.status == 0 and past.status == 1 and past.errors.count("\n") == 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        broken = [name for name in sys.argv[1:] or LIMITS if not holds(name)]
    sys.exit(f"These do not hold: {', '.join(broken)}" if broken else 0)
