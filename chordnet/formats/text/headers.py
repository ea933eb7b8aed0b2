"""Lines such as ``key: F`` and ``Capo 2``, which say something about a whole tune or the rest of it."""

import re
from dataclasses import dataclass, field, replace
from itertools import islice

from chordnet.errors import ChordnetError, remark
from chordnet.formats.text.grid import Grid
from chordnet.theory.dialects import Names
from chordnet.theory.directions import close_last_endings
from chordnet.theory.key import Key
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import Kind, Line
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import MAX_BARS, Metre, check_size
from chordnet.theory.transposing import key_above, parse_part

_NAMES = {
    spelling: name
    for name, spellings in {
        "title": "title,t,song,titel,titre,título,titulo",
        "composer": "composer,artist,author,by,music,artista",
        "style": "style,genre",
        "key": "key,tonart,tom,tono,tonalité,tonalità",
        "metre": "metre,meter,time,time signature",
        "tempo": "tempo,bpm",
        "capo": "capo,capotraste,kapo,cejilla",
        "part": "part",
        "order": "order,flow",
        "notation": "notation",
        "note": "form,album,year,copyright,ccli,keywords,topic,book,number,duration,tuning,lyricist,subtitle,st",
    }.items()
    for spelling in spellings.split(",")
}
_HEADER = re.compile(r"([^\W\d][\w ]{1,15}?)\s*[:=]\s*(.*)")
_KEY_OF = re.compile(r"(?i)[\[(*\s]*key\s+(?:of\s+)?([A-H][#b♯♭]?m?(?:\s+m[ai]\w+)?)[\])*.\s]*")
_CAPO = re.compile(
    r"(?i)[\[(*\s]*(?:(?:standard|normal) tuning\W*|(?:play(?:ed)? )?with (?:a )?)?[ck]apo(?:traste)?\W{0,3}"
    r"(?:(?:on|at|the|fret|na|en|el|im|auf)\s+){0,3}(?P<fret>\d\d?|[IVX]{1,4}\b|[a-z]{3,5}(?:st|nd|rd|th)\b)"
    r"(?:st|nd|rd|th|[ªº.])?(?:\s*(?:fret|casa|traste|bund))?(?P<more>.*)"
)
_FRETS = {name: fret for fret, name in enumerate("I II III IV V VI VII VIII IX X XI XII".split(), 1)}
_FRETS |= {name: fret for fret, name in enumerate("FIRST SECOND THIRD FOURTH FIFTH SIXTH SEVENTH".split(), 1)}


def name_of(spelling: str) -> str | None:
    return _NAMES.get(spelling.lower())


def parse(line: str) -> tuple[str, str] | None:
    """Return a header's name and value, if the line is one."""
    if (match := _HEADER.fullmatch(line)) and (name := name_of(match[1])):
        if name == "part" and not re.fullmatch(r"(?i)C|F|[BE](b|♭|[ -]?flat)", match[2].strip()):
            return None
        return name, line if name == "note" else match[2].strip()
    # "Capo 2 to play along with the record" is only advice.
    if (match := _CAPO.fullmatch(line)) and not re.match(r"(?i)\W*(to|for|if|or|optional)\b", match["more"]):
        return "capo", match["fret"]
    return ("key", match[1]) if (match := _KEY_OF.fullmatch(line)) else None


def check_length(text: str) -> None:
    """Refuse a tune that is plainly too long before reading any of it, by a rough count of its bars and lines."""
    for tune in re.split(r"(?im)^[ \t{\"]*(?:title|t\s*:|new_song|ns\b)", text) if len(text) > MAX_BARS else ():
        bar = r"\|[ \t]*[A-G%?]" if "|" in tune else r"(?<![\w/#])[A-G][#b]?(?:m|maj)?\d?(?!\w)"
        check_size(1 + sum(1 for _ in islice(re.finditer(bar, tune), 1, MAX_BARS + 1)))
        if tune.count("\n") > 5 * MAX_BARS:
            raise ChordnetError(f"more than {5 * MAX_BARS:,} lines in one tune")


def declared_names(text: str) -> Names | None:
    """Return the names for chords that a ``notation:`` header asks for, if there is one."""
    match = re.search(rf"(?aim)^[^\w\n]*(?:meta\W+)?notation\W+({'|'.join(Names)})\b", text)
    return Names(match[1].lower()) if match else None


def fret_in(text: str) -> int:
    """Return the fret in "2", "on the 3rd fret" or "IV", and 0 for "none"."""
    for word in re.findall(r"\d{1,3}|[A-Z]+", text.upper()):
        if word.isdecimal() or word in _FRETS:
            return int(word) if word.isdecimal() else _FRETS[word]
    return 0


@dataclass
class Draft:
    """A tune that is being read from text."""

    grid: Grid
    words: dict[str, str] = field(default_factory=dict)  # The title, composer, style and order.
    key: Key | None = None
    tempo: float | None = None
    capo: int = 0
    part: str = "C"
    left_out: set[str] = field(default_factory=set)

    def add_line(self, kind: Kind, text: str = "") -> None:
        self.grid.coming.above.append(Line(kind, text))

    def _set_key(self, value: str) -> None:
        name = value.partition("(")[0].strip().strip("[] ")
        self.grid.key = self.grid.dialect.key(name)
        self.change_key()

    def change_key(self) -> None:
        """Note the key of the bars to come, which is the written one after any transposition."""
        key = self.grid.key
        if key and self.grid.semitones:
            key = key_above(key, self.grid.semitones)
        if not self.grid.measures:
            self.key = key
            return
        keys = (measure.key for measure in reversed(self.grid.measures) if measure.key)
        self.grid.coming.key = None if key == next(keys, self.key) else key

    def _set_tempo(self, value: str) -> None:
        number = re.search(r"\d{1,9}(?:[.,]\d+)?(?!.*=)", value)
        if not number:
            self.add_line(Kind.COMMENT, value)
        elif self.tempo is None:
            self.tempo = float(number[0].replace(",", ".")) or None
        else:
            self.grid.coming.tempo = float(number[0].replace(",", ".")) or None

    def set(self, name: str, value: str) -> None:
        if not value or name == "notation":
            return
        if name == "key":
            self._set_key(value)
        elif name == "metre":
            self.grid.coming.metre = Metre.parse(value)
        elif name == "tempo":
            self._set_tempo(value)
        elif name == "capo" and not self.capo:
            self.capo = fret_in(value)
        elif name == "part":
            self.part = parse_part(value)
        elif name in ("note", "capo") or name in self.words:
            self.add_line(Kind.COMMENT, f"Capo {value}" if name == "capo" else value)
        else:
            self.words[name] = value

    def _order(self) -> tuple[str, ...]:
        """Sections are named in full between commas, or as OnSong abbreviates them: V1 for Verse 1."""
        text = self.words.get("order", "")
        sections = [measure.section for measure in self.grid.measures if measure.section]
        known = {"".join(word[0] for word in name.split()).lower(): name for name in reversed(sections)}
        known |= {name.lower(): name for name in sections}
        names = [name.strip() for name in (text.split(",") if "," in text or text.lower() in known else text.split())]
        if unknown := [name for name in names if name.lower() not in known and name.strip("-")]:
            remark(f"the playing order names {unknown[0]!r}, which is no section with chords")
        return tuple(known[name.lower()] for name in names if name.lower() in known)

    def _written_key(self, sheet: LeadSheet) -> Key | None:
        """With a capo, the key that a song gives may be that of the sound, and not that of the shapes."""
        if not self.key or not self.capo:
            return self.key
        shapes = replace(sheet, key=None).tonality
        sounds_so = pitch_class(shapes.signature - self.key.signature) == -self.capo % 12
        starts_so = any(c and pitch_class(self.key.tonic - c.root) == self.capo for c, _ in sheet.outline.chords[:1])
        return key_above(self.key, -self.capo) if sounds_so and starts_so and self.capo % 12 else self.key

    def finished(self) -> LeadSheet:
        title = self.words.get("title", "")
        if not self.grid.measures:
            raise ChordnetError(f"there are no chords in or after {title[:60]!r}" if title else "there are no chords")
        measures = self.grid.finished()
        close_last_endings(measures)
        for index, measure in enumerate(measures):
            neighbours = measures[max(0, index - 1) : index + 2]
            if index and measure.beats != measure.metre.beats:
                is_half = measure.is_short and any(
                    bar.signs.steers or bar.signs.double or bar.section for bar in neighbours
                )
                is_last = measure.is_short and index + 1 == len(measures) and measures[0].is_short
                measure.metre = measure.metre if is_half or is_last else measure.metre.fitted(measure.beats)
        keyless = self.grid.dialect.needs_key and not self.key
        in_minor = keyless and LeadSheet(tuple(measures)).tonality == Key(0, True)
        key = Key(0, in_minor) if keyless else self._written_key(LeadSheet(tuple(measures)))
        return LeadSheet.as_read(
            measures,
            key=key,
            title=title,
            tempo=self.tempo,
            composer=self.words.get("composer", ""),
            style=self.words.get("style", ""),
            capo=self.capo,
            part=self.part,
            order=self._order(),
            below=tuple(self.grid.coming.above),
            left_out=frozenset(self.left_out),
            keyless=keyless,
        )


def of(sheet: LeadSheet) -> dict[str, str]:
    """Return the headers of a sheet as it stands on the page."""
    values = {
        "title": sheet.title,
        "composer": sheet.composer,
        "style": sheet.style,
        "key": sheet.key and sheet.key.name,
        "metre": sheet.measures[0].metre,
        "tempo": sheet.tempo and f"{sheet.tempo:g}",
        "capo": sheet.capo,
        "part": sheet.part != "C" and sheet.part,
        "order": ", ".join(sheet.order),
    }
    return {name: " ".join(str(value).split()) for name, value in values.items() if value}
