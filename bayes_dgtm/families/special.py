"""Special functions without calls or real branches, so that loops over rows use SIMD.

The C library's versions work on one number at a time and are several times slower.
These run only inside compiled code.
"""

import math

from bayes_dgtm.utils.jit import inlined, reinterpret

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338000000000000
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_SHIFT = 8.0  # the asymptotic series below reach rounding error from here up


@inlined
def _power_of_two(k: float) -> float:
    return reinterpret((reinterpret(k + _ROUNDER) + 1023) << 52)


@inlined
def exp(x: float) -> float:
    """Return e to the power x."""
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    k = (x * 1.4426950408889634 + _ROUNDER) - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    # Two factors, so that overflow and subnormal results come out right.
    half = (0.5 * k + _ROUNDER) - _ROUNDER
    return series * _power_of_two(half) * _power_of_two(k - half)


@inlined
def _ordinary_log(x: float) -> float:
    """Return the logarithm of a number that is positive, finite and not subnormal."""
    bits = reinterpret(x)
    # Masking the shifted exponent keeps to operations that AVX2 has.
    biased = ((bits + (_ONE_BITS - _ROOT_HALF_BITS)) >> 52) & 0x7FF
    mantissa = reinterpret(bits - (biased << 52) + _ONE_BITS)
    k = reinterpret(biased + _ROUNDER_BITS) - (_ROUNDER + 1023.0)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    low = (2 / 3 + s2 * (2 / 5)) + s4 * (2 / 7 + s2 * (2 / 9))
    high = (2 / 11 + s2 * (2 / 13)) + s4 * ((2 / 15 + s2 * (2 / 17)) + s4 * (2 / 19))
    return k * math.log(2.0) + s * (2.0 + s2 * (low + s4 * s4 * high))


@inlined
def log(x: float) -> float:
    """Return the natural logarithm."""
    subnormal = x < 1e-300
    value = _ordinary_log(x * 2.0**60 if subnormal else x) - (
        60 * math.log(2.0) if subnormal else 0.0
    )
    value = value if x < math.inf else x
    value = -math.inf if x == 0.0 else value
    return math.nan if x < 0.0 else value


@inlined
def log1p(x: float) -> float:
    """Return log(1 + x), accurately for small x."""
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + (lost if abs(x) < 1.0 else 0.0)


@inlined
def softplus(x: float) -> float:
    """Return log(1 + exp(x)) without overflow."""
    return (x if x > 0.0 else 0.0) + log1p(exp(-abs(x)))


@inlined
def _rising(x: float) -> tuple[float, float]:
    """Return (x + 1) (x + 2) ... (x + 7) and its derivative."""
    middle = x + 4.0
    u = middle * middle
    even = ((u - 14.0) * u + 49.0) * u - 36.0
    return middle * even, ((7.0 * u - 70.0) * u + 147.0) * u - 36.0


@inlined
def stirling_error(x: float, log_x: float) -> float:
    """Return lgamma(x) less Stirling's formula, which stays accurate where lgamma is huge."""
    small = x < _SHIFT
    shifted = x + _SHIFT if small else x
    r = 1.0 / shifted
    r2 = r * r
    tail = 1 / 1188 - r2 * (691 / 360360 - r2 * (1 / 156))
    series = r * (1 / 12 - r2 * (1 / 360 - r2 * (1 / 1260 - r2 * (1 / 1680 - r2 * tail))))
    steps = (
        (shifted - 0.5) * _ordinary_log(shifted)
        - _ordinary_log(_rising(x)[0])
        - (x + 0.5) * log_x
        - _SHIFT
    )
    return series + (steps if small else 0.0)


@inlined
def digamma_gap(x: float, log_x: float) -> float:
    """Return log(x) - digamma(x)."""
    small = x < _SHIFT
    shifted = x + _SHIFT if small else x
    r = 1.0 / shifted
    r2 = r * r
    tail = 1 / 132 - r2 * (691 / 32760 - r2 * (1 / 12))
    series = 0.5 * r + r2 * (1 / 12 - r2 * (1 / 120 - r2 * (1 / 252 - r2 * (1 / 240 - r2 * tail))))
    product, slope = _rising(x)
    steps = log_x - _ordinary_log(shifted) + (product + x * slope) / (x * product)
    return series + (steps if small else 0.0)


@inlined
def trigamma_excess(x: float) -> float:
    """Return x² trigamma(x) - x."""
    r = 1.0 / (x + _SHIFT)
    r2 = r * r
    tail = 1 / 30 - r2 * (5 / 66 - r2 * (691 / 2730))
    series = 0.5 + r * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42 - r2 * tail)))
    total = 1.0 + (x * r) ** 2 * series - _SHIFT * x * r
    for step in range(1, 8):
        total += (x / (x + step)) ** 2
    return total


@inlined
def expit(x: float) -> float:
    """Return the inverse of the logit."""
    return 1.0 / (1.0 + exp(-x))


@inlined
def log_beta(a: float, b: float) -> float:
    """Return the logarithm of the beta function, accurately when a shape is huge."""
    log_total = log(a + b)
    errors = stirling_error(a, log(a)) + stirling_error(b, log(b))
    powers = (a - 0.5) * log1p(b / a) + (b - 0.5) * log1p(a / b)
    return HALF_LOG_TWO_PI - 0.5 * log_total - powers + errors - stirling_error(a + b, log_total)


@inlined
def rising_excess(x: float, log_x: float, k: float) -> float:
    """Return lgamma(x + k) - lgamma(x) - k log x, which vanishes as x grows."""
    growth = log1p(k / x)
    errors = stirling_error(x + k, log_x + growth) - stirling_error(x, log_x)
    return (x + k - 0.5) * growth - k + errors


@inlined
def rising_excess_slope(x: float, log_x: float, k: float) -> float:
    """Return its derivative by log x."""
    growth = log1p(k / x)
    return x * (growth - digamma_gap(x + k, log_x + growth) + digamma_gap(x, log_x)) - k
