"""JAMS, the JSON Annotated Music Specification: a chord annotation, and the key where there is one."""

import json
from typing import Any

from chordnet import __version__
from chordnet.errors import ChordnetError
from chordnet.formats.progression_json import loads
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.notation import parse_chord


def read(text: str) -> Annotation:
    """Return the file's first chord annotation."""
    plain = loads(text)
    try:
        data = next(
            annotation["data"]
            for annotation in plain["annotations"]
            if annotation["namespace"] in ("chord", "chord_harte")
        )
        rows = [(float(row["time"]), float(row["duration"]), str(row["value"])) for row in data]
    except (KeyError, TypeError, ValueError, StopIteration) as error:
        raise ChordnetError("not a JAMS file with a chord annotation") from error
    return Annotation.tidied(
        Segment(at, at + length, None if name == "X" else parse_chord(name)) for at, length, name in rows
    )


def write(annotation: Annotation) -> str:
    def layer(namespace: str, rows: list[tuple[float, float, str, float | None]]) -> dict[str, Any]:
        data = [dict(zip(("time", "duration", "value", "confidence"), row)) for row in rows]
        metadata = {"annotation_tools": f"chordnet {__version__}", "data_source": "program"}
        return {"namespace": namespace, "annotation_metadata": metadata, "data": data, "sandbox": {}}

    layers = [layer("chord", [(s.start, s.end - s.start, s.label, s.confidence) for s in annotation])]
    if annotation.key:
        layers.append(layer("key_mode", [(0.0, annotation.end, str(annotation.key).replace(" ", ":"), None)]))
    metadata = {"title": annotation.title, "duration": annotation.end, "jams_version": "0.3.4"}
    return json.dumps({"file_metadata": metadata, "annotations": layers, "sandbox": {}}, indent=1) + "\n"
