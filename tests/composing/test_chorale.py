"""What the shipped chorale model writes, measured without its own rules."""

import pytest
import torch

import chordnet
from chordnet import checkpoint
from chordnet.evaluation import part_writing
from chordnet.evaluation.part_writing import Piece
from chordnet.theory.key import Key
from chordnet.theory.pitch import pitch_class


def written(key, bars, n):
    writer = checkpoint.opened("chorale").composing_in(key)
    drawn = writer.draw(writer.phrasing(4 * bars)[None], n, torch.Generator().manual_seed(0))[0]
    return [[writer.vocabulary[index].transposed(key.tonic).notes for index in row] for row in drawn.tolist()]


@pytest.mark.parametrize(
    ("key", "bars", "phrase_ends"),
    [("C", 8, [6, 14, 22, 30]), ("F#", 5, [6, 18]), ("Fm", 4, [6, 14]), ("Gm", 3, [10]), ("F", 1, [2])],
)
def test_pieces_keep_the_rules_and_hold_their_cadences(key, bars, phrase_ends):
    key = Key.parse(key)
    rows = written(key, bars, 50)
    pieces = [Piece(row, phrase_ends, pitch_class(key.tonic)) for row in rows]
    figures = part_writing.voice_leading(pieces) | part_writing.phrases(pieces)
    assert figures["parallels"] == figures["out_of_range"] == figures["other_cadences"] == 0
    assert figures["starts_on_tonic"] == 1 and figures["ends_on_tonic"] > 0.9
    for row in rows:
        assert [beat for beat in range(len(row) - 1) if row[beat] == row[beat + 1]] == phrase_ends


def test_filling_between_chord_symbols_keeps_clear_of_parallels():
    filled = chordnet.fill("C ? | F G | Am ? | G7 C", "chorale", 50, key="C", seed=0)
    pieces = [Piece([chord.notes for chord in piece.slots(4)], [], 0) for piece in filled]
    assert part_writing.voice_leading(pieces)["parallels"] < 0.01


def test_the_measures_on_a_piece_with_known_faults():
    tonic, subdominant, dominant = (48, 55, 64, 72), (53, 60, 65, 69), (55, 62, 67, 71)
    piece = Piece([tonic] * 4 + [subdominant, dominant, (48, 64, 67, 84)], [5, 6], 0)
    figures = part_writing.summarise([piece])
    assert figures["parallels"] == pytest.approx(2 / 3) and figures["out_of_range"] == pytest.approx(1 / 12)
    assert figures["half_cadences"] == figures["authentic_cadences"] == 0.5
    assert figures["stalled_beats"] == pytest.approx(4 / 7) and figures["changes_of_root"] == 0.5
    assert figures["melody_span"] == 15 and figures["melody_stuck_for_a_bar"] == 0.25
