"""What the shipped recognisers are rebuilt from, in the folder of public data sets."""

from pathlib import Path, PurePosixPath

import numpy as np

from chordnet import files
from chordnet.corpora.folder import member
from chordnet.corpora.sources import open_corpus
from chordnet.errors import ChordnetError
from chordnet.formats import audio, lab
from chordnet.synthesis import drumming, tones
from chordnet.synthesis.repertoire import Repertoire
from chordnet.theory.annotation import Annotation
from chordnet.walking import walk

PIANO_KEYS = "piano-keys"
# Where Debian's packages put them.
_SAMPLES = {
    "hydrogen-drumkits": Path("/usr/share/hydrogen/data/drumkits"),
    "sonic-pi-samples": Path("/usr/share/sonic-pi/samples"),
    "guitarix-common": Path("/usr/share/gx_head/sounds/amps"),
}


def archive_contents(path: Path) -> dict[str, bytes]:
    return {PurePosixPath(name).name: content() for name, content in walk(path, lambda name: True)}


def _songs(folder: str | None) -> dict[int, tuple[bytes, Annotation]]:
    contents = archive_contents(member(folder, "pop909/pop909*"))
    numbers = [name.removesuffix(".mid") for name in contents if name.endswith(".mid")]
    return {int(n): (contents[f"{n}.mid"], lab.read(files.decode(contents[f"{n}.lab"]))) for n in numbers}


def _from_attack(sound: np.ndarray) -> np.ndarray:
    attack = np.argmax(np.abs(sound) > 0.05 * np.abs(sound).max())
    return tones.normalised(sound[attack:])


def repertoire(folder: str | None, rate: int) -> Repertoire:
    charts = {
        "irb": open_corpus("irb", member(folder, "irb/iRb*")),
        "billboard": open_corpus("billboard", member(folder, "billboard/*salami_chords*")),
        "chorales": open_corpus("chorales"),
    }
    key_files = member(folder, PIANO_KEYS).glob("[01]*_*")
    piano_keys = {int(path.name[:3]): _from_attack(audio.read(path, rate)) for path in key_files}
    return Repertoire(charts, _songs(folder), piano_keys)


def _sample_files(package: str) -> list[Path]:
    if not _SAMPLES[package].is_dir():
        raise ChordnetError(f"{_SAMPLES[package]} does not exist; install Debian's {package}")
    return sorted(path for path in _SAMPLES[package].rglob("*") if path.suffix.lower() in audio.SUFFIXES)


def drums(rate: int) -> dict[str, list[np.ndarray]]:
    strokes: dict[str, list[np.ndarray]] = {}
    for path in [*_sample_files("hydrogen-drumkits"), *_sample_files("sonic-pi-samples")]:
        if (kind := drumming.kind_of(path.stem)) and not path.stem.startswith("loop"):
            strokes.setdefault(kind, []).append(_from_attack(audio.read(path, rate))[: 2 * rate])
    return strokes


def cabinets(rate: int) -> list[np.ndarray]:
    return [_from_attack(audio.read(path, rate)) for path in _sample_files("guitarix-common")]
