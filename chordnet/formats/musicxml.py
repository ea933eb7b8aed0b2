"""MusicXML lead sheets, plain or compressed: chord symbols, notes, and the signs that order them."""

import io
import re
import zipfile
import zlib
from fractions import Fraction
from math import lcm
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from chordnet.errors import ChordnetError, located
from chordnet.theory.chord import NO_CHORD, Chord
from chordnet.theory.key import Key
from chordnet.theory.notes import Note
from chordnet.theory.pitch import (
    accidentals,
    degree_number,
    degree_of_fifths,
    in_order,
    parse_pitch,
    pitch_class,
    pitch_name,
    sharps,
)
from chordnet.theory.progression import Metre, Progression, bar_beats
from chordnet.theory.sheet import Measure, Sheet
from chordnet.theory.symbols import parse_quality, plain_glyphs, write_quality

_MAX_BYTES = 1 << 25
_SUFFIXES = {
    **{"major": "", "minor": "m", "augmented": "aug", "diminished": "dim", "dominant": "7", "major-seventh": "maj7"},
    **{"minor-seventh": "m7", "diminished-seventh": "dim7", "augmented-seventh": "7#5", "half-diminished": "m7b5"},
    **{"major-minor": "m(maj7)", "major-sixth": "6", "minor-sixth": "m6", "dominant-ninth": "9", "major-ninth": "maj9"},
    **{"minor-ninth": "m9", "dominant-11th": "11", "major-11th": "maj11", "minor-11th": "m11", "dominant-13th": "13"},
    **{
        "major-13th": "maj13",
        "minor-13th": "m13",
        "suspended-second": "sus2",
        "suspended-fourth": "sus4",
        "power": "5",
    },
}
_KINDS = {kind: degrees for kind, suffix in _SUFFIXES.items() if (degrees := parse_quality(suffix))}
# Kinds that are not in the standard, or that name a function, but that programs write.
_OTHER_SUFFIXES = {
    "dominant-seventh": "7",
    "augmented-ninth": "9#5",
    "minor-major": "m(maj7)",
    "minor-major-seventh": "m(maj7)",
}
_OTHER_SUFFIXES |= {
    "half-diminished-seventh": "m7b5",
    "suspended-fourth-seventh": "7sus4",
    "maj69": "69",
    "pedal": "5(no5)",
}
_OTHER_SUFFIXES |= {"Neapolitan": "", "Italian": "7(no5)", "French": "7b5", "German": "7", "Tristan": "m7b5"}


def _number(element: Element, path: str, default: str = "0") -> Fraction:
    text = (element.findtext(path) or default).strip()
    if not re.fullmatch(r"[-+]?\d{1,9}(\.\d{0,20})?", text):
        raise ChordnetError(f"<{path}> holds {text[:20]!r}, which is not a number")
    return Fraction(text)


def _pitch(element: Element, prefix: str) -> int:
    return parse_pitch((element.findtext(f"{prefix}step") or "").strip()) + 7 * round(
        _number(element, f"{prefix}alter")
    )


def _changed(degrees: frozenset[str], degree: Element) -> frozenset[str]:
    number, alter = int(_number(degree, "degree-value")), int(_number(degree, "degree-alter"))
    action = (degree.findtext("degree-type") or "").strip()
    same = {d for d in degrees if degree_number(d) == number}
    # An added seventh is measured from the dominant's, though some programs flatten it again. An altered degree
    # is measured from the chord's own, though some programs repeat a flat that the kind already has.
    steps = max(-1, alter - 1) if number == 7 else alter
    if not 1 <= number <= 13 or abs(steps) > 2:
        raise ChordnetError(f"a chord has no degree {number} altered by {alter}")
    if action == "subtract":
        return degrees - same
    return (degrees - same if action == "alter" else degrees) | {accidentals(steps) + str(number)}


def _chord(harmony: Element) -> Chord:
    kind = harmony.find("kind")
    name, shown = ((kind.text or "").strip(), kind.get("text", "")) if kind is not None else ("", "")
    if name == "none":
        return NO_CHORD
    if harmony.find("root") is None:
        raise ChordnetError("a chord is given by its function, and has no root")
    degrees = _KINDS.get(name) or parse_quality(
        _OTHER_SUFFIXES.get(name, plain_glyphs(shown if name in ("", "other") else name))
    )
    changes = harmony.findall("degree")
    degrees = frozenset({"1"}) if name == "other" and changes and not (shown and degrees) else degrees
    if not degrees:
        raise ChordnetError(f"{shown or name!r} is not a kind of chord")
    for change in changes:
        degrees = _changed(degrees, change)
    root = _pitch(harmony, "root/root-")
    bass = degree_of_fifths(_pitch(harmony, "bass/bass-") - root) if harmony.find("bass") is not None else "1"
    if bass == "1" and 0 < (inversion := int(_number(harmony, "inversion"))) < len(degrees):
        bass = in_order(degrees)[inversion]
    return Chord(root, degrees, bass)


class _Part:
    """Reads one part's measures into the sheet, beside those of the parts before it."""

    def __init__(self, sheet: Sheet, number: int) -> None:
        self.sheet = sheet
        self.number = number
        self.divisions = Fraction(1)
        self.metre = Metre()
        self.endings: frozenset[int] = frozenset()
        self.repeating = 0  # The length in bars of a measure repeat that is under way.
        self.before: list[list[tuple[Fraction, Chord]]] = []

    def _attributes(self, element: Element) -> None:
        self.divisions = _number(element, "divisions") or self.divisions
        if element.find("time/beats") is not None:
            top = sum(map(int, re.findall(r"\d{1,2}", element.findtext("time/beats") or "")))
            self.metre = Metre.parse(f"{top}/{element.findtext('time/beat-type')}")
        if element.find("key/fifths") is not None and not self.sheet.key:
            minor = (element.findtext("key/mode") or "").strip() in ("minor", "aeolian")
            self.sheet.key = Key.parse(
                str(Key(max(-7, min(7, int(_number(element, "key/fifths")))) + 3 * minor, minor))
            )
        for repeat in element.iter("measure-repeat"):
            self.repeating = int(_number(repeat, ".", "1")) if repeat.get("type") == "start" else 0

    def _signs(self, element: Element, measure: Measure) -> None:
        signs = measure.signs
        for mark in element.iter():
            if mark.tag == "repeat" and mark.get("direction") == "forward":
                signs.opens = True
            elif mark.tag == "repeat":
                signs.times = max(2, int(times)) if re.fullmatch(r"\d{1,6}", times := mark.get("times", "")) else 2
            elif mark.tag == "ending":
                numbers = frozenset(map(int, re.findall(r"\d{1,2}", mark.get("number", ""))))
                signs.endings = signs.endings or numbers
                self.endings = numbers if mark.get("type") == "start" else frozenset()
            elif mark.tag in ("words", "segno", "coda"):
                signs.read_words(mark.text or "" if mark.tag == "words" else mark.tag)
            elif mark.tag == "sound":
                for name, words in {"dacapo": "D.C.", "dalsegno": "D.S.", "tocoda": "to coda", "fine": "fine"}.items():
                    signs.read_words(words if mark.get(name, "no") != "no" else "")
                if re.fullmatch(r"[1-9]\d{1,2}(\.\d*)?", tempo := mark.get("tempo", "")):
                    self.sheet.tempo = self.sheet.tempo or float(tempo)

    def read(self, element: Element, measure: Measure) -> None:
        at = start = end = Fraction(0)
        chords: list[tuple[Fraction, Chord]] = []
        measure.signs.endings = measure.signs.endings or self.endings
        for child in element:
            length = _number(child, "duration") / self.divisions
            if child.tag == "attributes":
                self._attributes(child)
            elif child.tag == "harmony" and child.get("type") != "alternate":
                chords.append((max(Fraction(0), at + _number(child, "offset") / self.divisions), _chord(child)))
            elif child.tag in ("backup", "forward"):
                at += length if child.tag == "forward" else -length
            elif child.tag == "note":
                start, at = (start, at) if child.find("chord") is not None else (at, at + length)
                slashed = child.findtext("notehead") == "slash" or child.find("cue") is not None
                if child.find("pitch") is not None and length > 0 and not slashed:
                    letter = pitch_class(parse_pitch((child.findtext("pitch/step") or "").strip()))
                    pitch = (
                        letter + round(_number(child, "pitch/alter")) + 12 * (int(_number(child, "pitch/octave")) + 1)
                    )
                    measure.notes.append(Note(float(start), float(start + length), pitch % 128, part=self.number))
            else:
                self._signs(child, measure)
            end = max(end, at)
        if not chords and 0 < self.repeating <= len(self.before):
            chords = self.before[-self.repeating]
        self.before.append(chords)
        measure.metre, measure.beats = self.metre, max(measure.beats, end if end > 0 else self.metre.beats)
        measure.chords = measure.chords or _spread(chords, measure.beats)


def _spread(chords: list[tuple[Fraction, Chord]], beats: Fraction) -> list[tuple[Fraction, Chord]]:
    """Chords that are written over one long note, with no offsets, share the time until the next."""
    groups: dict[Fraction, list[Chord]] = {}
    for at, chord in sorted(chords, key=lambda change: change[0]):
        groups.setdefault(at, []).append(chord)
    stops = [*list(groups)[1:], beats]
    spread = []
    for (start, together), stop in zip(groups.items(), stops):
        length = (stop - start) / len(together)
        spread += [(start + place * length, chord) for place, chord in enumerate(together)]
    return spread


def _document(content: bytes) -> Element:
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                # The container names the score, but is often not well-formed, as when a title has an ampersand.
                scores = [
                    entry
                    for entry in archive.infolist()
                    if re.fullmatch(r"(?!META-INF/|__MACOSX/).*xml", entry.filename)
                ]
                score = min(scores, key=lambda entry: (entry.filename.count("/"), -entry.file_size))
                if score.file_size > _MAX_BYTES:
                    raise ChordnetError(f"the score inside is larger than {_MAX_BYTES >> 20} MB")
                content = archive.read(score)
        return ElementTree.fromstring(content.lstrip())
    except ChordnetError:
        raise
    except (
        ElementTree.ParseError,
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        RuntimeError,
        EOFError,
    ) as error:
        raise ChordnetError(f"not readable MusicXML ({error})") from error


def read(content: bytes) -> Sheet:
    root = _document(content)
    if root.tag != "score-partwise":
        raise ChordnetError(f"expected a MusicXML <score-partwise>, and found <{root.tag}>")
    sheet = Sheet(title=(root.findtext("work/work-title") or root.findtext("movement-title") or "").strip())
    for number, part in enumerate(root.findall("part")):
        reader = _Part(sheet, number)
        for index, element in enumerate(part.findall("measure")):
            if index == len(sheet.measures):
                sheet.measures.append(Measure(Metre()))
            with located(f"bar {element.get('number', index + 1)}"):
                reader.read(element, sheet.measures[index])
    return sheet


def _add(parent: Element, tag: str, **children: object) -> Element:
    element = SubElement(parent, tag)
    for name, value in children.items():
        SubElement(element, name.replace("_", "-")).text = None if value is None else str(value)
    return element


def _write_chord(measure: Element, chord: Chord) -> None:
    harmony = SubElement(measure, "harmony")
    root = pitch_name(chord.root)
    bass = pitch_name(chord.bass_pitch)
    _add(harmony, "root", root_step=root[0], root_alter=sharps(root[1:]))
    # Programs disagree on what an added seventh is, so take a kind that has the right one.
    sevenths = chord.degrees & {"7", "b7", "bb7"}
    kind = min(
        _KINDS,
        key=lambda k: (
            len(sevenths - _KINDS[k]),
            1.5 * len(_KINDS[k] - chord.degrees) + len(chord.degrees - _KINDS[k]),
        ),
    )
    SubElement(harmony, "kind", text=write_quality(chord.degrees) if chord else "N.C.").text = kind if chord else "none"
    if chord.bass != "1":
        _add(harmony, "bass", bass_step=bass[0], bass_alter=sharps(bass[1:]))
    for action, degrees in (
        (("subtract", _KINDS[kind] - chord.degrees), ("add", chord.degrees - _KINDS[kind])) if chord else ()
    ):
        for degree in in_order(degrees):
            alter = 0 if action == "subtract" else sharps(degree) + (degree_number(degree) == 7)
            # The kind's text already shows these.
            _add(harmony, "degree", degree_value=degree_number(degree), degree_alter=alter, degree_type=action).set(
                "print-object", "no"
            )


def write(progression: Progression) -> str:
    """Write chord symbols over rests, with a rest for each chord."""
    root = Element("score-partwise", version="4.0")
    key = progression.tonality
    _add(root, "work", work_title=re.sub(r"[\x00-\x1f]", " ", progression.title))
    _add(SubElement(root, "part-list"), "score-part", part_name="Chords").set("id", "P1")
    part = SubElement(root, "part", id="P1")
    divisions = lcm(*(held.beats.denominator for held in progression.chords))
    metre = None
    has_pickup = bar_beats(progression.bars[0]) < progression.metre.beats and len(progression.bars) > 1
    for index, bar in enumerate(progression.bars):
        is_pickup = has_pickup and not index
        measure = SubElement(
            part, "measure", {"number": str(index + 1 - has_pickup)} | ({"implicit": "yes"} if is_pickup else {})
        )
        bar_metre = progression.metre if is_pickup else progression.metre.fitted(bar_beats(bar))
        if bar_metre != metre:
            metre = bar_metre
            attributes = _add(measure, "attributes", divisions=divisions)
            if not index:
                _add(attributes, "key", fifths=key.signature, mode="minor" if key.minor else "major")
            _add(attributes, "time", beats=bar_metre.top, beat_type=bar_metre.unit)
        if not index and progression.tempo:
            SubElement(measure, "sound", tempo=f"{progression.tempo:g}")
        for chord, beats in bar:
            _write_chord(measure, chord)
            _add(measure, "note", rest=None, duration=int(beats * divisions))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def write_compressed(progression: Progression) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.recordare.musicxml", zipfile.ZIP_STORED)
        archive.writestr(
            "META-INF/container.xml",
            '<container><rootfiles><rootfile full-path="score.musicxml"/></rootfiles></container>',
        )
        archive.writestr("score.musicxml", write(progression))
    return buffer.getvalue()
