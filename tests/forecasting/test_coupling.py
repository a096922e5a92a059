"""The common random numbers of impulse responses."""

import numpy as np
import pytest
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.families import as_family
from bayes_dgtm.forecasting.coupling import CoupledGenerator, quantile
from tests import oracle

PATHS = 20_000
every_family = pytest.mark.parametrize("name", oracle.FAMILIES)


def arguments(family, means, phi):
    mu = np.repeat(means, PATHS)[:, None]
    size = np.full(mu.shape, 30.0 if family.has_trials else family.constant)
    return size, mu / (1 + mu) if family.has_trials else mu, np.full(mu.shape, phi)


@every_family
@pytest.mark.parametrize(("mean", "phi"), [(0.05, 3.0), (2.0, 0.5), (400.0, 1e-3)])
def test_draws_follow_the_family_and_move_together(name, mean, phi):
    family, rng = as_family(name), np.random.default_rng(0)
    given = arguments(family, [mean, mean, 1.01 * mean], phi)
    with np.errstate(all="ignore"):
        first, same, near = family.draw(CoupledGenerator(rng, 3), *given).reshape(3, -1)
    independent = family.draw(rng, *given)[:PATHS, 0]
    assert stats.ks_2samp(first, independent, method="asymp").pvalue > 1e-4
    np.testing.assert_allclose(stats.spearmanr(first, same).statistic, 1)
    assert stats.spearmanr(first, near).statistic > 0.9


@every_family
def test_quantiles_invert_the_distribution_function(name):
    family, shares = as_family(name), np.linspace(0.001, 0.999, 50)[:, None]
    given = [values[:50] for values in arguments(family, [2.0], 0.5)]
    link, (size, mu, phi) = family.links[family.default_link], given
    found = quantile(Distribution(family, link, size, [link.forward(mu), np.log(phi)]), shares)
    step = 1.0 if family.support.discrete else 1e-6
    assert (family.cdf(found, *given) >= shares).all()
    assert ((found == 0) | (family.cdf(found - step, *given) < shares)).all()


def test_gamma_impulse_response_matches_its_closed_form(series):
    fit = dg.DGTM("y ~ lag(y, 1)", series, family="gamma", link="identity", regimes=1).fit_ml()
    intercept, slope, zeta = fit.coefficients()["estimate"]
    shock = stats.gamma.ppf(stats.norm.cdf(2), np.exp(-zeta)) * np.exp(zeta) - 1
    first = shock * (intercept + slope * series["y"][:-4].mean())
    response = fit.impulse_response(3, 2, histories=159, random_seed=0)
    np.testing.assert_allclose(response.draws[0, 0, 0], first * slope ** np.arange(4), rtol=0.02)


def test_any_numpy_spelling_of_a_draw_works():
    rng, ones = CoupledGenerator(np.random.default_rng(0), 2), np.ones((2000, 1))
    for draws in (rng.normal(0.0, 2 * ones), rng.normal(loc=0 * ones, scale=2.0)):
        assert stats.kstest(draws[:1000, 0], stats.norm(0, 2).cdf).pvalue > 1e-4
