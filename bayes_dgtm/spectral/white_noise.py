"""Checks of a series against white noise."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.covariance import power
from bayes_dgtm.spectral.frequencies import Frequencies
from bayes_dgtm.spectral.results import scaled_chi_square_limits
from bayes_dgtm.spectral.series import Gaps, prepare
from bayes_dgtm.utils.arguments import probability, whole

_CHUNK_SIZE = 2**20
# Counts and other tied values give equal statistics that rounding would otherwise order.
_TIE = 1e-12


@dataclass(frozen=True, eq=False)
class WhiteNoiseTest:
    """The result of `white_noise_test`.

    Attributes
    ----------
    statistic : float
        The largest distance between ``cumulative`` and ``expected``.
    p_value : float
        The share of arrangements, the observed one included, that lie at least as far.
    critical_value : float
        The distance beyond which ``p_value`` is at most 1 - ``level``.
    level : float
        The probability that white noise stays within ``critical_value`` at every frequency.
    series : str
        The name of the series.
    frequency, cumulative, expected : numpy.ndarray
        The Fourier frequencies in cycles per step, and the share of the variance up to each, in
        the series and in white noise.
    """

    statistic: float
    p_value: float
    critical_value: float
    level: float
    series: str
    frequency: np.ndarray = field(repr=False)
    cumulative: np.ndarray = field(repr=False)
    expected: np.ndarray = field(repr=False)


def white_noise_test(
    x: Any,
    *,
    gaps: Gaps = "raise",
    level: float = 0.95,
    permutations: int = 999,
    random_seed: int | np.random.Generator | None = 0,
    dim: Hashable | None = None,
) -> WhiteNoiseTest:
    """Test whether the cumulative periodogram is the straight line of white noise.

    The null distribution comes from shuffling the observed values among the observed times. The
    test therefore holds its size for independent values of any one distribution, with any gaps.

    Parameters
    ----------
    x : array_like, Series or DataArray
        A single series.
    gaps : {"raise", "modulate", "zero"}
        Either of the last two allows gaps. They give the same test, because white noise needs no
        correction and the shuffles keep the gaps in place.
    level : float
        The probability of the simultaneous band.
    permutations : int
        The number of shuffles, each one FFT. The smallest p-value is 1 / (permutations + 1).
    random_seed : int, numpy.random.Generator or None
        Fixed by default, so that the same series gives the same result.
    dim : str, optional
        A DataArray's time dimension.

    Returns
    -------
    WhiteNoiseTest
    """
    size = 1 - probability(level, "level")
    permutations = whole(permutations, "permutations", int(np.ceil(1 / size - 1e-9)) - 1)
    series = prepare(x, dim, "mean", 0.0, gaps)
    series.source.require_single()
    frequencies = Frequencies(series.length)
    # The ordinate at π has no mirror image, so it counts half.
    shares = np.where(2 * np.arange(1, frequencies.omega.size + 1) == series.length, 0.5, 1.0)
    expected = _cumulative_share(shares)

    def cumulative_periodogram(values: np.ndarray) -> np.ndarray:
        return _cumulative_share(power(frequencies.fourier_sum(values)) * shares)

    def distance(cumulative: np.ndarray) -> np.ndarray:
        return np.abs(cumulative - expected).max(axis=-1)

    rng = np.random.default_rng(random_seed)
    observed = series.amplitude > 0
    chunk = max(1, _CHUNK_SIZE // series.length)
    null = np.empty(permutations)
    for start in range(0, permutations, chunk):
        shuffled = np.tile(series.values, (min(chunk, permutations - start), 1))
        shuffled[:, observed] = rng.permuted(shuffled[:, observed], axis=-1)
        null[start : start + chunk] = distance(cumulative_periodogram(shuffled))

    cumulative = cumulative_periodogram(series.values)
    statistic = float(distance(cumulative))
    return WhiteNoiseTest(
        statistic=statistic,
        p_value=float(1 + np.count_nonzero(null >= statistic - _TIE)) / (1 + permutations),
        critical_value=float(np.sort(null)[-int(size * (1 + permutations) + 1e-9)]) + _TIE,
        level=level,
        series=series.source.name,
        frequency=frequencies.omega / (2 * np.pi),
        cumulative=cumulative,
        expected=expected,
    )


def white_noise_band(spectrum: xr.Dataset, level: float | None = None) -> xr.Dataset:
    """Return where the same estimate would lie for white noise of the same variance.

    The band is a pointwise χ² approximation that allows for the bandwidth, taper and gaps. About
    1 - ``level`` of the frequencies fall outside it by chance; `white_noise_test` judges them all.

    Parameters
    ----------
    spectrum : xarray.Dataset
        The result of one of the spectral estimators.
    level : float, optional
        The probability within the band; by default the spectrum's own.

    Returns
    -------
    xarray.Dataset
        The flat ``density``, ``lower`` and ``upper``, on the spectrum's coordinates.
    """
    check_spectrum(spectrum)
    level = spectrum.attrs.get("level", 0.95) if level is None else level
    low, high = scaled_chi_square_limits(spectrum["df"].to_numpy(), level)
    flat = xr.ones_like(spectrum["df"]) * spectrum["variance"] / (2 * np.pi)
    band = {"density": flat, "lower": flat * low, "upper": flat * high}
    return xr.Dataset(band, attrs={"level": level})


def check_spectrum(spectrum: Any) -> None:
    """Raise unless this is the result of a spectral estimator."""
    if not isinstance(spectrum, xr.Dataset) or not {"density", "df", "variance"} <= set(spectrum):
        raise DataError(
            "spectrum must be the Dataset from periodogram, smoothed_periodogram, lag_window "
            "or ar_spectrum."
        )


def _cumulative_share(parts: np.ndarray) -> np.ndarray:
    totals = np.cumsum(parts, axis=-1)
    return totals / totals[..., -1:]
