"""Exact inference on chains, and on trees over chains. It knows nothing of music.

Inputs and scores are natural logarithms, and -inf is legal in any of them. Tables need not be normalised.
Evidence is a log-weight per slot and state, so that a gap is a row of zeros and a forbidden state is -inf.
"""

from chordnet.inference import chain, tree
from chordnet.inference.transitions import Dense, KeyShared, StayOrSwitch, Transitions

__all__ = ["Dense", "KeyShared", "StayOrSwitch", "Transitions", "chain", "tree"]
