"""Models that live outside chordnet. The folder conf beside this file joins Hydra's search path."""
