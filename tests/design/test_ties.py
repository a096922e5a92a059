"""A value that equals a threshold but for rounding error lies in the lower regime, everywhere."""

import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg


@pytest.fixture(scope="module")
def steps():
    """Return data that switch when a decimal column rises by more than 0.1, and the true regimes."""
    rng = np.random.default_rng(0)
    tenths = np.rint(200 + rng.normal(0, 3, 400))
    upper = np.diff(tenths, prepend=tenths[0]) > 1
    return pd.DataFrame({"w": tenths / 10, "y": 10 * upper + rng.normal(size=400)}), upper[1:]


@pytest.mark.parametrize(
    "limits",
    [{}, {"thresholds": 0.1}, {"candidates": [0, 0.1, 0.2]}, {"threshold_range": (0.1, 0.15)}],
)
def test_differences_of_decimals_stay_together(steps, limits):
    data, upper = steps
    model = dg.DGTM("y ~ 1", data, threshold="diff(w)", delay=0, **limits)
    for fit in (model.fit_ml(), model.fit(250, random_seed=0, progressbar=False)):
        np.testing.assert_array_equal(fit.regime_probabilities()[2], upper)
        np.testing.assert_array_equal(fit.fitted()["mean"] > 5, upper)
        assert f"({upper.sum()} rows)" in str(fit.summary())
        ahead = fit.predict({"w": [64.1, 64.2, 64.3, 64.4, 64.5]}, random_seed=0)
        assert ahead.regime_probabilities()[1].tolist() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_a_rolling_sum_moves_no_row(seed):
    rng = np.random.default_rng(seed)
    w = pd.Series(rng.normal(size=200))
    y = 10 * (w.rolling(5).sum().shift() > 0) + rng.normal(size=200)
    fit = dg.DGTM("y ~ 1", {"w": w, "y": y}, threshold="rolling_sum(w, 5)", delay=1).fit_ml()
    np.testing.assert_array_equal(fit.fitted()["mean"] > 5, fit.regime_probabilities()[2])
