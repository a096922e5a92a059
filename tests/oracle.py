"""Slow, plain versions of the model's mathematics, built on SciPy alone."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_dgtm as dg

DATA = Path(__file__).parent / "files"
FAMILIES = (
    "gaussian",
    "gamma",
    "inverse_gaussian",
    "lognormal",
    "poisson",
    "negative_binomial",
    "binomial",
    "Tweedie(1.4)",
    "StudentT(5)",
)
TRIALS = 12


def read(name):
    return pd.read_csv(DATA / name) if name.endswith(".csv") else dg.load_data(name)


def distribution(name, mu, phi):
    return {
        "gaussian": lambda: stats.norm(mu, np.sqrt(phi)),
        "gamma": lambda: stats.gamma(1 / phi, scale=mu * phi),
        "inverse_gaussian": lambda: stats.invgauss(mu * phi, scale=1 / phi),
        "lognormal": lambda: stats.lognorm(np.sqrt(phi), scale=np.exp(mu)),
        "poisson": lambda: stats.poisson(mu),
        "negative_binomial": lambda: stats.nbinom(1 / phi, 1 / (1 + phi * mu)),
        "binomial": lambda: stats.binom(TRIALS, mu),
        "StudentT(5)": lambda: stats.t(5, mu, np.sqrt(phi)),
    }[name]()


def _summands(mu, phi, power):
    return (
        mu ** (2 - power) / (phi * (2 - power)),
        (2 - power) / (power - 1),
        phi * (power - 1) * mu ** (power - 1),
    )


def tweedie_log_density(y, mu, phi, power, terms=1500):
    """Sum gamma densities over a Poisson number of summands."""
    y, mu, phi = (x[..., None] for x in np.broadcast_arrays(y, mu, phi))
    rate, shape, scale = _summands(mu, phi, power)
    count = np.arange(1, terms)
    with np.errstate(all="ignore"):
        series = stats.poisson.logpmf(count, rate) + stats.gamma.logpdf(
            y, count * shape, scale=scale
        )
        return np.where(y[..., 0] > 0, special.logsumexp(series, axis=-1), -rate[..., 0])


def log_density(name, y, mu, phi):
    if name == "Tweedie(1.4)":
        return tweedie_log_density(y, mu, phi, 1.4)
    frozen = distribution(name, mu, phi)
    return frozen.logpmf(y) if hasattr(frozen.dist, "pmf") else frozen.logpdf(y)


def draw(name, mu, phi, rng):
    if name == "Tweedie(1.4)":
        rate, shape, scale = _summands(mu, phi, 1.4)
        return rng.gamma(rng.poisson(rate) * shape, scale)
    return distribution(name, mu, phi).rvs(random_state=rng).astype(float)


def default_mean(name, eta):
    if name == "binomial":
        return special.expit(eta)
    return eta if name in ("gaussian", "lognormal", "StudentT(5)") else np.exp(eta)


def threshold_data(name, rows, rng, cuts=(0.5,), gap=1.0):
    """Return data whose regimes, set by tau[t-1], differ in level, slope and dispersion."""
    tau, x, z = rng.random(rows), rng.normal(size=rows), rng.normal(size=rows)
    regime = np.searchsorted(cuts, np.roll(tau, 1))
    sign = (-1.0) ** regime
    eta = 0.5 + gap * (0.5 * sign + 0.4 * sign * x)
    phi = np.exp(-1.5 + 0.4 * gap * sign)
    return {"y": draw(name, default_mean(name, eta), phi, rng), "tau": tau, "x": x, "z": z}


def family_arguments(name):
    return {"family": name} | ({"trials": TRIALS} if name == "binomial" else {})


def admissible(tau, least):
    """Return every increasing tuple of observed thresholds that leaves the regimes enough rows."""
    return [
        thresholds
        for thresholds in itertools.combinations(np.unique(tau), len(least) - 1)
        if (np.bincount(np.searchsorted(thresholds, tau), minlength=len(least)) >= least).all()
    ]


def enumerate_splits(tau, least, own=False):
    """Yield the delay's index, thresholds, each row's mean and dispersion regime, and the log prior."""
    options = [admissible(values, least) for values in tau]
    if own:
        options = [[a + b for a, b in itertools.product(each, each)] for each in options]
    delays = sum(map(bool, options))
    for index, (values, each) in enumerate(zip(tau, options, strict=True)):
        for thresholds in each:
            pair = (thresholds[:1], thresholds[1:]) if own else (thresholds, thresholds)
            regimes = [np.searchsorted(limits, values) for limits in pair]
            yield index, thresholds, *regimes, -math.log(delays * len(each))
