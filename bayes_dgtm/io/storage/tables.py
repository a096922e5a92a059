"""A table as a NetCDF group. Columns are numbered, as NetCDF restricts the names of variables."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Reading, Table
from bayes_dgtm.data.time_axis import AXES
from bayes_dgtm.io.storage.values import from_json, to_json

if TYPE_CHECKING:
    import xarray as xr

_AXIS_NAMES = {kind: name for name, kind in AXES.items()}


def table_to_dataset(table: Table) -> "xr.Dataset":
    """Return the times, the rule that continues them, and the columns as formulas read them."""
    import xarray as xr

    stored = {"time": _store_times(table.time)}
    stored |= {f"column_{k}": _store_column(table, name) for k, name in enumerate(table.columns)}
    variables = {
        name: ("row", values, {"meaning": to_json(meaning)})
        for name, (values, meaning) in stored.items()
    }
    axis = table.axis and {"kind": _AXIS_NAMES[type(table.axis)], **vars(table.axis)}
    return xr.Dataset(
        {**variables, "present": ("row", table.present)},
        attrs={
            "axis": to_json(axis),
            "reading": to_json(vars(table.reading)),
            "columns": len(table.columns),
        },
    )


def table_from_dataset(dataset: "xr.Dataset") -> Table:
    """Invert `table_to_dataset`."""

    def stored(name: str) -> tuple[np.ndarray, dict[str, Any]]:
        return dataset[name].to_numpy(), from_json(dataset[name].attrs["meaning"])

    columns = [stored(f"column_{k}") for k in range(dataset.attrs["columns"])]
    frame = pd.DataFrame({meaning["name"]: _column(values, meaning) for values, meaning in columns})
    frame.index = _times(*stored("time"))
    fields = from_json(dataset.attrs["axis"])
    axis = fields and AXES[fields.pop("kind")](**fields)
    reading = Reading(**from_json(dataset.attrs["reading"]))
    return Table(frame, dataset["present"].to_numpy(), axis, reading)


def _store_times(times: pd.Index) -> tuple[np.ndarray, dict[str, Any]]:
    meaning: dict[str, Any]
    if isinstance(times, pd.PeriodIndex):
        values, meaning = times.asi8, {"kind": "periods", "freq": times.freqstr}
    elif isinstance(times, pd.DatetimeIndex):
        values = times.asi8
        meaning = {"kind": "datetimes", "unit": times.unit, "zone": times.tz, "freq": times.freq}
    elif times.dtype.kind in "if":
        values, meaning = times.to_numpy(), {"kind": "numbers"}
    else:
        values, meaning = np.arange(len(times)), {"kind": "labels", "labels": times.tolist()}
    return values, meaning | {"name": times.name}


def _times(values: np.ndarray, meaning: dict[str, Any]) -> pd.Index:
    match meaning["kind"]:
        case "periods":
            times = pd.PeriodIndex.from_ordinals(values, freq=meaning["freq"])
        case "datetimes":
            utc = pd.DatetimeIndex(values.view(f"M8[{meaning['unit']}]"), tz="UTC")
            times = pd.DatetimeIndex(utc.tz_convert(meaning["zone"]), freq=meaning["freq"])
        case "numbers":
            times = pd.Index(values)
        case _:
            times = pd.Index(meaning["labels"], dtype=object)
    return times.rename(meaning["name"])


def _store_column(table: Table, name: str) -> tuple[np.ndarray, dict[str, Any]]:
    values, column = table.values(name), table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, levels = column.cat.codes.to_numpy(), column.cat.categories
        meaning = {"kind": "categories", "ordered": column.cat.ordered}
    elif values.dtype == object:
        (codes, levels), meaning = pd.factorize(values), {"kind": "text"}
    else:
        return values, {"kind": "numbers", "name": name}
    return codes.astype(np.int32), meaning | {"name": name, "levels": levels.tolist()}


def _column(values: np.ndarray, meaning: dict[str, Any]) -> Any:
    if meaning["kind"] == "numbers":
        return values
    levels = pd.Index(meaning["levels"], tupleize_cols=False)
    labels = pd.Categorical.from_codes(values, levels, ordered=meaning.get("ordered", False))
    return labels if meaning["kind"] == "categories" else labels.astype(object)
