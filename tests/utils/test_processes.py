"""Threads, workers and the disk cache."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from bayes_dgtm.utils.threads import thread_pool


def test_the_user_can_limit_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with thread_pool() as pool:
        assert (
            len(set(pool.map(lambda _: time.sleep(0.01) or threading.get_ident(), range(8)))) == 1
        )


@pytest.mark.skipif(sys.platform == "win32", reason="a process keeps its parent's number")
def test_workers_end_with_a_killed_parent():
    code = """
import os, time
from bayes_dgtm.utils.parallel import run_tasks
print(*set(run_tasks(lambda _: time.sleep(0.2) or os.getpid(), range(8), n_jobs=2)), flush=True)
time.sleep(60)
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as parent:
        workers = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        parent.kill()

    def ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    for _ in range(300):
        if all(map(ended, workers)):
            break
        time.sleep(0.1)
    assert workers
    assert all(map(ended, workers))


def test_kernels_run_without_a_cache_folder(tmp_path):
    (blocked := tmp_path / "file").touch()
    settings = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(blocked / "cache"),
    }
    code = "from numpy import eye; from bayes_dgtm.kernels.boxes import *; print(log_volume(eye(2), eye(2)))"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=True,
    )
    assert float(done.stdout) == 0
    assert "NUMBA_CACHE_DIR" in done.stderr
