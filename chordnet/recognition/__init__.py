"""Naming the chords in audio and in notes."""
