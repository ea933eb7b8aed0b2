"""Telling what a line of a song is, and finding the chords on it among strums, stars and remarks."""

import re
from collections.abc import Callable
from functools import lru_cache

from chordnet.formats.text.chart import split_dashes
from chordnet.formats.text.grid import HOLDS, Token, is_bar_line
from chordnet.theory.directions import is_section, times_in

Accepts = Callable[[str], bool]
BRACKETS = re.compile(r"\[([^\[\]]*)\]")
RECALL = "^"
_LONGEST_WORD = 400  # Even of chords that are run together.
DIRECTIVE = re.compile(
    r"\{\s*(?P<name>[A-Za-z][\w+.]*)(?:-(?P<selector>\w+!?))?(?:[:\s]\s*+(?P<value>(?:.*\S)?))?\s*\}"
)
_TABLATURE = re.compile(r"[-–—=~\d|hpbrsvxXo/\\^*()<>. ]+")
_DASHES = re.compile(r"[-–—]{2}")
_FINGERING = re.compile(
    r"(?i)(?<![\w/#])(?:[x\d]{6}|[x0-5]{4}|(?:[x\d]{1,2}[-.]){3,5}[x\d]{1,2}|(?:[x\d] ){5}[x\d])(?!\w)"
)
_NO_MUSIC = re.compile(r"(?i)\W*(?:(?:standard )?tun(?:ing|ed?)|strum\w*|picking|chords? (?:used|needed)|chords:)")
_STRUM = re.compile(r"(?i)[dux↓↑v^\s|/.,\-–&+\d()]*")
_WORD = re.compile(
    r":?\|+(?:\]|\.(?!\S))?:?(?:\d(?:,\d)*\.)?|<[^<>]{1,80}>|\([^()]{1,80}\)(?![^\s|,])|\{[^{}]{1,80}\}"
    r"|(?i:(?:repeat|play)\s+(?:x\s?)?\d+\s?(?:x|times)?|\d+ times|\bx \d+\b|\b\d+ x\b)"
    r"|(?:\([^()\s]{1,20}\)|:(?!\|)|[^\s|:,;])+"
)
_DECORATED = re.compile(
    r"(?P<before>[(\[*~_>\"']*)(?P<core>.+?)(?P<holds>(?:[/\\]+|\.{2,})?)"
    r"(?P<after>(?:[-*~_^!?.,'’\"`↓↑>+†\])]|\([^()]*\)|-[a-z]{3,}|[x×]\d)*)"
)
_LIKE_A_CHORD = re.compile(r"\(?[A-H][#b]?(?:m|maj|min|dim|aug|sus|add)?[\d#/(+][\w#/()+*-]*")
_SHORT_WORDS = re.compile(r"[a-h]|am|[Aa]h|[Ee]h|[DGHdgh]o|[Aa]s|[Ee]s|I|[Hh]m|[A-G]ma|(?:do|re|mi|fa|sol|la|si)")


def is_tablature(line: str) -> bool:
    runs = filter(_DASHES.search, _TABLATURE.findall(line)) if _DASHES.search(line) else ()
    longest = max(runs, key=len, default="")
    is_string = re.match(r"\s*\|?[A-Ha-h1-6][#b]?\s?[|:\[]?[-–—\d]{3}", line) and len(longest) > 5
    return bool(is_string) or (
        len(longest) > 11 and bool(re.search(r"[\d|]", longest)) and 2 * len(longest) > len(line)
    )


def is_about_playing(line: str) -> bool:
    """Say whether a line shows fingerings, a tuning or a strum, whose letters are not chords of the song."""
    bare = line.strip()
    is_strum = _STRUM.fullmatch(bare) and re.search(r"(?i)[u↓↑]", bare) and len(bare) > 2
    is_tuning = re.fullmatch(r"(?i)E\s*A\s*D\s*G\s*[BH]\s*E", bare)
    has_fingering = _FINGERING.search(bare) and re.match(r"\W*[A-H]", bare) and not re.search(r"[a-z]{5}", bare)
    return bool(is_strum or is_tuning or has_fingering or _NO_MUSIC.match(bare))


def split_heading(line: str, accepts: Accepts) -> tuple[str, str]:
    """Return the name of the section that a line starts, if any, and the line with that name blanked."""
    match = re.match(
        r"\s*+(?:\[([^\[\]]{1,60})\]:?|([^\W_][\w '/&#.-]{0,30}(?:\([^()]*\))?):(?![|\w/])|\W*(\w[\w .#-]{2,24}))", line
    )
    if not match:
        return "", line
    name = (match[1] or match[2] or match[3]).strip(" :-")
    rest = line[match.end() :]
    is_alone = not re.search(r"\w", rest) or bool(times_in(rest.strip(" )]*")))
    if match[1]:
        is_chord = any(not token.text.startswith("<") for token in tokens_in(name, accepts))
        is_heading = is_section(name) or (is_alone and not is_chord and not name.startswith("*"))
    elif match[2]:
        is_named = len(name.split()) <= 2 and not accepts(name) and (is_alone or is_chord_line(rest, accepts))
        is_heading = is_section(name.partition("(")[0]) or is_named
    else:
        first = re.match(r"\s*(\w+(?: \d)?)\s", line)
        if first and is_section(first[1]) and is_chord_line(line[first.end() :], accepts):
            return first[1], " " * first.end() + line[first.end() :]
        is_heading = is_alone and is_section(name)
    if not is_heading:
        return "", line
    return name, " " * match.end() + (rest if re.search(r"\w", rest) else "")


def _decorated(word: str, accepts: Accepts) -> list[Token] | None:
    """Return the chord in ``(G)``, ``G*`` or ``G///``. The longest stretch that is a chord is taken for it."""
    start = len(word) - len(word.lstrip("([*~_>\"'"))
    for stop in range(min(len(word), 40), start, -1):
        core = word[start:stop]
        rest = _DECORATED.fullmatch(f"C{word[stop:]}")
        if rest and rest["core"] == "C" and accepts(core.removeprefix("/")) and not core.endswith(("-", "^", ".")):
            around = [re.sub(r"[{}\[\]]", "", part) for part in (word[:start], rest["after"].rstrip(",."))]
            return [Token(core, pattern="{}".join(around)), *[Token("/")] * rest["holds"].count("/")]
    return None


def _as_remark(word: str) -> list[Token]:
    return [Token(f"<{word.replace('<', '').replace('>', '')}>")] if re.search(r"\w", word) else []


@lru_cache(16384)
def _word_tokens(word: str, accepts: Accepts) -> list[Token]:
    name = re.sub(r"\*\d[\d./]*$", "", word)
    if is_bar_line(word) or times_in(word) or word in (RECALL, "%%") or re.fullmatch(r"\((\d+/\d+)\)|<.*>", word):
        return [Token(word)]
    if re.fullmatch(r"[/.]+", word) or word in HOLDS:
        return [Token(sign) for sign in word]
    if len(word) > _LONGEST_WORD:
        return _as_remark(word)
    is_gap = name == "." or re.fullmatch(r"\{\S+,\S+\}|(?:[A-G][#b]?\?|\?[\w#]*)(?:/[A-G][#b]?)?", name)
    if accepts(name.removeprefix("/")) or is_gap:
        return [Token(word)]
    if word[0] == "(" and word[-1] == ")" and " " in word and is_chord_line(word[1:-1], accepts):
        return tokens_in(word[1:-1], accepts)
    if decorated := _decorated(word, accepts):
        return decorated
    run_together = re.findall(r"[A-G][^A-G]*", word) if re.fullmatch(r"[A-G].*[m#\d].*", word) else []
    for parts in (split_dashes(word.strip("()")), re.split(r"(?<=.)[-–>~/]+(?=[A-H])", word), run_together):
        chords = [_decorated(part, accepts) for part in parts] if len(parts) > 1 else [None]
        if all(chords):
            return [token for tokens in chords for token in tokens or ()]
    return _as_remark(word)


def placed_tokens(line: str, accepts: Accepts) -> list[tuple[int, Token]]:
    """Return the tokens of a line of chords, each with its column. What is no chord or sign becomes a remark."""
    placed: list[tuple[int, Token]] = []
    for match in _WORD.finditer(line):
        for token in _word_tokens(match[0], accepts):
            if placed and token.text[0] == "<" == placed[-1][1].text[0] and match[0][0] != "<":
                placed[-1] = (placed[-1][0], Token(f"{placed[-1][1].text[:-1]} {token.text[1:]}"))
            else:
                placed.append((match.start(), token))
    return placed


def tokens_in(text: str, accepts: Accepts) -> list[Token]:
    return [token for _, token in placed_tokens(text, accepts)]


def is_chord(token: Token) -> bool:
    text = token.text
    return not (text[0] in "<([" or text in (*HOLDS, "%%") or is_bar_line(text) or times_in(text))


def could_be_a_word(token: Token) -> bool:
    return bool(_SHORT_WORDS.fullmatch(token.text))


def is_mistyped_chord(token: Token) -> bool:
    return token.text[0] == "<" and bool(_LIKE_A_CHORD.fullmatch(token.text[1:-1]))


def is_chord_line(line: str, accepts: Accepts) -> bool:
    """Chords must outnumber the other words, not counting those in brackets or the chords that are also words."""
    if len(line) > 2000 or not line.strip():
        return False
    unbracketed = re.sub(r"<[^<>]*>|(?<!\S)\([^()]*[a-z]{3}[^()]*\)", " ", line)
    tokens = tokens_in(unbracketed, accepts)
    chords = [token for token in tokens if is_chord(token)]
    others = [word for token in tokens if token.text[0] == "<" for word in token.text[1:-1].split()]
    words = [word for word in others if not _LIKE_A_CHORD.fullmatch(word)]
    sure = [token for token in chords if not _SHORT_WORDS.fullmatch(token.text) and token.text not in ("A", "Am")]
    has_bars = sum(is_bar_line(token.text) for token in tokens) > 1
    if not words:
        is_word = any(token.text[1:] in ("h", "o", "ma") and accepts("Cm") for token in chords)
        is_sung = not sure and (is_word or bool(re.search(r"\w[.!?,]", line)))
        return (bool(chords) and not is_sung) or (has_bars and any(token.text in HOLDS for token in tokens))
    is_spaced = bool(re.search(r"\S {2,}\S", line)) or line.startswith("  ")
    starts_with_chord = bool(tokens) and tokens[0] in sure
    if has_bars or (is_spaced and starts_with_chord):
        return bool(sure) and len(words) <= 3 * len(chords)
    return len(sure) > len(words) or (len(sure) == len(words) and is_spaced)
