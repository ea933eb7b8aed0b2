"""What is asked of a new tune before any chord is drawn: its sections, and the chords that its form and ending need."""

import re
from collections.abc import Callable
from string import ascii_lowercase
from typing import NamedTuple

from chordnet.errors import ChordnetError
from chordnet.theory.chord import Chord
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class
from chordnet.theory.sections import Section

ENDINGS = ("tonic", "turnaround", "free")
SHORTEST_TUNE = 8  # In bars. Anything shorter is a fragment.
_SECTION_BARS = 8
_BLUES_BARS = 12
_SONG = ("Verse", "Chorus", "Verse", "Chorus", "Bridge", "Chorus")
Test = Callable[[Chord], bool]  # Of a chord in C.


class Demand(NamedTuple):
    """Some of a bar's slots must pass a test. ``purpose`` says what for."""

    bar: int
    slots: slice
    test: Test
    purpose: str


_FIRST = slice(1)
_LAST = slice(-1, None)
# The roots, in semitones, on which bars 4, 6, 8 and 10 of a blues may end.
_LEADING_IN_BLUES = {3: {0, 6}, 5: {0, 5, 6, 10}, 7: {0, 3, 9}, 9: {1, 5, 7}}
_LEADING_IN_MINOR_BLUES = {3: {0, 6}, 5: {5, 7, 10}, 7: {0, 3, 9}, 9: {1, 5, 7}}


def _is_away(chord: Chord) -> bool:
    return pitch_class(chord.root) != 0


def _on(roots: set[int]) -> Test:
    return lambda chord: pitch_class(chord.root) in roots


def _blues_chord(root: int, minor: bool) -> Test:
    """A major blues has dominant sevenths."""
    families = ("min7", "min6") if minor else ("7",)
    return lambda chord: pitch_class(chord.root) == root and chord.family in families and chord.bass == "1"


def _leads_home(minor: bool) -> Test:
    """The ninth bar of a blues has the dominant, or one of the chords that lead to it."""
    leading = {(2, "hdim7"), (8, "7")} if minor else {(2, "min7"), (2, "7")}
    home = Key(0, minor)
    return lambda chord: home.is_dominant(chord) or (pitch_class(chord.root), chord.family) in leading


def _is_letters(form: str) -> bool:
    """Tell AABA or VCVC from a word such as "bossa". In lower case, sections take their letters in turn from a."""
    letters = "".join(dict.fromkeys(form.lower()))
    return bool(re.fullmatch(r"[A-Za-z]{1,64}", form)) and (form.isupper() or ascii_lowercase.startswith(letters))


class Blueprint(NamedTuple):
    bars: int
    sections: tuple[Section, ...] = ()
    is_blues: bool = False

    @classmethod
    def of(cls, form: str | None, bars: int | None, usual_bars: int) -> "Blueprint":
        if form is None:
            return cls(usual_bars if bars is None else bars)
        name = form.strip().casefold()
        if name == "blues":
            bars = _BLUES_BARS if bars is None else bars
            if bars % _BLUES_BARS:
                raise ChordnetError(f"a blues has choruses of {_BLUES_BARS} bars, which do not make {bars}")
            return cls._evenly(["A"] * (bars // _BLUES_BARS), bars)._replace(is_blues=True)
        if name != "song" and not _is_letters(form.strip()):
            raise ChordnetError(f"{form!r} is not a form; give blues, song, or letters like AABA")
        names = list(_SONG if name == "song" else name.upper())
        bars = _SECTION_BARS * len(names) if bars is None else bars
        if bars % len(names):
            raise ChordnetError(f"{bars} bars do not divide into the {len(names)} sections of {form}")
        return cls._evenly(names, bars)

    @classmethod
    def _evenly(cls, names: list[str], bars: int) -> "Blueprint":
        each = bars // max(1, len(names))
        return cls(bars, tuple(Section(name, number * each, each) for number, name in enumerate(names)))

    @property
    def bridges(self) -> list[Section]:
        is_aaba = [section.name for section in self.sections] == list("AABA")
        return [section for section in self.sections if section.name == ("B" if is_aaba else "Bridge")]

    def _of_blues(self, minor: bool) -> list[Demand]:
        tonic = _blues_chord(0, minor)
        skeleton = {0: tonic, 2: tonic, 4: _blues_chord(5, minor), 6: tonic, 8: _leads_home(minor), 10: tonic}
        leading = _LEADING_IN_MINOR_BLUES if minor else _LEADING_IN_BLUES
        demands = []
        for chorus in self.sections:
            demands += [Demand(chorus.first + bar, _FIRST, test, "blues") for bar, test in skeleton.items()]
            demands += [Demand(chorus.first + bar, _LAST, _on(roots), "blues") for bar, roots in leading.items()]
        return demands

    def demands(self, minor: bool, ending: str) -> list[Demand]:
        if ending not in ENDINGS:
            raise ChordnetError(f"the ending must be one of {', '.join(ENDINGS)}, not {ending!r}")
        demands = self._of_blues(minor) if self.is_blues else []
        demands += [Demand(first, _FIRST, _is_away, "bridge") for _, first, _ in self.bridges]
        home = Key(0, minor)
        last = self.bars - 1
        if ending == "turnaround":
            demands.append(Demand(last, _LAST, home.is_dominant, "turnaround ending"))
        if ending == "tonic":
            is_home = (
                _blues_chord(0, minor) if self.is_blues else lambda chord: home.is_tonic(chord) and chord.bass == "1"
            )
            demands.append(Demand(last, slice(-2, None), is_home, "tonic ending"))
        return demands
