"""The options and the output that several commands share."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from chordnet.cli import say
from chordnet.errors import ChordnetError
from chordnet.synthesis import STYLES

CHART_HELP = 'a file, or text such as "Dm7 G7 | Cmaj7"'
OUTPUT_HELP = "write .pdf, .png, .musicxml, .abc, .cho, .txt, .html (iReal Pro), .mid, .wav and more; may be repeated"
STYLE_HELP = "how MIDI and WAV are played (default: as the chart's style, metre and chords suggest)"


def device_option(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("CHORDNET_DEVICE", "cpu")
    parser.add_argument("--device", default=default, help="cpu, cuda, cuda:1, or auto (default: %(default)s)")


def model_options(
    parser: argparse.ArgumentParser, key: str = "the key, like Bb or F#m (default: as written, or inferred)"
) -> None:
    parser.add_argument("--model", default="jazz", help="jazz (default), pop, folk, chorale, or a checkpoint")
    device_option(parser)
    parser.add_argument("--key", help=key)


def output_options(parser: argparse.ArgumentParser, required: bool = False, style: str = STYLE_HELP) -> None:
    parser.add_argument(
        "-o", "--output", action="append", default=[], required=required, metavar="FILE", help=OUTPUT_HELP
    )
    parser.add_argument("--tempo", type=float, help="quarter notes a minute (default: as written, or 120)")
    parser.add_argument("--style", choices=STYLES, help=style)
    numbering = parser.add_mutually_exclusive_group()
    numbering.add_argument("--numerals", dest="numbering", action="store_const", const="roman", help="Roman numerals")
    numbering.add_argument(
        "--nashville", dest="numbering", action="store_const", const="nashville", help="Nashville numbers"
    )
    parser.add_argument("--part", help="write for an instrument in Bb, Eb or F, or at concert pitch with C")
    parser.add_argument("--capo", type=int, metavar="FRET", help="write the shapes to play behind a capo")
    parser.add_argument("--piano-roll", action="store_true", help="draw a piano roll, in place of engraving")
    parser.add_argument("--overwrite", action="store_true", help="replace numbered files, such as tune-1.mid")


def tune_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tune", metavar="TITLE", help="of a file's several tunes, the one with this title or number")


def drawing_options(parser: argparse.ArgumentParser, n: int | None = 1, style: str = STYLE_HELP) -> None:
    parser.add_argument("-n", type=int, default=n, help="how many samples")
    parser.add_argument("--seed", type=int, help="the same seed gives the same samples")
    output_options(parser, style=style)


def load(options: argparse.Namespace) -> Any:
    from chordnet import checkpoint

    return checkpoint.load(options.model, options.device)


def report(options: argparse.Namespace, plain: Callable[[], Any], text: Callable[[], str]) -> None:
    print(json.dumps(plain()) if options.json else text())


def named(chord: Any) -> dict[str, str]:
    from chordnet.theory.harte import write_harte

    return {"chord": write_harte(chord), "symbol": str(chord)}


def outputs(options: argparse.Namespace, *sources: object) -> Any:
    from chordnet.formats import table
    from chordnet.outputs import Outputs

    return Outputs([*sources, getattr(options, "model", None)], getattr(options, "overwrite", False), table.READ)


def _as_asked(options: argparse.Namespace, tune: Any) -> Any:
    from dataclasses import replace

    from chordnet.theory.lead_sheet import LeadSheet

    sheet = LeadSheet.of(tune)
    if options.tempo is not None:
        sheet = replace(sheet, tempo=options.tempo)
    if options.part is not None:
        sheet = sheet.for_part(options.part)
    return sheet if options.capo is None else sheet.with_capo(options.capo)


def save(options: argparse.Namespace, tunes: Sequence[Any], source: object = None, as_list: bool = True) -> list[Any]:
    """Write the tunes to each ``-o``, and return them as sheets, with the tempo, part and capo that were asked for."""
    from chordnet import writing
    from chordnet.formats import table

    sheets = [_as_asked(options, tune) for tune in tunes]
    guard = outputs(options, source)
    asked = writing.Options(options.style, options.numbering, options.piano_roll)
    failure = None
    for target in [guard.check(path, table.WRITTEN) for path in options.output]:
        try:
            first, *rest = writing.save(sheets if as_list else sheets[0], target, asked, guard)
            say(f"wrote {first}" + (f" to {rest[-1]}" if rest else ""))
        except ChordnetError as error:
            if failure:
                say(failure)
            failure = error
    if failure:
        raise failure
    return sheets


def emit(options: argparse.Namespace, tunes: Sequence[Any], source: object = None) -> None:
    from chordnet.display import terminal
    from chordnet.formats.sheet_json import to_plain

    saved = save(options, tunes, source)
    report(options, lambda: list(map(to_plain, saved)), lambda: terminal.charts(saved, options.numbering))
