"""What the tests of training share."""

import csv
import sys
import time

import torch

import chordnet

QUIET = ["trainer.enable_progress_bar=false", "logger=none"]
SMALL = [*QUIET, "model.states=6", "optimizer.epochs=3"]
CLIPS = [*QUIET, "data.clips=8", "data.seconds=8"]


def weights(folder):
    return chordnet.load(folder).state_dict()


def state_of(folder):
    return torch.load(folder / "last.ckpt", weights_only=True)


def logged(folder, name):
    rows = [row for log in sorted(folder.rglob("metrics.csv")) for row in csv.DictReader(log.read_text().splitlines())]
    return [float(row[name]) for row in rows if row.get(name)]


def command(*arguments):
    return [sys.executable, "-m", "chordnet", "train", *map(str, arguments)]


def dawdle(*_):
    time.sleep(0.4)
