"""iReal Pro's links, playlists and exported pages."""

import html
import re
from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import quote, unquote

from chordnet.errors import ChordnetError
from chordnet.formats.books import Book, book_of
from chordnet.formats.ireal import reading, writing
from chordnet.formats.ireal.reading import Song
from chordnet.theory.lead_sheet import LeadSheet

_LINK = re.compile(r'(?im)href="(ireal(?:b|book)://[^"]*)"|href=\'(ireal(?:b|book)://[^\']*)\'|(ireal(?:b|book)://.*)')
_MARKER = "1r34LbKcu7"
_SHORTHANDS = {"XyQ": "   ", "LZ": " |", "Kcl": "| x"}
_PIECE = 50


def _scrambled(music: str) -> str:
    """Swap some characters of each piece of fifty with their mirror images. Doing it twice undoes it."""
    pieces = []
    start = 0
    while len(music) - start > _PIECE + 1:
        piece = list(music[start : start + _PIECE])
        for place in (*range(5), *range(10, 24)):
            piece[place], piece[-1 - place] = piece[-1 - place], piece[place]
        pieces.append("".join(piece))
        start += _PIECE
    return "".join(pieces) + music[start:]


def _turned_round(composer: str) -> str:
    """A link has the surname first, for sorting, and the app turns round any name of two words to show it."""
    names = composer.split()
    return " ".join(reversed(names)) if len(names) == 2 else composer


def _current_songs(fields: list[str]) -> Iterator[Song]:
    """Any field may be empty, so a song is found by its music, and not by the ``===`` between songs."""
    for place, music in enumerate(fields):
        if music.startswith(_MARKER) and place >= 5:
            # The oldest of these links have no field for the transposition, which is empty or a number.
            has_transposition = not fields[place - 1][:1].isalpha() and place >= 6
            end = place - has_transposition
            title, composer, _, style, key = fields[end - 5 : end]
            plain = _scrambled(music.removeprefix(_MARKER))
            for shorthand, cells in _SHORTHANDS.items():
                plain = plain.replace(shorthand, cells)
            tempo = "".join(fields[place + 2 : place + 3])
            playing_key = fields[place - 1] if has_transposition else ""
            yield Song(title, _turned_round(composer), style, key, plain, tempo, playing_key)


def _older_songs(fields: list[str]) -> Iterator[Song]:
    for start in range(0, len(fields) - 5, 6):
        title, composer, style, key, spare, music = fields[start : start + 6]
        yield Song(title, _turned_round(composer), style, spare if key == "n" else key, music)


def has_links(text: str) -> bool:
    return bool(re.search(r"(?i)ireal(b|book)://", text))


def read(text: str) -> Book:
    songs: list[Song] = []
    for match in _LINK.finditer(text):
        link = html.unescape(match[1] or match[2]) if not match[3] else match[3].rstrip('\r",;')
        fields = unquote(link.partition("://")[2]).split("=")
        songs += _current_songs(fields) if _MARKER in link else _older_songs(fields)
    if not songs:
        raise ChordnetError("there is no iReal Pro link with a song in it")
    return book_of((song.title, partial(reading.sheet_of, song)) for song in songs)


def _field(text: str) -> str:
    return " ".join(text.replace("=", "-").split())


def _encoded(sheet: LeadSheet) -> str:
    song = writing.song_of(sheet)
    music = song.music
    for shorthand, cells in _SHORTHANDS.items():
        music = music.replace(cells, shorthand)
    composer = _turned_round(_field(song.composer)) or reading.NO_COMPOSER
    names = [_field(song.title) or "Untitled", composer, "", _field(song.style), song.key]
    return "=".join([*names, "", _MARKER + _scrambled(music), "", song.tempo or "0", "0"])


def link(sheets: Sequence[LeadSheet]) -> str:
    """Return the link of one song, or of a playlist."""
    songs = [_encoded(sheet) for sheet in sheets]
    return "irealb://" + quote("===".join([*songs, "Playlist"] if len(songs) > 1 else songs), safe="") + "\n"


def page(sheets: Sequence[LeadSheet]) -> str:
    """Return a page whose link opens the songs in the app."""
    titles = [html.escape(sheet.title or "Untitled") for sheet in sheets]
    name = titles[0] if len(titles) == 1 else f"Playlist ({len(titles)})"
    listed = "".join(f"<li>{title}</li>\n" for title in titles)
    return (
        '<!DOCTYPE html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        f'<meta name="viewport" content="width=device-width">\n<title>{name}</title>\n</head>\n<body>\n'
        f'<h3><a href="{link(sheets).strip()}">{name}</a></h3>\n<ol>\n{listed}</ol>\n'
        "<p>Follow the link on a device that has iReal Pro.</p>\n</body>\n</html>\n"
    )
