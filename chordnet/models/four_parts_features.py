"""What the four-part model notices of a voicing and of a move, and the log-linear scores that it learns for them."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from chordnet.models.four_parts_phrases import Place
from chordnet.theory.part_writing import ALTO, BASS, SOPRANO, TENOR, Moves, Quality, Role, Voicings

_VOICE_NAMES = ("bass", "tenor", "alto", "soprano")


class Mode(IntEnum):
    MAJOR = 0
    MINOR = 1
    UNKNOWN = 2

    @classmethod
    def of(cls, minor: bool | None) -> "Mode":
        return cls.UNKNOWN if minor is None else cls(minor)


class Trait(NamedTuple):
    """One of ``size`` values for each item."""

    values: Int[np.ndarray, "item"]
    size: int


class Feature(NamedTuple):
    """A weight for each value of a trait, to which each mode, each place, or both may add their own."""

    trait: Trait
    by_mode: bool = False
    by_place: bool = False


def _joint(*traits: Trait) -> Trait:
    values = np.zeros(len(traits[0].values), np.int32)
    size = 1
    for trait in traits:
        values = values * trait.size + trait.values
        size *= trait.size
    return Trait(values, size)


def _within(values: Int[np.ndarray, "item"], lowest: int, highest: int) -> Trait:
    return Trait(values.clip(lowest, highest) - lowest, highest - lowest + 1)


def _in_octave(values: Int[np.ndarray, "item"]) -> Trait:
    return Trait(values % 12, 12)


def _flag(values: np.ndarray) -> Trait:
    return Trait(values, 2)


def _quality(chords: Voicings) -> Trait:
    return Trait(chords.quality, len(Quality))


def _role(chords: Voicings, voice: int) -> Trait:
    return Trait(chords.roles[:, voice], len(Role))


def _harmony(chords: Voicings) -> Trait:
    return _joint(_in_octave(chords.root), _quality(chords))


def _figure(chords: Voicings) -> Trait:
    """A chord's quality and its inversion, as a figured bass gives them."""
    return _joint(_quality(chords), _role(chords, BASS))


def _seen(trait: Trait) -> Trait:
    """Number only the values that occur."""
    seen, values = np.unique(trait.values, return_inverse=True)
    return Trait(values, len(seen))


def voicing_features(chords: Voicings) -> dict[str, Feature]:
    roles = [_role(chords, voice) for voice in range(len(_VOICE_NAMES))]
    gaps = [_within(gap, 1, 19) for gap in np.diff(chords.notes).T]
    inversion = _joint(_harmony(chords), roles[BASS])
    features = {
        "voicing": Feature(Trait(np.arange(len(chords.notes)), len(chords.notes))),
        "harmony": Feature(_seen(_harmony(chords)), by_mode=True, by_place=True),
        "inversion": Feature(_seen(inversion), by_mode=True, by_place=True),
        "outer_voices": Feature(_seen(_joint(inversion, roles[SOPRANO])), by_mode=True),
        "figure": Feature(_figure(chords), by_place=True),
        "position": Feature(_joint(roles[BASS], roles[SOPRANO]), by_place=True),
        "doubling": Feature(_seen(_joint(_quality(chords), *roles))),
        "melody_note": Feature(_in_octave(chords.notes[:, SOPRANO]), by_mode=True, by_place=True),
        "upper_gaps": Feature(_seen(_joint(*gaps[1:]))),
        "lowest_gap": Feature(gaps[0]),
    }
    for voice, name in enumerate(_VOICE_NAMES):
        features[f"{name}_pitch"] = Feature(_seen(_within(chords.notes[:, voice], 0, 127)))
    return features


def _harmonic_features(moves: Moves) -> dict[str, Feature]:
    before, after = moves
    root_motion = _in_octave(after.root - before.root)
    bass_step = _within(moves.steps[:, BASS], -12, 12)
    harmonies = [_seen(_harmony(chords)) for chords in moves]
    inversions = [_seen(_joint(harmony, _role(chords, BASS))) for harmony, chords in zip(harmonies, moves)]
    return {
        "harmonies": Feature(_joint(*harmonies), by_mode=True),
        "inversions": Feature(_seen(_joint(*inversions)), by_mode=True),
        "qualities": Feature(_joint(_quality(before), root_motion, _quality(after)), by_place=True),
        "figures": Feature(_seen(_joint(_figure(before), root_motion, _figure(after)))),
        "bass_line": Feature(_joint(_role(before, BASS), bass_step, _role(after, BASS)), by_place=True),
        "change": Feature(_joint(_flag(moves.keeps_harmony), _flag(moves.is_repeat)), by_place=True),
    }


def _melodic_features(moves: Moves) -> dict[str, Feature]:
    before, after = moves
    root_motion = _in_octave(after.root - before.root)
    semitones = moves.steps
    steps = [_within(line, -12, 12) for line in semitones.T]
    directions = [_within(line, -1, 1) for line in semitones.T]
    overlaps = (after.notes[:, :-1] > before.notes[:, 1:]) | (after.notes[:, 1:] < before.notes[:, :-1])
    features = {
        "melody": Feature(steps[SOPRANO], by_place=True),
        "outer_steps": Feature(_joint(steps[BASS], steps[SOPRANO])),
        "inner_steps": Feature(_joint(steps[TENOR], steps[ALTO])),
        "upper_steps": Feature(_joint(steps[ALTO], steps[SOPRANO])),
        "directions": Feature(_joint(*directions)),
        "overlaps": Feature(_joint(*map(_flag, overlaps.T))),
    }
    for voice, name in enumerate(_VOICE_NAMES):
        from_degree = _joint(_in_octave(before.notes[:, voice]), steps[voice])
        from_role = _joint(_role(before, voice), root_motion, _role(after, voice))
        features[f"{name}_step"] = Feature(steps[voice])
        features[f"{name}_tendency"] = Feature(from_degree, by_mode=voice in (BASS, SOPRANO))
        features[f"{name}_roles"] = Feature(from_role)
    return features


def move_features(moves: Moves) -> dict[str, Feature]:
    return _harmonic_features(moves) | _melodic_features(moves)


class _Weights(nn.Module):
    values: Tensor

    def __init__(self, feature: Feature) -> None:
        super().__init__()
        self.by_mode = feature.by_mode
        self.by_place = feature.by_place
        modes = len(Mode) if feature.by_mode else 1
        places = len(Place) if feature.by_place else 1
        self.shared = nn.Parameter(torch.zeros(feature.trait.size))
        self.own = nn.Parameter(torch.zeros(modes, places, feature.trait.size)) if modes * places > 1 else None
        self.register_buffer("values", torch.tensor(feature.trait.values, dtype=torch.int32), persistent=False)

    def forward(self, mode: Mode, places: slice) -> Float[Tensor, "#place item"]:
        table = self.shared[None]
        if self.own is not None:
            table = table + self.own[mode if self.by_mode else 0, places if self.by_place else slice(None)]
        return table.index_select(1, self.values)


class LogLinear(nn.ModuleDict):
    """Scores each item by the sum of its features' weights."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        # Those that are alike at all places come first, as they are the cheaper to add up.
        ordered = sorted(features.items(), key=lambda named: named[1].by_place)
        super().__init__({name: _Weights(feature) for name, feature in ordered})

    def forward(self, mode: Mode, places: slice) -> Float[Tensor, "place item"]:
        first, *others = (weights(mode, places) for weights in self.values())
        return sum(others, first)
