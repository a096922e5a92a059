"""The paper's simulation study, by maximum likelihood and by the Bayesian fit.

./run python -m benchmarks.paper_study [--ml 1000] [--bayes 300]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

SIZES = (200, 400, 800)
PROB = 0.9
GTM = {"dispersion": "~ 1", "shared": {"dispersion": ["Intercept"]}}


def replicate(method, rows, number):
    """Return each parameter's error, whether its interval covers, and the GTM's error."""
    design = dg.paper_design(rows, np.random.default_rng([rows, number]))
    model, truth = design.model(), design.coefficients.to_numpy()
    if method == "ML":
        fit = model.fit_ml()
        delay, threshold, pieces = fit.delay, fit.thresholds[0], fit.threshold_set(PROB)
        pieces = pieces[pieces["delay"] == design.delay]
    else:
        with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
            fit = model.fit(cores=1, random_seed=number, progressbar=False)
        lower, threshold, upper = np.quantile(
            fit.parameters.thresholds, [(1 - PROB) / 2, 0.5, (1 + PROB) / 2]
        )
        delay, pieces = (
            fit.delay_probabilities().idxmax(),
            pd.DataFrame({"lower": [lower], "upper": [upper]}),
        )
    table = fit.coefficients(PROB)
    located = ((pieces["lower"] <= design.threshold) & (design.threshold < pieces["upper"])).any()
    result = {
        "error": [*(table.iloc[:, 0] - truth), threshold - design.threshold],
        "covered": [*((table["lower"] <= truth) & (truth <= table["upper"])), located],
        "delay": delay == design.delay,
        "converged": method == "ML"
        or (table["r_hat"].max() < 1.01 and table["ess_bulk"].min() > 1000),
    }
    if method == "ML":
        result["gtm"] = design.model(**GTM).fit_ml().parameters.coefficients[0, :6] - truth[:6]
    return result


def study(method, rows, replicates, n_jobs=1, progressbar=False):
    """Return bias, RMSE, coverage and efficiency by parameter, and the shares of right delays and converged fits."""
    results = run_tasks(
        partial(replicate, method, rows), range(replicates), n_jobs=n_jobs, progressbar=progressbar
    )
    found = {key: np.array([result[key] for result in results]) for key in results[0]}
    names = [*map(str, dg.paper_design(rows).model().design.coefficients), "threshold"]
    squared = np.mean(found["error"] ** 2, axis=0)
    table = pd.DataFrame(
        {
            "bias": found["error"].mean(axis=0),
            "RMSE": np.sqrt(squared),
            "coverage": found["covered"].mean(axis=0),
        },
        names,
    )
    if "gtm" in found:
        table["efficiency"] = pd.Series(np.mean(found["gtm"] ** 2, axis=0) / squared[:6], names[:6])
    return table, found["delay"].mean(), found["converged"].mean()


def band(replicates, parameters):
    """Return the simultaneous 99% binomial band of the coverage."""
    return np.array(stats.binom.interval(1 - 0.01 / parameters, replicates, PROB)) / replicates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ml", type=int, default=1000)
    parser.add_argument("--bayes", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for method, replicates in (("ML", options.ml), ("Bayesian", options.bayes)):
        tables = {}
        for rows in SIZES if replicates else ():
            tables[rows], delay, converged = study(
                method, rows, replicates, options.jobs, progressbar=True
            )
            print(
                f"{method}, {rows} rows: delay found in {delay:.1%}; converged in {converged:.1%}",
                flush=True,
            )
        if tables:
            print(pd.concat(tables, axis=1).round(4).to_string())
            rates = np.polyfit(
                np.log(SIZES), np.log([table["RMSE"] for table in tables.values()]), 1
            )[0]
            print(
                f"RMSE falls like T^{rates[:-1].min():.2f} to T^{rates[:-1].max():.2f}; "
                f"the threshold's like T^{rates[-1]:.2f}"
            )
            print(
                f"Simultaneous 99% band of the coverage: {band(replicates, len(rates)).round(3)}\n",
                flush=True,
            )
