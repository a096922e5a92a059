"""Open a file: as the bytes of a text table, or as a frame if its format has one."""

import math
import os
import sys
from pathlib import Path
from typing import IO, Any

import pandas as pd
from pandas.io.common import get_handle

from bayes_dgtm.data.time_axis import MAX_ROWS
from bayes_dgtm.errors import DataError

type Source = str | os.PathLike | IO

MAX_BYTES = 2 * 10**9
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls")


def _read_netcdf(path: Path) -> pd.DataFrame:
    import xarray as xr

    with xr.open_dataset(path) as dataset:
        # The bounds of each time have a dimension of their own, which would repeat every row.
        bounds = [x.attrs["bounds"] for x in dataset.coords.values() if "bounds" in x.attrs]
        dataset = dataset.drop_vars(bounds, errors="ignore").squeeze(drop=True)
        if (cells := math.prod(dataset.sizes.values())) > MAX_ROWS:
            raise DataError(
                f"Its dimensions, {dict(dataset.sizes)}, give {cells:,} rows; the limit is "
                f"{MAX_ROWS:,}. Select one series with xarray, and pass that as the data."
            )
        return dataset.to_dataframe()


_FRAMES: dict[str, Any] = {
    ".parquet": pd.read_parquet,
    ".feather": pd.read_feather,
    ".dta": pd.read_stata,
    ".nc": _read_netcdf,
}


def is_spreadsheet(source: Source) -> bool:
    """Tell whether a file's name is that of a spreadsheet."""
    return _suffix(source) in _SPREADSHEETS


def _suffix(source: Source) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def open_table(source: Source, sheet: str | int | None) -> bytes | pd.DataFrame:
    """Return a format's own frame, or else the text, which a spreadsheet is turned into."""
    if sheet is not None and not is_spreadsheet(source):
        raise DataError("`sheet` is only for spreadsheets.")
    try:
        if not isinstance(source, str | os.PathLike) or source == "-":
            stream = sys.stdin.buffer if isinstance(source, str | os.PathLike) else source
            data = stream.read(MAX_BYTES + 1)
        elif is_spreadsheet(source):
            data = _sheet(_local(source), sheet).to_csv(header=False, index=False)
        elif _suffix(source) in _FRAMES:
            frame = _FRAMES[_suffix(source)](_local(source))
            named = None not in frame.index.names
            return frame.reset_index(drop=not named and frame.index.dtype.kind == "i")
        else:
            with get_handle(_local(source), "rb", compression="infer", is_text=False) as opened:
                data = opened.handle.read(MAX_BYTES + 1)
    except DataError:
        raise
    except ImportError as error:
        raise DataError(
            f"Its format needs another package ({error}). Install the extra: "
            "pip install 'bayes-dgtm[tables]'."
        ) from None
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise DataError(f"{getattr(error, 'strerror', None) or error}".rstrip(".") + ".") from None
    if len(data) > MAX_BYTES:
        raise DataError(f"It holds more than the limit of {MAX_BYTES:,} bytes.")
    return data.encode() if isinstance(data, str) else data


def _local(source: str | os.PathLike) -> Path:
    """Return an absolute path, which pandas cannot take for a URL."""
    return Path(os.path.expanduser(source)).absolute()


def _sheet(path: Path, sheet: str | int | None) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:
        names = book.sheet_names
        if (sheet is None and len(names) > 1) or (sheet is not None and str(sheet) not in names):
            raise DataError(f"It has the sheets {names}. Choose one with `sheet` (--sheet).")
        return pd.read_excel(
            book, str(sheet or names[0]), header=None, dtype=object, na_filter=False
        )
