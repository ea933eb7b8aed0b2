"""Bringing checkpoints of earlier formats up to date.

In format 1, a recogniser was one module. It is now a front end, a network and a decoder.
"""

from typing import Any

import torch
from torch import Tensor

_NOTE_CHANNELS = 22
_GAUSSIAN_HOMES = {"chm": "front_end.chm", "decoders": "decoder.streams", "tree": "decoder.tree"}


def weight_name(name: str, kind: str) -> str:
    """Return today's name for a weight of format 1. The kind may be that format's, or today's."""
    first, dot, rest = name.partition(".")
    if kind in ("gaussian_hmm", "stacked"):
        return _GAUSSIAN_HOMES[first] + dot + rest
    if kind in ("crf", "folded_crf", "notes", "recogniser"):
        return f"decoder.{name}" if first in ("switch", "prior") else f"network.{name}"
    return name


def _folded_crf(channels: int, sizes: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if channels == _NOTE_CHANNELS:
        return "notes", sizes
    front_end = {"kind": "precomputed", "frame_shape": [channels, 12]}
    return "recogniser", {"front_end": front_end, "network": {"kind": "pitch_classes", **sizes}}


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    kind = stored["kind"]
    settings = dict(stored["settings"])
    weights: dict[str, Tensor] = {weight_name(name, kind): tensor for name, tensor in stored["weights"].items()}
    if kind == "key_sharing":
        del settings["vocabulary"]  # It follows from the qualities.
    if kind in ("crf", "folded_crf"):
        weights["decoder.prior.weight"] = torch.tensor(float(settings.pop("prior_weight")))
        channels = settings.pop("channels")
        if kind == "folded_crf":
            kind, settings = _folded_crf(channels, settings)
    return {"kind": kind, "settings": settings, "weights": weights}
