"""The part of the Tweedie density that has no closed form, and tables of it."""

import math
from functools import cache, lru_cache

import numpy as np

from bayes_dgtm.families.special import HALF_LOG_TWO_PI, digamma_gap, exp, log, stirling_error
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import inlined, kernel

_DEGREE = 8
_NODES = 0.5 * np.polynomial.chebyshev.chebpts1(_DEGREE + 1)
_HEADER = 4  # the table begins with the power, its first and last log peak, and a piece's width
_SADDLEPOINT = 1e5  # from this y^(2 - power) / φ on, the expansion is good to 1e-10
# The table of all powers has strips of this width in the summands' log shape, centred on zero.
_STRIP, _STRIPS = 0.6, 13


@kernel
def _series(log_peaks: Array, shape: float) -> Array:
    """Return log(y × density) at μ = y, summed over the number of gamma summands.

    The terms form a bell around the peak; where it is wide, every few terms give the same sum.
    """
    out, log_shape = np.empty(len(log_peaks)), log(shape)
    for k, log_peak in enumerate(log_peaks):
        peak = exp(log_peak)
        width = math.sqrt(peak / (1.0 + shape))
        stride, first = max(1.0, np.floor(width / 1.4)), max(1.0, np.floor(peak - 8.0 * width))
        nearest = max(1.0, np.round(peak))
        least, total = nearest * (log(nearest) - log_peak - 1.0) + peak, 0.0
        for step in range(
            int((peak + 8.0 * width + 16.0 / (1.0 + shape) + 1.0 - first) / stride) + 1
        ):
            j = first + step * stride
            log_j = log(j)
            misfit = j * (log_j - log_peak - 1.0) + peak - least
            errors = stirling_error(j, log_j) + stirling_error(j * shape, log_j + log_shape)
            total += exp(-(1.0 + shape) * misfit - errors)
        out[k] = (
            log(total * stride) - (1.0 + shape) * least + 0.5 * log_shape - 2.0 * HALF_LOG_TWO_PI
        )
    return out


def _polynomials(shape: float, first: float, width: float, pieces: int) -> Array:
    """Return the coefficients by (piece, falling power)."""
    values = _series((first + width * (np.arange(pieces + 1)[:, None] + _NODES)).ravel(), shape)
    return np.linalg.solve(np.vander(_NODES), values.reshape(-1, _DEGREE + 1).T).T


@lru_cache(16)
def tabulate(power: float) -> Array:
    """Return `_series` as piecewise polynomials, which are a hundred times faster than the sum."""
    shape = (2 - power) / (power - 1)
    first, width = -40 / (1 + shape), 0.5 / (1 + shape)
    pieces = math.ceil((math.log(_SADDLEPOINT / (2 - power)) - first) / width)
    coefficients = _polynomials(shape, first, width, pieces)
    return np.concatenate([[power, first, first + width * pieces, width], coefficients.ravel()])


@inlined
def normaliser(table: Array, log_y: float, zeta: float) -> tuple[float, float]:
    """Return log(y × density) at μ = y, and its derivative by log φ."""
    power, first, last, width = table[0], table[1], table[2], table[3]
    log_ratio = (2.0 - power) * log_y - zeta
    ratio, log_peak = exp(log_ratio), log_ratio - log(2.0 - power)
    tabulated = log_peak < last
    place = (log_peak - first if tabulated and log_peak > first else 0.0) * (1.0 / width)
    piece = int(place + 0.5)
    value = slope = 0.0
    for k in range(_DEGREE + 1):
        slope = slope * (place - piece) + value
        value = value * (place - piece) + table[np.uint64(_HEADER + piece * (_DEGREE + 1) + k)]
    slope *= -1.0 / width
    if log_peak < first:  # one summand is all that counts
        peak, steepness = ratio * (1.0 / (2.0 - power)), 1.0 / (power - 1.0)
        value += (log_peak - first - peak + exp(first)) * steepness
        slope = (peak - 1.0) * steepness
    if not tabulated:
        correction = power * (power - 3.0) / 24.0 / ratio
        value, slope = 0.5 * log_ratio - HALF_LOG_TWO_PI + correction, correction - 0.5
    return value, slope


@cache
def tabulate_all_powers() -> Array:
    """Return `_series` as polynomials in the log peak and the log shape, for powers 1.02 to 1.98.

    Each strip's header holds where its coefficients begin, and then the same as `tabulate`'s.
    """
    headers, parts, start = [], [], _HEADER * _STRIPS
    for strip in np.arange(_STRIPS) - _STRIPS // 2:
        shapes = np.exp(_STRIP * (strip + _NODES))
        first, width = -40 / (1 + shapes[0]), 0.5 / (1 + shapes[_DEGREE // 2])
        pieces = math.ceil((math.log(_SADDLEPOINT * (1 + 1 / shapes[0])) - first) / width)
        along = np.array([_polynomials(shape, first, width, pieces) for shape in shapes])
        parts.append(np.einsum("cs,spk->pck", np.linalg.inv(np.vander(_NODES)), along).ravel())
        headers += [start, first, first + width * pieces, width]
        start += len(parts[-1])
    return np.concatenate([headers, *parts])


@inlined
def normaliser_at(table: Array, power: float, log_y: float, zeta: float) -> tuple:
    """Return what `normaliser` does for any power, and the derivative by that."""
    above, below = 1.0 / (2.0 - power), 1.0 / (power - 1.0)
    shape, log_ratio = below - 1.0, (2.0 - power) * log_y - zeta
    log_shape, log_peak = log(shape), log_ratio + log(above)
    across = log_shape * (1.0 / _STRIP) + _STRIPS // 2
    strip = int(min(across, _STRIPS - 1.0) + 0.5) if across > 0.0 else 0
    header = _HEADER * strip
    first, last, width = table[header + 1], table[header + 2], table[header + 3]
    if not log_peak < last:
        inverse = exp(-log_ratio) / 24.0
        correction = power * (power - 3.0) * inverse
        by_power = (correction - 0.5) * log_y + (2.0 * power - 3.0) * inverse
        return 0.5 * log_ratio - HALF_LOG_TWO_PI + correction, correction - 0.5, by_power
    if log_peak < first:  # one summand is all that counts
        peak = exp(log_peak)
        misfit = peak - log_peak - 1.0
        errors = stirling_error(1.0, 0.0) + stirling_error(shape, log_shape)
        value = 0.5 * log_shape - 2.0 * HALF_LOG_TWO_PI - below * misfit - errors
        by_peak, by_shape = below * (1.0 - peak), shape * (digamma_gap(shape, log_shape) - misfit)
    else:
        place = (log_peak - first) / width
        piece = int(place + 0.5)
        start = int(table[header]) + piece * (_DEGREE + 1) ** 2
        value = by_peak = by_shape = 0.0
        for row in range(_DEGREE + 1):
            inner = slope = 0.0
            for k in range(_DEGREE + 1):
                slope = slope * (place - piece) + inner
                inner = inner * (place - piece) + table[np.uint64(start + row * (_DEGREE + 1) + k)]
            by_shape = by_shape * (across - strip) + value
            value = value * (across - strip) + inner
            by_peak = by_peak * (across - strip) + slope
        by_peak, by_shape = by_peak / width, by_shape / _STRIP
    return value, -by_peak, by_peak * (above - log_y) - by_shape * (above + below)
