"""The backends that need only torch, and so run on any device and take any structure."""
