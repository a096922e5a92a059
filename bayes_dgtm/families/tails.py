"""Logarithms of tail probabilities, accurate however deep. These run only inside compiled code.

Each returns log P(X > x) if ``upper``, and otherwise log P(X ≤ x).
"""

import math

from bayes_dgtm.families.special import HALF_LOG_TWO_PI, log_beta, softplus, stirling_error
from bayes_dgtm.utils.jit import called

# The expansions take about ten times the root of the shape. Beyond this they give NaN.
_MOST_TERMS = 50_000
_ROUNDING = 1e-15


@called
def _complement(log_probability: float) -> float:
    return math.log1p(-math.exp(min(log_probability, 0.0)))


@called
def scaled_normal_tail(z: float) -> float:
    """Return log P(Z > z) + z²/2 for a standard normal."""
    if z < 30.0:
        return math.log(0.5 * math.erfc(z * math.sqrt(0.5))) + 0.5 * z * z
    r = 1.0 / (z * z)
    series = r * (1.0 - r * (3.0 - r * (15.0 - r * (105.0 - r * (945.0 - r * 10395.0)))))
    return math.log((1.0 - series) / z) - HALF_LOG_TWO_PI


@called
def normal_tail(z: float, upper: bool) -> float:
    """Return a tail of the standard normal."""
    z = z if upper else -z
    if z < 30.0:
        return math.log(0.5 * math.erfc(z * math.sqrt(0.5)))
    return scaled_normal_tail(z) - 0.5 * z * z


@called
def gamma_tail(shape: float, log_ratio: float, upper: bool) -> float:
    """Return a tail of the gamma distribution, at exp(``log_ratio``) times its mean.

    By the series 8.7.1 and the even part of the continued fraction 8.9.2 of the DLMF.
    """
    excess, log_shape = math.expm1(log_ratio), math.log(shape)
    x = shape * math.exp(log_ratio)
    front = 0.5 * log_shape - HALF_LOG_TWO_PI - stirling_error(shape, log_shape)
    front -= shape * (excess - log_ratio)
    if not abs(front) < math.inf:
        return math.nan if front != front else -math.inf if upper == (excess > 0.0) else 0.0
    if x < shape + 2.0:
        term = total = 1.0
        for n in range(1, _MOST_TERMS):
            term *= x / (shape + n)
            total += term
            if term < 0.1 * _ROUNDING * total:
                lower = front + math.log(total) - log_shape
                return _complement(lower) if upper else lower
        return math.nan
    denominator = shape * excess + 1.0
    value, ahead, behind = denominator, denominator, 0.0
    for n in range(1, _MOST_TERMS):
        numerator, denominator = n * (shape - n), denominator + 2.0
        ahead, behind = denominator + numerator / ahead, 1.0 / (denominator + numerator * behind)
        value *= ahead * behind
        if abs(ahead * behind - 1.0) < _ROUNDING:
            return front - math.log(value) if upper else _complement(front - math.log(value))
    return math.nan


@called
def beta_tail(a: float, b: float, logit: float, upper: bool) -> float:
    """Return a tail of the beta distribution, at a value given by its logit.

    By the continued fraction of DiDonato and Morris (1992), which takes x and 1 - x apart and so
    stays accurate when one shape is huge.
    """
    if logit > math.log((a + 1.0) / (b + 1.0)):
        a, b, logit, upper = b, a, -logit, not upper
    log_x, log_rest = -softplus(-logit), -softplus(logit)
    front, x = a * log_x + b * log_rest - log_beta(a, b), math.exp(log_x)
    if not abs(front) < math.inf:
        return math.nan if front != front else 0.0 if upper else -math.inf
    gap = a * math.exp(log_rest) - b * x + 1.0
    value = ahead = a * gap / (a + 1.0)
    behind = 0.0
    for n in range(1, _MOST_TERMS):
        step = x / (a + (2 * n - 1))
        numerator = (a + (n - 1)) * step * (a + b + (n - 1)) * step * n * (b - n)
        denominator = n + n * (b - n) * step + (a + n) / (a + (2 * n + 1)) * (gap + n * (2.0 - x))
        ahead, behind = denominator + numerator / ahead, 1.0 / (denominator + numerator * behind)
        value *= ahead * behind
        if abs(ahead * behind - 1.0) < _ROUNDING:
            return _complement(front - math.log(value)) if upper else front - math.log(value)
    return math.nan


@called
def student_tail(z: float, df: float, upper: bool, skew: float) -> float:
    """Return a tail of Student's t, with the odds exp(``skew``) on its positive half."""
    beyond = beta_tail(0.5 * df, 0.5, math.log(df) - 2.0 * math.log(abs(z)), False)
    beyond -= softplus(-skew if z > 0.0 else skew)
    return beyond if upper == (z > 0.0) else _complement(beyond)
