"""A recogniser's chords, confidence, beats and key on folders of labelled audio, with the shares of what it names.

    python scripts/check_recordings.py [--model crf] [--librosa] SET...

A SET may be AUDIO:LABELS. --librosa also scores that tracker's beats, with bar lines where the chords mostly change.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from chordnet import transcribing
from chordnet.corpora import recordings
from chordnet.display import terminal
from chordnet.evaluation import chords, listening
from chordnet.formats import audio
from chordnet.theory.annotation import Annotation
from chordnet.theory.beat_grid import BeatGrid

KINDS = {
    "7ths": lambda chord: bool({"7", "b7"} & chord.degrees),
    "inv": lambda chord: chord.bass != "1",
    "sus": lambda chord: not {"3", "b3"} & chord.degrees and bool({"2", "4"} & chord.degrees),
}


def shares(annotations: list[Annotation]) -> dict[str, float]:
    segments = [segment for annotation in annotations for segment in annotation if segment.chord is not None]
    total = sum(segment.end - segment.start for segment in segments) or 1
    tests = {name: lambda chord, test=test: chord and test(chord) for name, test in KINDS.items()}
    tests["N"] = lambda chord: not chord
    return {name: sum(s.end - s.start for s in segments if test(s.chord)) / total for name, test in tests.items()}


def on_librosas_beats(path: Path, estimate: Annotation) -> Annotation:
    import librosa

    onsets = librosa.onset.onset_strength(y=audio.read(path, 11_025), sr=11_025, n_fft=1024, hop_length=256, n_mels=64)
    _, beats = librosa.beat.beat_track(onset_envelope=onsets, sr=11_025, hop_length=256, trim=False, units="time")
    places = Counter(int(np.abs(beats - start).argmin()) % 4 for start in estimate.intervals[1:, 0])
    first = max(places, key=places.get, default=0)
    return replace(estimate, grid=BeatGrid(tuple(beats), tuple(beats[first::4])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--model", default="crf")
    parser.add_argument("--librosa", action="store_true")
    options = parser.parse_args()
    model = transcribing.recogniser(options.model)
    rows, shares_rows = [], []
    for name in options.sets:
        listed = recordings.find(*name.split(":"))[0]
        estimates = list(transcribing.each([one.path for one in listed], model, lambda heard: heard.annotation))
        pairs = {one.name: (one.annotation, estimate) for one, estimate in zip(listed, estimates, strict=True)}
        summary = chords.summarise(pairs)
        scores = {measure: summary[measure] for measure in ("majmin", "sevenths")}
        short = "/".join(Path(name).parts[-2:])
        rows.append({"set": short} | scores | listening.summarise(pairs))
        if options.librosa and any(truth.beats for truth, _ in pairs.values()):
            tracked = {
                one.name: (pairs[one.name][0], on_librosas_beats(one.path, pairs[one.name][1])) for one in listed
            }
            theirs = listening.summarise(tracked)
            rows.append({"set": "  librosa"} | {measure: theirs[measure] for measure in ("beat_f", "downbeat_f")})
        true, named = (shares(list(side)) for side in zip(*pairs.values()))
        shares_rows.append({"set": short} | {kind: f"{named[kind]:.1%} for {true[kind]:.1%}" for kind in named})
    columns = dict.fromkeys(column for row in rows for column in row)
    print(terminal.table([columns | row for row in rows]), terminal.table(shares_rows), sep="\n\n")


if __name__ == "__main__":
    main()
