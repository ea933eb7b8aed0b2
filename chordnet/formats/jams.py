"""JAMS, the JSON Annotated Music Specification: a chord annotation, with any key, beats and tuning."""

import json
from dataclasses import replace
from typing import Any

from chordnet import __version__
from chordnet.errors import ChordnetError
from chordnet.formats.sheet_json import loads
from chordnet.theory.annotation import Annotation, Segment
from chordnet.theory.beat_grid import BeatGrid
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.progression import Metre

_CHORDS = ("chord", "chord_harte")


def _observations(plain: Any, namespaces: tuple[str, ...]) -> list[dict[str, Any]]:
    """Return the rows of the first such annotation that has any. A dense one keeps them as columns."""
    for annotation in plain["annotations"]:
        data = annotation["data"] if annotation["namespace"] in namespaces else []
        rows = [dict(zip(data, values)) for values in zip(*data.values())] if isinstance(data, dict) else data
        if rows:
            return rows
    return []


def _key(plain: Any) -> Key | None:
    """Return the key that lasts longest."""
    rows = [row for row in _observations(plain, ("key_mode",)) if row["value"] != "N"]
    return Key.parse(str(max(rows, key=lambda row: row["duration"])["value"])) if rows else None


def _grid(plain: Any, metre: str | None) -> BeatGrid | None:
    rows = _observations(plain, ("beat", "beat_position"))
    beats = [float(row["time"]) for row in rows]
    places = [row["value"]["position"] if isinstance(row["value"], dict) else row["value"] for row in rows]
    downbeats = [time for time, place in zip(beats, places) if place == 1]
    return BeatGrid.tidied(beats, downbeats, Metre.parse(metre) if metre else None) if len(set(beats)) > 1 else None


def _segment(row: dict[str, Any]) -> Segment:
    start = float(row["time"])
    chord = None if row["value"] == "X" else parse_chord(str(row["value"]))
    confidence = row.get("confidence")
    return Segment(
        start, start + float(row["duration"]), chord, confidence if isinstance(confidence, int | float) else None
    )


def read(text: str) -> Annotation:
    """Return the file's first chord annotation."""
    plain = loads(text)
    try:
        if not any(annotation["namespace"] in _CHORDS for annotation in plain["annotations"]):
            raise ChordnetError("not a JAMS file with a chord annotation")
        title = str(plain.get("file_metadata", {}).get("title") or "")
        annotation = Annotation.tidied(list(map(_segment, _observations(plain, _CHORDS))), _key(plain), title)
        ours = (plain.get("sandbox") or {}).get("chordnet", {})  # JAMS has no namespace for a metre or a tuning.
        tuning = float(ours["tuning"]) if ours.get("tuning") else None
        return replace(annotation, grid=_grid(plain, ours.get("metre")), tuning=tuning)
    except ChordnetError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ChordnetError("not a JAMS file with a chord annotation") from error


def write(annotation: Annotation) -> str:
    def layer(namespace: str, rows: list[tuple[float, float, Any, float | None]]) -> dict[str, Any]:
        data = [dict(zip(("time", "duration", "value", "confidence"), row)) for row in rows]
        metadata = {"annotation_tools": f"chordnet {__version__}", "data_source": "program"}
        return {"namespace": namespace, "annotation_metadata": metadata, "data": data, "sandbox": {}}

    layers = [layer("chord", [(s.start, s.end - s.start, s.label, s.confidence) for s in annotation])]
    if annotation.key:
        layers.append(layer("key_mode", [(0.0, annotation.end, str(annotation.key).replace(" ", ":"), None)]))
    if grid := annotation.grid:
        places = grid.places if grid.downbeats else [None] * len(grid.beats)
        layers.append(layer("beat", [(time, 0.0, place, None) for time, place in zip(grid.beats, places)]))
        layers.append(layer("tempo", [(0.0, annotation.end, grid.tempo, 1.0)]))
    ours = {"metre": annotation.metre and str(annotation.metre), "tuning": annotation.tuning}
    sandbox = {"chordnet": ours} if any(ours.values()) else {}
    metadata = {"title": annotation.title, "duration": annotation.end, "jams_version": "0.3.4"}
    return json.dumps({"file_metadata": metadata, "annotations": layers, "sandbox": sandbox}, indent=1) + "\n"
