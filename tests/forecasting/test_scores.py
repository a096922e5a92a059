import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_dgtm as dg

FAMILIES = [
    ("y", {"family": "gaussian"}),
    ("diff(log(y))", {"family": "gaussian"}),
    ("sqrt(count)", {"family": "gaussian"}),
    ("I(-log(y))", {"family": "gaussian"}),
    ("y", {"family": "gamma", "dispersion": "~ x"}),
    ("y", {"family": "inverse_gaussian"}),
    ("y", {"family": "lognormal"}),
    ("y", {"family": dg.StudentT(5)}),
    ("count", {"family": "poisson"}),
    ("count", {"family": "negative_binomial"}),
    ("count", {"family": dg.Tweedie(1.3)}),
    ("count", {"family": "binomial", "trials": "n"}),
    ("y", {"family": dg.StudentT()}),
    ("y", {"family": dg.SkewT()}),
    ("share", {"family": "beta"}),
    ("count", {"family": "gamma", "zeros": "~ x"}),
    ("count", {"family": "poisson", "zeros": "~ 1"}),
    ("count", {"family": "beta_binomial", "trials": "n"}),
]


def normal_crps(y, mean, sd):
    z = (y - mean) / sd
    return sd * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)


@pytest.mark.parametrize("horizon", [1, 5])
def test_scores_of_a_gaussian_autoregression_are_the_closed_forms(series, horizon):
    fit = dg.DGTM("log(y) ~ lag(log(y))", series[:140], regimes=1).fit_ml()
    a, b, zeta = fit.parameters.coefficients[0]
    y, powers = np.log(series["y"]), b ** np.arange(horizon)
    mean = (a * powers.sum() + b**horizon * y.shift(horizon))[140:]
    law, y = stats.norm(mean, sd := np.sqrt(np.exp(zeta) * (powers**2).sum())), y[140:]
    ahead = fit.predict(series[140:], 0, horizon=horizon, paths=20_000)
    scores, noise = ahead.score(prob=0.8, above=1.2), 1e-9 if horizon == 1 else 0.03
    assert scores.index.equals(series.index[140:])
    np.testing.assert_allclose(scores["log_score"], law.logpdf(y), atol=noise)
    np.testing.assert_allclose(scores["pit"], law.cdf(y), atol=noise / 3)
    np.testing.assert_allclose(scores["crps"], normal_crps(y, mean, sd), rtol=0.03)
    np.testing.assert_allclose(scores["brier"], (law.sf(1.2) - (y > 1.2)) ** 2, atol=noise / 3)
    assert scores["covered"].tolist() == (abs(scores["pit"] - 0.5) < 0.4).tolist()
    own = fit.predict(series[140:], 0, horizon=horizon, paths=20_000, scale="data").score()
    np.testing.assert_allclose(own["log_score"], scores["log_score"] - y)
    np.testing.assert_allclose(own["pit"], scores["pit"])


def test_scores_equal_those_of_a_scoring_library(series):
    rules = pytest.importorskip("scoringrules")
    y, counts = series["y"][150:].to_numpy(), series["count"][150:].to_numpy()
    fit = dg.DGTM("y ~ x", series[:150], family="gamma", regimes=1).fit_ml()
    ahead = fit.predict(series[150:], 0, paths=20_000)
    shape = np.exp(-ahead.log_dispersion.values[0])
    rate, scores = shape / np.exp(ahead.eta.values[0]), ahead.score()
    np.testing.assert_allclose(scores["log_score"], -rules.logs_gamma(y, shape, rate))
    np.testing.assert_allclose(scores["crps"], rules.crps_gamma(y, shape, rate), rtol=0.03)
    exact = rules.crps_ensemble(y, ahead.values.T, estimator="qd")
    np.testing.assert_allclose(scores["crps"], exact)
    fit = dg.DGTM("count ~ x", series[:150], family="poisson", regimes=1).fit_ml()
    ahead = fit.predict(series[150:], 0, paths=20_000)
    mean, scores = np.exp(ahead.eta.values[0]), ahead.score()
    np.testing.assert_allclose(scores["log_score"], -rules.logs_poisson(counts, mean))
    np.testing.assert_allclose(scores["crps"], rules.crps_poisson(counts, mean), rtol=0.03)


@pytest.mark.filterwarnings("ignore:.*exploded or collapsed")  # log1p of a negative draw
@pytest.mark.parametrize("regimes", [1, 2, 3])
@pytest.mark.parametrize(("response", "options"), FAMILIES)
def test_every_family_agrees_with_its_own_draws(series, response, options, regimes):
    series = series.assign(share=series["y"] / (5 + series["y"]))
    own = next((name for name in ("count", "share") if name in response), "y")
    rule = {"threshold": "x", "delay": 2, "trim": 0.2} if regimes > 1 else {}
    formula = f"{response} ~ lag(log1p({own})) + x"
    fit = dg.DGTM(formula, series[:157], regimes=regimes, **rule, **options).fit_ml()
    ahead = fit.forecast(3, series[157:], 0, paths=4000, scale="data")
    draws, y = ahead.values, series[own][157:].to_numpy()
    for prob, levels in ahead.quantile([0.02, 0.5, 0.95]).items():
        error = 4 * np.sqrt(prob * (1 - prob) / len(draws))
        assert ((draws < levels.values).mean(axis=0) < prob + error).all()
        assert ((draws <= levels.values).mean(axis=0) > prob - error).all()
    np.testing.assert_allclose(ahead.exceedance(y[0]), (draws > y[0]).mean(axis=0), atol=0.02)
    ordered = np.sort(draws, axis=0)
    for tail, part in {"lower": ordered[:400], "upper": ordered[-400:]}.items():
        assert (
            abs(ahead.expected_shortfall(0.1, tail) - part.mean(axis=0)) < 0.15 * draws.std(axis=0)
        ).all()
    scores = ahead.score(series[157:])
    assert (
        scores["pit"]
        .between((draws < y).mean(axis=0) - 0.02, (draws <= y).mean(axis=0) + 0.02)
        .all()
    )
    assert np.isfinite(scores["log_score"]).all()
    later = fit.predict(series[157:], 1, horizon=3, paths=4000, scale="data").score().iloc[-1]
    noise = 4 * np.sqrt(2 / len(draws)) * np.abs(draws[:, -1] - y[-1]).std()
    assert later["crps"] == pytest.approx(scores["crps"].iloc[-1], abs=noise)
    assert later["log_score"] == pytest.approx(scores["log_score"].iloc[-1], abs=0.1)
    table = fit.effect("x", [0.0]).summary()
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert len(table) == regimes


def test_a_zero_under_a_square_root_is_scored_by_its_probability(series):
    fit = dg.DGTM("sqrt(count) ~ 1", series, regimes=1).fit_ml()
    mean, zeta = fit.parameters.coefficients[0]
    found = fit.forecast(2, scale="data").score([0, -1])["log_score"]
    assert found.tolist() == pytest.approx([stats.norm.logcdf(0, mean, np.exp(zeta / 2)), -np.inf])


def test_risk_at_one_percent_is_the_closed_form_whatever_the_seed(series):
    fit = dg.DGTM("x ~ 1", series, family=dg.StudentT(4), regimes=1).fit_ml()
    centre, zeta = fit.parameters.coefficients[0]
    law = stats.t(4, centre, np.exp(zeta / 2))
    for seed in range(3):
        ahead = fit.forecast(1, random_seed=seed)
        assert ahead.value_at_risk().item() == pytest.approx(law.ppf(0.01), rel=1e-3)
        shortfall = law.expect(ub=law.ppf(0.01), conditional=True)
        assert ahead.expected_shortfall().item() == pytest.approx(shortfall, rel=1e-3)
    heavy = dg.DGTM("log(y) ~ 1", series, family=dg.StudentT(4), regimes=1).fit_ml()
    assert heavy.forecast(1, scale="data").expected_shortfall(tail="upper").isna().all()


def test_posterior_risk_barely_moves_with_the_seed(posterior):
    ahead = [posterior.forecast(1, random_seed=seed) for seed in range(5)]
    by_draws = np.ptp([np.quantile(own.values, 0.01) for own in ahead])
    assert np.ptp([own.value_at_risk().item() for own in ahead]) < by_draws / 20


def test_sums_maxima_and_return_levels_of_white_noise(series):
    fit = dg.DGTM("x ~ 1", series, regimes=1).fit_ml()
    mean, sd = fit.parameters.coefficients[0, 0], np.exp(fit.parameters.coefficients[0, 1] / 2)
    ahead, steps = fit.forecast(20, random_seed=0, paths=20_000), np.arange(1, 21)
    np.testing.assert_allclose(
        ahead.quantile(0.9, "sum"), stats.norm.ppf(0.9, steps * mean, sd * steps**0.5), rtol=0.05
    )
    np.testing.assert_allclose(
        ahead.quantile(0.9, "max"), stats.norm.ppf(0.9 ** (1 / steps), mean, sd), atol=0.05
    )
    assert ahead.return_level(50, block=10).item() == pytest.approx(
        stats.norm.ppf(0.98**0.1, mean, sd), abs=0.04
    )
    with pytest.raises(dg.ModelError, match="more `paths`"):
        ahead.return_level(1e5)
    with pytest.raises(dg.ModelError, match="its own origin"):
        fit.predict({"x": [1.0, 2.0]}).quantile(0.5, "sum")


def test_observations_come_in_any_form(series):
    fit = dg.DGTM("diff(log(y)) ~ x", series[:155], regimes=1).fit_ml()
    ahead, change = fit.forecast(4, series[155:], 0), np.log(series["y"]).diff()
    expected = ahead.score(change.to_numpy()[155:159])
    for observed in (
        series,
        series[155:],
        series["y"],
        change.rename(None),
        {"y": series["y"].values[155:]},
    ):
        pd.testing.assert_frame_equal(ahead.score(observed), expected)
    assert ahead.score(series[:157])["crps"].isna().tolist() == [False, False, True, True]
    assert (ahead.same_time, expected["same_time"].all()) == (("x",), True)
    for observed, message in ((None, "Pass them as `observed`"), ([1, 2], "4 numbers")):
        with pytest.raises(dg.DataError, match=message):
            ahead.score(observed)


def test_the_pit_of_counts_is_uniform_and_is_plotted():
    y = np.random.default_rng(0).poisson(0.7, 3000)
    fit = dg.DGTM("y ~ 1", {"y": y[:2000]}, family="poisson", regimes=1).fit_ml()
    ahead = fit.predict({"y": y[2000:]}, 0, paths=20)
    assert stats.kstest(ahead.score()["pit"], "uniform").pvalue > 0.01
    _, coverage, reliability = ahead.plot_calibration(above=1).axes
    np.testing.assert_allclose(*coverage.lines[0].get_data(), atol=0.05)
    assert reliability.lines[0].get_ydata() == pytest.approx((y[2000:] > 1).mean())


@pytest.mark.parametrize("response", ["log(y)", "I(-log(y))"])
def test_a_censored_observation_is_scored_by_its_tail(series, response):
    data = series.assign(y=series["y"].clip(lower=2.5), flag=-1 * (series["y"] < 2.5))
    fit = dg.DGTM(f"{response} ~ 1", data[:120], censored="flag", regimes=1).fit_ml()
    mean, zeta = fit.parameters.coefficients[0]
    tail, low = stats.norm.logcdf(np.log(2.5), abs(mean), np.exp(zeta / 2)), data["flag"][120:] < 0
    assert 0 < low.sum() < 40
    for scores in (
        fit.predict(data[120:]).score(),
        fit.forecast(40, scale="data").score(data[120:]),
    ):
        np.testing.assert_allclose(scores["log_score"][low], tail)
        assert scores["crps"].isna().tolist() == low.tolist()
    assert fit.backtest(origins=1, paths=200).summary().notna().all(axis=None)
