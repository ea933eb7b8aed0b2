"""From the ways that songs place their chords to the tokens of a grid."""

import re
from math import lcm

from chordnet.errors import ChordnetError
from chordnet.formats.text import song_lines
from chordnet.formats.text.grid import HOLDS, Token, is_bar_line
from chordnet.formats.text.song_lines import BRACKETS, could_be_a_word, is_chord, is_chord_line, tokens_in
from chordnet.theory.directions import is_direction, is_section, times_in

_GRID_LINE = re.compile(r"(:?\|+[:.]?\d?>?(?:,\d)*)")


def _bracketed(text: str, accepts: song_lines.Accepts) -> list[Token]:
    """Return what one pair of brackets holds: chords and signs, perhaps with a remark after them, or only a remark."""
    as_remark = [Token(f"<{text.strip('*<> ')}>")]
    if text.startswith("*"):
        return as_remark
    if not is_chord_line(text, accepts) and accepts(joined := text.replace(" ", "")):
        return [Token(joined)]
    tokens = tokens_in(text, accepts)
    if all(token.text[0] != "<" for token in tokens) or is_chord_line(text, accepts):
        return tokens
    starts_with_chord = is_chord(tokens[0]) and tokens[0].text != "A" and not could_be_a_word(tokens[0])
    return tokens if starts_with_chord and not is_section(text[2:]) else as_remark


def inline_tokens(line: str, accepts: song_lines.Accepts) -> tuple[str, list[Token]] | None:
    """Return the opening words and the tokens of a line with chords in brackets."""
    if "[" not in line:
        return None
    outside = BRACKETS.sub("", line)
    between_chords = re.search(r"\][^\[\]|]*\|[^\[\]]*\[", line)
    if outside.count("|") > 1 or between_chords or not re.search(r"[^\W\dxX]", outside):
        line = re.sub(r"(\[[^\[\]]*\])|:?\|+:?|(?<!\S)[/.%](?!\S)", lambda m: m[1] or f"[{m[0]}]", line)
    lead_in, *pieces = BRACKETS.split(line)
    tokens: list[Token] = []
    for text, words in zip(pieces[::2], pieces[1::2]):
        *earlier, last = _bracketed(text, accepts) or [Token("<>")]
        tokens += [*earlier, last._replace(words=words)]
    if not any(map(is_chord, tokens)):
        return None
    if times_in(tokens[-1].words) and not any(re.search(r"\w", token.words) for token in tokens[:-1]):
        tokens[-1:] = [tokens[-1]._replace(words=""), Token(tokens[-1].words.strip())]
    return lead_in, tokens


def grid_tokens(line: str, accepts: song_lines.Accepts) -> list[Token]:
    """Return a ChordPro grid's line as tokens. Every cell gets as many parts as ``~`` makes in any of its bar."""
    margin, *pieces = _GRID_LINE.split(line)
    tokens = []
    if margin := margin.strip():
        tokens.append(Token(f"<{margin}>" if is_direction(margin) else f"[{margin}]"))
    after_two_bars = False
    for bar_line, text in zip(pieces[::2], pieces[1::2]):
        cells = [[part or "." for part in cell.split("~")] for cell in text.split()]
        # The bar after %% is only room for the second of the two that it repeats.
        is_room = after_two_bars and all(cell == ["."] for cell in cells)
        after_two_bars = ["%%"] in cells
        if is_room and cells:
            continue
        size = lcm(*map(len, cells))
        if size > 64:
            raise ChordnetError("a cell of the grid has too many parts")
        spread = " ".join(part + " ." * (size // len(cell) - 1) for cell in cells for part in cell)
        tokens += [Token(bar_line.replace(">", "")), *tokens_in(spread, accepts)]
    return tokens


def counted_in_beats(tokens: list[Token], beats: int) -> list[Token] | None:
    """Put bar lines into ``C / / / G / / /``, if its strokes make whole bars."""
    cells = [token for token in tokens if is_chord(token) or token.text == "/"]
    if len(cells) % beats or all(map(is_chord, cells)) or cells[0].text == "/":
        return None
    barred = []
    count = 0
    for token in tokens:
        if token in cells:
            barred += [Token("|")] if count and not count % beats else []
            count += 1
        barred.append(token)
    return [token for token in barred if token.text not in HOLDS or token.text == "/"]


def words_on_cells(tokens: list[Token], keeps: song_lines.Accepts) -> tuple[str, list[Token]]:
    """Return the words before the first chord, and the tokens with all other words on the chords that they follow."""
    lead_in = ""
    kept: list[Token] = []
    latest = None
    for token in tokens:
        if is_chord(token) or (token.text in (*HOLDS, "%%") and keeps(token.text)):
            latest = len(kept)
            kept.append(token)
            continue
        if keeps(token.text):
            kept.append(token._replace(words=""))
        if latest is None:
            lead_in += token.words
        else:
            kept[latest] = kept[latest]._replace(words=kept[latest].words + token.words)
    return lead_in, kept


def after_bar_lines(tokens: list[Token]) -> list[Token]:
    """Words that start under a bar line belong to the chord after it, and padding between words goes."""
    moved = []
    waiting = ""
    for token in tokens:
        if is_bar_line(token.text):
            waiting += token.words
            moved.append(token._replace(words=""))
        else:
            moved.append(token._replace(words=re.sub(" +", " ", (waiting + token.words).lstrip())))
            waiting = ""
    return [*moved[:-1], moved[-1]._replace(words=moved[-1].words + waiting)]
