"""What an install brings: each dependency is used, nothing else is needed, and every file is in the wheel."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import install
import pytest

from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
THROUGH_ANOTHER = {"omegaconf", "llvmlite", "triton"}  # Hydra, numba and torch each pin their own.
NOT_IMPORTED = {"tensorboard"}  # Lightning writes the default logs with it.
OPTIONAL = {"music21", "pytest"}


def plain(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


def imported_modules():
    for source in (ROOT / "chordnet").rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_the_dependencies_are_just_what_the_package_imports():
    modules = set(imported_modules()) - sys.stdlib_module_names - {"chordnet"} - THROUGH_ANOTHER - OPTIONAL
    distributions = packages_distributions()
    needed = {plain(distributions[module][0]) for module in modules}
    assert needed | NOT_IMPORTED == set(map(plain, PYPROJECT["project"]["dependencies"]))


def test_every_package_is_listed_for_the_wheel():
    present = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "chordnet").rglob("__init__.py")}
    assert present | {"chordnet.conf"} == set(PYPROJECT["tool"]["setuptools"]["packages"])


def test_the_chorales_name_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "music21", None)
    with pytest.raises(ChordnetError, match="pip install music21"):
        open_corpus("chorales")


@pytest.mark.parametrize(
    ("log", "stage"),
    [
        ("Collecting av\n  Downloading av-19.2-cp315-abi3-linux.whl.metadata (5 kB)\n", "working out what is needed"),
        (
            "Using cached av-19.2-any.whl (3 MB)\nDownloading torch-2.16-any.whl (9 MB)\nProgress 25 of 100\n",
            "fetching package 2, torch, 25%",
        ),
        ("Installing collected packages: av, torch, chordnet-torch\n", "unpacking 3 packages"),
    ],
)
def test_the_install_says_how_far_it_is(log, stage):
    assert install.stage_of(log) == stage
