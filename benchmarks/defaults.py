"""What the default trim and priors do with rare regimes, outliers and skewed terms.

./run python -m benchmarks.defaults [--replicates 200] [STUDY ...]

Each study sets the defaults beside ``trim=0.15, default_priors="normal"`` on the same series.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

SETTINGS = {"default": {}, "15% and normal": {"trim": 0.15, "default_priors": "normal"}}


def regression(rng, rows=500, share=0.5, jump=3.0, slope=-1.0, outliers=0):
    """Return a regression whose upper regime holds a share of the rows."""
    x, z, e = rng.normal(size=(3, rows))
    upper = z > np.quantile(z, 1 - share)
    e[:outliers] = rng.choice([-10, 10], outliers)
    y = np.where(upper, jump + slope * x, x) + e
    return {"y": y, "x": x, "z": z}, {"formula": "y ~ x", "threshold": "z"}, share, (2, "x", slope)


def spiked_series(rng, rows=500, outliers=3):
    """Return a threshold autoregression with gross errors of measurement."""
    y = np.zeros(rows)
    for t, e in enumerate(rng.normal(size=rows - 1), 1):
        y[t] = (0.7 + 0.6 * y[t - 1] if y[t - 1] <= 0 else -0.7 + 0.3 * y[t - 1]) + e
    share = np.mean(y > 0)
    y[rng.choice(rows, outliers)] += 10
    return {"y": y}, {"formula": "y ~ lag(y, 1)"}, share, None


def skewed(rng):
    x = rng.lognormal(0, 2, 200)
    y = np.where(x <= 1, 3 * x, 5) + rng.normal(size=200)
    return {"y": y, "x": x}, {"formula": "y ~ x", "threshold": "x"}, np.mean(x > 1), (1, "x", 3)


def stray_term(rng):
    x, z = rng.normal(size=(2, 200))
    x[0], z[0] = 873.4, 1
    data = {"y": np.where(z <= 0, x, 2) + rng.normal(size=200), "x": x, "z": z}
    return data, {"formula": "y ~ x", "threshold": "z"}, np.mean(z > 0), (1, "x", 1)


STUDIES = {
    "rare regime": partial(regression, share=0.03),
    "weak threshold": partial(regression, jump=0.5, slope=0.6),
    "weak threshold, 3 outliers": partial(regression, jump=0.5, slope=0.6, outliers=3),
    "no threshold, 3 outliers": partial(regression, jump=0.0, slope=1.0, outliers=3),
    "autoregression, 3 spikes": spiked_series,
    "rare regime, 3 outliers": partial(regression, share=0.03, outliers=3),
    "skewed term": skewed,
    "outlier in a term": stray_term,
}


def outcomes(make, seed):
    """Return, for each setting and method, how one series' fit turned out."""
    data, arguments, share, truth = make(np.random.default_rng(seed))
    found = []
    for setting, options in SETTINGS.items():
        model = dg.DGTM(data=data, **arguments, **options)
        with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
            posterior = model.fit(250, cores=1, random_seed=seed, progressbar=False)
        for method, fit in {"Bayesian": posterior, "ML": model.fit_ml()}.items():
            upper = (fit.regime_probabilities()[2] > 0.5).mean()
            row = truth and fit.coefficients().loc[("mean", *truth[:2])]
            found.append({
                "setting": setting,
                "method": method,
                "found": abs(upper - share) <= min(share / 3, 0.05),
                "small regime": min(upper, 1 - upper) < 0.1,
                "covered": row["lower"] <= truth[2] <= row["upper"] if truth else np.nan,
            })  # fmt: skip
    return found


def study(name, seeds, n_jobs=1):
    rows = run_tasks(partial(outcomes, STUDIES[name]), seeds, n_jobs=n_jobs)
    return pd.DataFrame([row for own in rows for row in own]).groupby(["setting", "method"]).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for name in options.studies:
        table = study(name, range(options.replicates), options.jobs)
        print(f"{name}\n{table.round(3).to_string()}\n", flush=True)
