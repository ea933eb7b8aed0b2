"""Measure the jazz model as a musician's tool: its style, its originality, its harmonisations and its speed.

python scripts/check_jazz.py benchmark.jsonl LEAD_SHEETS [--transformer RUN]
"""

import argparse
import re
import timeit
import zlib
from pathlib import Path

import torch
from ngram import windows

import chordnet
from chordnet.composing import harmonising
from chordnet.composing.slots import Slotted, written
from chordnet.display import terminal
from chordnet.evaluation import style
from chordnet.formats import musicxml
from chordnet.reading import read_corpus
from chordnet.walking import walk


def styles(model, benchmark) -> list[dict]:
    training = torch.from_numpy(windows(benchmark.split("train"), 1))
    real = [tune.slots[-32:] for tune in benchmark.split("test")]
    drawn = {
        f"samples, {ending} ending": [p.slots() for p in chordnet.sample(model, 1000, ending=ending, seed=0)]
        for ending in ("free", "tonic")
    }
    rows = []
    for name, slots in {"test tunes": real, **drawn}.items():
        nearest = torch.stack([(row == training).sum(1).max() for row in model.vocabulary.encode(slots).ids])
        measures = (style.change_rate, style.two_fives, style.cadences, style.ends_on_tonic)
        rows.append(
            {
                "source": name,
                **{m.__name__: m(slots) for m in measures},
                "near_copies": (nearest >= 28).float().mean().item(),
            }
        )
    return rows


def harmonisations(model, benchmark, lead_sheets: Path, half: int) -> list[dict]:
    """Score one half of the lead sheets, less any whose title the model may have trained on.

    The melody's weights were chosen on half 0. Every method is given the key that the chart is in.
    """
    known = {re.sub(r"[^a-z0-9]", "", tune.name)[:10] for tune in benchmark.split("train")}
    counts = torch.from_numpy(windows(benchmark.split("train"), 16)).flatten().bincount(minlength=97)
    right: dict[str, list[list[bool]]] = {}
    tunes = 0
    for name, content in walk(lead_sheets, lambda name: name.endswith(".mxl")):
        title = re.sub(r"\(.*?\)|^the_|^a_|[^a-z0-9]", "", Path(name).stem.lower())
        sheet = musicxml.read(content())
        if zlib.crc32(title.encode()) % 2 != half or title[:10] in known:
            continue
        melody, key, tunes = sheet.score.melody(), sheet.progression.tonality, tunes + 1
        slotted = Slotted(model, harmonising.empty_chart(melody), key)
        evidence = harmonising.evidence(slotted.model, harmonising.slot_chroma(melody, slotted), key)
        baselines = {
            name: written(model, scores.argmax(1)[None], chordnet.Key(), None)[0]
            for name, scores in {
                "notes alone": evidence,
                "notes and chord frequency": evidence + (counts + 1).log(),
            }.items()
        }
        for method, chords in (
            baselines | {"harmonize": chordnet.harmonize(melody, model, key=key)[0].slots()}
        ).items():
            pairs = [(a, b) for a, b in zip(sheet.progression.slots(), chords) if a]
            right.setdefault(method, []).extend(
                [a.sound[0] == b.sound[0], (a.sound[0], 3 in a.intervals) == (b.sound[0], 3 in b.intervals)]
                for a, b in pairs
            )
    return [
        {"method": m, "tunes": tunes, **dict(zip(("root", "root_and_third"), torch.tensor(r).float().mean(0).tolist()))}
        for m, r in right.items()
    ]


def speeds(model, teacher: Path | None) -> list[dict]:
    chart = "| Dm7 G7 | ? | ? A7 | Cmaj7 " * 8
    weights = model.weights([[None] * 32])
    jobs = {
        "fill, 32 bars": lambda: chordnet.fill(chart, model),
        "fill --top, 32 bars": lambda: chordnet.likeliest(chart, model),
        "sample, 1,000 charts": lambda: chordnet.sample(model, 1000),
        "1,000 rows of indices": lambda: model.conditioned(False, model.metre).draw(weights, 1000),
    }
    if teacher:
        peer = chordnet.load(teacher).conditioned(False, model.metre)
        jobs["1,000 rows of indices, Transformer"] = lambda: peer.draw(weights, 1000)
    return [{"job": name, "ms": 1000 * min(timeit.repeat(job, number=1, repeat=6))} for name, job in jobs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("lead_sheets", type=Path)
    parser.add_argument("--transformer", type=Path)
    options = parser.parse_args()
    model, benchmark = chordnet.load("jazz"), read_corpus(options.benchmark)
    for rows in (
        styles(model, benchmark),
        harmonisations(model, benchmark, options.lead_sheets, 1),
        speeds(model, options.transformer),
    ):
        print(terminal.table(rows), end="\n\n")


if __name__ == "__main__":
    main()
