"""Kernel regression, local constant and local linear."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.series import MIN_VALUES, as_floats, name_of
from bayes_dgtm.spectral.windows import GIVEN
from bayes_dgtm.utils.arguments import choice, positive

_GRID_POINTS = 200
_CHUNK_SIZE = 2**18
_MAX_GROUPS = 300
# Predicting a few isolated extremes would otherwise decide the bandwidth.
_UNSCORED_TAIL = 0.025


def kernel_regression(
    x: ArrayLike,
    y: ArrayLike,
    method: str = "linear",
    bandwidth: float | None = None,
    *,
    at: ArrayLike | None = None,
) -> xr.Dataset:
    """Estimate the mean of y given x with a Gaussian kernel.

    Parameters
    ----------
    x, y : array_like
        Paired by position. Pairs with a missing value are left out.
    method : {"linear", "constant"}
        A local line, or a local constant (Nadaraya–Watson).
    bandwidth : float, optional
        The kernel's standard deviation, in the units of x. By default it minimises the
        leave-one-out squared error over the central 95% of x, taking the widest of minima that
        are nearly equal. More than 300 distinct values are binned for that search.
    at : array_like, optional
        Where to estimate; by default 200 points across the range of x. Time grows with
        rows × points, memory only with rows.

    Returns
    -------
    xarray.Dataset
        ``estimate`` and ``weight`` over ``x``, with the attributes ``bandwidth`` and
        ``bandwidth_rule``. ``weight`` counts the rows nearby, a row at the point itself as 1;
        where it is small the estimate is an extrapolation.
    """
    choice(method, "method", ("linear", "constant"))
    predictor, response = _complete_pairs(x, y)
    is_linear = method == "linear"
    if bandwidth is None:
        bandwidth = _cross_validated_bandwidth(predictor, response, is_linear)
        rule = "leave-one-out cross-validation"
    else:
        bandwidth, rule = positive(bandwidth, "bandwidth", error=DataError), GIVEN
    if at is None:
        at = np.linspace(predictor.min(), predictor.max(), _GRID_POINTS)
    points = as_floats(np.atleast_1d(at), "at")
    if points.ndim != 1 or np.isnan(points).any():
        raise DataError("at must be a list of points without missing values.")

    estimate, weight = np.empty(points.size), np.empty(points.size)
    step = max(1, _CHUNK_SIZE // predictor.size)
    for start in range(0, points.size, step):
        chunk = slice(start, start + step)
        offsets = (predictor - points[chunk, None]) / bandwidth
        weights, log_scale = _relative_kernel(offsets**2)
        estimate[chunk] = _local_fit(offsets, weights, weights * response, is_linear)
        weight[chunk] = weights.sum(axis=1) * np.exp(log_scale)
    return xr.Dataset(
        {"estimate": ("x", estimate), "weight": ("x", weight)},
        coords={"x": points},
        attrs={"method": method, "bandwidth": bandwidth, "bandwidth_rule": rule},
    )


def _complete_pairs(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    x_name, y_name = name_of(x, "x"), name_of(y, "y")
    predictor, response = as_floats(x, x_name), as_floats(y, y_name)
    both = f"{x_name!r} and {y_name!r}"
    if predictor.ndim != 1 or predictor.shape != response.shape:
        raise DataError(
            f"{both} must be single series of one length, but have the shapes "
            f"{predictor.shape} and {response.shape}."
        )
    if isinstance(x, pd.Series) and isinstance(y, pd.Series) and not x.index.equals(y.index):
        raise DataError(f"{both} have different indexes. Align them, or pass arrays.")
    complete = ~(np.isnan(predictor) | np.isnan(response))
    if complete.sum() < MIN_VALUES:
        raise DataError(f"{both} have {complete.sum()} complete pairs. {MIN_VALUES} are needed.")
    if np.ptp(predictor[complete]) == 0:
        raise DataError(f"{x_name!r} is constant. Regress on a variable that varies.")
    return predictor[complete], response[complete]


def _relative_kernel(squared_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Gaussian weights scaled to peak at 1 in each row, and the log of that scale."""
    nearest = squared_offsets.min(axis=1, keepdims=True)
    # The floor avoids slow arithmetic on subnormal numbers.
    return np.exp(np.maximum((nearest - squared_offsets) / 2, -500)), -nearest[:, 0] / 2


def _local_fit(
    offsets: np.ndarray, weights: np.ndarray, weighted_response: np.ndarray, is_linear: bool
) -> np.ndarray:
    """Return each row's weighted constant or line at offset 0."""
    total = weights.sum(axis=1)
    level = weighted_response.sum(axis=1) / total
    if not is_linear:
        return level
    centre = np.einsum("ij,ij->i", weights, offsets) / total
    centred = offsets - centre[:, None]
    leverage = weights * centred
    spread = np.einsum("ij,ij->i", leverage, centred)
    moment = np.einsum("ij,ij->i", weighted_response, centred) - level * leverage.sum(axis=1)
    # With all the weight on one value of x there is no slope to estimate.
    has_slope = spread > 1e-16 * total * centre**2
    return level - centre * np.divide(moment, spread, out=np.zeros_like(level), where=has_slope)


def _groups(x: np.ndarray) -> np.ndarray:
    """Group the rows by distinct x, or into bins that are narrow in both value and rank."""
    distinct, groups = np.unique(x, return_inverse=True)
    if distinct.size <= _MAX_GROUPS:
        return groups
    shares = np.linspace(0, 1, _MAX_GROUPS // 2)
    edges = np.union1d(np.quantile(x, shares), distinct[0] + shares * np.ptp(distinct))
    return np.unique(np.searchsorted(edges, x), return_inverse=True)[1]


def _cross_validated_bandwidth(x: np.ndarray, y: np.ndarray, is_linear: bool) -> float:
    """Minimise the leave-one-out error, from each group's count, mean and scatter."""
    groups = _groups(x)
    counts = np.bincount(groups)
    centres = np.bincount(groups, x) / counts
    y = y - y.mean()
    means = np.bincount(groups, y) / counts
    scatter = np.bincount(groups, (y - means[groups]) ** 2)

    ordered = np.sort(groups)
    tail = int(_UNSCORED_TAIL * x.size)
    scored = np.arange(ordered[tail], ordered[-1 - tail] + 1)
    own = scored[:, None] == np.arange(counts.size)
    others = counts - own
    distances = centres - centres[scored, None]
    squared_distances = np.where(others > 0, distances**2, np.inf)

    def error(log_bandwidth: float) -> float:
        bandwidth = np.exp(log_bandwidth)
        offsets = distances / bandwidth
        kernel = _relative_kernel(squared_distances / bandwidth**2)[0]
        weights = kernel * others
        residuals = means[scored] - _local_fit(offsets, weights, weights * means, is_linear)
        # A row above its group's mean, once left out, pulls the rest of the group below it.
        pull = _local_fit(offsets, weights, kernel * (own & (others > 0)), is_linear)
        return float(counts[scored] @ residuals**2 + scatter[scored] @ (1 + pull) ** 2)

    # The error often has several minima, so scan before refining.
    narrowest = np.median(np.diff(centres)) / 2
    candidates = np.linspace(np.log(narrowest), np.log(2 * np.ptp(x)), 25)
    errors = np.array([error(candidate) for candidate in candidates])
    # Of the minima that chance cannot tell apart, the widest draws the fewest false bends.
    is_minimum = np.append(True, errors[1:] < errors[:-1]) & np.append(
        errors[:-1] <= errors[1:], True
    )
    best = np.flatnonzero(is_minimum & (errors <= errors.min() * (1 + x.size**-0.5)))[-1]
    bounds = candidates[max(best - 1, 0)], candidates[min(best + 1, candidates.size - 1)]
    return float(np.exp(minimize_scalar(error, bounds=bounds, options={"xatol": 1e-3}).x))
