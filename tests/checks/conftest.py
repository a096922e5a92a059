import warnings

import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg

LYNX = "log10(lynx) ~ lag(log10(lynx), [1, 2])"


@pytest.fixture(scope="session")
def quick():
    """Fit with few draws; whether they suffice is each test's concern."""

    def fit(model, draws=250, chains=2):
        with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
            return model.fit(draws, chains=chains, random_seed=1, progressbar=False)

    return fit


@pytest.fixture(scope="session")
def lynx(quick):
    return quick(dg.DGTM(LYNX, dg.load_data("lynx")), 500)


@pytest.fixture(scope="session")
def two_regimes():
    """Draw a threshold regression on ``tau`` at delay 1, from NumPy's own distributions."""

    def draw(family="gaussian", rows=200, seed=0, jump=0.8):
        rng = np.random.default_rng(seed)
        tau, x = rng.random(rows), rng.normal(size=rows)
        eta = 0.3 + 0.4 * x + jump * (np.roll(tau, 1) > 0.5)
        mu, trials = np.exp(eta), rng.integers(1, 9, rows)
        y = {
            "gaussian": lambda: rng.normal(eta, 0.5),
            "student_t": lambda: eta + 0.5 * rng.standard_t(4, rows),
            "lognormal": lambda: rng.lognormal(eta, 0.5),
            "gamma": lambda: rng.gamma(4, mu / 4),
            "inverse_gaussian": lambda: rng.wald(mu, 8),
            "poisson": lambda: rng.poisson(mu),
            "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + mu)),
            "binomial": lambda: rng.binomial(trials, mu / (1 + mu)),
            "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(mu)), np.sqrt(mu)),
        }[getattr(family, "name", family)]()
        return pd.DataFrame({"y": y, "x": x, "tau": tau, "trials": trials})

    return draw
