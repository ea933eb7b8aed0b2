"""Sampling, filling, scoring, reharmonising and harmonising, for any model that follows the protocol."""
