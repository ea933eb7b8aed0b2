"""Notes to sound, for previews and for training audio."""

STYLES = ("swing", "bossa", "waltz", "ballad", "strummed", "comping", "block")
