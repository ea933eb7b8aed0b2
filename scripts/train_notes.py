"""Rebuild the model that names chords in MIDI, and score it on POP909 songs 701 and up.

    python scripts/train_notes.py DATA WORK

It learns from songs 1 to 650, stops by 651 to 700, and also from improvised accompaniments to jazz and pop
charts, so that it knows more than one pianist's style. DATA is as for render_audio.py.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from render_audio import Sources, Studio

from chordnet import checkpoint, files
from chordnet.evaluation import chords
from chordnet.formats import lab, midi
from chordnet.recognition import from_notes, labels
from chordnet.recognition.crf import Crf
from chordnet.synthesis import clips, players
from chordnet.theory.notes import Note
from chordnet.training import launch
from chordnet.training.recognition import RecognitionTask
from chordnet.training.run import Run
from chordnet.training.tracks import Track

SETTINGS = [
    "model=crf",
    "data.frames=64",
    "data.equaliser=0",
    "optimizer.batch_size=16",
    "optimizer.epochs=12",
    "optimizer.patience=12",
    "optimizer.weight_decay=0.3",
    "trainer.precision=bf16-mixed",
    "optimizer.lr=0.006",
    "resume=true",
]


def songs(sources: Sources, numbers: range):
    for name in (f"{number:03}" for number in numbers if f"{number:03}.mid" in sources.pop909):
        yield (name, midi.read(sources.pop909[f"{name}.mid"]), lab.read(files.decode(sources.pop909[f"{name}.lab"])))


def played(score, truth) -> Track:
    edges = np.array(from_notes.beat_edges(score), float)
    targets = labels.frame_labels(truth, score.seconds((edges[1:] + edges[:-1]) / 2), "full")
    return Track(from_notes.features(score.notes, edges), torch.from_numpy(targets))


def improvised(sources: Sources, number: int, beats: int = 64) -> Track:
    studio = Studio(sources, "train", number)
    (spans, key), rng = (
        studio.chart(beats, {"irb": 0.4, "billboard": 0.3, "chorales": 0.1, "random": 0.2}),
        studio.rng,
    )
    performed, scale = (
        players.coloured(spans, studio.choice([0, 0, 0.3]), rng),
        players.scale_of(key.tonic, key.minor),
    )
    notes = players.accompany(performed, rng, guitar=rng.random() < 0.3)
    notes += [
        note for line in (players.melody, players.bass_line) if rng.random() < 0.6 for note in line(spans, scale, rng)
    ]
    targets = labels.frame_labels(clips.labels(spans, 1, beats), np.arange(beats) + 0.5, "full")
    return Track(from_notes.features([Note(*note) for note in notes], np.arange(beats + 1)), torch.from_numpy(targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    sources, run = Sources(options.data), Run(launch.compose(SETTINGS, output=options.work), options.work)
    train, validation = (
        [played(*song[1:]) for song in songs(sources, numbers)] for numbers in (range(1, 651), range(651, 701))
    )
    train += [improvised(sources, number) for number in range(500)]
    run.fit(RecognitionTask(Crf(from_notes.CHANNELS, 48, (1, 2, 4), switch=-2.0), train, validation, run.config))
    model = checkpoint.load(options.work)
    scores = chords.summarise(
        {
            name: (truth, from_notes.annotation_of(score, model))
            for name, score, truth in songs(sources, range(701, 910))
        }
    )
    print(json.dumps(scores | {"tracks": len(scores["tracks"])}))


if __name__ == "__main__":
    main()
