"""Coverage of maximum likelihood's 90% intervals and threshold sets, robust and model-based.

./run python -m benchmarks.intervals [--series 1000]
"""

import argparse

import numpy as np
from scipy import signal

import bayes_dgtm as dg

ROWS = 300
PAPER = np.array([0.5, 0.4, -0.3, -1.2, 0.2, 0.3, -1.5, -0.6, -0.3, -1, 1, -0.2, 0.8, 2])
NOISES = (
    "normal",
    "t(5)",
    "growing with |x|",
    "AR(1) at 0.7, as is x",
    "normal, five times as large",
)


def regression(noise, seed):
    """Fit a slope that goes from 0 to 1 where z passes 0."""
    rng = np.random.default_rng(seed)
    x, z, e = rng.normal(size=(3, ROWS))
    if noise == NOISES[1]:
        e = rng.standard_t(5, ROWS) * 0.6**0.5
    elif noise == NOISES[2]:
        e = np.abs(x) * e
    elif noise == NOISES[3]:
        x, z, e = signal.lfilter([0.51**0.5], [1, -0.7], [x, z, e])
    elif noise == NOISES[4]:
        e = 5 * e
    data = {"y": x * (z > 0) + 0.5 * e, "x": x, "z": z}
    return dg.DGTM("y ~ x", data, threshold="z", delay=0).fit_ml()


def coverage(noise, series, errors="robust"):
    """Return how often the upper regime's slope, and the threshold, are covered."""
    covered = []
    for seed in range(series):
        fit = regression(noise, seed)
        row, pieces = (
            fit.coefficients(errors=errors).loc["mean", 2, "x"],
            fit.threshold_set(errors=errors),
        )
        covered.append(
            [row.lower <= 1 <= row.upper, ((pieces.lower <= 0) & (pieces.upper > 0)).any()]
        )
    return np.mean(covered, axis=0)


def short_series_coverage(series, errors="robust"):
    """Return the share of all 14 coefficients covered, in 50 rows of the paper's design."""
    fits = (dg.paper_design(50, random_seed=seed).model().fit_ml() for seed in range(series))
    tables = (fit.coefficients(errors=errors) for fit in fits)
    return np.mean([(table.lower <= PAPER) & (table.upper >= PAPER) for table in tables])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    count = parser.parse_args().series
    for kind in ("robust", "model"):
        for name in NOISES:
            slope, threshold = coverage(name, count, kind)
            print(f"{kind}, {name}: slope {slope:.1%}, threshold {threshold:.1%}", flush=True)
        print(
            f"{kind}, `eta` on 50 rows: {short_series_coverage(count // 4, kind):.1%}", flush=True
        )
