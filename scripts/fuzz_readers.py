"""Fuzz each reader, guided by coverage. Any input must give a result or one clear line, and quickly.

    python scripts/fuzz_readers.py WORK [READER ...] [--seconds 600]

The seeds are the tests' cases, and those cases in each format that we write. A mutant that takes a new branch, as
sys.monitoring reports, is mutated in its turn. What was read is also written, in some format. The smallest input
for each distinct fault is kept in WORK/faults, and a later run goes on from WORK/corpus.
"""

import argparse
import hashlib
import json
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path
from types import CodeType

import chordnet
from chordnet import reading, writing
from chordnet.errors import ChordnetError
from chordnet.formats import audio

PACKAGE = str(Path(chordnet.__file__).parent)
CASES = Path(__file__).parent.parent / "tests" / "cases"
PATIENCE = 5  # CPU seconds for one input. Seeds get longer, as they may be the first to need a kernel compiled.
MEMORY = 8 << 30
LONGEST = 200_000  # Bytes.
LONGEST_KEPT = 20_000
MOST_BEATS_WRITTEN = 3000  # A few repeat signs can make 20,000 bars, which rightly take longer to write.

# The name that each reader's input is given, and the endings of the cases that seed it.
READERS = {
    "text": ("input.txt", ".txt"),
    "chordpro": ("input.cho", ".cho"),
    "ireal": ("input.irealb", ".irealb"),
    "abc": ("input.abc", ".abc"),
    "musicxml": ("input.musicxml", ".musicxml .mxl"),
    "json": ("input.json", ".json"),
    "midi": ("input.mid", ".mid"),
    "labels": ("input.lab", ".lab .csv"),
    "jams": ("input.jams", ".jams"),
    "humdrum": ("input.jazz", ""),
    "billboard": ("salami_chords.txt", ""),
    "benchmark": ("input.jsonl", ""),
    "audio": ("input.mp3", ".mp3 .ogg .webm .mp4"),
}
HEARD = {
    "title": "A",
    "key": "C major",
    "metre": "4/4",
    "tempo": 120,
    "tuning": 440,
    "segments": [{"start": 0, "end": 2, "chord": "C:maj", "confidence": 0.5}, {"start": 2, "end": 4, "chord": "G:7"}],
    "beats": [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5],
    "downbeats": [0, 2],
    "songs": [{"title": "A 1", "key": "C major", "metre": "4/4", "start": 0, "end": 4}],
}
OTHER_SEEDS = {
    "json": json.dumps(HEARD),
    "ireal": "irealbook://A=B C=Medium Swing=C=n={*AT44C^7 |A-7 (Eb7)|N1D-7 G7 }N2D-7/G x |QY[*BS<D.C. al Coda>r| |n Z",
    "humdrum": "!!!OTL: A\n**jazz\n*>[A,A,B]\n*>A\n*M4/4\n*C:\n2C:maj7\n2A:min7(E-7)\n=\n*>B\n2.D:min7/G\n4r\n==\n*-\n",
    "billboard": "# title: A\n# artist: B\n# metre: 4/4\n# tonic: C\n\n0.0\tsilence\n"
    "1.5\tA, verse, | C:maj . G:7/3 . | (3/4) A:min | N | &pause | * | x2, (voice)\n# tonic: D\n9.0\t| D:maj | ->\n",
    "benchmark": json.dumps({"tune": "A", "split": "test", "mode": "major", "slots": ["C:maj7", "G:7", "N", "N"]}),
}
WRITTEN = ".txt .chart .cho .irealb .abc .musicxml .json .mid .lab .jams".split()
ODD_NUMBERS = b"0 -1 1 3 7 13 64 128 999 65536 999999999 1e308 1e-308 0.0001 1/0 0/0 NaN Infinity".split()
ODD_VALUES = [b"null", b"[]", b"{}", b'""', b"true", b"9" * 5000, b"\0", b"\xff", *(c.encode() for c in "²٣İß\u2028")]
TOKEN = re.compile(rb"[A-Za-z_]+|[0-9]+(?:\.[0-9]+)?|.", re.DOTALL)


class TooSlow(BaseException):
    pass


class Coverage:
    """Counts the lines and branches that have been reached. Each reports once, and then costs nothing."""

    def __init__(self) -> None:
        self.reached = 0
        monitoring = sys.monitoring
        events = (monitoring.events.LINE, monitoring.events.BRANCH_LEFT, monitoring.events.BRANCH_RIGHT)
        monitoring.use_tool_id(monitoring.COVERAGE_ID, "fuzz")
        for event in events:
            monitoring.register_callback(monitoring.COVERAGE_ID, event, self.reach)
        monitoring.set_events(monitoring.COVERAGE_ID, sum(events))

    def reach(self, code: CodeType, *_: int) -> object:
        self.reached += code.co_filename.startswith(PACKAGE)
        return sys.monitoring.DISABLE

    def restart(self) -> None:
        self.reached = 0
        sys.monitoring.restart_events()


def seeds_of(reader: str) -> list[bytes]:
    endings = READERS[reader][1].split()
    seeds = [OTHER_SEEDS[reader].encode()] if reader in OTHER_SEEDS else []
    for case in sorted(CASES.iterdir()):
        if case.suffix in endings:
            seeds.append(case.read_bytes())
        elif endings and endings[0] in WRITTEN:
            try:
                content = writing.content([chordnet.read(case)], endings[0], writing.Options())
            except ChordnetError:
                continue
            seeds.append(content.encode() if isinstance(content, str) else content)
    return [seed for seed in seeds if len(seed) <= LONGEST]


def words_of_the_readers() -> list[bytes]:
    """Return the words in the source's strings, which are what the readers compare their input with."""
    sources = [*Path(PACKAGE, "formats").rglob("*.py"), *Path(PACKAGE, "theory").glob("*.py")]
    strings = [found for source in sources for found in re.findall(rb'"([^"\n]{1,60})"', source.read_bytes())]
    return sorted({*strings, *(word for string in strings for word in re.findall(rb"[\w-]+", string))})


def mutated(content: bytes, other: bytes, words: list[bytes], rng: random.Random) -> bytes:
    """Change a few bytes, tokens or lines, or take them from another input."""
    split = rng.choice([TOKEN.findall, TOKEN.findall, lambda text: text.splitlines(keepends=True)])
    pieces = split(content) or [b""]
    borrowed = split(other) or [b""]
    at = rng.randrange(len(pieces))
    span = slice(at, at + rng.choice([1, 1, 2, 5]))
    match rng.randrange(9):
        case 0:
            del pieces[span]
        case 1 | 2:
            start = rng.randrange(len(borrowed))
            pieces[at : at + rng.randrange(2)] = borrowed[start : start + rng.choice([1, 3, 8])]
        case 3:
            pieces[at : at + rng.randrange(2)] = [rng.choice(words)]
        case 4 if numbers := [place for place, piece in enumerate(pieces) if piece[:1].isdigit()]:
            pieces[rng.choice(numbers)] = rng.choice(ODD_NUMBERS + ODD_VALUES)
        case 5:
            pieces[span] *= 20_000 if rng.random() < 0.01 else rng.choice([2, 2, 3, 40])
        case 6:
            pieces[at] = rng.choice(ODD_VALUES)
        case 7:  # Patterns that ignore case match these, but tables in lower case do not have them.
            for letter, look_alike in zip("iIsK", "ıİſ\u212a"):
                pieces[at] = pieces[at].replace(letter.encode(), look_alike.encode())
        case _:
            place = rng.randrange(len(content) + 1)
            return content[:place] + rng.randbytes(1) + content[place + 1 :]
    return b"".join(pieces)[:LONGEST]


def use(reader: str, path: Path, ending: str) -> None:
    if reader == "audio":
        audio.read(path, 8000)
        return
    _, sheet = reading.read_sheets(path).sheets[0]
    if sum(beats for _, beats in sheet.chords) <= MOST_BEATS_WRITTEN:
        writing.content([sheet], ending, writing.Options())


def use_within(seconds: float, reader: str, path: Path, ending: str) -> None:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        use(reader, path, ending)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def fault_in(reader: str, path: Path, ending: str, patience: float) -> tuple[str, str] | None:
    """Return the name and the traceback of whatever goes wrong with an input."""
    try:
        use_within(patience, reader, path, ending)
    except ChordnetError as error:
        if len(str(error)) > 1000:
            return f"LongMessage-{re.sub(r'[^a-z]+', '_', str(error).removeprefix(str(path)))[:12]}", str(error)[:2000]
    except (Exception, TooSlow) as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(PACKAGE)]
        name = type(error).__name__ + "".join(f"-{Path(frame.filename).stem}-{frame.name}" for frame in ours[-1:])
        return name, f"written as {ending}\n{traceback.format_exc(limit=-14)[-4000:]}"
    return None


def fuzz(reader: str, work: Path, seconds: float, coverage: Coverage) -> int:
    rng = random.Random()
    kept = work / "corpus" / reader
    kept.mkdir(parents=True, exist_ok=True)
    path = work / READERS[reader][0]
    waiting = seeds_of(reader) + [file.read_bytes() for file in kept.iterdir()]
    corpus = list(waiting)
    words = words_of_the_readers()
    faults: dict[str, int] = {}
    runs = 0
    coverage.restart()
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        content = waiting.pop() if waiting else rng.choice(corpus)
        for _ in range(0 if waiting else rng.choice([1, 1, 2, 3, 6])):
            content = mutated(content, rng.choice(corpus), words, rng)
        path.write_bytes(content)
        before = coverage.reached
        fault = fault_in(reader, path, rng.choice(WRITTEN), 20 * PATIENCE if waiting else PATIENCE)
        runs += 1
        if fault and len(content) < faults.get(fault[0], LONGEST + 1):
            faults[fault[0]] = len(content)
            folder = work / "faults" / f"{reader}-{fault[0]}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / path.name).write_bytes(content)
            (folder / "traceback").write_text(fault[1], errors="replace")
        elif not fault and not waiting and coverage.reached > before and len(content) <= LONGEST_KEPT:
            corpus.append(content)
            (kept / hashlib.sha256(content).hexdigest()[:16]).write_bytes(content)
    print(f"{reader}: {runs} inputs, {coverage.reached} lines and branches, {len(faults)} faults", flush=True)
    return len(faults)


def give_up(*_: object) -> None:
    raise TooSlow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("readers", nargs="*", choices=READERS)
    parser.add_argument("--seconds", type=float, default=600, help="of the processor, for each reader")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    coverage = Coverage()
    faults = [fuzz(reader, options.work, options.seconds, coverage) for reader in options.readers or READERS]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
