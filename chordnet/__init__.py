"""Exact, differentiable models of harmony.

Names are imported when first used, so that ``import chordnet`` does not load torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "ChordnetError": "errors",
    "Chord": "theory.chord",
    "Key": "theory.key",
    "LeadSheet": "theory.lead_sheet",
    "Progression": "theory.progression",
    "parse_chord": "theory.notation",
    "chord_distance": "models.loudness",
    "load": "checkpoint",
    "save": "checkpoint",
    "read": "reading",
    "write": "writing",
    **dict.fromkeys(["sample", "fill", "likeliest", "score", "substitutes", "reharmonize", "harmonize", "show"], "api"),
    "recognize": "transcribing",
    "chart": "theory.charting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"chordnet.{_HOMES[name]}"), name)
    if not name.startswith("_") and find_spec(f"chordnet.{name}"):
        return import_module(f"chordnet.{name}")
    raise AttributeError(f"module 'chordnet' has no attribute {name!r}")
