"""Simulation-based calibration of the default sampler.

./run python -m benchmarks.calibration [--replicates 500] [--first 0] [CASE ...]

Each replicate draws all parameters from fixed priors, simulates data with plain NumPy, fits them,
and ranks the truth among the draws. If the sampler is right, every rank is uniform.
"""

import argparse
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.ecdf_utils import (
    compute_ecdf,
    get_pointwise_confidence_band,
    simulate_confidence_bands,
)
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

DELAYS = (1, 2)
GRID = (-0.4, -0.2, 0.0, 0.2, 0.4)
LEVEL = 0.95  # for all the quantities of one case together
# Mean and standard deviation of the priors on (intercept, slope) of the mean and the dispersion.
PRIORS = {"mean": ((0.3, 0.5), (0.0, 0.4)), "dispersion": ((-1.0, 0.5), (0.0, 0.5))}


@dataclass(frozen=True)
class Case:
    family: str = "gaussian"
    rows: int = 150
    regimes: int = 2
    slope: str = "z"  # of the dispersion
    self_exciting: bool = False
    shared: dict = field(default_factory=dict)
    defaults: bool = False  # the default trim, and t priors on the mean as by default


CASES = {
    "gamma_eta": Case("gamma", slope="eta"),
    "self_exciting": Case(self_exciting=True),
    "counts": Case("negative_binomial"),
    "three_regimes": Case(regimes=3),
    "shared": Case(shared={"mean": ["x"], "dispersion": ["Intercept"]}),
    "60_rows": Case("gamma", rows=60, slope="eta"),
    "defaults": Case(rows=300, defaults=True),
    "defaults_counts": Case("negative_binomial", rows=300, defaults=True),
}


def law(case, beta, gamma, x, z):
    """Return SciPy's distribution for coefficients of shape (..., 2)."""
    eta = beta[..., 0] + beta[..., 1] * x
    phi = np.exp(gamma[..., 0] + gamma[..., 1] * (eta if case.slope == "eta" else z))
    if case.family == "gamma":
        return stats.gamma(1 / phi, scale=np.exp(eta) * phi)
    if case.family == "negative_binomial":
        return stats.nbinom(1 / phi, 1 / (1 + phi * np.exp(eta)))
    return stats.norm(eta, np.sqrt(phi))


def draw_thresholds(case, tau, rng):
    least, ordered = int(np.ceil(0.15 * len(tau) - 1e-9)), np.sort(tau)
    if case.defaults:  # four coefficients in a regime, two of them the dispersion's
        sizes = np.arange(12, len(tau) - 11)
        weights = np.minimum(np.minimum(sizes, len(tau) - sizes) / least, 1) ** 2
        cuts = rng.choice(sizes, 1, p=weights / weights.sum())
        return rng.uniform(ordered[cuts - 1], ordered[cuts])
    while True:
        cuts = np.sort(rng.integers(1, len(tau), case.regimes - 1))
        if np.diff([0, *cuts, len(tau)]).min() >= least:
            return rng.uniform(ordered[cuts - 1], ordered[cuts])


def simulate(case, rng):
    """Return the data, and the true coefficients by regime, delay and thresholds."""
    beta, gamma = (rng.normal(*np.transpose(PRIORS[name]), (case.regimes, 2)) for name in PRIORS)
    if case.defaults:
        centres, scales = np.transpose(PRIORS["mean"])
        beta = centres + scales * rng.standard_t(7, beta.shape)
    if case.shared:
        beta[:, 1], gamma[:, 0] = beta[0, 1], gamma[0, 0]
    delay, (x, z, tau) = rng.choice(DELAYS), rng.normal(size=(3, case.rows + 2))
    if not case.self_exciting:
        delayed = np.roll(tau, delay)
        thresholds = draw_thresholds(case, delayed[2:], rng)
        regime = np.searchsorted(thresholds, delayed)
        y = law(case, beta[regime], gamma[regime], x, z).rvs(random_state=rng)
        return {"y": y, "x": x, "z": z, "tau": tau}, beta, gamma, delay, thresholds
    y, thresholds, noise = tau, rng.choice(GRID, 1), rng.normal(size=len(tau))
    for t in range(2, len(y)):
        j, x[t] = int(y[t - delay] > thresholds[0]), y[t - 1]
        y[t] = beta[j] @ [1, x[t]] + np.exp(gamma[j] @ [1, z[t]] / 2) * noise[t]
    # Keeping only some series leaves the ranks uniform, since the choice depends on y alone.
    if np.abs(y).max() > 100 or min((y[1:-2] <= GRID[0]).sum(), (y[1:-2] > GRID[-1]).sum()) < 5:
        return simulate(case, rng)
    return {"y": y, "x": x, "z": z, "tau": y}, beta, gamma, delay, thresholds


def ranks(case, seed):
    """Return the truth's rank among the draws, scaled to (0, 1), for each quantity."""
    rng = np.random.default_rng(seed)
    data, beta, gamma, delay, thresholds = simulate(case, rng)
    terms = {"mean": ("Intercept", "x"), "dispersion": ("Intercept", case.slope)}
    priors = {
        name: {
            term: dg.Prior("StudentT", nu=7, mu=mu, sigma=sd)
            if case.defaults and name == "mean"
            else dg.Prior("Normal", mu=mu, sigma=sd)
            for term, (mu, sd) in zip(terms[name], PRIORS[name], strict=True)
        }
        for name in PRIORS
    }
    model = dg.DGTM(
        "y ~ x", data, family=case.family, dispersion=f"~ {case.slope}", threshold="tau", delay=DELAYS,
        regimes=case.regimes, shared=case.shared, priors=priors,
        **({"candidates": GRID, "trim": 0} if case.self_exciting else {"trim": None if case.defaults else 0.15}),
    )  # fmt: skip
    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        drawn = model.fit(250, cores=1, random_seed=rng, progressbar=False).parameters[::5]
    # The truth goes in front of the draws.
    beta, gamma = (
        np.concatenate([truth[None], drawn.coefficients[:, [p.index for p in predictors]]])
        for truth, predictors in ((beta, model.design.mean), (gamma, model.design.dispersion))
    )
    delay, thresholds = np.append(delay, drawn.delay), np.vstack([thresholds, drawn.thresholds])
    delayed = data["tau"][np.arange(2, case.rows + 2) - delay[:, None]]
    chosen = np.arange(len(delay))[:, None], (delayed[..., None] > thresholds[:, None]).sum(axis=-1)
    rows = law(case, beta[chosen], gamma[chosen], data["x"][2:], data["z"][2:])
    density = (rows.logpmf if case.family == "negative_binomial" else rows.logpdf)(data["y"][2:])
    values = {"delay": delay, "log likelihood": density.sum(axis=1)}
    values |= {f"threshold {j + 1}": column for j, column in enumerate(thresholds.T)}
    for label in model.design.coefficients:
        regime, term = (
            0 if label.regime == "shared" else label.regime - 1,
            terms[label.submodel].index(label.term),
        )
        values[str(label)] = (beta if label.submodel == "mean" else gamma)[:, regime, term]
    return {
        name: ((v < v[0]).sum() + rng.random() * (v == v[0]).sum()) / len(v)
        for name, v in values.items()
    }


def calibrate(case, seeds, n_jobs=1, progressbar=False):
    """Return, by quantity, whether the ranks' ECDF stays in ArviZ's band, and a p-value."""
    return uniformity(
        run_tasks(partial(ranks, case), seeds, n_jobs=n_jobs, progressbar=progressbar)
    )


def uniformity(replicates):
    table = pd.DataFrame(replicates)
    points, level = np.arange(1, 50) / 50, 1 - (1 - LEVEL) / table.shape[1]
    pointwise = simulate_confidence_bands(
        len(table), 1, points, level, 5000, np.random.default_rng(0)
    )
    lower, upper = get_pointwise_confidence_band(pointwise, len(table), points)
    ecdfs = {name: compute_ecdf(table[name].to_numpy(), points) for name in table}
    return pd.DataFrame({
        "inside": {name: bool(((lower <= ecdf) & (ecdf <= upper)).all()) for name, ecdf in ecdfs.items()},
        "p": {name: stats.kstest(table[name], "uniform").pvalue for name in table},
    })  # fmt: skip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--replicates", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for name in options.cases:
        seeds = [(list(CASES).index(name), options.first + k) for k in range(options.replicates)]
        found = calibrate(CASES[name], seeds, options.jobs, progressbar=True)
        print(
            f"{name}: {found['inside'].sum()} of {len(found)} inside the band; smallest "
            f"Kolmogorov-Smirnov p {found['p'].min():.3f}, for {found['p'].idxmin()}",
            *found.index[~found["inside"]], flush=True,
        )  # fmt: skip
