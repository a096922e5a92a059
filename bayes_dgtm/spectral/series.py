"""From the user's series to detrended, tapered arrays with time on the last axis."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_dgtm.data.table import Table, as_table
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils.arguments import choice, number

type Detrend = Literal["mean", "linear"]
type Gaps = Literal["raise", "modulate", "zero"]

MIN_VALUES = 4
# The advice of a model's time axis that a spectrum has no argument for.
_ROW_ORDER = re.compile(r"pass row_order=True|set `row_order` \(--row-order\)")
# Variation this small beside the values themselves is rounding error.
_RELATIVE_ROUNDING = 1e-14


@dataclass(frozen=True)
class GriddedSeries:
    """One or more series on an even time grid, with NaN in the gaps."""

    values: np.ndarray
    name: str
    extra_dims: tuple[Hashable, ...]
    extra_coords: dict[Hashable, Any]
    table: Table | None

    def describe_first(self, flagged: np.ndarray) -> str:
        """Name the first of the series that are flagged."""
        if not self.extra_dims:
            return repr(self.name)
        index = np.argwhere(np.broadcast_to(flagged, self.values.shape[:-1]))[0]
        where = ", ".join(f"{dim}={i}" for dim, i in zip(self.extra_dims, index, strict=True))
        return f"{self.name!r} (position {where})"

    def require_single(self) -> None:
        """Raise if there is more than a time dimension."""
        if self.extra_dims:
            raise DataError(f"{self.name!r} has shape {self.values.shape}. Select a single series.")

    def require_same_times(self, other: Self) -> None:
        """Raise unless the two grids coincide, as far as their labels tell."""
        same = self.values.shape[-1] == other.values.shape[-1]
        if self.table is not None and other.table is not None:
            same = same and self.table.time[[0, -1]].equals(other.table.time[[0, -1]])
        if not same:
            raise DataError(f"{self.name!r} and {other.name!r} span different times. Align them.")


@dataclass(frozen=True)
class PreparedSeries:
    """Series that are ready to be transformed.

    ``values`` are detrended, then multiplied by ``amplitude``: the taper, with zeros in the gaps.
    The amplitude is one-dimensional when all the series share their gaps.
    """

    source: GriddedSeries
    values: np.ndarray
    taper: np.ndarray
    amplitude: np.ndarray
    count: np.ndarray
    corrects_gaps: bool
    settings: dict[str, Any]

    @property
    def length(self) -> int:
        """The number of time steps, gaps included."""
        return self.values.shape[-1]

    @property
    def divisor(self) -> np.ndarray:
        """What stands in for T in the autocovariances, with a last axis of length 1."""
        return sum_of_squares(self.amplitude)[..., None]

    @property
    def variance(self) -> np.ndarray:
        """The autocovariance at lag 0."""
        return sum_of_squares(self.values) / self.divisor[..., 0]


def sum_of_squares(values: np.ndarray) -> np.ndarray:
    """Sum the squares along the last axis."""
    return np.einsum("...t,...t->...", values, values)


def name_of(values: Any, default: str) -> str:
    """Return the name of a Series or DataArray, if it has one."""
    name = getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


def as_floats(values: Any, name: str) -> np.ndarray:
    """Return an array of floats in which NaN stands for every kind of missing value."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name!r} must hold real numbers: {error}.") from error
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if array.ndim == 0 or array.size == 0:
        raise DataError(f"{name!r} must be a series of values, but has shape {array.shape}.")
    if np.isinf(array).any():
        position = ", ".join(map(str, np.argwhere(np.isinf(array))[0]))
        raise DataError(f"{name!r} is infinite at position {position}. Correct it or make it NaN.")
    return array


def on_grid(x: Any, dim: Hashable | None = None, default_name: str = "x") -> GriddedSeries:
    """Move time to the last axis, and put NaN where the labels skip a step."""
    if isinstance(x, pd.DataFrame) and x.shape[1] == 1:
        x = x.iloc[:, 0]
    name = name_of(x, default_name)
    values = as_floats(x, name)
    labels, coords = None, {}
    dims: tuple[Hashable, ...] = tuple(f"dim_{axis}" for axis in range(values.ndim - 1))
    if isinstance(x, xr.DataArray):
        if dim is None:
            dim = "time" if "time" in x.dims else x.dims[-1]
        if dim not in x.dims:
            raise DataError(f"{name!r} has no dimension {dim!r}. Choose dim from {x.dims}.")
        values = np.moveaxis(values, x.get_axis_num(dim), -1)
        dims = tuple(other for other in x.dims if other != dim)
        coords = {key: coord for key, coord in x.coords.items() if dim not in coord.dims}
        labels = x.indexes.get(dim)
    elif dim is not None:
        raise DataError("dim applies only to a DataArray. An array's last axis is time.")
    elif isinstance(x, pd.DataFrame):
        values, labels = values.T, x.index
        dims, coords = ("column",), {"column": x.columns.to_numpy()}
    elif isinstance(x, pd.Series):
        labels = x.index

    if labels is None:
        return GriddedSeries(values, name, dims, coords, None)
    try:
        table = as_table(pd.DataFrame({"source": np.arange(len(labels))}, labels), missing=[])
        # The index alone, as the sources' numbers would seem to confirm any order.
        as_table(pd.DataFrame(index=labels)).require_order()
    except DataError as error:
        raise DataError(
            f"{name!r}: {_ROW_ORDER.sub('pass the values without their index', str(error))}"
        ) from None
    sources = table.values("source")
    if not np.array_equal(sources, np.arange(len(labels))):
        values = np.where(table.present, values[..., np.nan_to_num(sources).astype(int)], np.nan)
    return GriddedSeries(values, name, dims, coords, table)


def prepare(
    x: Any, dim: Hashable | None, detrend: Detrend, taper: float, gaps: Gaps
) -> PreparedSeries:
    """Check, detrend and taper the series."""
    choice(detrend, "detrend", ("mean", "linear"))
    choice(gaps, "gaps", ("raise", "modulate", "zero"))
    taper = number(taper, "taper", 0, 0.5)
    source = on_grid(x, dim)
    observed = _observed_steps(source, gaps)
    has_gaps = not observed.all()
    count = np.count_nonzero(observed, axis=-1)
    if np.any(count < MIN_VALUES):
        raise DataError(
            f"{source.describe_first(count < MIN_VALUES)} has too few values. "
            f"At least {MIN_VALUES} are needed, along the last axis of an array."
        )

    filled = np.where(observed, source.values, 0.0) if has_gaps else source.values
    values = _centred(filled, observed)
    if detrend == "linear":
        time = _centred(np.arange(values.shape[-1]) * observed, observed)
        values -= ((values * time).sum(axis=-1) / sum_of_squares(time))[..., None] * time
    constant = sum_of_squares(values) <= _RELATIVE_ROUNDING**2 * sum_of_squares(filled)
    if constant.any():
        shape = "constant" if detrend == "mean" else "a straight line"
        raise DataError(
            f"{source.describe_first(constant)} is {shape}, so it has no spectrum. "
            "Pass a series that varies."
        )

    bell = _split_cosine_bell(values.shape[-1], taper)
    values *= bell
    return PreparedSeries(
        source=source,
        values=values,
        taper=bell,
        amplitude=bell * observed if has_gaps else bell,
        count=np.asarray(count),
        corrects_gaps=has_gaps and gaps == "modulate",
        settings={"series": source.name, "detrend": detrend, "taper": taper, "gaps": gaps},
    )


def _observed_steps(source: GriddedSeries, gaps: Gaps) -> np.ndarray:
    """Return the mask of observed steps: a single row if it is the same for every series."""
    observed = ~np.isnan(source.values)
    rows = observed.reshape(-1, observed.shape[-1])
    complete = rows.all(axis=0)
    if gaps == "raise" and not complete.all():
        first = int(complete.argmin())
        where = f"position {first}" if source.table is None else source.table.label(first)
        raise DataError(
            f"{source.name!r} lacks {np.count_nonzero(~complete)} of its {complete.size} steps, "
            f"the first at {where}. Pass gaps='modulate' (--gaps modulate) to estimate from the "
            "observed pairs, or use a stretch without gaps."
        )
    return complete if (rows == complete).all() else observed


def _centred(zero_filled: np.ndarray, observed: np.ndarray) -> np.ndarray:
    count = np.count_nonzero(observed, axis=-1, keepdims=True)
    centred = zero_filled - zero_filled.sum(axis=-1, keepdims=True) / count
    centred *= observed
    # A long sum along a strided axis leaves enough rounding to hide a constant series.
    centred -= centred.sum(axis=-1, keepdims=True) / count
    centred *= observed
    return centred


def _split_cosine_bell(length: int, fraction: float) -> np.ndarray:
    bell = np.ones(length)
    width = int(length * fraction)
    if width:
        rise = np.sin(np.pi * (np.arange(width) + 0.5) / (2 * width)) ** 2
        bell[:width], bell[-width:] = rise, rise[::-1]
    return bell
