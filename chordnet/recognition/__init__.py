"""Naming the chords in audio and MIDI. A recogniser joins a front end, a network and a decoder."""

from chordnet.recognition.protocol import AudioFrontEnd, Batch, Decoded, Decoder, FrontEnd, Heard, Network
from chordnet.recognition.recogniser import Recogniser

__all__ = ["AudioFrontEnd", "Batch", "Decoded", "Decoder", "FrontEnd", "Heard", "Network", "Recogniser"]
