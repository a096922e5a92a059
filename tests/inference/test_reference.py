"""Values from R (gamlss, lmtest, TSA, tsDyn), and exhaustive least squares where they fall short."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_dgtm as dg
from tests.oracle import DATA, read

CASES = json.loads((DATA / "r_values.json").read_text())


def cases(kind):
    return pytest.mark.parametrize("case", CASES[kind].values(), ids=CASES[kind])


def build(case, **changes):
    model = dg.DGTM(data=read(case["data"]), **{"trim": 0.15} | case["model"] | changes)
    assert len(model.time) == case["rows"]
    return model


def check_estimates(fit, case):
    table = fit.coefficients()
    assert fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-6)
    assert_allclose(table["estimate"], case["estimate"], atol=1e-4, rtol=1e-4)
    assert_allclose(table["se"][: len(case["se"])], case["se"], rtol=1e-3)


@cases("double_glm")
def test_double_glm(case):
    check_estimates(build(case).fit_ml(), case)


def test_eta_is_a_reparameterisation():
    case = CASES["double_glm"]["dglm_gamma_lynx_mean_linked"]
    fit = build(case, dispersion="~ lag(log(lynx), 1) + eta").fit_ml()
    assert fit.log_likelihood == pytest.approx(case["log_likelihood"], abs=1e-6)
    assert_allclose(fit.coefficients().loc["dispersion", "estimate"], case["with_eta"], atol=1e-4)


@cases("profile")
@pytest.mark.parametrize("exact", [False, True])
def test_profile(case, exact):
    # R's candidates lie between quantiles, which can leave a regime a little under 15% of the rows.
    fit = build(case, trim=0.1).fit_ml(exact=exact)
    expected = pd.concat(pd.DataFrame(p).assign(delay=int(d)) for d, p in case["profile"].items())
    both = expected.merge(fit.profile, on=["delay", "threshold"], suffixes=("_r", ""))
    assert len(both) >= 0.9 * len(expected)
    assert both["exact"][exact | (both["log_likelihood_r"] > fit.log_likelihood - 10)].all()
    fitted = both[both["exact"]]
    assert_allclose(fitted["log_likelihood"], fitted["log_likelihood_r"], atol=1e-6, rtol=0)


@cases("profile")
def test_best_split(case):
    at_best = case["profile"][str(case["delay"])]["threshold"]
    fit = build(case, trim=0.1, threshold_range=(min(at_best), max(at_best))).fit_ml()
    assert (fit.delay, fit.thresholds) == (case["delay"], pytest.approx((case["threshold"],)))
    check_estimates(fit, case)


@cases("least_squares")
def test_least_squares(case):
    model = build(case)
    fit = model.fit_ml()
    assert (fit.delay, fit.thresholds) == (case["delay"], pytest.approx(case["thresholds"]))
    regime = fit.regime_probabilities().to_numpy().argmax(axis=1)
    beta = fit.coefficients().loc["mean", "estimate"].to_numpy()
    fitted = np.sum(
        model.design.mean[0].matrix * beta.reshape(regime.max() + 1, -1)[regime], axis=1
    )
    assert np.sum((model.design.y - fitted) ** 2) == pytest.approx(case["rss"], rel=1e-8)
    assert_allclose(beta, case.get("estimate", beta), atol=1e-8, rtol=1e-8)


@cases("score")
def test_breusch_pagan(case):
    test = build(case).dispersion_test(robust=False)
    assert (test.statistic, test.df, test.p_value) == pytest.approx(
        (case["statistic"], case["df"], case["p_value"]), rel=1e-6
    )


def test_river_posterior_agrees_with_gamlss():
    case = CASES["profile"]["profile_gamma_ice_river"]
    fit = build(case).fit(random_seed=1, progressbar=False)
    assert fit.delay_probabilities()[case["delay"]] > 0.99
    assert (np.abs(fit.coefficients()["mean"] - case["estimate"]) < case["se"]).all()
