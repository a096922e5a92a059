import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import signal, stats

import bayes_dgtm as dg
from benchmarks.linearity import simulate

FAMILIES = [
    "gaussian", "lognormal", "gamma", "inverse_gaussian", "poisson", "negative_binomial",
    "binomial", dg.Tweedie(1.5), dg.StudentT(4),
]  # fmt: skip


def model_of(data, family, **options):
    trials = "trials" if family == "binomial" else None
    return dg.DGTM("y ~ x", data, family=family, trials=trials, **options)


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_every_family_has_normal_quantile_residuals(two_regimes, quick, family):
    model = model_of(two_regimes(family, 600), family, threshold="tau", delay=1)
    for fit in (quick(model, 50), model.fit_ml()):
        quantile = fit.residuals()
        assert quantile.index.equals(model.time)
        assert stats.kstest(quantile, "norm").pvalue > 0.01
        assert (fit.ljung_box()["p_value"] > 0.001).all()
        for kind in ("pearson", "deviance"):
            assert stats.spearmanr(fit.residuals(kind), quantile).statistic > 0.85


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        ("poisson", sm.families.Poisson()),
        ("binomial", sm.families.Binomial()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        (dg.Tweedie(1.5), sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_pearson_and_deviance_equal_statsmodels(two_regimes, family, reference):
    data = two_regimes(family)
    fit = model_of(data, family, regimes=1).fit_ml()
    y = np.c_[data["y"], data["trials"] - data["y"]] if family == "binomial" else data["y"]
    glm = sm.GLM(y, sm.add_constant(data["x"]), reference).fit()
    scale = np.exp(fit.parameters.coefficients[0, 2:].sum() / 2)
    np.testing.assert_allclose(fit.residuals("pearson") * scale, glm.resid_pearson, atol=1e-3)
    np.testing.assert_allclose(fit.residuals("deviance") * scale, glm.resid_deviance, atol=1e-3)


def test_ljung_box_equals_statsmodels_on_a_long_autoregression():
    y = signal.lfilter([1], [1, -0.5, 0.3], np.random.default_rng(0).normal(size=20_000))
    fit = dg.DGTM("y ~ lag(y, [1, 2])", {"y": y}, regimes=1).fit_ml()
    found, values = fit.ljung_box(12), fit.residuals()
    for name, series, order in (("residuals", values, 2), ("squared residuals", values**2, 0)):
        statistic, p_value = sm.stats.acorr_ljungbox(series, [12], model_df=order).iloc[0]
        assert found.loc[name, "statistic"] == pytest.approx(statistic)
        np.testing.assert_allclose(
            found.loc[name, ["df", "p_value"]], [12 - order, p_value], atol=0.02
        )


def test_ljung_box_charges_nothing_for_lags_beyond_those_tested():
    lags, polynomial = [1, 24, 48, 168], np.r_[1, np.zeros(168)]
    polynomial[lags] = [-0.3, -0.2, -0.15, -0.2]
    y = signal.lfilter([1], polynomial, np.random.default_rng(0).normal(size=8000))
    row = dg.DGTM(f"y ~ lag(y, {lags})", {"y": y}, regimes=1).fit_ml().ljung_box().iloc[0]
    assert (row["lags"], row["df"]) == (14, pytest.approx(13, abs=0.5))


def test_ljung_box_holds_its_level_under_garch():
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(200):
        fit = dg.DGTM("y ~ lag(y)", {"y": simulate("garch", 600, rng)}, regimes=1).fit_ml()
        rejected += fit.ljung_box()["p_value"].iloc[0] < 0.05
    assert stats.binom.ppf(0.001, 200, 0.05) <= rejected <= stats.binom.ppf(0.999, 200, 0.05)


def test_ljung_box_leaves_gaps_open():
    """Neighbours across a gap are equal here, which a closed-up series would show at lag 1."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=201)
    y = np.column_stack([shared[:-1], shared[1:], np.full(200, np.nan)]).ravel()
    fit = dg.DGTM("y ~ 1", {"y": y}, regimes=1).fit_ml()
    e = fit.residuals().to_numpy() - fit.residuals().mean()
    by_hand = 400 * 402 / 200 * (e[::2] @ e[1::2] / (e @ e)) ** 2
    assert fit.ljung_box(1).loc["residuals", "statistic"] == pytest.approx(by_hand)
    assert fit.ljung_box(2).loc["residuals", "p_value"] < 1e-10


def test_refusals(lynx):
    with pytest.raises(dg.ModelError, match="`kind`"):
        lynx.residuals("raw")
    with pytest.raises(dg.ModelError, match="`lags`"):
        lynx.ljung_box(2)
    with pytest.raises(dg.ModelError, match="no finite variance"):
        lynx.model.replace(family=dg.StudentT(2)).fit_ml().residuals("pearson")


def test_ml_residuals_import_no_heavy_package():
    code = (
        "import sys, bayes_dgtm as dg;"
        "dg.DGTM('lynx ~ lag(lynx, 1)', dg.load_data('lynx')).fit_ml().residuals();"
        "print(sorted({'pymc', 'arviz', 'arviz_stats', 'matplotlib', 'xarray'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
