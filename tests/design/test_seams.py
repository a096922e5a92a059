"""Families with a third submodel, and terms with a parameter of their own, against SciPy."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayes_dgtm as dg
from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.predictors import SHARED, Coefficient, Curve
from bayes_dgtm.families.base import Submodel
from bayes_dgtm.inference.information import inverse, score_and_information
from bayes_dgtm.inference.ml import find_maximum


class Shifted(dg.Family):
    """Normal about μ + φ × a third parameter, so that all three scores are correlated."""

    name = "shifted"
    submodels = (*dg.Family.submodels, Submodel("premium", "delta"))

    @staticmethod
    def log_density(y, cached, size, theta, zeta, premium):
        residual = y - theta - premium * math.exp(zeta)
        return -0.5 * (math.log(2 * math.pi) + zeta + residual**2 * math.exp(-zeta))

    @staticmethod
    def score(y, cached, size, theta, zeta, premium):
        residual = y - theta - premium * math.exp(zeta)
        weighted = residual * math.exp(-zeta)
        return weighted, 0.5 * (residual * weighted - 1) + premium * residual, residual

    @staticmethod
    def information(size, theta, zeta, premium):
        phi = math.exp(zeta)
        return 1 / phi, 0.5 + premium**2 * phi, phi, premium, 1, premium * phi

    @staticmethod
    def draw(rng, size, mu, phi, premium):
        return rng.normal(mu + premium * phi, np.sqrt(phi))

    def cdf(self, y, size, mu, phi, premium):
        return special.ndtr((y - mu - premium * phi) / np.sqrt(phi))

    def moments(self, size, mu, phi, premium):
        return mu + premium * phi, phi


def test_a_third_submodel_with_correlated_scores():
    x, z, tau, e = np.random.default_rng(0).normal(size=(4, 400))
    upper = (tau > 0).astype(int)

    def parts(values):
        beta, gamma = values[:4].reshape(2, 2)[upper], values[4:8].reshape(2, 2)[upper]
        phi = np.exp(gamma[:, 0] + gamma[:, 1] * z)
        return beta[:, 0] + beta[:, 1] * x + values[8] * phi, np.sqrt(phi)

    truth = np.array([0, 1, 4, -1, -1, 0.8, 0, -0.5, 0.7])
    y = parts(truth)[0] + parts(truth)[1] * e
    model = dg.DGTM(
        "y ~ x", {"y": y, "x": x, "z": z, "tau": tau}, family=Shifted(), dispersion="~ z",
        threshold="tau", delay=0, thresholds=0.0, shared={"premium": ["Intercept"]},
    )  # fmt: skip
    best = optimize.minimize(lambda v: -stats.norm.logpdf(y, *parts(v)).sum(), truth, tol=1e-9)
    fit, table = model.fit_ml(), model.fit_ml().coefficients()
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(table["estimate"], best.x, atol=1e-4)
    (mean, sd), steps = parts(best.x), 1e-6 * np.eye(9)
    by_mean, by_sd = (
        (np.array([parts(best.x + h) for h in steps]) - [mean, sd]).swapaxes(0, 1) / 1e-6 / sd
    )
    assert_allclose(
        fit.covariance, np.linalg.inv(by_mean @ by_mean.T + 2 * by_sd @ by_sd.T), atol=1e-5
    )

    posterior = model.fit(random_seed=1, progressbar=False)
    assert "delta" in posterior.idata["posterior"]
    assert (abs(posterior.coefficients()["mean"] - table["estimate"]) < table["se"]).all()
    assert_allclose(fit.residuals(), (y - mean) / sd, atol=1e-3)
    ahead = fit.forecast(1, {"x": [x[0]], "z": [z[0]], "tau": [tau[0]]}, random_seed=1).values
    assert ahead.mean() == pytest.approx(mean[0], abs=4 * sd[0] / math.sqrt(len(ahead)))


def test_a_term_with_a_parameter_of_its_own():
    rng = np.random.default_rng(0)
    x, tau = rng.uniform(0.2, 3, 300), rng.normal(size=300)
    y = np.where(tau > 0, 2.0, -1.0) * x**1.5 + rng.normal(0, 0.2, 300)
    model = dg.DGTM("y ~ x", {"y": y, "x": x, "tau": tau}, threshold="tau", delay=0)
    series = Curve.series_of(lambda position: x ** (1 + position) - x, 16)
    curved = [replace(p, curves=(Curve(1, 6, series),)) for p in model.design.mean]
    design = replace(
        model.design,
        submodels={**model.design.submodels, "mean": curved},
        coefficients=(*model.design.coefficients, Coefficient("mean", SHARED, "power")),
    )
    start = replace(model.baseline, coefficients=np.append(model.baseline.coefficients, 0.0))
    found, upper = find_maximum(design, start), (tau > 0).astype(int)

    def mean(v):
        return v[2 * upper] + v[2 * upper + 1] * x ** (1 + np.tanh(v[6]))

    def loss(v):
        return -stats.norm.logpdf(y, mean(v), np.exp(v[4 + upper] / 2)).sum()

    best = optimize.minimize(loss, [0, -1, 0, 2, -3, -3, 0.5], tol=1e-9)
    assert found.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert_allclose(design.at_split(found.coefficients, found.split).eta, mean(best.x), atol=1e-4)
    slopes = np.array([mean(best.x + h) - mean(best.x) for h in 1e-6 * np.eye(7)]) / 1e-6
    expected = np.linalg.pinv(slopes * np.exp(-best.x[4 + upper]) @ slopes.T)[6, 6]
    information = score_and_information(Centring(design), found.coefficients, found.split)[1]
    assert inverse(information)[6, 6] == pytest.approx(expected, rel=1e-3)
