"""Every family's rows against SciPy: as they are, with structural zeros, and censored."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bayes_dgtm.design.recording import Recording
from bayes_dgtm.families import as_family
from bayes_dgtm.kernels.rows import EXPECTED, GRADIENT, OBSERVED, pair
from tests import oracle
from tests.families.references import EVERY, NEW, log_likelihood, ours, takes_zeros

WITH_ZEROS = [(name, True) for name in EVERY if takes_zeros(name)]
NEW_FORMS = [(name, False) for name in NEW] + WITH_ZEROS


def scattered(name, zeros, rng, rows=120):
    count = len(as_family(name).submodels) + zeros
    predictors = rng.uniform(-1, 2.5, (count, rows))
    predictors[0] -= 0.75
    predictors[1] = rng.uniform(-3, 0.5, rows)
    return predictors


@pytest.mark.parametrize("censored", [False, True])
@pytest.mark.parametrize(("name", "zeros"), [(name, False) for name in EVERY] + WITH_ZEROS)
def test_densities_and_derivatives(name, zeros, censored):
    rng = np.random.default_rng(0)
    predictors = scattered(name, zeros, rng)
    y = ours(name, predictors, zeros).draw(rng)
    sides = rng.integers(-1, 2, len(y)) * censored

    def terms(at, level):
        return ours(name, at, zeros, y, sides).terms(y, level)

    found, count = terms(predictors, OBSERVED), len(predictors)
    expected = log_likelihood(name, y, predictors, sides, zeros)
    assert_allclose(found[0], expected, rtol=1e-8, atol=1e-8)
    for a, step in enumerate(1e-5 * np.eye(count)[..., None]):
        slopes = (terms(predictors + step, GRADIENT) - terms(predictors - step, GRADIENT)) / 2e-5
        assert_allclose(found[1 + a], slopes[0], rtol=1e-5, atol=1e-5)
        curvatures = [found[1 + count + pair(a, b, count)] for b in range(count)]
        assert_allclose(curvatures, -slopes[1:], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", NEW[:4])
def test_constant_shapes_give_the_same_as_varying_ones(name):
    rng = np.random.default_rng(1)
    predictors = scattered(name, False, rng)
    predictors[2:, 1:] = predictors[2:, 1:2]
    y = ours(name, predictors).draw(rng)
    varying = ours(name, predictors).terms(y, GRADIENT)[:, 1:]
    assert_allclose(ours(name, predictors[:, 1:]).terms(y[1:], GRADIENT), varying, atol=1e-12)
    assert_allclose(ours(name, predictors[:, 1:]).log_density(y[1:]), varying[0], atol=1e-12)


@pytest.mark.parametrize(("name", "zeros"), NEW_FORMS)
def test_draws_moments_distribution_and_information(name, zeros):
    rows, family = 60_000, as_family(name)
    shapes = [{"log_df": 2.3}.get(own.name, 0.8) for own in family.submodels[2:]]
    predictors = np.tile(np.array([0.6, -1.0, *shapes, *[-0.7] * zeros])[:, None], rows)
    given = ours(name, predictors, zeros)
    y = given.draw(np.random.default_rng(2))
    assert given.family.support.contains(y).all()
    mean, variance = (own[0] for own in given.moments())
    assert y.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / rows))
    assert y.var() == pytest.approx(variance, abs=4 * np.std((y - mean) ** 2) / np.sqrt(rows))

    grid = np.quantile(y, np.linspace(0.02, 0.98, 25), method="lower")
    cdf = given[:25].cdf(grid)
    assert_allclose(cdf, np.mean(y[:, None] <= grid, axis=0), atol=0.008)
    expected = log_likelihood(name, grid, predictors[:, :25], np.full(25, -1), zeros)
    assert_allclose(cdf, np.exp(expected), rtol=1e-7)

    scores = given.terms(y, GRADIENT)[1:]
    excess = scores[:, None] * scores - given.information(y)
    assert (np.abs(excess.mean(axis=-1)) <= 4.5 * excess.std(axis=-1) / np.sqrt(rows) + 1e-9).all()


@pytest.mark.parametrize(
    ("name", "y", "side", "predictors"),
    [
        ("gaussian", -500.0, -1, [0, 0]),
        ("gaussian", 30.5, 1, [0, 0]),
        ("lognormal", 1e-200, -1, [0, 1]),
        ("gamma", 1e-100, -1, [1, -1]),
        ("gamma", 300.0, 1, [0, -0.5]),
        ("gamma", 1.001, 1, [0, -13]),
        ("gamma", 0.5, 1, [0, 6]),
        ("inverse_gaussian", 1e-4, -1, [0, 0]),
        ("inverse_gaussian", 5e3, 1, [0, 0]),
        ("StudentT(5)", 1e40, 1, [0, 0]),
        ("StudentT()", -12.0, -1, [0, 0, 20]),
        ("SkewT()", -1e6, -1, [0, 0, 3, 1]),
        ("poisson", 150, 1, [0, 0]),
        ("poisson", 1, -1, [6, 0]),
        ("poisson", 1e6, -1, [13.816, 0]),
        ("negative_binomial", 900, 1, [1, -1]),
        ("negative_binomial", 2, -1, [8, -4]),
        ("binomial", oracle.TRIALS, 1, [-30, 0]),
        ("binomial", oracle.TRIALS, -1, [2, 0]),
        ("beta", 1e-30, -1, [0, -2]),
        ("beta", 1 - 1e-9, 1, [0, -3]),
        ("beta", 1e-300, 0, [-3, 2]),
        ("beta_binomial", oracle.TRIALS - 1, 1, [-15, -8]),
        ("Tweedie(1.4)", 200.0, 1, [0, 0]),
        ("Tweedie()", 1e-3, -1, [3, -2, 0]),
    ],
)
def test_deep_tails(name, y, side, predictors):
    y, sides, predictors = np.array([y], float), np.array([side]), np.array([predictors], float).T
    found = ours(name, predictors, False, y, sides).terms(y, GRADIENT)
    assert_allclose(found[0], log_likelihood(name, y, predictors, sides), rtol=1e-7, atol=1e-9)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("logit", [-30, -3, -1.1, 0, 0.7, 2.5, 30])
def test_an_estimated_power_gives_the_density_of_a_fixed_one(logit):
    y, zeta = np.geomspace(1e-9, 300, 60)[:, None], np.linspace(-14, 5, 41)
    y, zeta = (x.ravel() for x in np.broadcast_arrays(y, zeta))
    theta, power = np.log(y) + 1e-4, 1.02 + 0.96 * special.expit(logit)
    predictors, step = np.array([theta, zeta, 0 * y + logit]), np.array([[0], [0], [1e-3]])
    found = ours("Tweedie()", predictors).terms(y, GRADIENT)
    fixed = ours(f"Tweedie({power})", predictors[:2]).terms(y, GRADIENT)
    assert_allclose(found[0], fixed[0], rtol=1e-7, atol=1e-6)
    assert_allclose(found[1:3], fixed[1:], rtol=1e-4, atol=1e-4)
    above, below = (ours("Tweedie()", predictors + s).log_density(y) for s in (step, -step))
    assert_allclose(found[3], (above - below) / 2e-3, rtol=1e-3, atol=1e-3)


def test_limits_in_which_one_family_becomes_another():
    y, ones = np.arange(8.0), np.ones(8)
    normal = ours("StudentT()", [3 * ones, 0 * ones, 25 * ones])
    assert_allclose(normal.log_density(y), stats.norm.logpdf(y, 3), atol=1e-8)
    hermite = (y - 3) ** 4 - 2 * (y - 3) ** 2 - 1
    assert_allclose(normal.terms(y, GRADIENT)[3], -hermite / 4 * np.exp(-25), atol=1e-14)
    assert_allclose(normal.terms(y, EXPECTED)[6], 3.5 * np.exp(-50), rtol=1e-6)
    binomial = ours("beta_binomial", [0 * ones, -30 * ones]).log_density(y)
    assert_allclose(binomial, stats.binom.logpmf(y, oracle.TRIALS, 0.5), atol=1e-10)
    for sides in (ones, -ones):
        counts = [ours(name, [ones, -30 * ones], False, y, sides).terms(y, GRADIENT)
                  for name in ("negative_binomial", "poisson")]  # fmt: skip
        assert_allclose(*counts, atol=1e-8)


@pytest.mark.parametrize("name", EVERY)
def test_a_family_survives_its_name_a_copy_and_a_pickle(name):
    family = as_family(name)
    assert as_family(str(family)) == copy.deepcopy(family) == pickle.loads(pickle.dumps(family))


@pytest.mark.parametrize("seed", range(20))
def test_limits_reproduce_the_flags(seed):
    rng = np.random.default_rng(seed)
    y, sides = rng.integers(0, 6, 30).astype(float), rng.choice([-1, 0, 0, 1], 30)
    recording = Recording.of(y, sides, None)
    assert (recording.sides(y) == sides).all()
    assert (recording.recorded(y) == y).all()


def test_an_uncensored_row_takes_the_limit_of_its_time():
    y, sides = np.array([5, 7, 9, 3, 8, 2, 2, 4.0]), np.array([-1, 0, 0, 0, 0, -1, -1, 0])
    assert Recording.of(y, sides, None).lower.tolist() == [5, 5, 5, 2, 2, 2, 2, 2]
