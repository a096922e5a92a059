"""Effective draws per second, beside the textbook PyMC model under nutpie.

./run python -m benchmarks.sampling [CASE ...]

Both sides take 4 × 1,000 draws on all cores, are warmed first, and are timed from building the
model. The figure is the smallest bulk or tail ESS over the coefficients, per second; medians are
shown. The textbook model starts at the maximum-likelihood estimate, which is not timed.
"""

import argparse
import time
from functools import partial

import numpy as np
from arviz_stats.base import array_stats

import bayes_dgtm as dg
from benchmarks import textbook


def paper(rows):
    return dg.paper_design(rows, random_seed=rows).model


CASES = {
    "lynx": lambda: partial(dg.DGTM, "log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx")),
    "river": lambda: partial(
        dg.DGTM, "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp", dg.load_data("river"),
        family="gamma", dispersion="~ eta", threshold="temp", delay=[0, 1, 2],
    ),
    **{f"paper_{rows}": partial(paper, rows) for rows in (100, 200, 800, 3000)},
}  # fmt: skip


def ours(build, seed):
    return (
        build()
        .fit(random_seed=seed, progressbar=False)
        .parameters.coefficients.reshape(4, 1000, -1)
    )


def theirs(build, start, options, seed):
    return textbook.sample(build(), start, seed, cores=2, **options)


def measure(sample, repeats):
    """Return the median seconds, smallest ESS, and their ratio."""
    runs = []
    for seed in range(1, repeats + 1):
        begun = time.perf_counter()
        draws = np.moveaxis(sample(seed), -1, 0)
        seconds = time.perf_counter() - begun
        ess = min(
            array_stats.ess(draws).min(),
            array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min(),
        )
        runs.append((seconds, ess, ess / seconds))
    return np.median(runs, axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.cases:
        build = CASES[name]()
        start = build().fit_ml().parameters.coefficients[0]
        ours(build, 0)
        textbook.sample(build(), start, 0, draws=10, tune=10)
        seconds, ess, rate = measure(partial(ours, build), 2 * options.repeats + 1)
        print(f"{name}: ours {seconds:.3f} s, ESS {ess:.0f}, {rate:.0f}/s", flush=True)
        for label, settings in {
            "default": {},
            "low rank": {"nuts": {"adaptation": "low_rank"}},
        }.items():
            seconds, ess, other = measure(partial(theirs, build, start, settings), options.repeats)
            print(
                f"  nutpie, {label}: {seconds:.1f} s, ESS {ess:.0f}, {other:.1f}/s; ours is {rate / other:.0f}×",
                flush=True,
            )
