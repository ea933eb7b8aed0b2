"""The kinds of transition that a chain takes.

Before its own axes, each table of a structure may have a ``table`` axis, or ``batch`` and ``table`` axes; these
broadcast. ``schedule[t]`` names the table for the step from slot t to slot t + 1. It repeats, and by default takes
the tables in turn.
"""

from chordnet.inference.transitions.base import Tables, Transitions
from chordnet.inference.transitions.dense import Dense
from chordnet.inference.transitions.key_shared import KeyShared, KeySharedReversed
from chordnet.inference.transitions.stay_or_switch import StayOrSwitch

__all__ = ["Dense", "KeyShared", "KeySharedReversed", "StayOrSwitch", "Tables", "Transitions"]
