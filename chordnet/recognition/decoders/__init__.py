"""From each frame's scores to a sequence of chords."""
