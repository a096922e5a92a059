"""Measure the throughput of fit_many on two workers against one.

./run python benchmarks/batch.py [--method bayes | ml] [--fits N] [--folder]
"""

import argparse
import tempfile
import time

import bayes_dgtm as dg

FORMULA = "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp"
ROWS = 800


def river_windows(count):
    river = dg.load_data("river")
    model = dg.DGTM(
        FORMULA, river, family="gamma", dispersion="~ eta", threshold="temp", delay=[0, 1, 2]
    )
    starts = (k % (len(river) - ROWS) for k in range(count))
    return {k: model.replace(data=river[start : start + ROWS]) for k, start in enumerate(starts)}


def seconds(count, method, workers, keep):
    """Time one batch of new models, with the start of its workers."""
    models = river_windows(count)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        fits = dg.fit_many(
            models, method=method, n_jobs=workers, folder=folder if keep else None, random_seed=1
        )
        elapsed = time.perf_counter() - start
    assert not fits.failures, fits.failures
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["bayes", "ml"], default="bayes")
    parser.add_argument("--fits", type=int, default=1000)
    parser.add_argument("--folder", action="store_true", help="also save each fit")
    options = parser.parse_args()
    seconds(1, options.method, 1, options.folder)  # imports, and fills the compilers' caches
    one, two = (seconds(options.fits, options.method, n, options.folder) for n in (1, 2))
    print(f"{options.fits} fits of {ROWS} rows by {options.method}")
    print(f"one worker  {one:7.1f} s  {options.fits / one:6.2f} fits/s")
    print(f"two workers {two:7.1f} s  {options.fits / two:6.2f} fits/s  {one / two:.2f} times")


if __name__ == "__main__":
    main()
