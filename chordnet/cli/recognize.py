"""Name the chords in recordings or MIDI files."""

import argparse
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from chordnet.cli import common, say
from chordnet.errors import ChordnetError

TIMED = {"lab": ".lab", "jams": ".jams", "csv": ".csv", "json": ".json", "midi": ".mid", "html": ".html"}
CHARTS = {
    "chart": ".txt",
    "pdf": ".pdf",
    "png": ".png",
    "svg": ".svg",
    "musicxml": ".musicxml",
    "abc": ".abc",
    "chordpro": ".cho",
    "ireal": ".html",
}
_NOT_FOR_A_TERMINAL = ("midi", "html", "pdf", "png")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="audio or MIDI files, or folders of them")
    parser.add_argument("--model", default="crf", help="crf (default), stacked, chm, chroma, or a checkpoint")
    common.device_option(parser)
    parser.add_argument(
        "-o", "--output", metavar="PATH", help="a folder to write each input's file in, or one file, such as song.pdf"
    )
    parser.add_argument(
        "--format",
        choices=[*TIMED, *CHARTS],
        help="timed chords, a page to play along from (html), or a chart (default: by the ending of -o, or lab)",
    )
    parser.add_argument("--vocabulary", choices=["majmin", "sevenths", "full"], help="default: the model's largest")
    parser.add_argument("--overwrite", action="store_true", help="replace files that are in the folder already")
    known = parser.add_argument_group("what you know of the recording, which is otherwise found by ear")
    known.add_argument("--key", help="like Bb or F#m")
    known.add_argument("--tuning", type=float, metavar="HZ", help="the pitch of A, like 442")
    known.add_argument(
        "--downbeat", "--first-downbeat", type=_seconds, metavar="TIME", help="where bar 1 starts, like 0:12.5"
    )
    known.add_argument("--start", type=_seconds, metavar="TIME", help="take one song from here, like 3:20")
    known.add_argument(
        "--end", type=_seconds, metavar="TIME", help="and up to here (default: each song between pauses)"
    )
    known.add_argument("--bpm", type=float, help="beats a minute")
    known.add_argument("--metre", "--meter", help="like 3/4 or 6/8")


def _seconds(text: str) -> float:
    minutes, _, seconds = text.rpartition(":")
    try:
        return 60 * int(minutes or 0) + float(seconds)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time; write it like 12.5 or 1:02.5") from None


def _inputs(names: list[str], suffixes: Collection[str]) -> dict[Path, Path]:
    """Return each file, with its output's name. A folder's layout is kept, and no two names are the same."""
    from chordnet.walking import files_in

    stems: dict[Path, Path] = {}
    taken = set()
    copies: dict[str, int] = {}
    for given in (Path(name).expanduser() for name in names):
        inside = [file for file in files_in(given) if file.suffix.lower() in suffixes] if given.is_dir() else []
        for file in inside or [given]:
            relative = file.relative_to(given) if inside else Path(file.name or "audio")
            stem = relative.with_suffix("")
            plain = str(stem).casefold()
            while str(stem).casefold() in taken:
                copies[plain] = copies.get(plain, 1) + 1
                stem = relative.with_name(f"{relative.stem}-{copies[plain]}")
            if stems.setdefault(file, stem) == stem:
                taken.add(str(stem).casefold())
    return stems


class _Destination(NamedTuple):
    form: str  # One of TIMED, or else a chart.
    ending: str
    file: Path | None = None  # The one file that was asked for by name.


def _destination(options: argparse.Namespace, inputs: int) -> _Destination:
    from chordnet.formats import table

    path = Path(options.output or "").expanduser()
    ending = path.suffix.lower()
    form = options.format
    if ending not in table.WRITTEN or path.is_dir() or options.output.endswith(("/", os.sep)):
        if form in _NOT_FOR_A_TERMINAL and not options.output:
            raise ChordnetError(f"--format {form} needs a folder to write to; add -o DIR")
        return _Destination(form or "lab", (TIMED | CHARTS)[form or "lab"])
    if inputs > 1:
        raise ChordnetError(f"{path} is one file, but there are {inputs} inputs; give -o a folder")
    if form not in (None, "chart") and table.format_of(f"a{(TIMED | CHARTS)[form]}") is not table.format_of(path):
        raise ChordnetError(f"--format {form} cannot be written to {path}")
    return _Destination(form or next((name for name in TIMED if TIMED[name] == ending), "chart"), ending, path)


def _write(contents: list[bytes | str], path: Path, outputs: Any, is_name_made_up: bool) -> list[Path]:
    if len(contents) == 1:
        outputs.write(path, contents[0], derived=is_name_made_up)
        return [path]
    paths = [path.with_stem(f"{path.stem}-song-{number}") for number in range(1, len(contents) + 1)]
    for numbered, content in zip(paths, contents):
        outputs.write(numbered, content, derived=True)
    return paths


def _print(contents: list[bytes | str], source: Path, has_heading: bool) -> None:
    content, *others = contents
    if others:
        raise ChordnetError(f"{source} has {len(contents)} songs, and this format holds one; add -o DIR")
    heading = f"# {source}\n" if has_heading else ""
    print(heading + (content.decode() if isinstance(content, bytes) else content), end="")


def run(options: argparse.Namespace) -> int:
    from chordnet import files, transcribing, transcripts
    from chordnet.display.progress import progress
    from chordnet.formats import lab
    from chordnet.recognition.hints import Hints

    hints = Hints.parse(
        options.key, options.tuning, options.downbeat, options.bpm, options.metre, options.start, options.end
    )
    model = transcribing.recogniser(common.load(options))
    inputs = _inputs(options.files, transcribing.suffixes_for(model))
    form, ending, file = _destination(options, len(inputs))
    outputs = common.outputs(options, *inputs)
    reports = []
    written: list[Path] = []

    def finish(transcript: transcribing.Transcript) -> tuple[list[bytes | str], dict[str, Any]]:
        is_wanted = options.output or not options.json
        contents = transcripts.contents(transcript, form, ending) if is_wanted else []
        return contents, lab.to_plain(transcript.with_beats()) if options.json else {}

    results = transcribing.each(list(inputs), model, finish, options.vocabulary, hints)
    for source, result in zip(progress(list(inputs), "Recognising"), results):
        try:
            if isinstance(result, Exception):
                raise result
            contents, plain = result
            if options.output:
                written += _write(
                    contents, file or Path(options.output) / f"{inputs[source]}{ending}", outputs, not file
                )
            elif not options.json:
                _print(contents, source, has_heading=len(inputs) > 1)
            reports.append({"file": files.printable(str(source)), **plain})
        except BrokenPipeError:
            raise
        except (ChordnetError, OSError) as error:
            say(error)
    if options.json:
        common.report(options, lambda: reports, str)
    if options.output and reports:
        say(
            f"wrote {', '.join(map(str, written))}"
            if len(inputs) == 1
            else f"wrote {len(reports)} of {len(inputs)} files to {options.output}"
        )
    return int(len(reports) < len(inputs))
