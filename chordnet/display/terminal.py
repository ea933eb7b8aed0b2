"""Results as plain, aligned text, which can be pasted back in where it is a chart."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from chordnet import sweeps
from chordnet.formats.text import writing
from chordnet.theory.lead_sheet import LeadSheet

if TYPE_CHECKING:
    from chordnet.composing.filling import Choices
    from chordnet.composing.reharmonising import Substitutes
    from chordnet.composing.scoring import Scored


def charts(sheets: Sequence[LeadSheet], numbering: str | None = None) -> str:
    """A song whose words stand under its chords is shown so. Any other is shown as its bars."""
    texts = [(writing.chart if sheet.has_melody else writing.text)(sheet, numbering) for sheet in sheets]
    return "\n".join(texts).rstrip("\n")


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _aligned(lines: Sequence[Sequence[str]], pads: Sequence[Callable[[str, int], str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths)).rstrip() for line in lines
    )


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Align text to the left and numbers to the right, under the first row's names."""
    names = list(rows[0]) if rows else []
    lines = [[name.replace("_", " ") for name in names], *([_cell(row.get(name)) for name in names] for row in rows)]
    return _aligned(lines, [str.ljust if isinstance(rows[0][name], str) else str.rjust for name in names])


def figures(metrics: Mapping[str, Any]) -> str:
    tables = [table(value) + "\n" for value in metrics.values() if isinstance(value, list)]
    single = {name: _cell(value) for name, value in metrics.items() if not isinstance(value, list | dict)}
    return "\n".join([*tables, *(f"{name.ljust(max(map(len, single)))}  {value}" for name, value in single.items())])


def _with_difference(metrics: Mapping[str, Any], name: str) -> str:
    difference = metrics.get(f"{name}_difference")
    if difference is None:
        return _cell(metrics.get(name))
    return f"{_cell(metrics[name])} ({difference:+.3f} ± {_cell(metrics[f'{name}_difference_standard_error'])})"


def comparison(models: Sequence[Mapping[str, Any]]) -> str:
    """A column for each model, and a line for each figure."""
    first = models[0]
    names = [name for name in first if name != "model" and not isinstance(first[name], list | dict)]
    columns = [[model["model"], *(_with_difference(model, name) for name in names)] for model in models]
    lines = list(zip(["", *names], *columns))
    text = _aligned(lines, [str.ljust] * len(lines[0]))
    if "nll_per_slot" not in first:
        return text
    return f"{text}\n\nLower is better. In brackets: the difference from {first['model']}, and its standard error."


def sweep(runs: Sequence[Mapping[str, Any]]) -> str:
    """A line for each run that fitted a model. An experiment's results are too wide for that."""
    best = sweeps.best_of(runs)
    if best is None:
        return "\n\n".join(map(figures, runs))
    losses = [name for name in runs[best] if name.endswith(("_nll", "_slot", "_frames", "_loss"))]
    rows = [{name: run.get(name) for name in ("folder", "overrides", *losses, "seconds")} for run in runs]
    return f"{table(rows)}\n\nThe best by {sweeps.measure_of(runs)} on validation is {runs[best]['folder']}"


def choices(slots: Sequence["Choices"]) -> str:
    def listed(slot: "Choices") -> str:
        return "  ".join(f"{chord} {probability:.1%}" for chord, probability in slot.candidates)

    return table([{"bar": slot.bar, "beat": f"{slot.beat:g}", "likeliest_chords": listed(slot)} for slot in slots])


def substitutes(chords: Sequence["Substitutes"]) -> str:
    """A chord is named once, beside the first of its substitutes."""
    rows = []
    for bar, chord, ranked in chords:
        for rank, other in enumerate(ranked):
            place = {"bar": "" if rank else str(bar), "chord": "" if rank else str(chord)}
            rows.append(place | {"substitute": str(other.chord), "share": f"{other.share:4.0%}", "kind": other.kind})
    return table(rows)


def scored(result: "Scored") -> str:
    key = result.chart.tonality
    rows = [
        {
            "bar": bar,
            "chord": str(chord),
            "numeral": key.numeral(chord),
            "surprise": nats,
            "": "#" * min(40, round(2 * nats)),
        }
        for bar, chord, nats in result.surprises
    ]
    return f"{table(rows)}\n\nIn {key}: log-probability {result.log_prob:.2f}, {result.nll_per_slot:.2f} nats a slot"
