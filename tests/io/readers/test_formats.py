"""Files that are not plain text, and tables that are not one series."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal

import bayes_dgtm as dg

FRAME = pd.DataFrame(
    {"flow": [3.5, np.nan, 1.234, 8.0], "temp": [-1.5, 0.0, 2.0, 4.25]},
    pd.DatetimeIndex(["2020-02-27", "2020-02-28", "2020-03-01", "2020-03-02"], name="date"),
)
WRITERS = {
    "a.csv.gz": pd.DataFrame.to_csv,
    "a.csv.xz": pd.DataFrame.to_csv,
    "a.zip": pd.DataFrame.to_csv,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.feather": lambda frame, path: frame.reset_index().to_feather(path),
    "a.dta": pd.DataFrame.to_stata,
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "a.nc": lambda frame, path: frame.to_xarray().expand_dims(lat=[60.0]).to_netcdf(path),
}


def assert_same(frame):
    assert_frame_equal(frame, FRAME, check_freq=False, check_index_type=False)


@pytest.mark.parametrize("name", WRITERS)
def test_formats_give_the_same_frame_and_damage_is_an_error(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](FRAME[::-1], path)
    assert_same(dg.read_table(path))
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(dg.DataError, match=f"Cannot read .*{name}"):
        dg.read_table(path)


def test_a_missing_package_names_the_extra(tmp_path, monkeypatch):
    FRAME.to_excel(tmp_path / "a.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(dg.DataError, match=r"bayes-dgtm\[tables\]"):
        dg.read_table(tmp_path / "a.xlsx")


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        (2 * FRAME).to_excel(book, sheet_name="raw")
        FRAME.to_excel(book, sheet_name="checked")
    with pytest.raises(dg.DataError, match=r"\['raw', 'checked'\].*--sheet"):
        dg.read_table(tmp_path / "a.xlsx")
    assert_same(dg.read_table(tmp_path / "a.xlsx", sheet="checked"))


def test_a_station_of_a_netcdf_file(tmp_path):
    stations = pd.Index(["upper", "lower"], name="station")
    xr.concat([(2 * FRAME).to_xarray(), FRAME.to_xarray()], stations).to_netcdf(tmp_path / "a.nc")
    assert_same(dg.read_table(tmp_path / "a.nc", select={"station": "lower"})[list(FRAME)])
    with pytest.raises(dg.DataError, match=r"no row has 'Lower'.*'upper', 'lower'"):
        dg.read_table(tmp_path / "a.nc", select={"station": "Lower"})
    with pytest.raises(dg.DataError, match="`separator` is only for text"):
        dg.read_table(tmp_path / "a.nc", separator=";")


def test_open_files_and_standard_input(monkeypatch):
    text = FRAME.to_csv()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for source in ("-", io.StringIO(text), io.BytesIO(text.encode("utf-16"))):
        assert_same(dg.read_table(source))


def test_time_across_the_columns():
    text = "Exports\n\nland;unit;2001Q4;2002Q1;2002Q2;2002Q3\nA;t;1,5;2;..;4\nB;t;5;6,5;7;8\n"
    frame = dg.read_table(io.StringIO(text), select={"land": "A"}, missing="..")
    assert frame.index.equals(pd.period_range("2001Q4", periods=4, freq="Q"))
    np.testing.assert_array_equal(frame["value"].to_numpy(float), [1.5, 2, np.nan, 4])
    with pytest.raises(dg.DataError, match="told apart by 'land'"):
        dg.DGTM("value ~ lag(value)", dg.read_table(io.StringIO(text)))


def test_months_across_the_columns():
    months = pd.period_range("2001-01", periods=36, freq="M")
    table = pd.DataFrame(np.arange(36).reshape(3, 12) / 2, columns=months[:12].strftime("%b"))
    text = table.assign(Year=[2001, 2002, 2003]).to_csv(index=False)
    frame = dg.read_table(io.StringIO(text), wide=True)
    assert frame.index.equals(months)
    np.testing.assert_array_equal(frame["value"], np.arange(36) / 2)


@pytest.mark.parametrize(
    "options",
    [{"names": []}, {"skip_rows": -1}, {"select": "A"}, {"missing": [None]}, {"comment": 3}],
)
def test_unusable_options(options):
    with pytest.raises(dg.ModelError, match=next(iter(options))):
        dg.read_table(io.StringIO(FRAME.to_csv()), **options)
