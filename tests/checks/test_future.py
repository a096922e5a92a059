import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayes_dgtm as dg
from bayes_dgtm.forecasting.scores import crps

pytestmark = pytest.mark.filterwarnings("ignore::bayes_dgtm.ConvergenceWarning")


@pytest.fixture(scope="module")
def two_futures(two_regimes, quick):
    """Fits of series that agree up to row 111, with a gap, a subset and a term that learns."""
    data = two_regimes(rows=120)
    data.loc[40, "y"] = np.nan
    other = data.copy()
    other.loc[112:] = 3 * other.loc[112:] + 1
    options = {"threshold": "scale(tau)", "delay": [1, 2], "subset": range(5, 120)}
    return [quick(dg.DGTM("y ~ lag(y, 1) + scale(x)", d, **options), 100) for d in (data, other)]


@pytest.mark.parametrize(("method", "first"), [("approx", 90), ("exact", 103)])
def test_the_future_leaves_earlier_lfo_scores_alone(two_futures, method, first):
    a, b = (fit.lfo(first, method=method).elpd_i for fit in two_futures)
    np.testing.assert_array_equal(a.sel(time=slice(111)), b.sel(time=slice(111)))
    assert a.sel(time=slice(111)).size
    assert a.sel(time=112) != b.sel(time=112)


def test_the_future_leaves_earlier_backtest_scores_alone(two_futures):
    a, b = (fit.backtest(3, origins=3, min_observations=96).scores for fit in two_futures)
    early = a["time"] < 112
    pd.testing.assert_frame_equal(a[early], b[early], check_exact=True)
    assert 0 < early.sum() < len(a)
    assert (a["log_score"] != b["log_score"])[~early].all()


def test_scores_agree_with_quadrature_and_closed_forms(quick):
    y = np.random.default_rng(0).poisson(4, 30)
    priors = {"mean": dg.Prior("Normal", mu=1, sigma=2)}
    fit = quick(dg.DGTM("y ~ 1", {"y": y}, family="poisson", regimes=1, priors=priors), 2000)
    grid = np.linspace(-2, 4, 2001)
    joint = stats.poisson.logpmf(y[:, None], np.exp(grid)).cumsum(0) + stats.norm.logpdf(grid, 1, 2)
    exact = np.diff(special.logsumexp(joint, axis=1))[25:]
    # A log density's posterior sd is at most 0.6 here, so 0.04 is four standard errors.
    np.testing.assert_allclose(fit.lfo(26).elpd_i, exact, atol=0.04)
    scores = fit.backtest(origins=4, min_observations=26, paths=4000).scores.set_index("method")
    np.testing.assert_allclose(scores.loc["bayes", "log_score"], exact, atol=0.04)
    plug_in = [stats.poisson.logpmf(y[t], y[:t].mean()) for t in range(26, 30)]
    np.testing.assert_allclose(scores.loc["ml", "log_score"], plug_in, atol=1e-3)


def test_backtest_forecasts_recursively_and_stops_at_a_gap(quick):
    data = np.log10(dg.load_data("lynx").astype(float))
    data.iloc[102] = np.nan
    model = dg.DGTM("lynx ~ lag(lynx, 1)", data, regimes=1)
    result = quick(model, 2000).backtest(
        4, origins=1, every_origin=False, min_observations=99, paths=4000
    )
    assert result.summary().index.tolist() == [(1, "bayes"), (1, "ml"), (2, "bayes"), (2, "ml")]
    y = data["lynx"].to_numpy()
    (slope, level), (squares,), *_ = np.polyfit(y[:99], y[1:100], 1, full=True)
    two_steps = stats.norm(
        level + slope * (level + slope * y[99]), np.sqrt(squares / 99 * (1 + slope**2))
    )
    found = result.scores.set_index(["method", "horizon"]).loc["ml", 2]
    assert found["log_score"] == pytest.approx(two_steps.logpdf(y[101]), abs=0.06)
    assert (found["lower"], found["upper"]) == pytest.approx(two_steps.interval(0.9), abs=0.07)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=12), st.floats(-12, 12))
def test_crps_equals_its_definition(values, y):
    draws = np.array(values, float)[:, None]
    expected = np.abs(draws - y).mean() - np.abs(draws - draws.T).mean() / 2
    assert crps(draws, np.array([y]))[0] == pytest.approx(expected, abs=1e-12)


def test_refusals(lynx, quick):
    with pytest.raises(dg.DGTMError, match="raise `min_observations`"):
        lynx.lfo(4)
    with pytest.raises(dg.ModelError, match="`horizon`"):
        lynx.backtest(100)
    with pytest.raises(dg.ModelError, match="depends on the whole series"):
        quick(lynx.model.replace(formula="scale(lynx) ~ 1", regimes=1), 30).backtest()


@pytest.mark.parametrize("check", ["lfo", "backtest"])
def test_a_category_that_the_past_lacks_is_explained(two_regimes, quick, check):
    data = two_regimes(rows=60).assign(g=["a", "b"] * 29 + ["a", "new"])
    fit = quick(dg.DGTM("y ~ g", data, regimes=1), 100)
    with pytest.raises(dg.DataError, match=r"refit on the first 5\d rows.*'new'.*min_observations"):
        getattr(fit, check)(min_observations=58)
