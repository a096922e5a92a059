"""One suite for every family."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special as scipy_special
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.families import as_family, special
from bayes_dgtm.forecasting.runaway import floored
from bayes_dgtm.kernels.rows import EXPECTED, GRADIENT, OBSERVED
from tests import oracle

every_family = pytest.mark.parametrize("name", oracle.FAMILIES)
every_link = pytest.mark.parametrize(
    ("name", "link"), [(name, link) for name in oracle.FAMILIES for link in as_family(name).links]
)


def sizes(family, rows):
    return np.full(rows, float(oracle.TRIALS) if family.has_trials else family.constant)


def points(name, rows=200):
    rng = np.random.default_rng(0)
    mu = (
        rng.uniform(0.02, 0.98, rows)
        if name == "binomial"
        else np.exp(rng.uniform(-1.5, 2.5, rows))
    )
    phi = np.exp(rng.uniform(-4, 1.5, rows))
    return oracle.draw(name, mu, phi, rng), mu, phi


def row_terms(family, link, y, size, eta, zeta, level):
    return Distribution(family, link, size, [eta, zeta]).terms(y, level)


def terms(name, y, mu, phi, level=0, link=None):
    family = as_family(name)
    link = family.links[link or family.default_link]
    y = np.atleast_1d(np.asarray(y, float))
    return row_terms(family, link, y, sizes(family, len(y)), link.forward(mu), np.log(phi), level)


@every_link
def test_density_and_derivatives(name, link):
    family, (y, mu, phi) = as_family(name), points(name)
    link = family.links[link]
    eta, zeta, size = link.forward(mu), np.log(phi), sizes(family, len(y))
    found = row_terms(family, link, y, size, eta, zeta, OBSERVED)
    assert_allclose(found[0], oracle.log_density(name, y, mu, phi), rtol=1e-9, atol=1e-9)

    step = 1e-5 * np.minimum(np.abs(eta) + 1e-3, 1)
    by_eta, by_zeta = (
        (row_terms(family, link, y, size, eta + a, zeta + b, GRADIENT)
         - row_terms(family, link, y, size, eta - a, zeta - b, GRADIENT)) / (2 * (a + b))
        for a, b in ((step, 0), (0, 1e-5))
    )  # fmt: skip
    assert_allclose(found[1:3], [by_eta[0], by_zeta[0]], rtol=1e-5, atol=1e-5)
    assert_allclose(found[3:], [-by_eta[1], -by_zeta[2], -by_zeta[1]], rtol=2e-3, atol=2e-3)


@every_family
def test_draws_have_the_stated_moments_and_distribution(name):
    family, rows, mu, phi = as_family(name), 200_000, 0.6, 0.4
    link, size, rng = (
        family.links[family.default_link],
        sizes(family, rows),
        np.random.default_rng(1),
    )
    y = Distribution(family, link, size, [link.forward(np.full(rows, mu)), np.log(phi)]).draw(rng)
    mean, variance = family.moments(size[0], mu, phi)
    assert floored(family, y) == 0
    assert family.support.contains(y).all()
    assert y.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / rows))
    assert y.var() == pytest.approx(variance, abs=4 * np.std((y - mean) ** 2) / np.sqrt(rows))
    grid = np.quantile(y, np.linspace(0.02, 0.98, 25), method="lower")
    cdf = family.cdf(grid, size[:25], np.full(25, mu), np.full(25, phi))
    assert_allclose(cdf, np.mean(y[:, None] <= grid, axis=0), atol=0.005)
    if name != "Tweedie(1.4)":
        assert_allclose(cdf, oracle.distribution(name, mu, phi).cdf(grid), rtol=1e-9)


@every_family
@pytest.mark.parametrize(("mu", "phi"), [(0.6, 0.4), (0.9, 0.05), (40.0, 2.0)])
def test_information_is_the_variance_of_the_score(name, mu, phi):
    rows, mu = 40_000, min(mu, 0.97) if name == "binomial" else mu
    y = oracle.draw(name, np.full(rows, mu), np.full(rows, phi), np.random.default_rng(2))
    squares = terms(name, y, mu, phi, GRADIENT)[1:] ** 2
    model = dg.DGTM("y ~ 1", {"y": y[:20]}, regimes=1, **oracle.family_arguments(name))
    design = model.design
    predictors = [design.link.forward(np.full(20, mu)), np.full(20, np.log(phi))]
    stated = np.diag(
        Distribution(design.family, design.link, design.size, predictors).information(design.y)[
            ..., 0
        ]
    )
    assert (np.abs(stated - squares.mean(axis=1)) <= 4 * squares.std(axis=1) / np.sqrt(rows)).all()


@pytest.mark.parametrize(
    ("name", "y", "mu", "phi"),
    [
        ("gamma", 1e-300, 2.0, 50.0),
        ("gamma", 1e200, 1.1e200, 1e-2),
        ("inverse_gaussian", 1e-6, 2.0, 1e4),
        ("lognormal", 1e-300, -650.0, 100.0),
        ("gaussian", 1e12, 1e12 + 3, 4.0),
        ("StudentT(5)", 1e100, 0.0, 1.0),
        ("poisson", 0, 1e-12, 1.0),
        ("poisson", 1e6, 1.001e6, 1.0),
        ("negative_binomial", 0, 300.0, 1e3),
        ("negative_binomial", 5e4, 300.0, 1e3),
        ("binomial", 0, 1e-12, 1.0),
        ("binomial", oracle.TRIALS, 1 - 1e-9, 1.0),
        ("Tweedie(1.4)", 0, 300.0, 2.0),
        ("Tweedie(1.4)", 1e-12, 3.0, 2.0),
    ],
)
def test_edges_of_the_support(name, y, mu, phi):
    found = terms(name, y, mu, phi, GRADIENT)[:, 0]
    assert found[0] == pytest.approx(oracle.log_density(name, y, mu, phi), rel=1e-8, abs=1e-8)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("power", [1.01, 1.1, 1.5, 1.9, 1.99])
def test_tweedie_series_over_its_range(power):
    y, phi = np.geomspace(1e-3, 30, 12)[:, None], np.geomspace(0.01, 50, 9)
    y, phi = (x.ravel() for x in np.broadcast_arrays(y, phi))
    expected = oracle.tweedie_log_density(y, 1.1 * y, phi, power, terms=14_000)
    assert_allclose(terms(f"Tweedie({power})", y, 1.1 * y, phi)[0], expected, rtol=1e-8, atol=1e-8)


def test_limits_of_vanishing_dispersion():
    counts = np.arange(8.0)
    found = terms("negative_binomial", counts, 3.0, 1e-14, GRADIENT)
    assert_allclose(found[0], stats.poisson.logpmf(counts, 3.0), atol=1e-10)
    assert_allclose(found[2], 0.5e-14 * ((counts - 3) ** 2 - counts), rtol=1e-3, atol=1e-15)
    for name, variance in (("gamma", 4e-10), ("Tweedie(1.4)", 2**1.4 * 1e-10)):
        y = 2 + np.sqrt(variance)
        assert terms(name, y, 2.0, 1e-10)[0] == pytest.approx(
            stats.norm.logpdf(y, 2, np.sqrt(variance)), abs=1e-4
        )


def test_a_mean_outside_the_links_range_is_impossible():
    family = as_family("gamma")
    found = row_terms(
        family,
        family.links["identity"],
        np.ones(2),
        np.ones(2),
        np.array([-1.0, 0.0]),
        0.0,
        EXPECTED,
    )
    assert (found[0] == -np.inf).all()
    assert (found[1:] == 0).all()


def test_positive_draws_that_underflow_are_floored_and_counted():
    family = as_family("gamma")
    y = Distribution(family, family.links["log"], 1.0, [np.zeros(1000), 8.0]).draw(
        np.random.default_rng(0)
    )
    assert (y > 0).all()
    assert floored(family, y) == np.sum(y == np.finfo(float).tiny) > 500


def test_special_functions():
    @numba.njit(error_model="numpy")
    def evaluate(x, t):
        log_x = special.log(x)
        return (
            special.exp(t), log_x, special.log1p(x), special.stirling_error(x, log_x),
            special.digamma_gap(x, log_x), special.trigamma_excess(x),
        )  # fmt: skip

    x, t = np.geomspace(1e-12, 300, 2000), np.linspace(-708, 709, 2000)
    found = np.array([evaluate(*pair) for pair in zip(x, t, strict=True)]).T
    assert_allclose(found[:3], [np.exp(t), np.log(x), np.log1p(x)], rtol=1e-15)
    stirling = (x - 0.5) * np.log(x) - x + 0.5 * np.log(2 * np.pi)
    expected = [
        scipy_special.gammaln(x) - stirling,
        np.log(x) - scipy_special.digamma(x),
        x**2 * scipy_special.polygamma(1, x) - x,
    ]
    assert_allclose(found[3:], expected, rtol=1e-10, atol=1e-12)
    with np.errstate(all="ignore"):
        for value in (0.0, 5e-324, -1.0, -800.0, 800.0, 1.7e308, np.inf, -np.inf, np.nan):
            assert_allclose(evaluate(value, value)[:2], [np.exp(value), np.log(value)], rtol=1e-15)


@pytest.mark.parametrize("text", ["Tweedie(2)", "tweedie(x)", "StudentT(0)", "normal", 3])
def test_unknown_families_are_refused(text):
    with pytest.raises(dg.ModelError, match=r"Tweedie|StudentT"):
        as_family(text)


def test_a_family_that_cannot_compile_is_explained():
    class Scipy(type(as_family("gaussian"))):
        @staticmethod
        def log_density(y, cached, size, theta, zeta):
            return stats.norm.logpdf(y, theta)

    with pytest.raises(dg.ModelError, match="cannot compile the family Scipy"):
        dg.DGTM("lynx ~ 1", dg.load_data("lynx"), family=Scipy()).fit_ml()
