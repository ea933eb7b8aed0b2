"""Score the recogniser on notes that chordnet's own synthesiser plays.

    python scripts/check_played_notes.py DATA

The first table is for sampled tunes in each style of accompaniment. The second is for POP909's validation songs,
as MIDI files that have lost their beats: 3% slower, wavering by a tenth of a second, and marked 120 a minute.
"""

import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import chordnet
from chordnet import writing
from chordnet.display import terminal
from chordnet.evaluation import chords
from chordnet.evaluation.listening import beat_f
from chordnet.formats import midi
from chordnet.recognition.free_time import in_time
from chordnet.theory.notes import DEFAULT_TEMPO, Score

STYLES = ("swing", "bossa", "comping", "ballad", "strummed", "block")
VALIDATION_SONGS = range(651, 701)


def accompaniments() -> list[dict]:
    tunes = [tune for key in ("F", "Bb", "G", "Cm") for tune in chordnet.sample(n=4, key=key, form="aaba", seed=1)]
    rows = []
    for style in STYLES:
        heard = (chordnet.recognize(writing.sound(tune, style), sample_rate=writing.RATE) for tune in tunes)
        roots = [chords.compare(writing.annotation_of(tune), ours)["root"] for tune, ours in zip(tunes, heard)]
        rows.append({"style": style, "root": float(np.mean(roots)), "worst_tune": float(min(roots))})
    return rows


def loosened(seconds: np.ndarray) -> np.ndarray:
    return 1.03 * seconds + 0.1 * np.sin(seconds / 3)


def without_its_beats(score: Score) -> Score:
    def moved(beats: list[float]) -> np.ndarray:
        return loosened(score.seconds(beats)) * DEFAULT_TEMPO / 60

    starts = moved([note.start for note in score.notes])
    ends = moved([note.end for note in score.notes])
    releases = moved([note.end + note.pedal for note in score.notes])
    notes = zip(score.notes, starts, ends, releases)
    return replace(
        score, notes=tuple(n._replace(start=a, end=b, pedal=c - b) for n, a, b, c in notes), tempos=(), metres=()
    )


def free_midi(archive: Path) -> list[dict]:
    tracker = chordnet.load("crf")
    scores: dict[str, list] = {"the file's own": [], "found by ear": []}
    with tarfile.open(archive) as songs:
        for member in songs:
            if not member.name.endswith(".mid") or int(Path(member.name).stem) not in VALIDATION_SONGS:
                continue
            song = midi.read(songs.extractfile(member).read())
            beats, downbeats = (loosened(np.array(times)) for times in (song.grid().beats, song.grid().downbeats))
            free = without_its_beats(song)
            timed, _, origin = in_time(free, tracker) if free.is_played_freely() else (free, free, 0)
            for by_song, grid in zip(scores.values(), (free.grid(), timed.grid().delayed(origin))):
                by_song.append((beat_f(beats, grid.beats), beat_f(downbeats, grid.downbeats)))
    means = {name: np.mean(by_song, 0).tolist() for name, by_song in scores.items()}
    return [{"bars": name, "beats_F": beats, "downbeats_F": downbeats} for name, (beats, downbeats) in means.items()]


if __name__ == "__main__":
    print(terminal.table(accompaniments()), end="\n\n")
    print(terminal.table(free_midi(Path(sys.argv[1], "pop909", "pop909-cl.tar.xz"))))
