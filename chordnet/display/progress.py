"""A progress bar on standard error, where someone is there to see it."""

import sys
from collections.abc import Iterator, Sequence


def progress[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    if len(items) < 2 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # Results that are piped elsewhere must not be drawn into the bar's own stream.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, description=description)
