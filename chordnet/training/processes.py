"""Work that is shared among processes: the ranks of a run, and workers on one machine."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset

from chordnet.display.progress import progress
from chordnet.errors import ChordnetError


def rank() -> int:
    """Return this process's rank, as torchrun, Lightning or SLURM has it before any trainer exists."""
    for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"):
        if name in os.environ:
            later_node = name == "LOCAL_RANK" and int(os.environ.get("NODE_RANK", 0))
            return int(os.environ[name]) + int(later_node)
    return 0


def say(message: str) -> None:
    if not rank():
        print(message, file=sys.stderr)


def _leave_ctrl_c_to_the_parent(worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _unchanged[Item](item: Item) -> Item:
    return item


def loader(dataset: Any, workers: int, sampler: Any = None) -> DataLoader:
    """Return a loader whose dataset makes whole batches."""
    # Forked workers need not import torch again. A sweep's launcher may have set another way of starting them.
    context = "fork" if workers and sys.platform == "linux" else None
    return DataLoader(
        dataset,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        collate_fn=_unchanged,
        worker_init_fn=_leave_ctrl_c_to_the_parent,
        multiprocessing_context=context,
    )


class _Results[Item, Result](Dataset):
    def __init__(self, function: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.function = function
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Result | Exception:
        try:
            return self.function(self.items[index])
        except (ChordnetError, OSError) as error:  # The loader would put a traceback into its message.
            return error


def in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str, workers: int | None = None
) -> Iterator[Result]:
    """Yield the function of each item, in order. By default there is a worker to each core."""
    if workers is None:
        workers = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = min(workers, len(items) // 2)
    results = iter(loader(_Results(function, items), workers if workers > 1 else 0))
    for _ in progress(items, description):
        result = next(results)
        if isinstance(result, Exception):
            raise result
        yield result
