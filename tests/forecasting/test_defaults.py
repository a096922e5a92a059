"""Inputs on which a plain simulation gives a wrong answer."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import signal, stats

import bayes_dgtm as dg
from bayes_dgtm.forecasting.compiled import recurse_plain
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.moments import steady_moments
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import noise, recurse
from bayes_dgtm.formulas import Source

QUICK = {"draws": 500, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


@pytest.mark.filterwarnings("ignore:.*exploded or collapsed")
def test_no_few_paths_rule_the_mean_of_the_lynx(posterior):
    tables = [posterior.forecast(10, None, s, paths=4000, scale="data").summary() for s in range(3)]
    means = np.array([table["mean"] for table in tables])
    assert ((means > 500) & (means < 4000)).all()
    assert (np.ptp(means, axis=0) < 0.25 * means.mean(axis=0)).all()
    assert max(table["sd"].max() for table in tables) < 10_000


def test_moments_keep_a_skewed_tail_and_drop_or_withhold_a_wild_one():
    normal = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    skewed, wild, exploding = np.exp(0.8 * normal), np.exp(3 * normal), normal.copy()
    exploding[:3] = 1e19
    mean, sd, strays = steady_moments(
        np.column_stack([skewed, wild, exploding]), np.zeros((4000, 3)), 1.0, False
    )
    assert (mean[0], sd[0]) == pytest.approx(
        (stats.lognorm.mean(0.8), stats.lognorm.std(0.8)), 0.02
    )
    assert np.isnan([mean[1], sd[1]]).all()
    assert (mean[2], sd[2], strays[2]) == pytest.approx((0, 1, 3), abs=0.01)


@pytest.mark.parametrize(
    ("response", "family", "exist"),
    [
        ("log(y)", dg.StudentT(30), [False, False]),
        ("diff(log(y))", dg.StudentT(4), [False, False]),
        ("sqrt(y)", dg.StudentT(4), [True, False]),
        ("y", dg.StudentT(1), [False, False]),
        ("y", dg.StudentT(2), [True, False]),
        ("y", dg.StudentT(2.5), [True, True]),
        ("logit(y / 100)", dg.StudentT(1), [True, True]),
        ("log(y)", "gaussian", [True, True]),
        ("y", "lognormal", [True, True]),
        ("count", "negative_binomial", [True, True]),
    ],
)
def test_only_moments_that_exist_are_reported(series, response, family, exist):
    fit = dg.DGTM(f"{response} ~ 1", series, family=family, regimes=1).fit_ml()
    forecast = fit.forecast(1, random_seed=0, scale="data")
    assert forecast.summary().iloc[0][["mean", "sd"]].notna().tolist() == exist
    assert any("tails are too heavy" in note for note in forecast.notes) != all(exist)


@pytest.mark.parametrize(
    ("lags", "missing"), [([1, 2], range(-31, -1)), ([1, 2], range(-40, 0, 2)), ([1, 6], [-6, -5])]
)
def test_gaps_are_filled_given_what_follows(lags, missing):
    y = signal.lfilter([1], [1, -1.5, 0.55], np.random.default_rng(0).normal(size=1000))
    y[list(missing)] = np.nan
    fit = dg.DGTM(f"y ~ lag(y, {lags})", {"y": y}, regimes=1).fit_ml()
    level, *slopes, zeta = fit.parameters.coefficients[0]
    # The innovations are linear in the unknown values, whose posterior is that of least squares.
    tail = np.append(y[-60:], np.nan)
    unknown, identity = np.isnan(tail), np.eye(len(tail))
    rule = (identity - sum(b * np.eye(len(tail), k=-k) for b, k in zip(slopes, lags, strict=True)))[
        10:
    ]
    covariance = np.linalg.inv(rule[:, unknown].T @ rule[:, unknown])
    mean = covariance @ rule[:, unknown].T @ (level - rule[:, ~unknown] @ tail[~unknown])
    found, sd = (
        fit.forecast(1, random_seed=1).summary().iloc[0],
        np.sqrt(covariance[-1, -1] * np.exp(zeta)),
    )
    assert (found["mean"], found["sd"]) == pytest.approx((mean[-1], sd), abs=0.04 * sd)


def test_a_gap_under_a_difference_is_a_bridge():
    y = np.exp(0.1 * np.random.default_rng(0).normal(size=300).cumsum())
    y[-4:-1] = np.nan
    fit = dg.DGTM("diff(log(y)) ~ 0 + lag(log(y), 3)", {"y": y}, regimes=1).fit_ml()
    fit.parameters.coefficients[0, 0] = slope = 1e-9
    middle = fit.forecast(1, random_seed=0).eta.values[:, 0] / slope
    assert middle.mean() == pytest.approx(np.log(y[[-5, -1]]).mean(), abs=0.01)
    assert middle.var() == pytest.approx(np.exp(fit.parameters.coefficients[0, 1]), rel=0.1)


def test_a_long_run_of_empty_rows_is_refused(series):
    y = np.append(series["y"], np.full(20_000, np.nan))
    with pytest.raises(dg.DataError, match="Drop the empty rows"):
        dg.DGTM("y ~ lag(y, 1)", {"y": y}, regimes=1).fit_ml().forecast(1)


@pytest.fixture(scope="module")
def storms():
    """Fit a river whose dispersion rises with the rain and then levels off."""
    rng = np.random.default_rng(0)
    rain = rng.exponential(size=3000) ** 2 * (rng.random(3000) < 0.4)
    phi = np.exp(np.minimum(-7 + 3.5 * np.sqrt(rain), -0.5))
    data = {"flow": rng.gamma(1 / phi, phi * np.exp(0.3 * np.sqrt(rain))), "rain": rain}
    options = {"family": "gamma", "dispersion": "~ sqrt(rain)", "regimes": 1}
    return dg.DGTM("flow ~ sqrt(rain)", data, **options).fit_ml()


def test_a_storm_does_not_dry_the_river(storms):
    future = {"rain": [0.5, storms.model.table.values("rain").max()]}
    held, free = (storms.forecast(2, future, 0, bound_dispersion=on) for on in (True, False))
    assert free.summary()["median"].iloc[1] < 1e-10
    assert held.summary()["median"].iloc[1] > 0.5 * held.summary()["mean"].iloc[1]
    np.testing.assert_array_equal(held.log_dispersion[:, 0], free.log_dispersion[:, 0])
    assert (held.bounded, free.bounded) == (4000, 0)


def test_the_bound_spares_offsets_and_a_rare_category_with_a_wide_spread():
    rng = np.random.default_rng(0)
    rare, weight = 1.0 * (np.arange(2000) % 250 == 0), rng.uniform(1, 2, 2000)
    data = {"y": rng.normal(size=2000) * (1 + 30 * rare) * weight**0.5, "rare": rare, "w": weight}
    fit = dg.DGTM("y ~ 1", data, dispersion="~ rare + offset(log(w))", regimes=1).fit_ml()
    assert fit.forecast(2, {"rare": [1, 0], "w": [1e6, 1e-6]}).bounded == 0


def test_a_year_of_the_river_does_not_collapse():
    river = dg.load_data("river")
    formula = "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp"
    model = dg.DGTM(formula, river, family="gamma", dispersion="~ eta", threshold="temp", delay=0)
    future = river[["prec", "temp"]][:365].reset_index(drop=True)
    forecast = model.fit(**QUICK).forecast(365, future, random_seed=1)
    assert forecast.summary()["lower"].min() > 15  # the least flow observed is 22


def test_the_compiled_recursion_has_the_same_bound(storms):
    model = storms.model.replace(formula="flow ~ lag(log(flow), 1) + sqrt(rain)")
    given = (
        Process.of(model),
        bounded(model.fit_ml()),
        Source.of(model.table),
        model.sample.rows[:300],
    )
    compiled = recurse_plain(*given, np.random.default_rng(0)).conditional
    general = recurse(*given, noise(np.random.default_rng(0))).conditional
    assert general.bounded.any()
    np.testing.assert_allclose(compiled.arrays, general.arrays, rtol=1e-6, atol=1e-9)


def test_a_swamped_impulse_response_is_refused():
    model = dg.DGTM(
        "lynx ~ lag(log(lynx), [1, 2])", dg.load_data("lynx"), family="inverse_gaussian"
    )
    with pytest.raises(dg.ModelError, match="Simulation error swamps"):
        model.fit_ml().impulse_response(10, histories=40, random_seed=0)


def test_the_simulation_error_is_the_spread_over_seeds(lynx):
    fit = lynx.fit_ml()
    tables = [fit.impulse_response(4, 1, histories=2, random_seed=s).summary() for s in range(30)]
    spread = pd.concat([table["median"] for table in tables], axis=1).std(axis=1)
    stated = pd.concat([table["simulation_error"] for table in tables], axis=1).mean(axis=1)
    np.testing.assert_allclose(stated, spread, rtol=0.45, atol=np.finfo(float).eps ** 0.5)


def test_a_long_fan_chart_keeps_the_extremes_with_few_points():
    y = np.random.default_rng(0).standard_t(3, 100_000)
    simulated = dg.DGTM("y ~ 1", {"y": y}, regimes=1).fit_ml().simulate(5, 0)
    ax = simulated.plot(0.9, ax=Figure().subplots())
    drawn, band = ax.lines[-1].get_ydata(), ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (drawn.min(), drawn.max()) == (y.min(), y.max())
    assert band.max() == pytest.approx(simulated.summary(0.9)["upper"].max())
    assert max(len(drawn), len(band)) < 3000
    window = simulated.plot(start=500, end=599, ax=Figure().subplots())
    np.testing.assert_array_equal(window.lines[-1].get_ydata(), y[500:600])
