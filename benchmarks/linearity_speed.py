"""The time of a linearity test with 499 replicates, model building included.

pip install tsecon
./run python -m benchmarks.linearity_speed [--rows 1000 10000 100000]
"""

import argparse
from functools import partial
from importlib.util import find_spec
from timeit import repeat

import numpy as np

import bayes_dgtm as dg
from benchmarks.linearity import CASES, simulate


def seconds(work, times=3):
    return min(repeat(work, number=1, repeat=times))


def test(formula, y, family):
    return dg.DGTM(formula, {"y": y}, family=family, delay=1).linearity_test(499, 0)


def fit(formula, y, family):
    return dg.DGTM(formula, {"y": y}, family=family, delay=1).fit_ml()


def measure(case, rows):
    noise, formula, family = CASES[case]
    y = simulate(noise, rows, np.random.default_rng(0))
    ours, one_fit = (seconds(partial(work, formula, y, family)) for work in (test, fit))
    line = f"{family}, {rows:,} rows: {ours:.4f} s, {ours / one_fit:.2f} times one fit"
    if family == "gaussian" and find_spec("tsecon"):
        import tsecon

        theirs = seconds(partial(tsecon.setar_test, y, 2, n_boot=499), 3 if rows < 50_000 else 1)
        line += f"; tsecon.setar_test takes {theirs:.4f} s, {theirs / ours:.1f} times as long"
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1000, 10_000, 100_000])
    if not find_spec("tsecon"):
        print("tsecon is not installed, so the comparison with it is skipped.")
    for count in parser.parse_args().rows:
        for name in ("normal", "gamma", "overdispersed counts, as negative binomial"):
            print(measure(name, count), flush=True)
