"""Running independent tasks on local cores or a cluster: the one mechanism for many fits."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils.arguments import whole
from bayes_dgtm.utils.progress import progress_bar


def run_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    n_jobs: int = 1,
    progressbar: bool = False,
    description: str = "",
) -> list[Result]:
    """Apply a function to each item, and return the results in the items' order.

    Parameters
    ----------
    function : callable
        Takes one item. An error that it raises ends the whole run.
    items : iterable
        The tasks. Put each task's seed in its item, so that results do not depend on the workers.
    n_jobs : int
        The number of worker processes, or -1 for all that the backend has. With 1 the tasks run
        in this process. Inside ``joblib.parallel_config(backend="dask")`` they use the cluster.
    progressbar : bool
        Whether to show a bar on standard error.
    description : str
        The bar's label.
    """
    results = dict(finished_tasks(function, items, n_jobs, progressbar, description))
    return [results[position] for position in range(len(results))]


def finished_tasks[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int,
    progressbar: bool,
    description: str,
) -> Iterator[tuple[int, Result]]:
    """Yield each item's position and result as soon as it is ready; see `run_tasks`."""
    if whole(n_jobs, "n_jobs", -1) == 0:
        raise ModelError("`n_jobs` must be 1 or more, or -1 for all cores, not 0.")
    tasks = [
        delayed(_run)(function, position, item, os.getpid()) for position, item in enumerate(items)
    ]
    # Arrays shared through read-only memory maps would make numba compile its kernels again.
    parallel = Parallel(n_jobs=n_jobs, return_as="generator_unordered", max_nbytes=None)
    with progress_bar(description, len(tasks), progressbar) as bar:
        for result in parallel(tasks):
            bar.update()
            yield result


def _run[Item, Result](
    function: Callable[[Item], Result], position: int, item: Item, caller: int
) -> tuple[int, Result]:
    if os.getppid() == caller:
        _end_with(caller)
    with threadpool_limits(limits=1):
        return position, function(item)


@cache
def _end_with(parent: int) -> None:
    """Make this worker stop once its parent is gone, as after a kill, which joblib cannot see."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
