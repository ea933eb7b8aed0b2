"""Train a model, or run an experiment, as Hydra overrides describe."""

import argparse
import os

from chordnet.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", help="such as model=hmm data=irb optimizer=gradient seed=1 resume=true")
    parser.add_argument(
        "--data", metavar="PATH", help="a file, folder or archive of charts, or a folder of labelled audio"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="the run's folder (default: runs/DATE_TIME)")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="fine-tune this shipped model or checkpoint")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--show-config", action="store_true", help="print the configuration, and do not train")


def run(options: argparse.Namespace) -> None:
    import contextlib
    import sys

    from chordnet.display import terminal
    from chordnet.training import launch

    if options.show_config:
        return print(launch.describe(options.overrides, options.data), end="")
    with contextlib.redirect_stdout(sys.stderr):
        found = launch.train(options.overrides, options.data, options.output, options.multirun, options.start_from)
    if os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) == "0":
        common.report(
            options, lambda: found if options.multirun else found[0], lambda: "\n\n".join(map(terminal.figures, found))
        )
    return None
