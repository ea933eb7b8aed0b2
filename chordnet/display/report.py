"""One self-contained page: a recording, its chords on a timeline that follows it, and its features."""

import io
import json
from base64 import b64encode
from html import escape
from pathlib import Path
from string import Template

import numpy as np

from chordnet.theory.annotation import Annotation

_WIDEST = 16_000  # Browsers refuse much wider pictures.


def _picture(features: np.ndarray) -> bytes:
    from matplotlib.image import imsave

    # Long-window bands where there are any, and otherwise each stream's twelve pitch classes.
    rows = np.log1p(60 * features[:, 0]) if features.shape[-1] > 12 else features.reshape(len(features), -1)
    buffer = io.BytesIO()
    imsave(buffer, rows[:: 1 + len(rows) // _WIDEST].T, cmap="magma", origin="lower", format="jpeg")
    return buffer.getvalue()


def page(annotation: Annotation, mp3: bytes, features: np.ndarray) -> str:
    segments = [
        {
            "start": segment.start,
            "end": segment.end,
            "name": str(segment.chord),
            "confidence": segment.confidence,
            "hue": 30 * (segment.chord.root % 12) if segment.chord else None,
        }
        for segment in annotation
    ]
    return Template(Path(__file__).with_name("report.html").read_text("utf-8")).substitute(
        title=escape(annotation.title),
        key=annotation.key or "no key",
        audio=b64encode(mp3).decode(),
        features=b64encode(_picture(features)).decode(),
        segments=json.dumps(segments),
    )
