"""Read what users pass as data: the container, its times, and each column's values."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_dgtm.data.time_axis import format_time
from bayes_dgtm.data.time_zones import on_local_clock
from bayes_dgtm.errors import DataError

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATE_KINDS = {"datetime64", "datetime", "date", "period"}
_ISO_DATE = re.compile(r"\d{4}-\d{2}(-\d{2}([T ].*)?)?")
_OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)?\s*(Z|[+-][\d:]+)$")
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")


def as_frame(data: Any) -> pd.DataFrame:
    """Copy any supported container into a DataFrame whose column names are strings."""
    if isinstance(data, pd.DataFrame):
        frame = data.copy()
    elif isinstance(data, pd.Series):
        frame = data.to_frame("y" if data.name is None else data.name).copy()
    elif type(data).__module__.startswith("xarray") and hasattr(data, "to_dataframe"):
        frame = _from_xarray(data)
    elif isinstance(data, Mapping):
        frame = _from_mapping(data)
    else:
        frame = _from_other_library(data)
    if len(frame) == 0:
        raise DataError("The data have no rows.")
    if frame.columns.inferred_type != "string":
        frame.columns = [str(name) for name in frame.columns]
    return frame


def _from_xarray(data: Any) -> pd.DataFrame:
    if len(data.dims) != 1:
        raise DataError(
            f"The data must have one dimension, time, but have {list(data.dims)}. "
            "Select one series with .sel() or .isel()."
        )
    if not hasattr(data, "data_vars"):
        return data.to_dataframe("y" if data.name is None else data.name).copy()
    return data.to_dataframe().copy()


def _from_mapping(data: Mapping) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(data), copy=True)
    except (ValueError, TypeError) as error:
        sizes = {name: getattr(v, "shape", None) or _length(v) for name, v in data.items()}
        raise DataError(
            f"The columns must be one-dimensional and equally long; their sizes are {sizes}."
        ) from error


def _length(values: Any) -> tuple[int, ...]:
    return (len(values),) if hasattr(values, "__len__") else ()


def _from_other_library(data: Any) -> pd.DataFrame:
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias(frame.name or "y").to_frame()
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "The data must be a pandas or polars frame or series, an xarray Dataset or "
            f"DataArray, or a dict of arrays such as {{'y': values}}; got {type(data).__name__}."
        )
    # Column by column, because to_pandas() needs pyarrow.
    columns: dict[str, Any] = {}
    for series in frame.iter_columns():
        dtype = series.dtype
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
            columns[series.name] = pd.DatetimeIndex(utc, tz="UTC").tz_convert(dtype.time_zone)
        elif isinstance(dtype, nw.Enum):
            columns[series.name] = pd.Categorical(series.to_list(), dtype.categories)
        elif dtype == nw.Categorical:
            columns[series.name] = pd.Categorical(series.to_list())
        elif dtype in (nw.Float64, nw.Float32, nw.Int64, nw.Int32, nw.Date, nw.Datetime):
            columns[series.name] = series.to_numpy()
        else:
            columns[series.name] = pd.Series(series.to_list(), dtype=object)
    return pd.DataFrame(columns, copy=True)


def unknown_column(name: str, columns: Iterable[str]) -> str:
    """Word the message for a column that is not there."""
    names = list(columns)
    by_folded = {column.casefold(): column for column in names}
    close = get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" Did you mean {by_folded[close[0]]!r}?" if close else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    garbled = " If a name is garbled, read the file with its `encoding`." * (not listed.isascii())
    return f"There is no column {name!r}.{hint} The columns are: {listed}.{garbled}"


def single_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column of this name."""
    if name not in frame.columns:
        raise DataError(unknown_column(name, frame.columns))
    column = frame[name]
    if isinstance(column, pd.DataFrame):
        raise DataError(f"{column.shape[1]} columns are named {name!r}. Rename or drop the others.")
    return column


def has_name(frame: pd.DataFrame, name: str | None) -> bool:
    """Return whether a column or a level of the index has this name."""
    return name is not None and (name in frame.columns or name in frame.index.names)


def in_time_order(frame: pd.DataFrame, times: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    """Sort rows by their times, and refuse a repeated one."""
    if not times.is_monotonic_increasing:
        order = times.argsort()
        reverse = times.is_monotonic_decreasing  # a slice keeps the index's frequency
        frame, times = frame.take(order), times[::-1] if reverse else times[order]
    if not times.is_unique:
        repeated = times[times.duplicated()][0]
        clock = isinstance(repeated, pd.Timestamp) and repeated.tz is None and 0 < repeated.hour < 4
        raise DataError(
            f"The time {format_time(repeated)} occurs more than once. A model takes one series: "
            "select one, or combine or drop the repeated rows."
            + " If the clocks went back then, give the times a zone or UTC offsets."
            * clock
        )
    return frame, times


def find_times(frame: pd.DataFrame, time: str | None) -> tuple[pd.Index | None, str | None]:
    """Return the rows' times, if they have any, and the column that held them, if one did."""
    index = frame.index
    if time is not None:
        if str(time) in frame.columns:
            return as_times(single_column(frame, str(time))), str(time)
        if time in index.names:
            return as_times(index.get_level_values(time)), None
        names = [*frame.columns, *(str(name) for name in index.names if name is not None)]
        raise DataError(f"time={time!r}: {unknown_column(time, names)}")
    if isinstance(index, pd.MultiIndex):
        raise DataError(
            f"The index has several levels, {list(index.names)}. Select one series, and name "
            "its time level or column with time=."
        )
    if _holds_dates(index) or _holds_date_text(index) or index.dtype.kind == "m":
        return as_times(index), None
    dated = [
        name
        for position, (name, dtype) in enumerate(zip(frame.columns, frame.dtypes, strict=True))
        if dtype.kind in "MO" and _holds_dates(frame.iloc[:, position])
    ]
    dated = dated or [name for name, column in frame.items() if _lists_dates_as_text(column)]
    if len(dated) == 1:
        return as_times(single_column(frame, dated[0])), dated[0]
    # Holes in a rising index are rows that were dropped; a shuffled one means nothing.
    rising = index.dtype.kind in "iuf" and index.is_monotonic_increasing and index.is_unique
    if rising or (index.dtype.kind in "iuf" and index.name is not None):
        return as_times(index), None
    return None, None


def is_untimed(times: pd.Index) -> bool:
    """Return whether what `find_times` gave merely numbers the rows from 0."""
    return times.name is None and times.equals(pd.RangeIndex(len(times)))


def _holds_dates(values: pd.Index | pd.Series) -> bool:
    return values.dtype.kind in "MO" and infer_dtype(values) in _DATE_KINDS and values.notna().any()


def _holds_date_text(values: Any) -> bool:
    first = values[0]
    return isinstance(first, str) and bool(_ISO_DATE.fullmatch(first) or _QUARTER.fullmatch(first))


def _lists_dates_as_text(column: pd.Series) -> bool:
    if column.dtype.kind != "O" or not _holds_date_text(column.array):
        return False
    return column.is_unique and not column.hasnans


def as_times(values: pd.Index | pd.Series) -> pd.Index:
    """Convert times to a DatetimeIndex, a PeriodIndex, or an index of integers or floats."""
    times = pd.Index(values)
    where = "the index" if times.name is None else repr(times.name)
    if times.hasnans:
        raise DataError(
            f"The time in {where} is missing at row {np.argmax(times.isna())} (counting from 0). "
            "Fill it in or drop the row."
        )
    if isinstance(times, pd.DatetimeIndex) and times.unit == "ns" and not times.nanosecond.any():
        return times.as_unit("us")  # nanoseconds end in 2262, which long forecasts pass
    if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex) or times.dtype == np.int64:
        return times
    if isinstance(times, pd.TimedeltaIndex):
        return as_times(times.total_seconds())
    if isinstance(times, pd.CategoricalIndex):
        return as_times(times.astype(times.categories.dtype))
    kind = infer_dtype(times)
    try:
        if kind in _NUMBER_KINDS - {"boolean"}:
            return _as_numeric_times(times)
        if kind == "period" or (kind == "string" and _QUARTER.fullmatch(times[0])):
            return pd.PeriodIndex(times, freq=None if kind == "period" else "Q")
        if kind in _DATE_KINDS or kind == "string":
            return _as_datetimes(times)
    except DataError as error:
        raise DataError(f"The times in {where} cannot be read. {error}") from None
    except (ValueError, TypeError, OverflowError) as error:
        reason = str(error).splitlines()[0].removesuffix(" You might want to try:")
        raise DataError(
            f"The times in {where} cannot be read: {reason} Write dates as 2024-12-31, or "
            "convert them with pandas.to_datetime."
        ) from error
    raise DataError(
        f"The times in {where} are of type {times.dtype}. Convert them to dates, periods or "
        "numbers."
    )


def _as_numeric_times(times: pd.Index) -> pd.Index:
    if times.dtype.kind in "iu":
        return times.astype(np.int64)
    numbers = times.to_numpy(dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError("one is infinite.")
    whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**62
    return pd.Index(numbers.astype(np.int64) if whole else numbers, name=times.name)


def _as_datetimes(times: pd.Index) -> pd.DatetimeIndex:
    if times.dtype.kind == "M":
        return pd.DatetimeIndex(times)
    try:
        return pd.to_datetime(times, format="ISO8601")
    except ValueError:
        # Offsets from UTC that change with daylight saving fit in no single fixed zone.
        if pd.to_datetime(times[:1], format="ISO8601").tz is None:
            raise
        wall_clock = times.astype(str).str.replace(_OFFSET, r"\1", regex=True)
        return on_local_clock(
            pd.to_datetime(times, format="ISO8601", utc=True),
            pd.to_datetime(wall_clock, format="ISO8601"),
        )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def column_values(column: pd.Series) -> np.ndarray:
    """Return floats with NaN for numbers and booleans, and labels with None for categories."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        kind = infer_dtype(column.dropna())
        mixed = kind in ("mixed", "mixed-integer")
        if kind in _NUMBER_KINDS or (mixed and all(map(_is_number, column.dropna()))):
            return column.to_numpy(dtype=object, na_value=np.nan).astype(float)
        scalars = mixed and column.map(pd.api.types.is_scalar).all()
        if not scalars and kind not in ("string", "categorical"):
            raise DataError(
                f"Column {column.name!r} holds {kind} values. A formula needs numbers, "
                "booleans, text or categories."
            )
        if scalars:
            column = column.map(str, na_action="ignore")
    labels = np.array(column.array.astype(object))
    labels[column.isna().to_numpy()] = None
    return labels
