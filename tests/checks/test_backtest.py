import numpy as np
import pandas as pd
import pytest
from scipy import signal

import bayes_dgtm as dg
from bayes_dgtm.checks.baselines import skill, usual_period


@pytest.fixture(scope="module")
def monthly():
    x, e = np.random.default_rng(0).normal(size=(2, 2400))
    y = 20 + signal.lfilter([1], [1, -0.8], x + e)
    return pd.DataFrame({"y": y, "x": x}, pd.period_range("1800-01", periods=2400, freq="M"))


def test_skill_against_the_baselines_is_the_ratio_of_standard_deviations(monthly):
    result = dg.DGTM("y ~ lag(y)", monthly, regimes=1).fit_ml().backtest(2, origins=2, paths=300)
    assert result.summary()["forecasts"].tolist() == [1200, 1199]
    for horizon in (1, 2):
        own = 1 - 0.8 ** (2 * horizon)
        variances = {
            "persistence": 2 * (1 - 0.8**horizon),
            "seasonal naive": 2 * (1 - 0.8**12),
            "climatology": 1,
        }
        for name, variance in variances.items():
            found = result.skill().loc[horizon, "ml", name]
            assert abs(found["skill"] - 1 + np.sqrt(own / variance)) < 3 * found["se"] < 0.1


def test_the_error_of_skill_is_its_spread_under_overlapping_forecasts():
    noise = np.random.default_rng(0).normal(size=(300, 2, 1000))
    errors = np.abs(signal.lfilter(np.ones(5), 1, noise))
    skills, stated = np.transpose([skill(own, 2 * other, 5) for own, other in errors])
    assert stated.mean() == pytest.approx(skills.std(), rel=0.15)


def test_several_models_are_scored_on_common_times_and_one_scale(monthly):
    formulas = {"short": "y ~ lag(y) + x", "long": "log(y) ~ lag(log(y), [1, 5])"}
    data = monthly[:400].assign(y=monthly["y"].drop(monthly.index[300]))
    fits = {name: dg.DGTM(formula, data, regimes=1).fit_ml() for name, formula in formulas.items()}
    known, unknown = (
        dg.backtest(fits, 2, origins=2, resample=on, paths=200) for on in (False, True)
    )
    assert known.name == "y"
    assert known.summary()["forecasts"].groupby("horizon").nunique().eq(1).all()
    assert known.skill("long")["skill"].min() > 0.2
    assert unknown.skill("long")["skill"].abs().max() < 0.06
    assert "short uses same-time information: x." in repr(known)
    assert unknown.notes == ["short resamples from the past at the same season: x."]
    with pytest.raises(dg.ModelError, match="different values"):
        dg.backtest(fits, scale="response")


def test_later_data_leave_earlier_scores_and_baselines_alone(monthly):
    data = monthly[:200]
    changed = pd.concat([data[:170], 1.2 * data[170:]])
    a, b = (
        dg.DGTM("y ~ lag(log(y)) + x", own, family="gamma", dispersion="~ x", regimes=1)
        .fit_ml()
        .backtest(3, origins=2, resample=True, paths=50)
        for own in (data, changed)
    )
    for first, second in ((a.scores, b.scores), (a.baselines, b.baselines)):
        early = first["time"] < data.index[170]
        pd.testing.assert_frame_equal(first[early], second[early], check_exact=True)


@pytest.mark.parametrize(
    ("freq", "period"), [("h", 24), ("D", 365), ("W", 52), ("QS", 4), ("YS", None)]
)
def test_the_usual_period(freq, period):
    assert usual_period(pd.date_range("2000-01-01", periods=100, freq=freq)) == period
