"""Features that some other program has made."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from chordnet.errors import ChordnetError
from chordnet.recognition.protocol import FrontEnd, Heard


class Precomputed(FrontEnd):
    """Reads ``.npz`` files of ``features`` [time, ...] and of ``edges`` [time + 1], in seconds."""

    takes = ".npz files of features"
    suffixes = (".npz",)

    def __init__(self, frame_shape: Sequence[int]) -> None:
        super().__init__()
        self.frame_shape = tuple(frame_shape)

    def hear(self, path: Path, device: torch.device) -> Heard:
        try:
            with np.load(path) as arrays:
                features = arrays["features"].astype(np.float32)
                edges = arrays["edges"].astype(np.float64)
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise ChordnetError("not an .npz file of features and edges") from error
        if edges.ndim != 1 or len(edges) < 2 or features.shape != (len(edges) - 1, *self.frame_shape):
            raise ChordnetError(f"its features must have a frame of {list(self.frame_shape)} between each two edges")
        return Heard(torch.from_numpy(features).to(device), edges)
