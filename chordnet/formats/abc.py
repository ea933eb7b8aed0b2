"""ABC notation: the chord symbols and the notes of each tune's first voice."""

import re
from fractions import Fraction

from chordnet.errors import ChordnetError, located
from chordnet.theory.key import Key
from chordnet.theory.notation import parse_chord
from chordnet.theory.notes import Note
from chordnet.theory.pitch import parse_pitch, pitch_class
from chordnet.theory.progression import MAX_BARS, Metre, Progression, bar_beats
from chordnet.theory.sheet import Measure, Sheet
from chordnet.theory.symbols import write_symbol

_LENGTH = r"\d{0,4}/{0,4}\d{0,4}"
_NOTE = re.compile(rf"(\^\^?|__?|=)?([A-Ga-gxzXZ])([,']{{0,6}})({_LENGTH})")
_TOKEN = re.compile(
    r'"(?P<text>[^"]*)"|\[(?P<field>[A-Za-z]:[^\]]*)\]|[!+](?P<mark>[^!+|"]{1,20})[!+]|\{[^}]*\}'
    r"|(?P<line>:*\[?\|[|\]]*:*|::)|\[?(?P<ending>[1-9](?:[,-][1-9])*)"
    rf"|\[(?P<stack>[^\]\[|\"]+)\](?P<stack_length>{_LENGTH})|(?P<note>{_NOTE.pattern})"
    r"|\((?P<tuplet>[2-9](?::[1-9]?){0,2})|(?P<broken><{1,3}|>{1,3})|(?P<sign>[SO&])"
)
# Each mode's signature beside the major key on the same tonic, in fifths.
_MODES = {
    "": 0,
    "maj": 0,
    "ion": 0,
    "m": -3,
    "min": -3,
    "aeo": -3,
    "mix": -1,
    "dor": -2,
    "phr": -4,
    "lyd": 1,
    "loc": -5,
}
_ACCIDENTALS = {"^": 1, "^^": 2, "_": -1, "__": -2, "=": 0}
_MARKS = {"S": "segno", "O": "coda", "dacapo": "D.C.", "dacoda": "to coda"}


def _length(text: str) -> Fraction:
    top = text.partition("/")[0]
    bottom = text.rpartition("/")[2] if "/" in text else ""
    if not int(top or 1) or not int(bottom or 1):
        raise ChordnetError(f"{text!r} is not the length of a note")
    return Fraction(int(top or 1), int(bottom) if bottom else 2 ** text.count("/"))


class _Tune:
    def __init__(self) -> None:
        self.sheet = Sheet()
        self.measure = Measure(Metre())
        self.signature = 0
        self.unit: Fraction | None = None
        self.voices: list[str] = []
        self.listening = True
        self.overlaid = False
        self.began = False
        self.altered: dict[int, int] = {}
        self.scales: list[Fraction] = []
        self.last: tuple[Fraction, int] = (Fraction(0), 0)

    def field(self, name: str, value: str) -> None:
        if name == "V":
            self.voices += value.split()[:1]
            self.listening = not self.began or value.split()[:1] == self.voices[:1]
        elif name == "T":
            self.sheet.title = self.sheet.title or value
        elif not self.listening:
            return
        elif name == "M" and value.lower() not in ("", "none"):
            self.measure.metre = Metre.parse(
                re.sub(r"\(?(\d\d?(?:\+\d\d?)+)\)?", lambda m: str(sum(map(int, m[1].split("+")))), value)
            )
        elif name == "L" and re.fullmatch(_LENGTH, value):
            self.unit = 4 * _length(value)
        elif name == "Q" and (tempo := re.search(r"(?:(\d/\d\d?)\s*=\s*)?([1-9]\d{1,2})\s*(?:\"|$)", value)):
            self.sheet.tempo = self.sheet.tempo or float(4 * _length(tempo[1] or "1/4") * int(tempo[2]))
        elif name == "K":
            self.began, self.unit = True, self.unit or Fraction(1, 2 if self.measure.metre.beats >= 3 else 4)
            if key := re.match(r"([A-Ga-g][#b]?)\s*((?i:maj|ion|min|aeo|mix|dor|phr|lyd|loc|m\b))?(?!\w*=)", value):
                shift = _MODES[(key[2] or "").lower()]
                self.signature = parse_pitch(key[1]) + shift
                self.sheet.key = self.sheet.key or Key.parse(f"{key[1]}m" if shift < -1 else key[1])

    def _pitch(self, accidental: str | None, letter: str, octaves: str) -> int:
        natural = (
            60 + pitch_class(parse_pitch(letter)) + 12 * (letter.islower() + octaves.count("'") - octaves.count(","))
        )
        if accidental:
            self.altered[natural] = _ACCIDENTALS[accidental]
        return (natural + self.altered.get(natural, (self.signature + 5 - parse_pitch(letter)) // 7)) % 128

    def play(self, notes: list[tuple[str, ...]], factor: Fraction) -> None:
        if notes[0][1] in "XZ":
            for _ in range(int(_length(notes[0][3])) - 1):
                self.measure.beats = self.measure.metre.beats
                self.bar_line("|")
            self.measure.beats = self.measure.metre.beats
            return
        length = (
            (self.unit or Fraction(1, 2)) * _length(notes[0][3]) * factor * (self.scales.pop() if self.scales else 1)
        )
        start = self.measure.beats
        self.last = (length, len(self.measure.notes))
        self.measure.notes += [
            Note(float(start), float(start + length), self._pitch(*note[:3])) for note in notes if note[1] not in "xzXZ"
        ]
        self.measure.beats += length

    def broken(self, arrows: str) -> None:
        """``a>b`` dots the first note and halves the second."""
        (length, first), change = self.last, (1 - Fraction(1, 2 ** len(arrows))) * (1 if arrows[0] == ">" else -1)
        self.measure.beats += length * change if self.measure.beats >= length else 0
        self.measure.notes[first:] = [
            note._replace(end=float(self.measure.beats)) for note in self.measure.notes[first:]
        ]
        self.scales[-1:] = [(1 - change) * (self.scales[-1] if self.scales else 1)]

    def bar_line(self, line: str) -> None:
        measures = self.sheet.measures
        self.overlaid = False
        self.altered = {}
        if self.measure.beats:
            measures.append(self.measure)
            self.measure = Measure(self.measure.metre)
            self.measure.signs.endings = measures[-1].signs.endings
        if len(measures) > MAX_BARS:
            raise ChordnetError(f"more than {MAX_BARS:,} bars")
        if line.startswith(":") and measures:
            measures[-1].signs.times = 2
        if line != "|":
            self.measure.signs.endings = frozenset()
        self.measure.signs.opens |= line.endswith(":")

    def text(self, text: str) -> None:
        """A chord in brackets is an alternative, and text that starts with ^, _, <, > or @ is no chord."""
        name = re.sub(r"\s*\([A-G][^()]*\)$|;.*", "", text.strip())
        try:
            self.measure.chords += [(self.measure.beats, parse_chord(name))] if name else []
        except ChordnetError:
            if re.match(r"[A-G][#b]?(?![a-z]{3}|\.|\s|$)", name):
                raise
            self.measure.signs.read_words(text.lstrip("^_<>@"))

    def music(self, line: str) -> None:
        for token in _TOKEN.finditer(line):
            if token["field"]:
                self.field(token["field"][0], token["field"][2:].strip())
            elif not self.listening or (self.overlaid and not token["line"]):
                continue
            elif token["line"]:
                self.bar_line(token["line"])
            elif token["text"]:
                self.text(token["text"])
            elif token["note"] or (token["stack"] and _NOTE.search(token["stack"])):
                self.play(_NOTE.findall(token["note"] or token["stack"]), _length(token["stack_length"] or ""))
            else:
                self.mark(token)

    def mark(self, token: re.Match[str]) -> None:
        """Take an ending, a change of rhythm or a direction."""
        if token["ending"] and not self.measure.beats:
            ranges = [part.split("-") for part in token["ending"].split(",")]
            turns = (turn for ends in ranges for turn in range(int(ends[0]), int(ends[-1]) + 1))
            self.measure.signs.endings = frozenset(turns)
        elif token["tuplet"]:
            count, time, notes = (*token["tuplet"].split(":"), "", "")[:3]
            usual = 3 if count in "248" or (count in "579" and self.measure.metre.pulse > 1) else 2
            self.scales = [Fraction(int(time or usual), int(count))] * int(notes or count)
        elif token["broken"]:
            self.broken(token["broken"])
        elif mark := token["mark"] or token["sign"]:
            self.overlaid = mark == "&"
            self.measure.signs.read_words(_MARKS.get(mark, mark.replace("alcoda", " ").replace("alfine", " ")))


def sheets(text: str) -> list[Sheet]:
    tunes = [_Tune()]
    ended = False
    for number, raw in enumerate(text.splitlines(), 1):
        line = re.sub(r"(?<!\\)%.*", "", raw).strip()
        with located(f"line {number}"):
            if header := re.fullmatch(r"([A-Za-z+]):(?![|:])(.*)", line):
                if header[1] == "X":
                    tunes.append(_Tune())
                    ended = False
                tunes[-1].field(header[1], header[2].strip().replace(r"\%", "%"))
            elif tunes[-1].began and ("|" in line or not ended):  # After a blank line there may be free text.
                tunes[-1].music(line)
            ended |= tunes[-1].began and not raw.strip()
    for tune in tunes:
        tune.bar_line("|")
    with_music = [tune.sheet for tune in tunes if tune.sheet.measures]
    if not with_music:
        raise ChordnetError("there is no ABC tune: one needs a K: line, and then music")
    return with_music


def read(text: str) -> list[Progression]:
    """Return the tunes that have chord symbols."""
    tunes = sheets(text)
    with_chords = [sheet for sheet in tunes if any(measure.chords for measure in sheet.measures)]
    return [sheet.progression for sheet in with_chords or tunes]


def write(progression: Progression) -> str:
    """Write chord symbols over rests."""
    bars = []
    metre = progression.metre
    for number, bar in enumerate(progression.bars):
        bar_metre = progression.metre.fitted(bar_beats(bar)) if number else metre
        change = f"[M:{bar_metre}] " if bar_metre != metre else ""
        bars.append(change + " ".join(f'"{write_symbol(chord)}"z{beats}' for chord, beats in bar))
        metre = bar_metre
    title = " ".join(progression.title.split()).replace("%", r"\%")
    lines = ["X:1", f"T:{title}", f"M:{progression.metre}", "L:1/4"]
    if progression.tempo:
        lines.append(f"Q:1/4={progression.tempo:.0f}")
    lines.append("K:" + str(progression.tonality).replace(" major", "").replace(" minor", "m"))
    lines += [" | ".join(bars[first : first + 4]) + " |" for first in range(0, len(bars), 4)]
    return "\n".join(lines) + "]\n"
