"""The size of the linearity test, by the warp-speed method: one replicate for each null series.

./run python benchmarks/linearity.py [--series 1000]
"""

import argparse

import numpy as np

import bayes_dgtm as dg

ROWS = 150
NULLS = {
    "gaussian": ("y ~ lag(y, 1)", {"mean": [0.0, 0.5], "dispersion": [0.0]}),
    "gamma": ("y ~ lag(log(y), 1)", {"mean": [0.5, 0.5], "dispersion": [-1.5]}),
}


def size(family: str, series: int) -> None:
    (formula, truth), rng = NULLS[family], np.random.default_rng(0)
    data = dg.simulate(formula, truth, ROWS, family=family, paths=series, random_seed=rng)
    tests = [
        dg.DGTM(formula, {"y": y}, family=family, delay=[1, 2]).linearity_test(
            1, rng, progressbar=False
        )
        for y in data["y"].to_numpy().reshape(series, -1)
    ]
    observed, replicated = np.array([(test.statistic, test.replicates[0]) for test in tests]).T
    for level in (0.05, 0.1):
        rate = np.mean(observed > np.quantile(replicated, 1 - level))
        # The critical value is estimated from as many draws, which doubles the variance.
        error = np.sqrt(2 * level * (1 - level) / series)
        print(
            f"{family}, {series:,} series: {rate:.1%} at {level:.0%} (standard error {error:.1%})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    options = parser.parse_args()
    for name in NULLS:
        size(name, options.series)
