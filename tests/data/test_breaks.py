"""A break in time is given and reported as a date."""

import warnings

import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg

TIMES = {
    "months": pd.period_range("2012-01", periods=60, freq="M", name="month"),
    "unnamed days": pd.date_range("2019-12-01", periods=60),
    "trading days": pd.DatetimeIndex(list(pd.bdate_range("2019-12-02", periods=60)), name="date"),
    "minutes as the clocks go back": pd.date_range(
        "2022-10-30 01:30", periods=60, freq="2min", tz="Europe/Oslo", name="time of day"
    ),
}


def stepped(times):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.normal(10 + 8 * (np.arange(60) >= 35), 1).round()}, times)


@pytest.mark.parametrize("row_order", [False, True])
@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_the_last_date_of_the_first_regime(times, row_order, tmp_path):
    model = dg.DGTM("y ~ 1", stepped(times), threshold=times.name or "date", row_order=row_order)
    model.fit_ml().save(tmp_path / "fit.nc")
    fit = dg.load(tmp_path / "fit.nc")
    assert fit.threshold_set()[["lower", "upper"]].to_numpy().tolist() == [[*times[34:36]]]
    assert f"<= {str(times[34]).removesuffix(' 00:00:00')}  (35 rows)" in str(fit.summary())
    assert (fit.forecast(2, paths=20).regime_probabilities()[2] == 1).all()


@pytest.mark.parametrize("regimes", [2, 3])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "poisson", "StudentT(4)"])
def test_a_bayesian_break(family, regimes):
    data = stepped(TIMES["months"]) ** 2
    model = dg.DGTM("y ~ 1", data, threshold="month", family=family, regimes=regimes)
    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        fit = model.fit(100, chains=2, random_seed=0, progressbar=False)
    assert pd.Period("2014-11") in fit.threshold_modes().query("mode == 1")["median"].tolist()
    assert "<= 2014-11" in str(fit.summary())


def test_limits_are_dates():
    model = dg.DGTM("y ~ 1", stepped(TIMES["months"]), threshold="date", thresholds="2013")
    assert "<= 2013-12  (24 rows)" in str(model.fit_ml().summary())
    ranged = model.replace(thresholds=None, threshold_range=["2013-01", "2014-06-30"])
    assert "<= 2014-06  (30 rows)" in str(ranged.fit_ml().summary())
    with pytest.raises(dg.ModelError, match="`thresholds` takes dates"):
        model.replace(thresholds="soon")
