"""Chords, keys, voicings, progressions and timed annotations, as plain values."""
