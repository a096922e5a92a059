import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import bayes_dgtm as dg
from benchmarks import intervals

FAMILIES = [
    "gaussian", "lognormal", "gamma", "inverse_gaussian", "poisson", "negative_binomial",
    "binomial", dg.Tweedie(1.5), dg.StudentT(4),
]  # fmt: skip


@pytest.mark.parametrize("errors", ["hc0", "hc3"])
def test_least_squares_equals_statsmodels(errors):
    x, z, e = np.random.default_rng(0).normal(size=(3, 80))
    data = {"y": x * (z > 0) + np.abs(x) * e, "x": 100 + x, "z": z}
    fit = dg.DGTM("y ~ x", data, threshold="z", delay=0, thresholds=0).fit_ml()
    ols = sm.OLS(data["y"][z > 0], sm.add_constant(data["x"][z > 0])).fit(cov_type=errors.upper())
    assert_allclose(fit.robust_covariance(errors).iloc[2:4, 2:4], ols.cov_params(), rtol=1e-4)


def test_whites_sandwich_with_eta_equals_numerical_derivatives():
    model = dg.paper_design(200, random_seed=0).model()
    fit = model.fit_ml()

    def rows(values):
        given = model.design.at_split(values, fit.maximum.split)
        shape = np.exp(-given.zeta)
        return stats.gamma.logpdf(model.design.y, shape, scale=np.exp(given.eta) / shape)

    best = fit.maximum.coefficients
    influence = np.linalg.solve(
        approx_hess(best, lambda v: rows(v).sum()), approx_fprime(best, rows).T
    )
    assert_allclose(
        fit.coefficients(errors="hc0")["robust_se"], np.linalg.norm(influence, axis=1), 2e-3
    )


@pytest.mark.parametrize("missing", [0, 0.2])
def test_autocorrelation_is_noticed_and_allowed_for(missing):
    rng = np.random.default_rng(0)
    y = signal.lfilter([1], [1, -0.6], rng.normal(size=20_000))
    y[rng.random(len(y)) < missing] = np.nan
    table = dg.DGTM("y ~ 1", {"y": y}, regimes=1).fit_ml().coefficients()
    variance = (1 + (1 - missing) * 2 * 0.6 / 0.4) / (1 - 0.6**2) / np.isfinite(y).sum()
    assert table.attrs["errors"] == "hac"
    assert table["robust_se"].iloc[0] == pytest.approx(np.sqrt(variance), rel=0.06)


def test_a_row_that_is_fitted_exactly_keeps_its_noise():
    data = {"y": np.random.default_rng(0).normal(size=200), "x": 1.0 * (np.arange(200) == 7)}
    row = dg.DGTM("y ~ x", data, regimes=1).fit_ml().coefficients().iloc[1]
    assert row["robust_se"] == pytest.approx(row["se"], rel=0.01)


def test_a_few_equal_counts_are_not_certain():
    y = np.r_[4, 4, 4, np.random.default_rng(0).poisson(5, 500)]
    data = {"y": y, "x": 1.0 * (np.arange(503) < 3)}
    row = dg.DGTM("y ~ x", data, family="poisson", regimes=1).fit_ml().coefficients().iloc[1]
    assert row["upper"] - row["estimate"] > 0.75 * row["se"]


@pytest.mark.parametrize("regimes", [1, 2, 3])
@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_robust_and_model_errors_agree_under_the_model(family, regimes):
    rng, family = np.random.default_rng(0), dg.families.as_family(family)
    options = {"family": family, "trials": 9 if family.has_trials else None, "regimes": regimes}
    options |= {"threshold": "z", "delay": 0, "thresholds": [-0.5, 0.5][: regimes - 1] or None}
    x, z = rng.normal(size=(2, 6000))
    mean = 0.5 + 0.05 * x if family.has_trials else 2 + 0.2 * np.tanh(x)
    size = np.full(6000, 9.0 if family.has_trials else family.constant)
    y = family.draw(rng, size, mean, np.full(6000, 0.4))
    fit = dg.DGTM("y ~ x", {"y": y, "x": x, "z": z}, **options).fit_ml()
    for errors in ("robust", "hac"):
        table = fit.coefficients(errors=errors)
        assert_allclose(table["robust_se"], table["se"], rtol=0.25)


@pytest.mark.parametrize("noise", intervals.NOISES[2:4])
def test_intervals_and_sets_cover_under_the_wrong_noise(noise):
    assert intervals.coverage(noise, 150).min() >= stats.binom.ppf(0.001, 150, 0.9) / 150


def test_intervals_cover_with_eta_on_fifty_rows():
    assert intervals.short_series_coverage(40) >= 0.85


def test_the_thresholds_scale_is_the_noise_where_the_regimes_differ():
    """With noise of variance x² and a change of slope, Hansen's η² is E x⁴ / (E x²)² = 3."""
    x, z, e = np.random.default_rng(0).normal(size=(3, 50_000))
    data = {"y": 0.3 * x * (z > 0) + x * e, "x": x, "z": z}
    fit = dg.DGTM("y ~ x", data, threshold="z", delay=0).fit_ml()
    assert fit.ratio_scales == pytest.approx([3], rel=0.15)
    robust, plain = (fit.threshold_set(errors=errors) for errors in ("robust", "model"))
    assert (robust.upper - robust.lower).sum() > (plain.upper - plain.lower).sum()


def test_a_breaks_scale_is_the_noises_long_run_variance():
    time = np.arange(20_000)
    y = 0.5 * (time > 10_000) + signal.lfilter(
        [1], [1, -0.5], np.random.default_rng(0).normal(size=20_000)
    )
    fit = dg.DGTM("y ~ 1", {"y": y, "t": time}, threshold="t", delay=0).fit_ml()
    assert fit.ratio_scales == pytest.approx([(1 + 0.5) / (1 - 0.5)], rel=0.15)
