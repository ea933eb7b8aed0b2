"""The default recogniser's majmin score on labelled audio that is out of tune, quiet, compressed or out of phase.

python scripts/check_robustness.py SET...

It takes the first twenty recordings of each.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import chordnet
from chordnet.corpora import recordings
from chordnet.display import terminal
from chordnet.evaluation import chords
from chordnet.formats import audio
from chordnet.theory.annotation import Annotation

RATE = 44_100
CENTS = (-60, -55, -50, -45, -40, -20, 0, 20, 40, 45, 50, 55, 60)


def from_file(content: bytes) -> Annotation:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        return chordnet.recognize(file.name)


def detuned(sound: np.ndarray, cents: float) -> Annotation:
    """Play the sound at another speed, and put the times back."""
    speed = 2 ** (cents / 1200)
    annotation = chordnet.recognize(sound, sample_rate=round(RATE * speed))
    return Annotation(
        tuple(segment._replace(start=segment.start * speed, end=segment.end * speed) for segment in annotation)
    )


CHANGES = {
    **{f"{cents:+} cents": partial(detuned, cents=cents) for cents in CENTS},
    "40 dB quieter, in 16 bits": lambda sound: from_file(audio.wav(sound / 100, RATE)),
    "96 kbit/s MP3": lambda sound: from_file(audio.encode(sound, RATE, "mp3", "libmp3lame", 96_000)),
    "opposite phase": lambda sound: chordnet.recognize(np.stack([sound, -sound]), sample_rate=RATE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, nargs="+")
    warnings.simplefilter("ignore")  # Each quarter tone would be remarked on.
    rows = [{"audio": name} for name in CHANGES]
    for folder in parser.parse_args().sets:
        sounds = [(recording, audio.read(recording.path, RATE)) for recording in recordings.find(folder)[0][:20]]
        for row, change in zip(rows, CHANGES.values()):
            pairs = {recording.name: (recording.annotation, change(sound)) for recording, sound in sounds}
            row[folder.name] = 100 * chords.summarise(pairs)["majmin"]
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
