"""Name the chords in recordings or MIDI files."""

import argparse
from pathlib import Path

from chordnet.cli import common, say
from chordnet.errors import ChordnetError

FORMATS = {
    "lab": ".lab",
    "jams": ".jams",
    "csv": ".csv",
    "json": ".json",
    "midi": ".mid",
    "chart": ".txt",
    "html": ".html",
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="audio or MIDI files, or folders of them")
    parser.add_argument("--model", default="crf", help="crf (default), stacked, chm, chroma, or a checkpoint")
    common.device_option(parser)
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="write DIR/<stem>.lab for each input, in place of printing"
    )
    parser.add_argument("--format", choices=FORMATS, default="lab", help="default: lab")
    parser.add_argument("--vocabulary", choices=["majmin", "sevenths", "full"], help="default: the model's largest")
    parser.add_argument("--bpm", type=float, help="for --format chart: the tempo (default: track the beats)")
    parser.add_argument("--metre", "--meter", default="4/4", help="for --format chart (default: 4/4)")
    parser.add_argument("--overwrite", action="store_true", help="replace label files that lie beside their audio")


def _inputs(names: list[str]) -> dict[Path, Path]:
    """Return each file, with its output's name. A folder's layout is kept, and no two names are the same."""
    from chordnet.corpora.walking import files_in
    from chordnet.transcribing import SUFFIXES

    found: dict[Path, Path] = {}
    taken = set()
    for given in (Path(name).expanduser() for name in names):
        inside = [file for file in files_in(given) if file.suffix.lower() in SUFFIXES] if given.is_dir() else []
        for file in inside or [given]:
            relative = file.relative_to(given) if inside else Path(file.name or "audio")
            stem, copy = relative.with_suffix(""), 1
            while str(stem).casefold() in taken:
                copy += 1
                stem = relative.with_name(f"{relative.stem}-{copy}")
            if found.setdefault(file, stem) == stem:
                taken.add(str(stem).casefold())
    return found


def run(options: argparse.Namespace) -> int:
    from chordnet import files, transcribing
    from chordnet.display.progress import progress
    from chordnet.formats import lab

    inputs, model, failed, results = _inputs(options.files), transcribing.recogniser(common.load(options)), 0, []
    if options.format in ("midi", "html") and not options.output:
        raise ChordnetError(f"--format {options.format} needs a folder to write to; add -o DIR")
    for source in progress(list(inputs), "Recognising"):
        try:
            target = Path(options.output or "").expanduser() / (str(inputs[source]) + FORMATS[options.format])
            if options.output and target.exists():
                if any(files.same(target, other) for other in inputs):
                    raise ChordnetError(f"{target} is an input, and will not be overwritten")
                if files.same(target.parent, source.parent) and not options.overwrite:
                    raise ChordnetError(f"{target} may hold your own labels; choose another -o, or add --overwrite")
            transcript = transcribing.Transcript.of(source, model, options.vocabulary)
            if options.output or not options.json:
                content = transcript.written(options.format, options.bpm, options.metre)
            if options.output:
                files.write(target, content)
            elif not options.json:
                print(f"# {source}\n" * (len(inputs) > 1) + str(content), end="")
            results += [{"file": str(source), **lab.to_plain(transcript.annotation)}] if options.json else []
        except ChordnetError as error:
            say(error)
            failed += 1
    if options.json:
        common.report(options, lambda: results, str)
    if options.output and failed < len(inputs):
        say(f"wrote {len(inputs) - failed} of {len(inputs)} files to {options.output}")
    return int(bool(failed))
