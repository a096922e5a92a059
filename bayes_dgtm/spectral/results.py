"""Degrees of freedom, χ² intervals and the labelled result."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtri

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.frequencies import Frequencies
from bayes_dgtm.spectral.series import PreparedSeries
from bayes_dgtm.utils.arguments import probability

_QUANTILE_NODES = 1024


def equivalent_df(
    frequencies: Frequencies, weights: np.ndarray, relative_variances: np.ndarray
) -> np.ndarray:
    """Return 2 s² / Var ŝ(ω) for the estimate with these weights on lags 0, 1, ....

    Under white noise the autocovariances are uncorrelated, so one sum covers every window, taper
    and pattern of gaps, and the doubling of the variance towards 0 and π.
    """
    return 1 / frequencies.squared_cosine_sum(weights**2 * relative_variances)


def scaled_chi_square_limits(df: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the limits of the central interval of χ²(df) / df."""
    tail = (1 - probability(level, "level")) / 2
    if df.size <= _QUANTILE_NODES:
        return chdtri(df, 1 - tail) / df, chdtri(df, tail) / df
    # Quantiles cost far more than the FFT. Interpolation keeps about six digits.
    nodes = np.geomspace(df.min(), df.max(), _QUANTILE_NODES)
    low, high = scaled_chi_square_limits(nodes, level)
    return np.interp(df, nodes, low), np.interp(df, nodes, high)


def labelled(
    series: PreparedSeries,
    variables: dict[str, tuple[tuple[str, ...], Any]],
    coords: dict[str, Any],
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Build a Dataset whose variables have the series' extra dimensions before their own."""
    source = series.source
    own_names = {*variables, *coords}
    if clashes := own_names.intersection(source.extra_dims):
        raise DataError(f"The result needs the name {min(clashes)!r}. Rename that dimension.")
    kept = {key: coord for key, coord in source.extra_coords.items() if key not in own_names}
    return xr.Dataset(
        {name: ((*source.extra_dims, *dims), data) for name, (dims, data) in variables.items()},
        coords={**kept, **coords},
        attrs={**attrs, **series.settings},
    )


def spectrum_dataset(
    series: PreparedSeries,
    frequencies: Frequencies,
    density: np.ndarray,
    df: np.ndarray,
    level: float,
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Label a spectral estimate and add its pointwise intervals."""
    low, high = scaled_chi_square_limits(df, level)
    usable = np.where(density >= 0, density, np.nan)
    frequency = frequencies.omega / (2 * np.pi)
    period = np.divide(1, frequency, out=np.full(frequency.shape, np.inf), where=frequency > 0)
    over_omega = ("omega",)
    return labelled(
        series,
        {
            "density": (over_omega, density),
            "lower": (over_omega, usable / high),
            "upper": (over_omega, usable / low),
            "df": (over_omega, np.broadcast_to(df, density.shape).copy()),
            "variance": ((), series.variance),
        },
        {
            "omega": ("omega", frequencies.omega, {"units": "radians per step"}),
            "frequency": ("omega", frequency, {"units": "cycles per step"}),
            "period": ("omega", period, {"units": "steps"}),
        },
        {**attrs, "level": level},
    )
