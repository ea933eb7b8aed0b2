"""Seeds, a private cache, and the public data sets."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from backends import backend, interpreted, pytest_generate_tests, runs_on_card, triton_device  # noqa: F401
from hypothesis import HealthCheck, settings

import chordnet
from chordnet.corpora import recordings

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this as it is imported.

DATA = Path(os.environ.get("CHORDNET_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.data)
        if runs_on_card(item):
            item.add_marker(pytest.mark.gpu)
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHORDNET_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the public data sets are absent; set CHORDNET_TEST_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def unpacked(data, tmp_path_factory):
    def unpack(name):
        folder = tmp_path_factory.mktemp("unpacked")
        shutil.unpack_archive(data / name, folder, filter="data")
        return folder

    return unpack


@pytest.fixture
def albums(tmp_path):
    """Audio and labels in parallel trees, as Isophonics has them, with a tree of keys beside."""
    for number, clip in enumerate(recordings.synthesised(8, 8)):
        for tree, name, content in [
            ("audio", f"0{number // 2} - A Song.flac", clip.path.read_bytes()),
            ("chordlab", f"0{number // 2}_-_A_Song.lab", clip.path.with_suffix(".lab").read_bytes()),
            ("keylab", f"0{number // 2}_-_A_Song.lab", b"0 8 Key C"),
        ]:
            chordnet.files.write(tmp_path / "data" / tree / f"Album {number % 2}" / name, content)
    return tmp_path / "data"
