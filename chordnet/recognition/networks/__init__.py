"""From features to each frame's scores for the chords."""
