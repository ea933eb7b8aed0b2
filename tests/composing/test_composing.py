"""Filling, scoring, reharmonising and harmonising with the shipped models."""

import itertools
import math
from collections import Counter
from pathlib import Path

import pytest

import chordnet
from chordnet.errors import ChordnetError, ChordnetWarning
from chordnet.evaluation import infill
from chordnet.formats.text import writing
from chordnet.reading import read_corpus
from chordnet.synthesis.voice_leading import lead_voices
from chordnet.theory.corpus import Corpus
from chordnet.theory.pitch import pitch_class
from chordnet.theory.progression import Metre
from chordnet.theory.symbols import write_quality
from chordnet.theory.voicing import voicings

PLAIN_MODEL = Path(__file__).parents[1] / "checkpoints" / "key_sharing-1.ckpt"


@pytest.mark.parametrize("model", ["jazz", "pop", "folk", "chorale"])
def test_every_constraint_holds_in_every_sample(model):
    for piece in chordnet.fill("C D/F# | D? ?m | {G7,F,Bdim} | ? C", model, 40, key="C", seed=0):
        assert [str(held.chord) for held in piece.bars[0]] == ["C", "D/F#"]
        slots = piece.slots(4)
        assert all(pitch_class(chord.root) == 2 for chord in slots[4:6]) and all(
            chord.intervals == {0, 3, 7} for chord in slots[6:8]
        )
        assert set(map(str, slots[8:12])) <= {"G7", "F", "Bdim"} and all(slots)


def test_fixed_chords_come_back_as_typed():
    (piece,) = chordnet.fill("CΔ A-7 Dm g7 | ? | C", seed=0)
    assert writing.chart(piece).splitlines()[-1].startswith("| CΔ A-7 Dm g7 |")


def test_a_model_without_details_says_what_it_cannot_hear():
    with pytest.warns(ChordnetWarning, match="Am in bar 1, G7 in bar 1"):
        (piece,) = chordnet.fill("C Am Dm G7 | ?/B | C", PLAIN_MODEL, key="C", seed=0)
    assert {pitch_class(held.chord.bass_pitch) for held in piece.bars[1]} == {11}


def test_fill_agrees_with_log_prob_and_with_its_own_samples():
    (slot,) = chordnet.likeliest("Gm7 ? | Fmaj7", top=200, key="F")
    assert sum(probability for _, probability in slot.candidates) == pytest.approx(1, abs=1e-4)
    assert str(slot.candidates[0].chord) == "C7"
    model = chordnet.load("jazz").conditioned(False, Metre())
    scores = model.log_prob([["Dm7", chord.transposed(1), "Cmaj7", "Cmaj7"] for chord, _ in slot.candidates])
    assert [probability for _, probability in slot.candidates] == pytest.approx(scores.softmax(0).tolist(), abs=1e-4)
    pieces = chordnet.fill("Gm7 ? | Fmaj7", n=3000, key="F", seed=0)
    seen = Counter(piece.slots()[1].simplified().transposed(-1).sound for piece in pieces)
    for chord, probability in slot.candidates[:5]:
        expected = 3000 * probability
        assert seen[chord.simplified().sound] == pytest.approx(expected, abs=4 * math.sqrt(expected))


def test_listed_chords_share_about_as_their_scores_do():
    shares = {str(c): p for c, p in chordnet.likeliest("Dm7 {G7,G7b9,Db7} | Cmaj7", key="C")[0].candidates}
    scores = {name: chordnet.score(f"Dm7 {name} | Cmaj7", key="C").log_prob for name in shares}
    for name in ("G7b9", "Db7"):
        assert math.log(shares[name] / shares["G7"]) == pytest.approx(scores[name] - scores["G7"], abs=0.5)


A = "| Ebmaj7 | F#7 | Bm7 E7 | Abmaj7 | Gm7 C7b9 | Fm7 Bb7 | Eb6 | Eb6 "
BRIDGE = "| Bbm7 | Eb7 | Abmaj7 | Abmaj7 | Cm7 | F7 | Fm7 | Bb7 "


@pytest.mark.parametrize("marks", [False, True])
def test_a_gap_in_the_last_a_takes_after_the_first(marks):
    sections = [("A", A), ("A", A), ("B", BRIDGE), ("A", A.replace("F#7 | Bm7 E7", "? | ? ?").replace("C7b9", "?"))]
    text = "key: Eb\n" + "\n".join(f"[{name}]\n{bars}|" if marks else f"{bars}|" for name, bars in sections)
    assert all(slot.candidates[0].probability > 0.9 for slot in chordnet.likeliest(text))
    pieces = chordnet.fill(text, n=20, seed=0)
    assert sum([c.sound for c in p.slots()[48:]] == [c.sound for c in p.slots()[:16]] for p in pieces) >= 12


def test_marked_sections_are_evidence_at_lengths_that_are_not_usual():
    odd = "| Ebmaj7 | F#7 | Bm7 E7 | Abmaj7 | Bb7 |"
    text = f"key: Eb\n[Verse]\n{odd}\n[Chorus]\n| Ab | Bb7 | Eb |\n[Verse 2]\n{odd.replace('F#7', '?')}"
    chord, probability = chordnet.likeliest(text)[0].candidates[0]
    assert pitch_class(chord.root) == 6 and probability > 0.8


def test_a_gap_under_repeat_signs_has_one_answer():
    first, second = chordnet.likeliest("|: Cmaj7 | Dm7 ? :|", top=3)
    assert (first.bar, second.bar) == (2, 4)
    assert [p for _, p in first.candidates] == pytest.approx([p for _, p in second.candidates], abs=1e-5)


def test_a_repeat_costs_little():
    surprises = chordnet.score(f"key: Eb\n{A}{A}{BRIDGE}{A}|").surprises
    first, last = (sum(nats for bar, _, nats in surprises if start < bar <= start + 8) for start in (0, 24))
    assert last < first / 4


@pytest.mark.parametrize("model", ["jazz", "pop", "folk"])
def test_a_gap_on_any_beat_or_over_a_bass(model):
    for piece in chordnet.fill("| C . . ? | F | ?/B | Am | ?m7/G ? . . | C |", model, 20, key="C", seed=0):
        assert [held.beats for held in piece.bars[0]] == [3, 1] and str(piece.bars[0][0].chord) == "C"
        assert piece.bars[0][1].chord.simplified() != piece.bars[0][0].chord.simplified()
        assert all(str(held.chord).endswith("/B") or held.chord.root == 5 for held in piece.bars[2])
        assert piece.bars[4][0].chord.family == "min7" and pitch_class(piece.bars[4][0].chord.bass_pitch) == 7
    passing, over_bass = chordnet.likeliest("| C . . ? | F | C ?/B | Am |", model, 200, key="C")
    assert (passing.bar, passing.beat) == (1, 4) and sum(p for _, p in passing.candidates) == pytest.approx(1, abs=1e-4)
    assert {"G/B", "G7/B", "C/B", "E7/B", "Bm7b5"} & {str(chord) for chord, _ in over_bass.candidates[:2]}


def test_a_chord_between_slots_says_where_it_leads():
    def to_d_minor(text):
        candidates = chordnet.likeliest(text, top=97, key="C")[0].candidates
        return sum(p for chord, p in candidates if chord.root == 2 and chord.family == "min7")

    assert to_d_minor("| Cmaj7 . . A7 | ? G7sus4 |") > to_d_minor("| Cmaj7 . . E7 | ? G7sus4 |") + 0.1


def test_a_chart_of_triads_is_filled_with_triads():
    pieces = chordnet.fill("| C | Am | F | G | Em | ? | F | C |", n=50, seed=0)
    qualities = Counter(write_quality(held.chord.degrees) for piece in pieces for held in piece.bars[5])
    assert qualities[""] + qualities["m"] > 2 * (qualities["maj7"] + qualities["m7"])


@pytest.mark.parametrize(
    "other", ["C | F | G7 | C", "Cmaj7 | Fmaj7 | G7/B | Cmaj7", "Cmaj7 | Fmaj7 . . Ab7 | G7 | Cmaj7"]
)
def test_score_hears_every_chord(other):
    plain, scored = (chordnet.score(text, key="C") for text in ("Cmaj7 | Fmaj7 | G7 | Cmaj7", other))
    assert abs(scored.log_prob - plain.log_prob) > 0.1
    assert [surprise.chord for surprise in scored.surprises] == [held.chord for held in scored.chart.chords]


def test_fill_and_substitutes_listen_to_the_melody(tmp_path):
    tune = 'X:1\nM:4/4\nL:1/4\nK:Eb\n"Ebmaj7"G4|"{}"DDDD|"Eb7"_D4|"Abmaj7"C4|]'
    (tmp_path / "gap.abc").write_text(tune.format("^?"))
    (tmp_path / "whole.abc").write_text(tune.format("Gm7"))
    filled = [held.chord for piece in chordnet.fill(tmp_path / "gap.abc", n=50, seed=0) for held in piece.bars[1]]
    assert all(2 in chord.pitch_classes and len(chord.degrees) <= 4 for chord in filled)
    assert not any(
        1 in other.chord.pitch_classes for other in chordnet.substitutes(tmp_path / "whole.abc", top=3, bar=2)[0].ranked
    )


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        ("C | F ? G C", PLAIN_MODEL, "bar 2: .* between this model"),
        ("C | ?/H7", "jazz", "bar 2"),
        ("C | C | {} |", "jazz", "bar 3"),
        ("C | ?xyz", "jazz", "bar 2"),
        ("C | G | {F#aug}", "chorale", "bar 3"),
        ("C | G", "jazz", "nothing to fill"),
    ],
)
@pytest.mark.filterwarnings("ignore:the model does not hear")
def test_impossible_constraints_name_the_bar(text, model, message):
    with pytest.raises(ChordnetError, match=message):
        chordnet.fill(text, model, key="C")


def test_surprises_add_up_and_find_the_odd_chord():
    result = chordnet.score("Cmaj7 | Am7 | Dm7 G7 | Cmaj7 | Dm7 F#m6 | Cmaj7")
    assert sum(one.nats for one in result.surprises) == pytest.approx(-result.log_prob, abs=1e-3)
    assert str(max(result.surprises, key=lambda one: one.nats).chord) == "F#m6"
    assert len(chordnet.score("Dm7 G7 | Cmaj7 | " * 40).surprises) == 120


def test_substitutes_include_the_usual_ones():
    found = chordnet.substitutes("Cmaj7 | Dm7 G7 | Cmaj7", bar=2, top=6)
    assert [str(one.chord) for one in found] == ["Dm7", "G7"]
    assert ("Db7", "tritone substitute") in [(str(other.chord), other.kind) for other in found[1].ranked[:3]]
    assert found[1].ranked[0].distance == pytest.approx(
        chordnet.chord_distance("G7", found[1].ranked[0].chord), rel=0.1
    )


@pytest.mark.parametrize("amount", [0, 0.3, 1])
def test_reharmonising_changes_the_share_asked_for(amount):
    tune = chordnet.read("Cmaj7 | Am7 | Dm7 | G7 | Em7 A7 | Dm7 G7 | C6")
    changed = [
        a != b
        for version in chordnet.reharmonize(tune, n=200, amount=amount, seed=0)
        for a, b in zip(tune.slots()[:-2], version.slots())
    ]
    assert sum(changed) / len(changed) == pytest.approx(amount, abs=0.04)


def test_substitutes_offer_what_the_tune_has_another_time_round():
    (bar,) = chordnet.substitutes(f"key: Eb\n{A}{A}{BRIDGE}{A.replace('F#7', 'Dm7b5')}|", bar=2)
    assert ("Dm7b5", "as in bar 26") in [(str(other.chord), other.kind) for other in bar.ranked]


def test_reharmonising_changes_a_section_and_its_repeats_alike():
    original = chordnet.read(f"key: Eb\n{A}{A}{BRIDGE}{A}|")
    for version in chordnet.reharmonize(original, n=3, amount=0.4, seed=0):
        assert original.bars[:6] != version.bars[:6] == version.bars[8:14] == version.bars[24:30]


@pytest.mark.parametrize(("name", "style"), [("amazing-grace", "folk"), ("greensleeves", "folk")])
def test_harmonising_picks_a_style_and_moves(name, style):
    with pytest.warns(ChordnetWarning, match=f"harmonised as {style}"):
        (sheet,) = chordnet.harmonize(Path(__file__).parents[1] / "cases" / f"{name}.abc")
    chords = [held.chord for held in sheet.chords if held.chord]
    assert len({chord.root for chord in chords}) >= 3 and not any(chord.degrees & {"7", "6"} for chord in chords)


def test_harmonising_hears_the_key_and_the_chords(tmp_path):
    (tmp_path / "a.abc").write_text("X:1\nM:4/4\nL:1/4\nK:F\nC|FAcA|GBdB|CEGB|F4|]")
    (found,) = chordnet.harmonize(tmp_path / "a.abc")
    assert str(found.key) == "F major" and found.bars[0][0].beats == 1
    assert [pitch_class(chord.root) for chord in found.slots()[::2]] == [0, 2, 7, 0]


def test_a_pentatonic_tune_is_not_taken_for_a_vamp(tmp_path):
    (tmp_path / "a.abc").write_text("X:1\nM:4/4\nL:1/4\nK:F\n" + "ccdc|AF3|FFDF|C4|CFAF|cAG2|FDFG|F4|" * 2)
    (found,) = chordnet.harmonize(tmp_path / "a.abc")
    assert len({chord.root for chord in found.slots()}) >= 3 and found.slots()[-1].root == 0


def test_voice_leading_is_the_smoothest():
    chords = [chordnet.parse_chord(symbol) for symbol in ("Dm9", "G13", "Cmaj7", "A7b9")]

    def cost(path):
        moved = sum(abs(x - y) for a, b in itertools.pairwise(path) for x, y in zip(a[1:], b[1:]))
        return moved + sum(0.1 * abs(sum(notes[1:]) / 3 - 58) for notes in path)

    assert cost(lead_voices(chords)) == pytest.approx(min(map(cost, itertools.product(*map(voicings, chords)))))


def test_the_notebook_view_keeps_a_title_as_text():
    page = chordnet.show("title: <script>x</script>\nDm7 G7 | C")._repr_html_()
    assert "<script>" not in page and "<audio" in page and "ii7" in page


def test_jazz_on_some_of_the_benchmarks_validation_tunes(data):
    """Scoring the whole benchmark takes minutes."""
    model = chordnet.load("jazz")
    tunes = [
        tune for tune in read_corpus(data / "irb" / "benchmark.jsonl").split("validation") if len(tune.slots) == 64
    ]
    scores = infill.evaluate(model, Corpus(tuple(tunes[:12]), families=True), "validation")
    assert len(model.vocabulary) == 97
    assert scores["whole_nll_per_slot"] < 1.25 and scores["whole_infill_nll"] < 7 < scores["infill_nll"]
