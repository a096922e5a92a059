"""Student's t and its skewed form, with the degrees of freedom fixed or estimated."""

# An estimated shape is one more argument of each method.
# mypy: disable-error-code="override"

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import Family, Submodel, bounded_exp
from bayes_dgtm.families.special import (
    HALF_LOG_TWO_PI,
    exp,
    expit,
    log,
    log1p,
    rising_excess,
    rising_excess_slope,
    trigamma_excess,
)
from bayes_dgtm.families.tails import student_tail
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import inlined

# Nine tenths of the prior lie between 1 and 55 degrees of freedom.
_DF = Submodel("log_df", "log_df", bounded_exp, shape="df", prior=(2.0, 1.2))
_SKEW = Submodel("skew", "skew", shape="skew", prior=(0.0, 1.0))
_LOG_TWO = math.log(2.0)


@inlined
def _log_peak(log_df: float) -> float:
    """Return the standard density's logarithm at zero."""
    return rising_excess(0.5 * exp(log_df), log_df - _LOG_TWO, 0.5) - HALF_LOG_TWO_PI


@inlined
def _log_kernel(residual: float, df: float, zeta: float) -> float:
    return -0.5 * (zeta + (df + 1.0) * log1p(residual * residual * exp(-zeta) / df))


@inlined
def _scores(residual: float, df: float, zeta: float) -> tuple[float, float]:
    weighted = (df + 1.0) * residual / (df * exp(zeta) + residual * residual)
    return weighted, 0.5 * (residual * weighted - 1.0)


@inlined
def _df_score(residual: float, zeta: float, by_zeta: float, log_df: float) -> float:
    df = exp(log_df)
    misfit = df * log1p(residual * residual * exp(-zeta) / df)
    return rising_excess_slope(0.5 * df, log_df - _LOG_TWO, 0.5) + by_zeta + 0.5 * (1.0 - misfit)


@inlined
def _information(df: float, zeta: float) -> tuple[float, float]:
    return exp(-zeta) * (df + 1.0) / (df + 3.0), 0.5 * df / (df + 3.0)


@inlined
def _df_information(df: float) -> tuple[float, float]:
    """Return the information for log df, and that shared with log φ (Lange et al. 1989)."""
    shared = -df / ((df + 1.0) * (df + 3.0))
    own = trigamma_excess(0.5 * df) - (df / (df + 1.0)) ** 2 * trigamma_excess(0.5 * df + 0.5)
    return own + shared if df < 1e4 else (3.5 - 13.0 / df) / (df * df), shared


@inlined
def _tail_scores(residual: float, hazard: float) -> tuple[float, float]:
    return hazard, 0.5 * hazard * residual


def _variance(df: Any) -> Array:
    return np.where(df > 2, df / np.where(df > 2, df - 2, 1.0), np.inf)


@dataclass(frozen=True)
class _WithDegrees(Family):
    df: float | None = None

    def __post_init__(self) -> None:
        if self.df is None:
            return
        if not (isinstance(self.df, int | float | np.number) and 0 < self.df < math.inf):
            raise ModelError(
                f"{type(self).__name__} needs a positive, finite df, not {self.df!r}. "
                "Leave it out to estimate it."
            )
        object.__setattr__(self, "df", float(self.df))

    def __getnewargs__(self) -> tuple:
        return (self.df,)

    def precompute(self, y: Array, size: Array) -> Array:
        df = self.constant
        return np.full_like(y, -special.betaln(df / 2, 0.5) - 0.5 * math.log(df))

    @property
    def constant(self) -> float:
        return self.df or 1.0


class StudentT(_WithDegrees):
    """Student's t, with location μ and squared scale φ, for heavy tails.

    Parameters
    ----------
    df : float, optional
        Degrees of freedom, positive. By default they are estimated, as the submodel ``log_df``.
        The variance is φ df / (df - 2) when df exceeds 2.
    """

    name = "student_t"

    def __new__(cls, df: float | None = None, *_: Any, **__: Any) -> "StudentT":
        return object.__new__(_EstimatedT if df is None and cls is StudentT else cls)

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        return cached + _log_kernel(y - theta, size, zeta)

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        return _scores(y - theta, size, zeta)

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        return _information(size, zeta)

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        return student_tail((y - theta) * exp(-0.5 * zeta), size, upper, 0.0)

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        return _tail_scores(y - theta, hazard)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        return mu + np.sqrt(phi) * rng.standard_t(size)

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array, df: Any = None) -> Array:
        return special.stdtr(self.df or df, (y - mu) / np.sqrt(phi))

    def moments(self, size: Array, mu: Array, phi: Array, df: Any = None) -> tuple[Array, Array]:
        return mu, phi * _variance(self.df or df)


class _EstimatedT(StudentT):
    submodels = (*Family.submodels, _DF)

    @staticmethod
    def log_density(
        y: float, cached: float, size: float, theta: float, zeta: float, log_df: float
    ) -> float:
        return _log_peak(log_df) + _log_kernel(y - theta, exp(log_df), zeta)

    @staticmethod
    def score(
        y: float, cached: float, size: float, theta: float, zeta: float, log_df: float
    ) -> tuple:
        by_theta, by_zeta = _scores(y - theta, exp(log_df), zeta)
        return by_theta, by_zeta, _df_score(y - theta, zeta, by_zeta, log_df)

    @staticmethod
    def information(size: float, theta: float, zeta: float, log_df: float) -> tuple:
        of_theta, of_zeta = _information(exp(log_df), zeta)
        of_df, shared = _df_information(exp(log_df))
        return of_theta, of_zeta, of_df, 0.0, 0.0, shared

    @staticmethod
    def log_tail(
        y: float, upper: bool, size: float, theta: float, zeta: float, log_df: float
    ) -> float:
        return student_tail((y - theta) * exp(-0.5 * zeta), exp(log_df), upper, 0.0)

    @staticmethod
    def tail_score(
        y: float, hazard: float, size: float, theta: float, zeta: float, log_df: float
    ) -> tuple:
        return _tail_scores(y - theta, hazard)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array, df: Array) -> Array:
        return StudentT.draw(rng, df, mu, phi)

    def __repr__(self) -> str:
        return "StudentT()"


@inlined
def _stretch(residual: float, skew: float) -> float:
    """Return the factor on the scale of a residual's half."""
    above, below = 2.0 * expit(skew), 2.0 * expit(-skew)
    return above if residual > 0.0 else below


@inlined
def _skewed_scores(residual: float, df: float, zeta: float, skew: float) -> tuple:
    stretch = _stretch(residual, skew)
    by_theta, by_zeta = _scores(residual / stretch, df, zeta)
    by_stretch = (2.0 * by_zeta + 1.0) * (1.0 - 0.5 * stretch)
    return by_theta / stretch, by_zeta, by_stretch if residual > 0.0 else -by_stretch


@inlined
def _skewed_information(log_df: float, zeta: float, skew: float) -> tuple:
    """Return that of θ, log φ and the skew, and that shared by θ and the skew."""
    df, balance = exp(log_df), 4.0 * expit(skew) * expit(-skew)
    (of_theta, of_zeta), ratio = _information(df, zeta), (df + 1.0) / (df + 3.0)
    shared = 2.0 * ratio * exp(_log_peak(log_df) - 0.5 * zeta)
    return of_theta / balance, of_zeta, 0.75 * ratio * balance, shared


@inlined
def _skewed_tail(residual: float, upper: bool, df: float, zeta: float, skew: float) -> float:
    return student_tail(residual * exp(-0.5 * zeta) / _stretch(residual, skew), df, upper, skew)


class SkewT(_WithDegrees):
    """A t whose two halves have different scales (Fernández and Steel 1998), with mode μ.

    The mean of the two scales is √φ. The submodel ``skew`` is the logarithm of the right one over
    the left, which is also the logit of P(y > μ).

    Parameters
    ----------
    df : float, optional
        Degrees of freedom, positive. By default they are estimated, as the submodel ``log_df``.
    """

    name = "skew_t"
    submodels = (*Family.submodels, _SKEW)

    def __new__(cls, df: float | None = None, *_: Any, **__: Any) -> "SkewT":
        return object.__new__(_EstimatedSkewT if df is None and cls is SkewT else cls)

    @staticmethod
    def log_density(
        y: float, cached: float, size: float, theta: float, zeta: float, skew: float
    ) -> float:
        return cached + _log_kernel((y - theta) / _stretch(y - theta, skew), size, zeta)

    @staticmethod
    def score(
        y: float, cached: float, size: float, theta: float, zeta: float, skew: float
    ) -> tuple:
        return _skewed_scores(y - theta, size, zeta, skew)

    @staticmethod
    def information(size: float, theta: float, zeta: float, skew: float) -> tuple:
        of_theta, of_zeta, of_skew, shared = _skewed_information(log(size), zeta, skew)
        return of_theta, of_zeta, of_skew, 0.0, shared, 0.0

    @staticmethod
    def log_tail(
        y: float, upper: bool, size: float, theta: float, zeta: float, skew: float
    ) -> float:
        return _skewed_tail(y - theta, upper, size, zeta, skew)

    @staticmethod
    def tail_score(
        y: float, hazard: float, size: float, theta: float, zeta: float, skew: float
    ) -> tuple:
        return _tail_scores(y - theta, hazard)

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array, skew: Array) -> Array:
        above = special.expit(skew)
        stretch = 2 * (above - (rng.uniform(0.0 * above, 1.0) >= above))
        return mu + np.sqrt(phi) * stretch * np.abs(rng.standard_t(size))

    def cdf(
        self, y: Array, size: Array, mu: Array, phi: Array, skew: Array, df: Any = None
    ) -> Array:
        stretch = 2 * special.expit(np.where(y > mu, skew, -skew))
        beyond = stretch * special.stdtr(self.df or df, -np.abs(y - mu) / (stretch * np.sqrt(phi)))
        return np.where(y > mu, 1 - beyond, beyond)

    def moments(
        self, size: Array, mu: Array, phi: Array, skew: Array, df: Any = None
    ) -> tuple[Array, Array]:
        df, lean = self.df or df, np.tanh(skew / 2)
        # Where there is no mean the mode stands in, as the centre does for the symmetric t.
        absolute = 2 * np.sqrt(df) / (special.beta(df / 2, 0.5) * np.where(df > 1, df - 1, np.inf))
        shift = 2 * lean * absolute
        return mu + np.sqrt(phi) * shift, phi * ((1 + 3 * lean**2) * _variance(df) - shift**2)


class _EstimatedSkewT(SkewT):
    submodels = (*SkewT.submodels, _DF)

    @staticmethod
    def log_density(
        y: float, cached: float, size: float, theta: float, zeta: float, skew: float, log_df: float
    ) -> float:
        residual = (y - theta) / _stretch(y - theta, skew)
        return _log_peak(log_df) + _log_kernel(residual, exp(log_df), zeta)

    @staticmethod
    def score(
        y: float, cached: float, size: float, theta: float, zeta: float, skew: float, log_df: float
    ) -> tuple:
        by_theta, by_zeta, by_skew = _skewed_scores(y - theta, exp(log_df), zeta, skew)
        by_df = _df_score((y - theta) / _stretch(y - theta, skew), zeta, by_zeta, log_df)
        return by_theta, by_zeta, by_skew, by_df

    @staticmethod
    def information(size: float, theta: float, zeta: float, skew: float, log_df: float) -> tuple:
        of_theta, of_zeta, of_skew, with_theta = _skewed_information(log_df, zeta, skew)
        of_df, with_zeta = _df_information(exp(log_df))
        return of_theta, of_zeta, of_skew, of_df, 0.0, with_theta, 0.0, 0.0, with_zeta, 0.0

    @staticmethod
    def log_tail(
        y: float, upper: bool, size: float, theta: float, zeta: float, skew: float, log_df: float
    ) -> float:
        return _skewed_tail(y - theta, upper, exp(log_df), zeta, skew)

    @staticmethod
    def tail_score(
        y: float, hazard: float, size: float, theta: float, zeta: float, skew: float, log_df: float
    ) -> tuple:
        return _tail_scores(y - theta, hazard)

    @staticmethod
    def draw(
        rng: np.random.Generator, size: Array, mu: Array, phi: Array, skew: Array, df: Array
    ) -> Array:
        return SkewT.draw(rng, df, mu, phi, skew)

    def __repr__(self) -> str:
        return "SkewT()"
