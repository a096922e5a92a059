import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bayes_dgtm.data.table import as_table
from bayes_dgtm.errors import DataError

DAYS = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-04", "2020-01-05"])
Y = np.array([1.0, 2.0, 4.0, 5.0])
LAID_OUT = [1, 2, np.nan, 4, 5]

AXES = {
    "quarter hours": pd.date_range("2020-01-01", periods=30, freq="15min"),
    "days": pd.date_range("2020-02-20 09:00", periods=30),
    "weeks": pd.date_range("2020-01-01", periods=30, freq="W"),
    "four weeks": pd.date_range("2021-01-29", periods=30, freq="28D"),
    "month starts": pd.date_range("2020-01-01", periods=30, freq="MS"),
    "month ends": pd.date_range("2020-02-01", periods=30, freq="ME"),
    "mid-months": pd.date_range("2020-01-01", periods=30, freq="MS") + pd.Timedelta(days=14),
    "quarters": pd.date_range("2020-01-01", periods=30, freq="QE"),
    "years": pd.date_range("1600-01-01", periods=30, freq="YS"),
    "days into summer time": pd.date_range("2020-03-20", periods=30, tz="Europe/Paris"),
    "days that end in winter time": pd.date_range("2020-03-03", periods=30, tz="Europe/Paris"),
    "hours out of summer time": pd.date_range("2020-10-24 12:00", periods=30, freq="h", tz="CET"),
    "UTC days on a local clock": pd.date_range("2020-03-20", periods=30, tz="UTC").tz_convert(
        "CET"
    ),
    "local months": pd.date_range("2020-01-01", periods=30, freq="MS", tz="America/New_York"),
    "periods": pd.period_range("2020Q1", periods=30, freq="Q"),
    "decades": pd.Index(range(1790, 2090, 10)),
    "half days": pd.Index(np.arange(30) / 2),
    "tenths": pd.Index(np.arange(30) / 10),
}


@pytest.mark.parametrize("axis", AXES.values(), ids=AXES)
def test_the_step_is_inferred_despite_gaps_and_disorder(axis):
    kept = np.random.default_rng(0).permutation(np.delete(np.arange(25), [1, 7, 8, 9, 15]))
    table = as_table({"t": axis[kept], "y": kept}, time="t")
    assert table.time.tolist() == axis[:25].tolist()
    assert table.future(5).tolist() == axis[25:].tolist()
    assert_array_equal(np.flatnonzero(table.present), np.sort(kept))
    assert_array_equal(table.values("y"), np.where(table.present, np.arange(25), np.nan))
    longer = table.append({"t": axis[[29, 26]], "y": [29, 26]})
    assert longer.time.tolist() == axis.tolist()
    assert_array_equal(longer.values("y")[24:], [24, np.nan, 26, np.nan, np.nan, 29])
    assert table.head(9).future(2).tolist() == axis[9:11].tolist()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(list(AXES)), st.sets(st.integers(1, 28), max_size=7))
def test_no_gap_is_ever_closed(name, dropped):
    axis = AXES[name]
    table = as_table(pd.Series(1.0, axis.delete(list(dropped)).rename("t")))
    assert set(np.flatnonzero(~table.present)) == dropped


@pytest.mark.parametrize(
    ("data", "time"),
    [
        (pd.Series(Y, DAYS), None),
        (pd.Series(Y, DAYS.date), None),
        (pd.Series(Y, DAYS.strftime("%Y-%m-%d")), None),
        (pd.DataFrame({"y": Y, "day": DAYS}, index=[3, 9, 2, 2]), None),
        (pd.DataFrame({"y": pd.array(Y, "Int64"), "day": DAYS.astype(str)}), "day"),
        (pd.DataFrame({"y": Y, "day": DAYS, "site": "a"}).set_index(["site", "day"]), "day"),
        (pl.DataFrame({"y": Y, "day": DAYS.date.tolist()}), None),
        (pl.LazyFrame({"y": Y, "day": DAYS.to_numpy()}), None),
        (xr.Dataset({"y": ("time", Y)}, {"time": DAYS}), None),
        (xr.DataArray(Y, {"time": DAYS}), "time"),
        ({"y": Y.tolist(), "day": DAYS, "issued": DAYS[::-1]}, "day"),
    ],
)
def test_containers(data, time):
    table = as_table(data, time)
    assert_array_equal(table.values("y"), LAID_OUT)
    assert table.label(2) == "2020-01-03"
    assert table.label(6) == "2020-01-07"
    assert as_table(table) is table


def test_arrow_columns():
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"y": Y, "day": DAYS, "g": list("abab"), "on": Y > 2})
    table = as_table(frame.convert_dtypes(dtype_backend="pyarrow"))
    assert_array_equal(table.values("y"), LAID_OUT)
    assert_array_equal(table.values("on"), [0, 0, np.nan, 1, 1])
    assert table.values("g").tolist() == ["a", "b", None, "a", "b"]


def test_polars_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import datetime, polars as pl
from bayes_dgtm.data.table import as_table
days = pl.Series([datetime.datetime(2020, 3, d) for d in (28, 29, 30)]).dt.replace_time_zone("CET")
g = pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a"]))
table = as_table(pl.DataFrame({"t": days, "g": g, "on": [True, None, False], "l": [[1], [], [2]]}))
print(table.label(3), table.values("g").tolist(), table.values("on").tolist())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.strip() == "2020-03-31 ['b', None, 'a'] [1.0, nan, 0.0]", output.stderr


def test_integer_indexes():
    assert_array_equal(as_table(pd.Series(LAID_OUT).dropna()).values("y"), LAID_OUT)
    years = pd.Series(Y, pd.Index([1991, 1992, 1994, 1995], name="year"))
    assert_array_equal(as_table(years[::-1]).values("y"), LAID_OUT)
    assert as_table(years).label(2) == "1993"
    stacked = as_table(pd.concat([pd.Series(Y), pd.Series(Y)]))
    assert_array_equal(stacked.values("y"), [*Y, *Y])
    assert stacked.label(5) == "row 5"
    with pytest.raises(DataError, match=r"stacked from several series.*reset_index"):
        stacked.require_order()


def test_rounded_decimal_years_and_wandering_month_ends():
    months = np.delete(np.arange(60), 20)
    decimal = as_table({"t": (1970 + months / 12).round(2), "y": months}, "t")
    business = pd.date_range("2020-01-01", periods=60, freq="BME")[months]
    for table in (decimal, as_table(pd.Series(months, business))):
        assert_array_equal(np.flatnonzero(table.present), months)


def test_business_days_and_row_order():
    days = pd.bdate_range("2021-01-04", periods=10)
    table = as_table(pd.Series(np.arange(10), days))
    assert len(table) == 10
    assert table.label(10) == "2021-01-18"
    assert len(table.append(pd.Series([1], pd.to_datetime(["2021-01-19"])))) == 12
    trading = pd.Series(np.arange(9), days.delete(2))
    assert len(as_table(trading)) == 12
    table = as_table(trading[::-1], row_order=True)
    assert table.row_order
    assert table.time.equals(trading.index)
    assert table.future(1)[0] > trading.index[-1]
    longer = table.append(pd.Series([9], pd.to_datetime(["2021-01-19"])))
    assert_array_equal(longer.values("y"), np.arange(10))


@pytest.mark.parametrize(
    ("data", "time", "message"),
    [
        (pd.Series(Y, DAYS[[0, 1, 1, 2]]), None, "2020-01-02 occurs twice"),
        ({"t": [DAYS[0], pd.NaT], "y": [1, 2]}, None, "missing at row 1"),
        ({"t": [0, 1, 2.3, 3.9], "y": Y}, "t", "row_order=True"),
        ({"t": [*AXES["days"], pd.Timestamp("2020-02-25 21:00")]}, "t", "2020-02-25 21:00"),
        ({"t": [1, 2, 3, 10**12], "y": Y}, "t", "limit is 5,000,000"),
        ({"t": ["01/02/2020", "02/02/2020"]}, "t", "the day or the month first"),
        ({"t": [1, np.inf]}, "t", "finite number"),
        ({"t": [datetime.time(1), datetime.time(2)]}, "t", "Convert them"),
        ({"Date": DAYS}, "date", "Did you mean 'Date'"),
        ({"y": Y, "x": [1]}, None, "equally long"),
        ({"y": []}, None, "no rows"),
        (xr.DataArray(np.ones((2, 2))), None, "one dimension"),
        ("data.csv", None, "got str"),
    ],
)
def test_bad_input(data, time, message):
    with pytest.raises(DataError, match=message):
        as_table(data, time)


def test_a_table_is_a_copy_and_cannot_be_changed():
    values = Y.copy()
    table = as_table(pd.DataFrame({"y": values}, copy=False))
    values[0] = 9
    frame = table.frame
    frame.iloc[1, 0] = 9
    assert table.with_column("y", Y * 2).values("y")[0] == 2
    assert table.with_column("x", Y).select(["x"]).columns == ("x",)
    assert_array_equal(table.values("y"), Y)
    assert_array_equal(pickle.loads(pickle.dumps(table)).values("y"), Y)
    with pytest.raises(ValueError, match="read-only"):
        table.present[0] = False


def test_append():
    table = as_table(pd.DataFrame({"y": Y, "g": pd.Categorical(list("baba"), ["b", "a"])}, DAYS))
    longer = table.append({"g": ["c"]})
    assert longer.label(-1) == "2020-01-06"
    assert_array_equal(longer.values("y"), [*LAID_OUT, np.nan])
    assert longer.frame["g"].cat.categories.tolist() == ["b", "a", "c"]
    untimed = pd.Series(np.arange(6.0))
    assert_array_equal(as_table(untimed[:3]).append(untimed[4:]).present, [1, 1, 1, 0, 1, 1])
    for times, message in [
        (DAYS[-1:], "must come after 2020-01-05"),
        (pd.to_datetime(["2020-01-07 12:00"]), "not on the data's time axis"),
        (pd.Index([2021]), "same form"),
    ]:
        with pytest.raises(DataError, match=message):
            table.append(pd.Series([1.0], times))
