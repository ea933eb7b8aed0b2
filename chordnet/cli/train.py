"""Train a model, or run an experiment, as Hydra overrides describe."""

import argparse

from chordnet.cli import common


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", help="such as model=hmm data=irb optimizer=gradient seed=1 resume=true")
    parser.add_argument(
        "--data", metavar="PATH", help="a file, folder or archive of charts, or a folder of labelled audio"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="the run's folder (default: runs/DATE_TIME)")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="fine-tune this shipped model or checkpoint")
    parser.add_argument(
        "--config-dir", metavar="DIR", help="your own configs, in folders such as model/ and callbacks/"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--show-config", action="store_true", help="print the configuration, and do not train")


def run(options: argparse.Namespace) -> None:
    import contextlib
    import sys

    import yaml

    from chordnet.display import terminal
    from chordnet.errors import Stopped
    from chordnet.training import launch, processes

    overrides = options.overrides
    data = options.data
    output = options.output
    if options.show_config:
        config = launch.compose(overrides, data, output or "runs", options.start_from, options.config_dir).to_plain()
        common.report(options, lambda: config, lambda: yaml.safe_dump(config, sort_keys=False).rstrip())
        return
    leads = not processes.rank()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            jobs = launch.train(overrides, data, output, options.multirun, options.start_from, options.config_dir)
    except Stopped:
        if leads:
            raise
        return  # If another rank failed, Lightning would kill the first before it could say how to resume.
    if leads and options.multirun:
        common.report(options, lambda: jobs, lambda: terminal.sweep(jobs))
    elif leads:
        common.report(options, lambda: jobs[0], lambda: terminal.figures(jobs[0]))
