"""The two outside programs that make training audio: FluidSynth plays MIDI, and MMA arranges charts."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pretty_midi

from chordnet.errors import ChordnetError
from chordnet.synthesis.players import Span
from chordnet.theory.chord import Chord
from chordnet.theory.pitch import pitch_name, respell
from chordnet.theory.symbols import write_quality

_GROOVES = Path("/usr/share/mma/lib")
_MMA_NAMES = {"dim": "dim3", "maj7": "M7", "maj9": "M9", "maj7add13": "M13", "6/9": "69", "madd9": "m(add9)"}
_MMA_NAMES |= {"7add13": "13", "m7add11": "m11", "madd11": "m", "sus4add9": "sus4", "7sus4": "7sus4", "7b13": "7b13"}


def _run(command: Sequence[str | Path], folder: str) -> None:
    if not shutil.which(str(command[0])):
        raise ChordnetError(f"{command[0]} is not installed; Debian's package has the same name")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600)
    if done.returncode:
        raise ChordnetError(f"{command[0]} failed: {' '.join((done.stdout + done.stderr).split())[-200:]}")


def fluidsynth(midi: pretty_midi.PrettyMIDI, soundfont: Path, seconds: float, rate: int) -> np.ndarray:
    """Return so many seconds of the MIDI, dry and in one channel."""
    if not soundfont.is_file():  # FluidSynth would quietly use its default instead.
        raise ChordnetError(f"the SoundFont {soundfont} does not exist")
    with tempfile.TemporaryDirectory() as folder:
        midi.write(f"{folder}/in.mid")
        settings = [
            "-niq",
            "-R0",
            "-C0",
            "-r",
            str(rate),
            "-o",
            "synth.dynamic-sample-loading=1",
            "-O",
            "float",
            "-T",
            "raw",
        ]
        _run(["fluidsynth", *settings, "-F", "out.raw", soundfont.absolute(), "in.mid"], folder)
        sound = np.fromfile(f"{folder}/out.raw", np.float32, 2 * int(seconds * rate))
    return np.pad(sound[::2] + sound[1::2], (0, int(seconds * rate) - len(sound) // 2))


class Groove(NamedTuple):
    library: str
    name: str


@cache
def grooves(bar: int = 4) -> list[Groove]:
    """Return MMA's grooves in 4/4 or 3/4, less the intros, fills and endings, which bring harmony of their own."""
    in_metre = []
    for path in sorted(_GROOVES.glob("*/*.mma")):
        text = path.read_text("latin1")
        if set(re.findall(r"(?im)^\s*Time\s+(\S+)", text)) in ({f"{bar}"}, {f"{bar}/4"}):
            library = path.relative_to(_GROOVES).with_suffix("").as_posix()
            names = re.findall(r"(?im)^\s*DefGroove\s+(\S+)", text)
            in_metre += [
                Groove(library, n) for n in names if not re.search("(?i)intro|end|fill|metronome|break", n + library)
            ]
    if not in_metre:
        raise ChordnetError("mma is not installed; Debian's package has the same name")
    return in_metre


def _mma_name(chord: Chord) -> str:
    if not chord:
        return "z"
    quality = write_quality(chord.degrees)
    bass = "" if chord.bass == "1" else f"/{pitch_name(respell(chord.bass_pitch, -5))}"
    return pitch_name(respell(chord.root, -5)) + _MMA_NAMES.get(quality, quality) + bass


def arrange(spans: Sequence[Span], groove: Groove, tempo: float, seed: int, bar: int = 4) -> pretty_midi.PrettyMIDI:
    """Have a band play chords that change on the beats, with so many to a bar."""
    beats = [_mma_name(span.chord) for span in spans for _ in range(round(span.end - span.start))]
    bars = [" ".join(beats[at : at + bar]) for at in range(0, len(beats), bar)]
    lines = [f"RndSeed {seed}", f"Use {groove.library}", f"Groove {groove.name}", f"Tempo {tempo}", *bars]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.mma").write_text("\n".join(lines) + "\n")
        _run(["mma", "in.mma", "-f", "out.mid"], folder)
        return pretty_midi.PrettyMIDI(f"{folder}/out.mid")
