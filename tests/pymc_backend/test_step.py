"""`DGTM.step` samples the model that it is given, by the measure of quadrature."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats

import bayes_dgtm as dg
from bayes_dgtm.inference.mixture import Mixture
from bayes_dgtm.pymc_backend.step import ThresholdStep
from tests import oracle

# τ alternates in sign, so the delays fit about equally, with the regimes' levels exchanged.
RNG = np.random.default_rng(0)
SIGN = (-1.0) ** np.arange(42)
TAU = SIGN * RNG.uniform(0.5, 1.5, 42)
Y, OTHER_Y = RNG.poisson(np.where(SIGN > 0, 3, 12)), RNG.poisson(np.where(SIGN > 0, 40, 20))
GRID = np.linspace(0, 4.5, 451)
LOW, HIGH = np.meshgrid(GRID, GRID, indexing="ij")
LYNX = "log10(lynx) ~ lag(log10(lynx), 1)"


def two_modes(prior=None, **changes):
    priors = {"mean": prior or dg.Prior("Normal", mu=2, sigma=2)}
    arguments = {"family": "poisson", "threshold": "tau", "delay": [1, 2], "priors": priors}
    return dg.DGTM("y ~ 1", {"y": Y, "tau": TAU}, **arguments | changes)


def log_likelihood(y=Y):
    rows = stats.poisson.logpmf(y[2:, None], np.exp(GRID))
    terms = [
        rows[regime == 0].sum(axis=0)[:, None] + rows[regime == 1].sum(axis=0) + prior
        for _, _, regime, _, prior in oracle.enumerate_splits([TAU[1:-1], TAU[:-2]], [6, 6])
    ]
    return special.logsumexp(terms, axis=0)


def log_posterior(y=Y):
    return log_likelihood(y) + stats.norm.logpdf([LOW, HIGH], 2, 2).sum(axis=0)


def sample(model, edited, draws=600, **options):
    options = {"tune": 200, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True} | options
    step = options.pop("step", None) or model.step(edited)
    return pm.sample(draws, model=edited, step=step, compute_convergence_checks=False, **options)


def assert_mean(draws, values, log_density):
    weight = special.softmax(log_density)
    mean = (weight * values).sum()
    sd = np.sqrt((weight * (values - mean) ** 2).sum())
    ess = az.ess(np.asarray(draws, float), method="mean")
    assert ess > 300
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(ess)


def assert_posterior(idata, log_density):
    """Check the modes' shares, and the place and width of the levels within the modes."""
    low, high = np.moveaxis(idata.posterior["beta"].to_numpy(), -1, 0)
    weight = special.softmax(log_density)
    assert 0.1 < weight[LOW < HIGH].sum() < 0.9
    assert_mean(low < high, LOW < HIGH, log_density)
    for pick in (np.minimum, np.maximum):
        drawn, values = pick(low, high), pick(LOW, HIGH)
        centre = (weight * values).sum()
        assert_mean(drawn, values, log_density)
        assert_mean((drawn - centre) ** 2, (values - centre) ** 2, log_density)


def test_a_tight_potential_that_moves_both_modes():
    model = two_modes()
    with model.to_pymc() as edited:
        low, high = edited["beta"]
        pm.Potential("pin", pm.logp(pm.Normal.dist(4.3, 0.02), low + high) + low)
    expected = log_posterior() + stats.norm.logpdf(LOW + HIGH, 4.3, 0.02) + LOW
    assert_posterior(sample(model, edited), expected)


def test_a_further_observed_variable():
    model = two_modes()
    with model.to_pymc() as edited:
        pm.Normal("gauge", edited["beta"][0], 1.5, observed=[2.4, 3.1])
    expected = log_posterior() + sum(stats.norm.logpdf(v, LOW, 1.5) for v in (2.4, 3.1))
    assert_posterior(sample(model, edited), expected)


def test_further_free_variables():
    model = two_modes()
    with model.to_pymc() as edited:
        bias = pm.Normal("bias", 0, 1)
        pm.Normal("gauge", edited["beta"][0] + bias, 0.2, observed=2.5)
        pm.Exponential("apart", 1)
        pm.Bernoulli("coin", 0.3)
    idata = sample(model, edited)
    expected = log_posterior() + stats.norm.logpdf(2.5, LOW, np.sqrt(1.04))
    assert_posterior(idata, expected)
    assert_mean(idata.posterior["bias"].to_numpy(), (2.5 - LOW) / 1.04, expected)
    assert idata.posterior["apart"].mean() == pytest.approx(1, abs=0.2)
    assert idata.posterior["coin"].mean() == pytest.approx(0.3, abs=0.06)


def test_new_data():
    model = two_modes()
    edited = pm.observe(model.to_pymc(), {"y": OTHER_Y[2:].astype(float)})
    assert_posterior(sample(model, edited), log_posterior(OTHER_Y))


@pytest.mark.parametrize("transformed", [True, False])
def test_bounded_priors(transformed):
    model = two_modes(dg.Prior("Uniform", lower=0, upper=4.5))
    edited = model.to_pymc() if transformed else remove_value_transforms(model.to_pymc())
    if transformed:
        pm.Potential("tilt", edited["beta"][0], model=edited)
    assert_posterior(sample(model, edited), log_likelihood() + transformed * LOW)


def test_an_intervention_on_one_regime():
    prior = {"mean": dg.Prior("Normal", mu=0, sigma=2)}
    model = dg.DGTM("y ~ 1", {"y": TAU}, regimes=1, priors=prior)
    edited = pm.do(model.to_pymc(), {"gamma": np.log([9.0])})
    drawn = sample(model, edited).posterior["beta"].to_numpy()[..., 0]
    grid = np.linspace(-3, 3, 601)
    expected = stats.norm.logpdf(TAU[:, None], grid, 3).sum(axis=0) + stats.norm.logpdf(grid, 0, 2)
    assert_mean(drawn, grid, expected)
    assert_mean(drawn**2, grid**2, expected)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"regimes": 1},
        {"dispersion_threshold": "own"},
        {"priors": {"dispersion": dg.Prior("Uniform", lower=-9, upper=9)}},
    ],
    ids=["plain", "one regime", "own threshold", "bounded"],
)
def test_copies_and_deterministics_keep_the_compiled_sampler(changes):
    model = dg.DGTM(LYNX, dg.load_data("lynx"), dispersion="~ lag(log10(lynx), 1)", **changes)
    with model.to_pymc().copy() as copy:
        pm.Deterministic("double", 2 * copy["beta"])
    assert isinstance(model.step(copy), ThresholdStep)
    original, copied = (sample(model, m, 100).posterior for m in (model.to_pymc(), copy))
    for name in ("beta", "gamma"):
        assert_array_equal(copied[name], original[name])
    assert_allclose(copied["double"], 2 * original["beta"])


@pytest.mark.parametrize("regimes", [1, 2, 3])
@pytest.mark.parametrize("name", oracle.FAMILIES)
def test_every_family_is_recognised_as_unchanged(name, regimes):
    data = oracle.threshold_data(name, 80, np.random.default_rng(1))
    model = dg.DGTM(
        "y ~ x", data, threshold="tau", regimes=regimes, **oracle.family_arguments(name)
    )
    assert isinstance(model.step(model.to_pymc().copy()), ThresholdStep)


def test_other_models_are_refused():
    model = two_modes()
    with pm.Model() as own:
        pm.Normal("y", pm.Normal("beta", shape=2)[0], observed=Y)
    for other in (own, two_modes(delay=1).to_pymc(), model.to_pymc(marginalize=False), model):
        with pytest.raises(dg.ModelError, match="own to_pymc"):
            model.step(other)


def test_the_moves_alone_keep_a_density_that_the_mixture_fits_badly():
    def density(x):
        left = np.log(0.3) + stats.norm.logpdf(x, -9, 0.3)
        right = np.log(0.7) + stats.logistic.logpdf(x, 5, 0.5)
        total = np.logaddexp(left, right)
        slope = np.exp(left - total) * (-9 - x) / 0.09 - np.exp(right - total) * 2 * np.tanh(x - 5)
        return total[0], slope

    mixture = Mixture(density, [(np.array([x]), np.eye(1)) for x in (-8.5, 4.0, 6.0)])
    assert_allclose(mixture.modes[:, 0], [-9, 5], atol=0.02)
    mixture.weights = mixture.weights[::-1]
    mixture.log_heights = np.log(mixture.weights / np.abs(mixture.roots[:, 0, 0]))
    x, rng = np.zeros(1), np.random.default_rng(1)
    draws = [x := mixture.move(density, x, rng)[0] for _ in range(2000)]

    def cdf(x):
        return 0.3 * stats.norm.cdf(x, -9, 0.3) + 0.7 * stats.logistic.cdf(x, 5, 0.5)

    assert stats.kstest(np.ravel(draws[::3]), cdf).pvalue > 0.001


def test_a_step_serves_again_after_an_interrupt_and_in_new_processes():
    model = two_modes()
    summed = model.to_pymc()
    step = model.step(summed)

    def interrupt(trace, draw):
        if draw.draw_idx == 220:
            raise KeyboardInterrupt

    sample(model, summed, 50, step=step, callback=interrupt)
    fresh = sample(model, summed, 50)
    for cores in (1, 2):
        again = sample(model, summed, 50, step=step, cores=cores, mp_ctx="spawn")
        assert_array_equal(again.posterior["beta"], fresh.posterior["beta"])
