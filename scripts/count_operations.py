"""Count what each call of the engine, each command, and a training step of each model asks of a card.

    python scripts/count_operations.py

Without a card, Triton's interpreter stands in for one, which takes a quarter of an hour. device_costs.py says how the
counting is done. Models are already loaded, and each job has run once before.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

from device_costs import costs_of  # noqa: E402

import chordnet  # noqa: E402
from chordnet.corpora.sources import STARTER  # noqa: E402
from chordnet.display import terminal  # noqa: E402
from chordnet.evaluation import infill  # noqa: E402
from chordnet.inference import chain  # noqa: E402
from chordnet.reading import read_corpus  # noqa: E402
from chordnet.synthesis.clips import synthetic_clip  # noqa: E402
from chordnet.training import launch  # noqa: E402
from chordnet.training.task import EmTask, GradientTask  # noqa: E402

EIGHT_BARS = "Dm7 G7 | Cmaj7 Fmaj7 | Bm7b5 E7 | Am7 | Am7 D7 | Gm7 C7 | Fmaj7 G7 | C6"
MELODY = "X:1\nM:4/4\nL:1/4\nK:F\nFAcA|GBdB|CEGB|F4|FAcA|GBdB|CEGB|F4|]"
CHARTS = ["data.tunes=3"]
FEW_STATES = ["model.states=4"]  # The counts are the same, and the interpreter is far quicker.
AUDIO = ["data.clips=3", "data.seconds=4"]
TRAINING = {
    "hmm": ["model=hmm", *FEW_STATES, *CHARTS],
    "tree": ["model=tree", *FEW_STATES, *CHARTS],
    "key_sharing": ["model=key_sharing", "model.functions=4", *CHARTS],
    "chroma": ["model=chroma", *AUDIO],
    "crf": ["model=crf", *AUDIO],
}


def row(name: str, job: Callable[[], object], on_card: list[torch.Tensor]) -> dict:
    print(name, file=sys.stderr)
    return {"job": name, **asdict(costs_of(job, on_card))}


def tensors_of(*models: torch.nn.Module) -> list[torch.Tensor]:
    return [tensor for model in models for tensor in (*model.parameters(), *model.buffers())]


def engine_calls() -> list[dict]:
    rows = []
    for length, time in {"short": 32, "long": 400}.items():
        inputs = [torch.randn(shape, device=DEVICE) for shape in [(25,), (25, 25), (1, time, 25)]]
        for function in (chain.log_likelihood, chain.marginals, chain.expected_counts, chain.viterbi, chain.sample):
            rows.append(row(f"chain.{function.__name__}, {length}", partial(function, *inputs), inputs))
    return rows


def commands(folder: Path) -> list[dict]:
    jazz, crf, stacked = (chordnet.load(name, DEVICE) for name in ("jazz", "crf", "stacked"))
    if stacked.device.type == "cpu":  # Cut the work into the pieces that a card would get.
        stacked.front_end.chunk_frames *= 4
    sound = np.resize(synthetic_clip(0, 10, 11_025)[0], 240 * 11_025)
    (folder / "melody.abc").write_text(MELODY)
    tunes = infill.last_slots(jazz, read_corpus(STARTER).tunes[:2])
    jobs = {
        "sample": lambda: chordnet.sample(jazz),
        "fill": lambda: chordnet.fill(EIGHT_BARS.replace("Am7", "?"), jazz),
        "score": lambda: chordnet.score(EIGHT_BARS, jazz),
        "substitutes": lambda: chordnet.substitutes(EIGHT_BARS, jazz),
        "substitutes --amount": lambda: chordnet.reharmonize(EIGHT_BARS, jazz),
        "harmonize": lambda: chordnet.harmonize(folder / "melody.abc", jazz),
        "evaluate": lambda: infill.score(jazz, tunes),
        "recognize, 4 minutes": lambda: crf.recognize(sound, 11_025),
        "recognize --model stacked": lambda: stacked.recognize(sound, 11_025),
    }
    return [row(name, job, tensors_of(jazz, crf, stacked)) for name, job in jobs.items()]


def training_step(model: str, folder: Path) -> dict:
    """Count the first step of a real run, and go no further."""
    task_class = GradientTask if model in ("key_sharing", "crf") else EmTask
    take_step = task_class.training_step

    class Counted(Exception):
        pass

    def counted_step(task: EmTask | GradientTask, batch: object, batch_idx: int) -> None:
        def step() -> None:
            if (loss := take_step(task, batch, batch_idx)) is not None:
                loss.backward()

        raise Counted(row(f"a training step of {model}", step, tensors_of(task.model)))

    quiet = [f"trainer.accelerator={DEVICE}", "trainer.enable_progress_bar=false", "logger=none"]
    try:
        with patch.object(task_class, "training_step", counted_step):
            launch.train([*TRAINING[model], *quiet], output=folder / model)
    except Counted as counted:
        return counted.args[0]
    raise RuntimeError(f"{model} took no step")


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    with tempfile.TemporaryDirectory() as name, chain.using("triton"):
        folder = Path(name)
        rows = [*engine_calls(), *commands(folder), *(training_step(model, folder) for model in TRAINING)]
    print(terminal.table(rows))


if __name__ == "__main__":
    main()
