"""The kinds of model that a checkpoint or a configuration may name.

An installed package adds its classes through the entry-point group ``chordnet.models``. Nothing else is ever imported
because a file names it.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from chordnet.errors import ChordnetError

GROUP = "chordnet.models"
_BUILT_IN = {
    "hmm": "models.hmm:Hmm",
    "tree": "models.metrical_tree:MetricalTree",
    "key_sharing": "models.key_sharing:KeySharingHmm",
    "tunes": "models.tunes:TuneModel",
    "four_parts": "models.four_parts:FourParts",
    "transformer": "models.transformer:Transformer",
    "melody": "models.melody:MelodyEncoder",
    "recogniser": "recognition.recogniser:Recogniser",
    "crf": "recognition.crfs:ChmCrf",
    "song_crf": "recognition.song:SongCrf",
    "notes": "recognition.crfs:NoteCrf",
    "gaussian_hmm": "recognition.paper:GaussianHmm",
    "stacked": "recognition.paper:Stacked",
    "bands": "recognition.frontends.bands:Bands",
    "bands_and_onsets": "recognition.frontends.onsets:BandsAndOnsets",
    "note_planes": "recognition.frontends.notes:NotePlanes",
    "pitch_profiles": "recognition.frontends.profiles:PitchProfiles",
    "precomputed": "recognition.frontends.precomputed:Precomputed",
    "parts": "recognition.networks.parts:PartsNetwork",
    "pitch_classes": "recognition.networks.pitch_classes:PitchClassNetwork",
    "stay_or_switch": "recognition.decoders.crf:CrfDecoder",
}
BUILT_IN = {kind: EntryPoint(kind, f"chordnet.{place}", GROUP) for kind, place in _BUILT_IN.items()}


@cache
def installed() -> tuple[EntryPoint, ...]:
    """Return what other packages register. They cannot take a built-in kind's name."""
    return tuple(entry for entry in entry_points(group=GROUP) if entry.name not in BUILT_IN)


def class_of(kind: str) -> Any:
    if kind in BUILT_IN:
        return BUILT_IN[kind].load()
    entries = {entry.value: entry for entry in installed() if entry.name == kind}
    if not entries:
        kinds = ", ".join([*BUILT_IN, *(entry.name for entry in installed())])
        raise ChordnetError(f"there is no model of kind {kind!r}; install the package that has it, or use {kinds}")
    if len(entries) > 1:
        raise ChordnetError(f"the kind {kind!r} is registered twice, as {' and '.join(entries)}")
    (entry,) = entries.values()
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise ChordnetError(f"the kind {kind!r} is registered as {entry.value}, but {error}") from error


def kind_of(model_class: type) -> str | None:
    """Return the name of exactly this class. A subclass needs a name of its own."""
    place = f"{model_class.__module__}:{model_class.__qualname__}"
    for entry in BUILT_IN.values():
        if entry.value == place:
            return entry.name
    package = model_class.__module__.partition(".")[0]
    for entry in installed():
        if entry.module.partition(".")[0] == package and class_of(entry.name) is model_class:
            return entry.name
    return None


def require_kind(model_class: type) -> str:
    kind = kind_of(model_class)
    if kind is None:
        place = f"{model_class.__module__}:{model_class.__qualname__}"
        raise ChordnetError(
            f"{place} could not be loaded again; register it under the entry point {GROUP} of an installed package"
        )
    return kind


def config_folders() -> list[Path]:
    """Return the folder ``conf`` of each package that registers a kind, without importing any."""
    packages = sorted({entry.module.partition(".")[0] for entry in installed()})
    specs = filter(None, map(find_spec, packages))
    folders = [Path(location, "conf") for spec in specs for location in spec.submodule_search_locations or ()]
    return [folder for folder in folders if folder.is_dir()]
