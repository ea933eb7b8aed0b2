"""Does a progression model help to decode real recordings? Measured on the NNLS chroma of McGill Billboard.

    python scripts/billboard_prior.py DATA WORK

A small CRF learns the chroma of the training artists. The prior's weight is chosen on the validation artists,
and scored on the test artists, whose charts the pop model never saw. DATA is as for render_audio.py.
"""

import argparse
import csv
import io
from pathlib import Path

import numpy as np
import torch

import chordnet
from chordnet import files
from chordnet.corpora import billboard
from chordnet.corpora.walking import walk
from chordnet.display import terminal
from chordnet.evaluation import chords, infill
from chordnet.formats import lab
from chordnet.recognition import labels
from chordnet.recognition.crf import Crf
from chordnet.recognition.recogniser import to_annotation
from chordnet.training import launch
from chordnet.training.recognition import RecognitionTask
from chordnet.training.run import Run
from chordnet.training.tracks import Track

SEMITONE_OFF = {"0074", "0119", "0289", "0426", "0448", "0560", "0618", "0691", "1087"}
FRAME_SECONDS = 0.093
SETTINGS = ["model=crf", "data.equaliser=0", "optimizer.batch_size=16", "optimizer.epochs=2", "resume=true"]


def songs(folder: Path) -> dict[str, dict]:
    """Return, by split and number, each song's track, labels, and the edges of its frames."""
    stored = {Path(name).name: content() for name, content in walk(folder / "chroma.tar", lambda name: True)}
    found: dict[str, dict] = {"train": {}, "validation": {}, "test": {}}
    for row in csv.DictReader((folder / "chroma-tracks.csv").read_text().splitlines()):
        if row["id"] in SEMITONE_OFF or f"{row['id']}.npz" not in stored:
            continue
        arrays, truth = (
            np.load(io.BytesIO(stored[f"{row['id']}.npz"])),
            lab.read(files.decode(stored[f"{row['id']}.lab"])),
        )
        pooled = max(1, round(FRAME_SECONDS / float(arrays["hop_seconds"])))
        chroma = torch.from_numpy(arrays["bothchroma"] * np.float32(arrays["scale"])).float()
        features = chroma[: len(chroma) // pooled * pooled].view(-1, pooled, 2, 12).mean(1).roll(9, -1)  # From A to C.
        edges = np.arange(len(features) + 1) * pooled * float(arrays["hop_seconds"])
        targets = torch.from_numpy(labels.frame_labels(truth, (edges[1:] + edges[:-1]) / 2, "full"))
        found[billboard.split_of(row["artist"])][row["id"]] = (Track(features, targets), truth, edges)
    return found


@torch.no_grad()
def decoded(model: Crf, own: dict, weight: float) -> dict:
    model.settings["prior_weight"] = weight
    return {
        name: (truth, to_annotation(model.decode(track.features, "full"), edges, "full"))
        for name, (track, truth, edges) in own.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    splits, run = songs(options.data / "billboard"), Run(launch.compose(SETTINGS, output=options.work), options.work)
    train, validation = ([song[0] for song in splits[name].values()] for name in ("train", "validation"))
    model = run.fit(RecognitionTask(Crf(2, 24, (1, 2, 4, 8)), train, validation, run.config))
    model.prior.learn(chordnet.load("pop"))
    tried = {
        weight: chords.summarise(decoded(model, splits["validation"], weight))["majmin"] for weight in (0, 0.5, 1, 1.5)
    }
    weight = max(list(tried)[1:], key=tried.get)
    results = {w: decoded(model, splits["test"], w) for w in (0, weight)}
    without, under = (chords.summarise(pairs) for pairs in results.values())
    gains = torch.tensor([b["majmin"] - a["majmin"] for a, b in zip(without["tracks"], under["tracks"])])
    tonics = {
        tune.name: tune.progression.key for tune in billboard.read(next(options.data.glob("billboard/*salami*"))).tunes
    }
    keys = [
        (found.key.tonic - tonics[name].tonic) % 12 == 0
        for name, (_, found) in results[weight].items()
        if tonics.get(name)
    ]
    print(f"validation majmin by weight: {tried}")
    print(
        terminal.table(
            [{"weight": w, **{k: s[k] for k in chords.HEADLINES}} for w, s in zip(results, (without, under))]
        )
    )
    print(f"gain a song: {gains.mean():.4f} +- {infill.standard_error(gains):.4f}, over {len(gains)} test songs")
    print(f"tonic right: {np.mean(keys):.3f}")


if __name__ == "__main__":
    main()
