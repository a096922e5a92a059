"""Chains that run ahead in threads, while their draws are taken one chain after another."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Self

import numpy as np

from bayes_dgtm.inference.chain import Sampler
from bayes_dgtm.kernels.moves import Block
from bayes_dgtm.utils.progress import progress_bar


class ChainPool:
    """Runs each chain from its own generator, so the draws do not depend on the number of cores.

    The kernels release the GIL; threads spare the start-up and the copying of processes. With one
    core there is no thread, since it would run beside the reader and so take a second core.
    """

    def __init__(
        self,
        sampler: Sampler,
        rngs: list[np.random.Generator],
        tune: int,
        draws: int,
        cores: int,
        progressbar: bool,
    ) -> None:
        self._stop, self._lock = threading.Event(), threading.Lock()
        self._bar = progress_bar("Sampling", len(rngs) * (tune + draws), progressbar)
        self._queues: list[SimpleQueue] = [SimpleQueue() for _ in rngs]
        self._executor, self._tune, self._ahead = ThreadPoolExecutor(cores), tune, cores > 1
        self._chains = [sampler.run(rng, tune, draws) for rng in rngs]
        #: The blocks handed out so far, by chain.
        self.taken: list[list[Block]] = []

    def __enter__(self) -> Self:
        # Tuning often needs the GIL, so all chains finish it before their reader gets busy.
        chains = list(zip(self._chains, self._queues, strict=True)) if self._ahead else []
        tuned = [self._executor.submit(self._work, *chain, self._tune) for chain in chains]
        for chain, earlier in zip(chains, tuned, strict=True):
            self._executor.submit(self._work, *chain, math.inf, earlier)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._executor.shutdown(cancel_futures=True)
        self._bar.close()

    def _work(
        self, chain: Iterator[Block], queue: SimpleQueue, draws: float, after: Future | None = None
    ) -> None:
        try:
            if after is not None:
                after.result()
            while draws > 0 and not self._stop.is_set():
                queue.put(block := next(chain, None))
                if block is None:
                    return
                draws -= len(block.free)
                with self._lock:
                    self._bar.update(len(block.free))
        except Exception as error:  # raised again in the thread that takes the draws
            queue.put(error)

    def next_chain(self) -> Iterator[Block]:
        """Yield the blocks of the next chain as they arrive."""
        chain, queue = self._chains[len(self.taken)], self._queues[len(self.taken)]
        self.taken.append([])
        while True:
            if not self._ahead:
                self._work(chain, queue, 1)
            if (block := queue.get()) is None:
                return
            if isinstance(block, Exception):
                raise block
            self.taken[-1].append(block)
            yield block
