"""Read what users pass as data: the container, and each column's values."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_dgtm.errors import DataError

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
#: The name of the index of a frame whose rows are still numbered by their lines in a file.
LINE = "line in the file"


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
        raise DataError(
            f"{column.shape[1]} columns are named {name!r}. Rename or drop the others; for a file, "
            "give `names` (--names)."
        )
    return column


def column_or_level(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the one column of this name, or else that level of the index."""
    if name in frame.columns:
        return single_column(frame, name)
    return pd.Series(frame.index.get_level_values(name), name=name)


def has_name(frame: pd.DataFrame, name: str | None) -> bool:
    """Return whether a column or a level of the index has this name."""
    return name is not None and (name in frame.columns or name in frame.index.names)


def place(rows: pd.Series | pd.DataFrame, position: int) -> str:
    """Name a row in a message: by its line if it came from a file, else by its position."""
    if rows.index.name == LINE:
        return f"line {rows.index[position]}"
    return f"row {position} (counting from 0)"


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
