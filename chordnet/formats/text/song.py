"""The lines of a song: headings, chords in brackets or over words, and the rest, which is kept as text."""

import re
from dataclasses import dataclass, field, replace

from chordnet.errors import ChordnetError, remark
from chordnet.formats.books import remark_on_mistyped
from chordnet.formats.text import headers, song_lines
from chordnet.formats.text.grid import HOLDS, Grid, Token, is_bar_line
from chordnet.formats.text.song_lines import DIRECTIVE, RECALL, is_chord, is_chord_line
from chordnet.formats.text.song_tokens import after_bar_lines, counted_in_beats, inline_tokens, words_on_cells
from chordnet.theory.directions import times_in
from chordnet.theory.lead_sheet import LeadSheet
from chordnet.theory.measure import Kind, Line, Measure
from chordnet.theory.melody import Voice

# Among the lines above a bar, where the name of its section stood.
_SECTION_PLACE = Line(Kind.HEADING)


@dataclass
class Song:
    draft: headers.Draft
    inside: list[str] = field(default_factory=list)  # The environments that are open, such as "chorus".
    sung: list[str] = field(default_factory=list)  # The chords of this section.
    memory: dict[str, list[str]] = field(default_factory=dict)  # Those of the first section of each kind.
    voices: tuple[Voice, ...] = ()
    mistyped: list[str] = field(default_factory=list)
    titled_by_line: bool = False
    heading_place: int = 0  # Among the lines that wait for the next bar.

    @property
    def grid(self) -> Grid:
        return self.draft.grid

    @property
    def environment(self) -> str:
        return self.inside[-1] if self.inside else ""

    @property
    def accepts(self) -> song_lines.Accepts:
        return self.grid.dialect.accepts

    def heading(self, name: str) -> None:
        """A section that turns out to have no chords is kept as a line."""
        self._release_heading()
        self.grid.start_section(name)
        self.heading_place = len(self.grid.coming.above)
        self.grid.coming.above.append(_SECTION_PLACE)

    def _release_heading(self) -> None:
        coming = self.grid.coming
        if coming.above[self.heading_place : self.heading_place + 1] == [_SECTION_PLACE]:
            coming.above[self.heading_place] = _SECTION_PLACE._replace(text=coming.section)
            coming.section = ""

    def header(self, name: str, value: str, line: str) -> None:
        try:
            if name == "capo" and headers.fret_in(value) > 12:
                raise ChordnetError("no such fret")
            self.draft.set(name, value)
        except ChordnetError:
            remark(f"{line.strip()!r} gives no {name} that can be read, and was kept as text")
            self.draft.add_line(Kind.COMMENT, line.strip("{} "))

    def _recalled(self, token: Token) -> Token:
        if token.text == RECALL:
            earlier = self.memory.get(self.environment, [])
            if len(self.sung) >= len(earlier):
                raise ChordnetError(f"[^] has no chord to recall from an earlier {self.environment or 'section'}")
            token = token._replace(text=earlier[len(self.sung)])
        if is_chord(token):
            self.sung.append(token.text)
        return token

    def add_chords(self, lead_in: str, tokens: list[Token]) -> None:
        """With no bar lines between them, each chord is given a bar."""
        tokens = [self._recalled(token) for token in tokens]
        self.mistyped += [token.text[1:-1] for token in tokens if song_lines.is_mistyped_chord(token)]
        lines = [token.text for token in tokens if is_bar_line(token.text)]
        has_dots = any(token.text == "." or "*" in token.text for token in tokens)
        barred = any(":" not in line for line in lines) or (bool(lines) and has_dots)
        if not barred and (counted := counted_in_beats(tokens, self.grid.coming.metre.top)):
            tokens = counted
            barred = True
        if barred and not self.grid.measures and not any(map(is_chord, tokens)):
            return
        holds = (*HOLDS, "%%") if not barred else ("-",) if "." in (token.text for token in tokens) else ()
        more, tokens = words_on_cells(tokens, lambda text: text not in holds)
        has_words = (lead_in + more).strip() or any(token.words.strip() for token in tokens)
        if has_words or not barred:
            self.grid.coming.lead_in = lead_in + more
        self.grid.add_line(tokens, barred)

    def _is_words(self, line: str) -> bool:
        if not line.strip() or DIRECTIVE.match(line.strip()) or line.lstrip().startswith("#"):
            return False
        is_other = song_lines.is_tablature(line) or song_lines.is_about_playing(line) or headers.parse(line.strip())
        has_chords = inline_tokens(line, self.accepts) or is_chord_line(line, self.accepts)
        return not (is_other or has_chords or song_lines.split_heading(line, self.accepts)[0])

    def _add_over(self, chords: str, words: str) -> None:
        placed = song_lines.placed_tokens(chords, self.accepts)
        columns = [column for column, _ in placed]
        stops = [*columns[1:], max(len(words), columns[-1])]
        tokens = [token._replace(words=words[start:stop]) for (start, token), stop in zip(placed, stops)]
        if any(is_bar_line(token.text) for token in tokens):
            tokens = after_bar_lines(tokens)
        self.add_chords(words[: columns[0]], tokens)

    def _add_text(self, line: str) -> None:
        """The first line of a song is its title, and one straight after that names the artist."""
        text = line.strip()
        above = self.grid.coming.above
        is_opening = not self.grid.measures and not self.inside and not self.grid.coming.section
        is_first = is_opening and text and not any(other.kind == Kind.WORDS and other.text for other in above)
        if is_first and re.search(r"\w", text) and "title" not in self.draft.words:
            self.draft.set("title", text)
            self.titled_by_line = True
        elif is_first and self.titled_by_line and not above and "composer" not in self.draft.words:
            self.draft.set("composer", re.sub(r"(?i)^by\s+", "", text))
        elif text or self.grid.measures or above:
            self.draft.add_line(Kind.WORDS, line.rstrip())
        else:
            self.titled_by_line = False

    def line(self, line: str, following: str) -> bool:
        """Take a line that is no directive, and say whether the following one was taken as its words."""
        header = headers.parse(line.strip())
        if header and (header[0] != "note" or not self.grid.measures) and not self._is_sung_header(header, line):
            self.header(*header, line)
            return False
        if song_lines.is_tablature(line) and not inline_tokens(line, self.accepts):
            self.draft.add_line(Kind.TABLATURE, line.rstrip())
            return False
        if song_lines.is_about_playing(line):
            self.draft.add_line(Kind.TABLATURE, line.rstrip())
            return False
        name, rest = song_lines.split_heading(line, self.accepts)
        if name:
            self.heading(name)
        if inline := inline_tokens(rest.lstrip() if name else rest, self.accepts):
            self.add_chords(*inline)
        elif is_chord_line(rest, self.accepts):
            has_words = not name and self._is_words(following)
            self._add_over(rest, following.rstrip() if has_words else "")
            return has_words
        elif name and rest.strip():
            self.draft.add_line(Kind.COMMENT if times_in(rest) else Kind.WORDS, rest.strip())
        elif not name:
            self._add_text(line)
        return False

    def _is_sung_header(self, header: tuple[str, str], line: str) -> bool:
        """After the first chords, "Time: ..." or "Music: ..." is more likely a lyric."""
        return bool(self.grid.measures) and header[0] not in ("key", "capo") and not re.search(r"\d", line)

    def finished(self) -> LeadSheet:
        self._release_heading()
        remark_on_mistyped(self.mistyped)
        for measure in self.grid.measures:
            _tidy(measure)
        return replace(self.draft.finished(), voices=self.voices)


def _tidy(measure: Measure) -> None:
    measure.texts = [text for text in measure.texts if text.text]
    if measure.above[-1:] == [_SECTION_PLACE]:
        measure.above.pop()
