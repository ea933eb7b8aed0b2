"""What the bass and the chords play in each style, in the figures of ``chordnet.synthesis.figures``."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from chordnet.synthesis import bass_lines, guitar, piano
from chordnet.synthesis.figures import Passage, Rhythm, passages
from chordnet.synthesis.timeline import FOUR_FOUR, SIX_EIGHT, THREE_FOUR, TWO_FOUR, Timeline
from chordnet.theory.key import Key
from chordnet.theory.notes import GUITAR, PIANO, Note


class Groove(NamedTuple):
    """``program`` is the General MIDI instrument that plays the chords."""

    bass_rhythm: Rhythm
    chord_rhythm: Rhythm
    play_bass: Callable[[Sequence[Passage], Key], list[Note]] = bass_lines.root_and_fifth
    play_chords: Callable[[Sequence[Passage]], list[Note]] = piano.struck
    swings: bool = False
    program: int = PIANO

    def play(self, timeline: Timeline, key: Key) -> list[Note]:
        if not any(stretch.chord for stretch in timeline.stretches):
            return []
        bass = self.play_bass(passages(self.bass_rhythm, timeline), key)
        return bass + self.play_chords(passages(self.chord_rhythm, timeline))


SWING = Groove(
    Rhythm({FOUR_FOUR: "Xxxx", THREE_FOUR: "Xxx", TWO_FOUR: "Xx", SIX_EIGHT: "Xx"}),
    Rhythm(
        {
            FOUR_FOUR: "X-.>-... | .x..x-.> | --.>--.. | X-...x-.",
            THREE_FOUR: "X-.>-. | .x..x. | X-.>-. | ..x-..",
            TWO_FOUR: "X-.> | -... | X-.. | .x-.",
            SIX_EIGHT: "X-...> | --.x.. | X->--. | ..>--.",
        },
        wait=0.5,
    ),
    bass_lines.walking,
    swings=True,
)
BOSSA = Groove(
    Rhythm({FOUR_FOUR: "X--px--p", THREE_FOUR: "X--px-", TWO_FOUR: "X--px--p", SIX_EIGHT: "X-px-p"}),
    Rhythm(
        {
            FOUR_FOUR: "X-.>-.x- | ..X-.x-.",
            THREE_FOUR: "X-.>-. | .x-.x-",
            TWO_FOUR: "X-.>-.x- | ..X-.x-.",
            SIX_EIGHT: "X.>-x. | .x.x-.",
        },
        wait=1,
    ),
)
FOLK_WALTZ = Groove(
    Rhythm({FOUR_FOUR: "X-x-", THREE_FOUR: "x-.", TWO_FOUR: "x-", SIX_EIGHT: "X-.x-."}),
    Rhythm(
        {FOUR_FOUR: "....X--.....x--.", THREE_FOUR: "....X--.x-..", TWO_FOUR: "....X--.", SIX_EIGHT: "..X.x...x.x."},
        wait=1,
    ),
)
JAZZ_WALTZ = Groove(
    Rhythm({FOUR_FOUR: "X-x-", THREE_FOUR: "x--", TWO_FOUR: "x-", SIX_EIGHT: "Xx"}),
    Rhythm(
        {
            FOUR_FOUR: ".X-...x. | ..X..x-.",
            THREE_FOUR: ".X-.x. | .X-.x. | .X-.x. | ..X-x.",
            TWO_FOUR: ".X-. | ..x.",
            SIX_EIGHT: ".X-.x. | .X-..x",
        },
        wait=1,
    ),
    swings=True,
)
BALLAD = Groove(
    Rhythm({FOUR_FOUR: "X", THREE_FOUR: "X", TWO_FOUR: "X", SIX_EIGHT: "X"}),
    Rhythm({FOUR_FOUR: "Xxxxxxxx", THREE_FOUR: "Xxxxxx", TWO_FOUR: "Xxxx", SIX_EIGHT: "Xxxxxx"}),
    play_chords=piano.broken,
)
STRUMMED = Groove(
    Rhythm({FOUR_FOUR: "Xx", THREE_FOUR: "x", TWO_FOUR: "Xx", SIX_EIGHT: "Xx"}),
    Rhythm({FOUR_FOUR: "X-xu-uxu", THREE_FOUR: "X-xuxu", TWO_FOUR: "X-xu", SIX_EIGHT: "X-uX-u"}),
    play_chords=guitar.strummed,
    program=GUITAR,
)
