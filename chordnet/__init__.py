"""Exact, differentiable models of harmony.

Names are imported when first used, so that ``import chordnet`` does not load torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

lazy from chordnet.api import fill, harmonize, likeliest, reharmonize, sample, score, show, substitutes
lazy from chordnet.checkpoint import load, save
lazy from chordnet.errors import ChordnetError, ChordnetWarning
lazy from chordnet.models.loudness import chord_distance
lazy from chordnet.reading import read
lazy from chordnet.theory.annotation import Annotation
lazy from chordnet.theory.charting import chart
lazy from chordnet.theory.chord import Chord
lazy from chordnet.theory.key import Key
lazy from chordnet.theory.lead_sheet import LeadSheet
lazy from chordnet.theory.notation import parse_chord
lazy from chordnet.theory.progression import Progression
lazy from chordnet.transcribing import recognize
lazy from chordnet.writing import write

__version__ = "0.1.0"
__all__ = [
    "Annotation",
    "Chord",
    "ChordnetError",
    "ChordnetWarning",
    "Key",
    "LeadSheet",
    "Progression",
    "chart",
    "chord_distance",
    "fill",
    "harmonize",
    "likeliest",
    "load",
    "parse_chord",
    "read",
    "recognize",
    "reharmonize",
    "sample",
    "save",
    "score",
    "show",
    "substitutes",
    "write",
]


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and find_spec(f"chordnet.{name}"):
        return import_module(f"chordnet.{name}")
    raise AttributeError(f"module 'chordnet' has no attribute {name!r}")
