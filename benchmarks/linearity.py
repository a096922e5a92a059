"""Size and power of the linearity test at 5%, with its defaults, under several kinds of noise.

./run python -m benchmarks.linearity [--series 2000] [--rows 300]
"""

import argparse

import numpy as np
import pandas as pd

import bayes_dgtm as dg

BURN_IN = 100
AR, COUNTS = "y ~ lag(y, [1, 2])", "y ~ lag(log1p(y), [1, 2])"
#: By name: the noise that is simulated, and the model that is tested.
CASES = {
    "normal": ("normal", AR, "gaussian"),
    "t(5)": ("t", AR, "gaussian"),
    "GARCH": ("garch", AR, "gaussian"),
    "overdispersed counts, as Poisson": ("counts", COUNTS, "poisson"),
    "overdispersed counts, as negative binomial": ("counts", COUNTS, "negative_binomial"),
    "gamma": ("gamma", "y ~ lag(log(y), [1, 2])", "gamma"),
}


def simulate(noise, rows, rng, shift=0.0, ratio=1.0):
    """Draw an AR(1). Above its centre the intercept falls by ``shift`` noise sds, and φ is times ``ratio``."""
    y, variance, shock = np.ones(rows + BURN_IN), 1.0, 0.0
    for t in range(1, len(y)):
        past = {"counts": lambda v: np.log((v + 1) / 5), "gamma": np.log}.get(noise, float)(
            y[t - 1]
        )
        drop, phi = (shift, ratio) if past > 0 else (0.0, 1.0)
        if noise == "counts":  # near a mean of 5, the variance is 3.5 times the mean
            y[t] = rng.poisson(rng.gamma(2 / phi, 2.5 * phi * np.exp(0.5 * past - 0.84 * drop)))
        elif noise == "gamma":
            y[t] = rng.gamma(4 / phi, phi / 4 * np.exp(0.5 * past - 0.5 * drop))
        else:
            variance = 0.05 + 0.15 * shock**2 + 0.8 * variance if noise == "garch" else 1.0
            shock = rng.standard_t(5) * 0.6**0.5 if noise == "t" else variance**0.5 * rng.normal()
            y[t] = 0.5 * past - drop + phi**0.5 * shock
    return y[BURN_IN:]


def rejection_rate(case, series, rows=300, submodel=None, **change):
    noise, formula, family = CASES[case]
    rejected = 0
    for seed in range(series):
        y = simulate(noise, rows, np.random.default_rng(seed), **change)
        test = dg.DGTM(formula, {"y": y}, family=family).linearity_test(
            199, seed, submodel=submodel
        )
        rejected += test.p_value <= 0.05
    return rejected / series


def study(case, series, rows):
    """Return the rates under the null, and under alternatives from a quarter as many series."""
    rates = {
        "mean: size": rejection_rate(case, series, rows),
        "mean: shift 0.5": rejection_rate(case, series // 4, rows, shift=0.5),
        "mean: shift 1": rejection_rate(case, series // 4, rows, shift=1.0),
    }
    # A Poisson model has no dispersion, and under GARCH it does depend on the last value.
    if CASES[case][2] != "poisson" and case != "GARCH":
        rates["dispersion: size"] = rejection_rate(case, series, rows, "dispersion")
        rates["dispersion: doubled"] = rejection_rate(
            case, series // 4, rows, "dispersion", ratio=2
        )
        rates["both: size"] = rejection_rate(case, series, rows, "both")
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=300)
    options = parser.parse_args()
    table = pd.DataFrame({case: study(case, options.series, options.rows) for case in CASES}).T
    print("Rejected, in percent:", (100 * table).round(1).to_string(), sep="\n")
