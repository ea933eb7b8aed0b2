"""Gathering the tunes of a genre, with test tunes' likenesses kept out of training."""

import random

import chordnet
from chordnet.corpora import genres, likeness
from chordnet.theory.chord import FAMILY_CHORDS
from chordnet.theory.corpus import Corpus, Tune
from chordnet.theory.key import Key
from chordnet.theory.progression import Metre, Progression
from chordnet.theory.sections import sections_of


def tune(name, slots, split):
    return Tune(name, Progression.from_slots(slots, Key(), Metre(), 2), split)


def test_the_most_shared_slots_are_those_that_a_search_of_every_key_finds():
    chance = random.Random(0)
    few = FAMILY_CHORDS[:20] + FAMILY_CHORDS[-1:]
    tunes = [chance.choices(few, k=length) for length in (32, 40, 10, 36)]
    other = chance.choices(few, k=34)

    def by_search(slots):
        return max(
            (
                sum(
                    a.sound == b.transposed(fifths).sound for a, b in zip(slots[start : start + 32], other[first:][:32])
                )
                for start in range(0, len(slots) - 31, 2)
                for first in (0, 2)
                for fifths in range(12)
            ),
            default=0,
        )

    found = likeness.most_shared([likeness.windows(slots, 2) for slots in tunes], [likeness.windows(other, 2)])
    assert found == [by_search(slots) for slots in tunes]


def test_a_training_tune_with_a_test_tunes_passage_in_another_key_is_dropped():
    chance = random.Random(0)
    tested, filler = (chance.choices(FAMILY_CHORDS[:-1], k=64) for _ in range(2))

    def borrowing(slots):
        return [*filler[:6], *(chord.transposed(2) for chord in tested[8 : 8 + slots]), *filler[6 + slots :]]

    tunes = (tune("test", tested, "test"), tune("22", borrowing(22), "train"), tune("18", borrowing(18), "train"))
    assert {kept.name for kept in genres.without_leaks(Corpus(tunes)).tunes} == {"test", "18"}


def test_a_tune_knows_its_sections_and_its_style():
    sheet = chordnet.read("style: Bossa Nova\n[Verse 1]\n|: C | F :|\n[Refrain]\n| G | C |")
    assert [(*section, section.part) for section in sections_of(sheet)] == [
        ("Verse 1", 0, 2, 1),
        ("Verse 1", 2, 2, 1),
        ("Refrain", 4, 2, 2),
    ]
    assert Tune.of("", sheet).style == "bossa" and Tune.of("", sheet).parts(1) == [1, 1, 1, 1, 2, 2]
    assert Tune.of("", chordnet.read("key: F\n" + "| F7 " * 4 + "| Bb7 " * 2 + "| F7 " * 6)).style == "blues"
