"""Notes to sound, for previews and for training audio."""
