"""SciPy's version of every family, by its predictors on the default links' scales."""

import numpy as np
from scipy import special, stats

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.recording import Recording
from bayes_dgtm.families import as_family
from bayes_dgtm.families.zeros import WithZeros
from tests import oracle

NEW = ("StudentT()", "SkewT(4)", "SkewT()", "Tweedie()", "beta", "beta_binomial")
EVERY = (*oracle.FAMILIES, *NEW)


class Frozen:
    """Log density, log P(Y ≤ y) and log P(Y > y) of one of SciPy's distributions."""

    def __init__(self, frozen):
        self.density = getattr(frozen, "logpmf" if hasattr(frozen.dist, "pmf") else "logpdf")
        self.below, self.above = frozen.logcdf, frozen.logsf


class Counted(Frozen):
    """The same by summing probabilities, which is accurate in both tails."""

    def __init__(self, frozen, most):
        self.density, counts = frozen.logpmf, np.arange(most + 1)[:, None]
        terms = frozen.logpmf(counts)
        self.below = lambda y: special.logsumexp(np.where(counts <= y, terms, -np.inf), axis=0)
        self.above = lambda y: special.logsumexp(np.where(counts > y, terms, -np.inf), axis=0)


class TwoPiece:
    def __init__(self, df, mu, phi, skew):
        self.t, self.mu, self.scale, self.right = stats.t(df), mu, np.sqrt(phi), special.expit(skew)

    def _half(self, y):
        share = np.where(y > self.mu, self.right, 1 - self.right)
        return 2 * share, np.abs(y - self.mu) / (2 * share * self.scale)

    def density(self, y):
        return self.t.logpdf(self._half(y)[1]) - np.log(self.scale)

    def _tail(self, y, outwards):
        beyond = self._half(y)[0] * self.t.sf(self._half(y)[1])
        return np.log(np.where(outwards, beyond, 1 - beyond))

    def below(self, y):
        return self._tail(y, y <= self.mu)

    def above(self, y):
        return self._tail(y, y > self.mu)


class Compound:
    def __init__(self, mu, phi, power):
        self.rate, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
        counts = np.arange(1, 1500)[:, None]
        self.weights = stats.poisson.logpmf(counts, self.rate)
        self.sums = stats.gamma(counts * shape, scale=mu / (self.rate * shape))

    def density(self, y):
        positive = self.weights + self.sums.logpdf(np.where(y > 0, y, 1))
        return np.where(y > 0, special.logsumexp(positive, axis=0), -self.rate)

    def below(self, y):
        return np.logaddexp(-self.rate, special.logsumexp(self.weights + self.sums.logcdf(y), 0))

    def above(self, y):
        return special.logsumexp(self.weights + self.sums.logsf(y), axis=0)


def reference(name, theta, zeta, *shapes):
    phi = np.exp(zeta)
    a, b = special.expit(theta) / phi, special.expit(-theta) / phi
    match name:
        case "StudentT()":
            return Frozen(stats.t(np.exp(shapes[0]), theta, np.sqrt(phi)))
        case "SkewT(4)" | "SkewT()":
            return TwoPiece(np.exp(shapes[1]) if shapes[1:] else 4, theta, phi, shapes[0])
        case "Tweedie(1.4)" | "Tweedie()":
            power = 1.02 + 0.96 * special.expit(shapes[0]) if shapes else 1.4
            return Compound(np.exp(theta), phi, power)
        case "beta":
            return Frozen(stats.beta(a, b))
        case "beta_binomial":
            return Counted(stats.betabinom(oracle.TRIALS, a, b), oracle.TRIALS)
    return Frozen(oracle.distribution(name, oracle.default_mean(name, theta), phi))


@np.errstate(all="ignore")
def log_likelihood(name, y, predictors, sides=0, zeros=False):
    """Return each row's, censored on its side; with ``zeros``, the last predictor is their logit."""
    own, support = reference(name, *predictors[: len(predictors) - zeros]), as_family(name).support
    inner = np.where(support.open & (y == 0), -np.inf, own.density(y))
    if np.any(sides):
        at_least = np.where(y > support.lower, own.above(y - support.discrete), 0.0)
        inner = np.select([sides < 0, sides > 0], [own.below(y), at_least], inner)
    if not zeros:
        return inner
    zero = np.where((y == 0) | (sides < 0), special.log_expit(predictors[-1]), -np.inf)
    return np.logaddexp(zero, special.log_expit(-predictors[-1]) + inner)


def ours(name, predictors, zeros=False, y=None, sides=None):
    """Return the package's distribution at predictors by (submodel, row)."""
    family = as_family(name)
    size = np.full(
        len(predictors[0]), float(oracle.TRIALS) if family.has_trials else family.constant
    )
    recording = Recording() if sides is None else Recording.of(y, sides, None)
    full = WithZeros(family) if zeros else family
    return Distribution(full, family.links[family.default_link], size, predictors, recording)


def takes_zeros(name):
    support = as_family(name).support
    return support.open or support.discrete
