"""Studies of LOO: what it prefers, and whether LOO-PIT is uniform.

Run as ``./run python benchmarks/comparison.py {preferences,pit}``.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import bayes_dgtm as dg

GTM = {"dispersion": "~ 1", "shared": {"dispersion": ["Intercept"]}}


def fit(model, seed):
    return model.fit(500, chains=2, cores=1, random_seed=seed, progressbar=False)


def null_model(model, rng, varying_mean):
    """Redraw the paper's response with a constant dispersion, or else with no threshold."""
    data = model.table.frame
    eta = 0.5 + 0.4 * data["x1"] - 0.3 * data["x2"]
    if varying_mean:
        eta = eta.where(data["tau"].shift(2) <= 0.5, -1.2 + 0.2 * data["x1"] + 0.3 * data["x2"])
    phi = 0.2 if varying_mean else np.exp(-1.5 - 0.6 * data["z1"] - 0.3 * data["z2"] - eta)
    return model.replace(data=data.assign(y=rng.gamma(1 / phi, phi * np.exp(eta))))


def preferences(rows, replicates):
    """Count how often the DGTM gains more than 4 log units and two standard errors."""
    found = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        paper = dg.paper_design(rows, rng).model()
        rivals = {"GTM": GTM, "one regime": {"regimes": 1}}
        cases = [
            ("paper's design", paper, ["GTM", "one regime"]),
            ("constant dispersion", null_model(paper, rng, True), ["GTM"]),
            ("no threshold", null_model(paper, rng, False), ["one regime"]),
        ]
        for truth, model, names in cases:
            fits = {name: fit(model.replace(**rivals[name]), rng) for name in names}
            table = dg.compare({"DGTM": fit(model, rng), **fits}, reference="DGTM")
            for name in names:
                gain, error = -table.loc[name, "elpd_diff"], table.loc[name, "dse"]
                found.append((truth, name, gain, gain > max(4, 2 * error)))
    table = pd.DataFrame(found, columns=["truth", "rival", "gain", "clear"])
    summaries = {"gain": ["mean", "min", "max"], "clear": ["sum", "count"]}
    print(table.groupby(["truth", "rival"], sort=False).agg(summaries).round(1).to_string())


def pit(rows, replicates):
    """Hold LOO-PIT against the uniform, for the true model and for a constant dispersion."""
    import arviz as az
    from scipy import stats

    found = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        paper = dg.paper_design(rows, rng).model()
        for name, model in {"DGTM": paper, "GTM": paper.replace(**GTM)}.items():
            tree = fit(model, rng).to_arviz(["log_likelihood", "posterior_predictive"])
            test = stats.kstest(az.loo_pit(tree)["y"], "uniform")
            found.append((name, test.statistic, test.pvalue < 0.05))
    table = pd.DataFrame(found, columns=["model", "distance", "rejected"])
    print(table.groupby("model").agg({"distance": "mean", "rejected": ["sum", "count"]}).round(3))


if __name__ == "__main__":
    studies = {"preferences": (preferences, 400), "pit": (pit, 800)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--replicates", type=int, default=10)
    flags = parser.parse_args()
    warnings.simplefilter("ignore", dg.ConvergenceWarning)
    study, usual_rows = studies[flags.study]
    study(flags.rows or usual_rows, flags.replicates)
