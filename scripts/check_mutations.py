"""Put one fault at a time into a copy of the source, and check that the tests catch it.

    python scripts/check_mutations.py

The exit status is 1 if any fault passes its tests.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from chordnet.display import terminal

ROOT = Path(__file__).parents[1]
MODELS, CRF = "tests/models/test_models.py", "tests/recognition/test_crf.py"
AUTOREGRESSIVE, LIGHTNING = "tests/models/test_autoregressive.py", "tests/training/test_lightning.py"


class Fault(NamedTuple):
    name: str
    module: str
    right: str
    wrong: str
    tests: str


FAULTS = [
    Fault(
        "major and minor swapped in training",
        "models/key_sharing",
        "to_device(minor.long(),",
        "to_device(1 - minor.long(),",
        MODELS,
    ),
    Fault("functions emit in the wrong key", "models/key_sharing", "(chords - shifts)", "(chords + shifts)", MODELS),
    Fault(
        "the prior transposed",
        "recognition/decoders/prior",
        "table[relative[:, None], relative]",
        "table[relative, relative[:, None]]",
        CRF,
    ),
    Fault(
        "the prior learnt backwards",
        "recognition/decoders/prior",
        "triads[:, :-1] * states + triads[:, 1:]",
        "triads[:, 1:] * states + triads[:, :-1]",
        CRF,
    ),
    Fault(
        "the prior's tonic in fifths", "recognition/decoders/prior", "[pitch_class(key.tonic)]", "[key.tonic % 12]", CRF
    ),
    Fault("no handicaps", "recognition/decoders/crf", "else -1.0 for", "else 0.0 for", CRF),
    Fault(
        "no handicap between triads",
        "recognition/decoders/crf",
        "probabilities.device).exp()",
        "probabilities.device).mul(0).exp()",
        CRF,
    ),
    Fault("label edges not loose", "recognition/decoders/crf", "if not self.loose_edges:", "if True:", CRF),
    Fault("the context's gradient not flipped", "recognition/networks/shifts", "weights.flip(1)", "weights", CRF),
    Fault(
        "substitution transposed",
        "models/latent",
        "self.at_temperature(self.substitution()).exp()",
        "self.at_temperature(self.substitution()).exp().T",
        MODELS,
    ),
    Fault(
        "places in the bar swapped",
        "models/hmm",
        "return self.transition()",
        "return self.transition().flip(0)",
        MODELS,
    ),
    Fault(
        "harmonics counted from 0",
        "models/loudness",
        "(harmonics - 1)",
        "harmonics",
        "tests/models/test_substitution.py",
    ),
    Fault(
        "the Transformer sees ahead",
        "models/transformer",
        "triu(1 + seen - new)",
        "triu(2 + seen - new)",
        AUTOREGRESSIVE,
    ),
    Fault(
        "rejection ignores soft weights",
        "models/autoregressive",
        "generator) < chances]",
        "generator) < chances.sign()]",
        AUTOREGRESSIVE,
    ),
    Fault(
        "the Transformer learns swapped modes",
        "models/transformer",
        "_MAJOR + batch.minor,",
        "_MAJOR + ~batch.minor,",
        "tests/training/test_training.py::test_each_mode_learns_from_its_own_tunes",
    ),
    Fault(
        "the loss not divided by the batch",
        "training/task",
        "self.trainer.world_size / batch.total",
        "self.trainer.world_size",
        LIGHTNING,
    ),
]


def is_caught(fault: Fault, copy: Path) -> bool:
    path = copy / "chordnet" / f"{fault.module}.py"
    source = path.read_text()
    if source.count(fault.right) != 1:
        sys.exit(f"{fault.module} no longer has {fault.right!r} exactly once")
    path.write_text(source.replace(fault.right, fault.wrong))
    environment = os.environ | {"PYTHONPATH": str(copy), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "--exitfirst", "--quiet", fault.tests]
    done = subprocess.run(command, cwd=copy, env=environment, capture_output=True)
    path.write_text(source)
    return done.returncode == 1  # Other statuses mean that the tests did not run.


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("chordnet", "tests", "scripts"):
            shutil.copytree(ROOT / name, copy / name)
        shutil.copytree(ROOT / "conf", copy / "chordnet" / "conf")
        shutil.copy(ROOT / "pyproject.toml", copy)
        caught = {fault.name: is_caught(fault, copy) for fault in FAULTS}
    print(terminal.table([{"fault": name, "caught": str(result)} for name, result in caught.items()]))
    return not all(caught.values())


if __name__ == "__main__":
    sys.exit(main())
