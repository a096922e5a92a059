"""How many threads the package may run."""

import os
from concurrent.futures import ThreadPoolExecutor


def thread_limit() -> int:
    """Return ``OMP_NUM_THREADS``, which joblib sets in its workers, or else the number of cores."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return (int(given) if given.isdecimal() else 0) or os.cpu_count() or 1


def thread_pool() -> ThreadPoolExecutor:
    """Return a pool of that many threads, for work that releases the GIL."""
    return ThreadPoolExecutor(thread_limit())
