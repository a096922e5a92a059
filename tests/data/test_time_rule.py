"""The rule for time: a model's rows and lags are right, or the model is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bayes_dgtm as dg
from bayes_dgtm.data.table import as_table
from bayes_dgtm.formulas import Expression


def days(steps):
    return pd.Timestamp("2019-11-20") + pd.to_timedelta(steps, "D")


def hours(steps):
    return pd.Timestamp("2019-12-30") + pd.to_timedelta(steps, "h")


def weeks(steps):
    return (pd.Timestamp("2020-09-07") + pd.to_timedelta(7 * steps, "D")).isocalendar()


#: Ways to write the time of each step, in one column or several.
WRITINGS = {
    "counter": lambda k: [k + 1],
    "fives": lambda k: [5 * k],
    "half days": lambda k: [k / 2],
    "epoch seconds": lambda k: [1_600_000_000 + 3600 * k],
    "years": lambda k: [1900 + k],
    "decimal years": lambda k: [(1990 + k / 12).round(3)],
    "datetimes": lambda k: [days(k)],
    "iso": lambda k: [days(k).strftime("%Y-%m-%d")],
    "american": lambda k: [days(k).strftime("%m/%d/%Y")],
    "two-digit years": lambda k: [days(k).strftime("%d.%m.%y")],
    "month names": lambda k: [days(k).strftime("%d %b %Y")],
    "day codes": lambda k: [days(k).strftime("%Y%m%d").astype(int)],
    "month codes": lambda k: [100 * (1990 + k // 12) + k % 12 + 1],
    "quarter labels": lambda k: [[f"{1990 + i // 4}Q{i % 4 + 1}" for i in k]],
    "foreign labels": lambda k: [[f"Tag {i}" for i in k]],
    "year and month": lambda k: [1990 + k // 12, k % 12 + 1],
    "year and quarter": lambda k: [1990 + k // 4, k % 4 + 1],
    "year and week": lambda k: [weeks(k).year.to_numpy(int), weeks(k).week.to_numpy(int)],
    "year, month and day": lambda k: [days(k).year, days(k).month, days(k).day],
    "date and hour": lambda k: [hours(k).strftime("%Y-%m-%d"), hours(k).hour],
    "date and clock": lambda k: [hours(k).strftime("%Y-%m-%d"), hours(k).strftime("%H:%M")],
}
NAMES = st.lists(
    st.from_regex("[b-gj-kpx][a-z]{4}", fullmatch=True), min_size=5, max_size=5, unique=True
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    writing=st.sampled_from(list(WRITINGS)),
    names=NAMES,
    length=st.integers(40, 90),
    gaps=st.sampled_from([0, 0, 1, 3, 10]),
    series=st.sampled_from([1, 1, 1, 2, 4, 12]),
    key=st.sampled_from(["text", "number"]),
    order=st.sampled_from(["by series", "by time", "reversed", "shuffled"]),
    seed=st.integers(0, 1000),
)
def test_lags_are_right_or_refused(writing, names, length, gaps, series, key, order, seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=(series, length))
    kept = [np.delete(np.arange(length), 1 + rng.choice(length - 2, gaps, False)) for _ in y]
    unit, step = np.repeat(np.arange(series), length - gaps), np.concatenate(kept)
    columns = [*map(np.asarray, WRITINGS[writing](step))]
    if series > 1:
        columns.append(unit + 1 if key == "number" else np.array(list("abcdefghijkl"))[unit])
    frame = pd.DataFrame(dict(zip(names, columns, strict=False)) | {"y": y[unit, step]})
    rows = {
        "by series": np.arange(len(frame)),
        "by time": np.argsort(step, kind="stable"),
        "reversed": np.arange(len(frame))[::-1],
        "shuffled": rng.permutation(len(frame)),
    }[order]
    try:
        table = as_table(frame.take(rows).reset_index(drop=True))
        lagged = Expression("lag(y)", table).values
    except dg.DataError:
        event("refused")
        return
    assert series == 1
    expected = np.where(np.isin(np.arange(length), step), y[0], np.nan)
    assert_array_equal(table.values("y"), expected)
    assert_array_equal(lagged[1:], expected[:-1])


@pytest.mark.parametrize(
    "writing",
    ["years", "decimal years", "iso", "american", "month names", "day codes", "month codes",
     "quarter labels", "year, month and day", "date and clock"],
)  # fmt: skip
def test_what_is_unambiguous_needs_no_argument(writing):
    steps = np.random.default_rng(0).permutation(np.delete(np.arange(60), [7, 30, 31]))
    frame = pd.DataFrame(dict(zip("abc", WRITINGS[writing](steps), strict=False)))
    table = as_table(frame.assign(y=np.sqrt(steps)))
    table.require_order()
    assert_array_equal(table.values("y")[steps], np.sqrt(steps))


@pytest.mark.parametrize("writing", sorted(WRITINGS.keys() - {"two-digit years", "foreign labels"}))
def test_naming_the_columns_always_works(writing):
    steps = np.delete(np.arange(60), [7, 30, 31])[::-1]
    frame = pd.DataFrame(dict(zip("abc", WRITINGS[writing](steps), strict=False)))
    table = as_table(frame.assign(y=np.sqrt(steps)), time=list(frame))
    assert_array_equal(table.values("y")[steps], np.sqrt(steps))
    for again in (table.like(table.frame), table.like(table, row_order=True).like(table.frame)):
        assert again.time.equals(table.time)
    later = pd.DataFrame(dict(zip("abc", WRITINGS[writing](np.array([63, 62])), strict=False)))
    assert_array_equal(
        table.append(later.assign(y=[2, 1])).values("y")[60:], [np.nan, np.nan, 1, 2]
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(40, 400), st.integers(0, 10**6))
def test_measurements_alone_need_no_argument(rows, seed):
    rng = np.random.default_rng(seed)
    walk = rng.normal(size=rows).cumsum()
    frame = pd.DataFrame(
        {
            "counts": rng.poisson(rng.uniform(0.2, 50), rows),
            "walk": walk.round(),
            "level": (1800 + walk).round(1),
            "total": (1 + rng.poisson(6, rows)).cumsum(),
            "dummy": np.arange(rows) > rows / 2,
            "phase": np.where(np.arange(rows) > rows / 3, "after", "before"),
            "sky": rng.choice(["sun", "rain", "fog"], rows),
            "id": np.arange(rows),
            "month": np.arange(rows) % 12 + 1,
        }
    )
    table = as_table(frame)
    table.require_order()
    assert table.time.equals(frame.index)


def test_a_stack_is_refused_by_its_key_only_where_rows_read_each_other():
    rng = np.random.default_rng(0)
    firms = pd.DataFrame({"co": np.repeat(list("abc"), 20), "yr2": np.tile(np.arange(20), 3)})
    firms = firms.assign(y=rng.normal(size=60), x=rng.normal(size=60))
    assert len(dg.DGTM("y ~ x", firms, threshold="x", delay=0).time) == 60
    for formula, options in [
        ("y ~ lag(x)", {"regimes": 1}),
        ("y ~ trend()", {"regimes": 1}),
        ("y ~ x", {}),
    ]:
        with pytest.raises(dg.DataError, match=r"'yr2'.*told apart by 'co'.*fit_many.*row_order"):
            dg.DGTM(formula, firms, **options)
    assert len(dg.DGTM("y ~ lag(y)", firms, row_order=True).time) == 59
    assert len(dg.DGTM("y ~ lag(y)", firms[firms["co"] == "b"], regimes=1).time) == 19
    with pytest.raises(dg.DataError, match=r"0 occurs 3 times, told apart by 'co'.*fit_many"):
        as_table(firms, time="yr2")


def test_dropped_rows_stay_gaps_beside_counters():
    frame = pd.DataFrame({"n": range(40), "month": np.arange(40) % 12 + 1, "y": np.sqrt(range(40))})
    table = as_table(frame.drop([5, 20]))
    table.require_order()
    assert_array_equal(np.flatnonzero(~table.present), [5, 20])


def test_a_counter_in_order_leaves_the_labels_alone():
    frame = pd.DataFrame({"year": range(1990, 2010), "y": np.sqrt(range(20))})
    assert as_table(frame).time.equals(frame.index)
    assert as_table(frame[::-1]).time.tolist() == list(range(1990, 2010))


def test_iso_and_mmwr_weeks():
    frame = pd.DataFrame({"a": [2014, 2014, 2015], "b": [52, 53, 1], "y": 1})
    with pytest.raises(dg.DataError, match=r"not in the ISO calendar.*mmwr_week"):
        as_table(frame, time=["a", "b"])
    sundays = pd.to_datetime(["2014-12-21", "2014-12-28", "2015-01-04"]).tolist()
    for time in (["a", "mmwr_week=b"], {"year": "a", "mmwr_week": "b"}):
        assert as_table(frame, time=time).time.tolist() == sundays
    mondays = pd.date_range("1990-01-01", periods=2000, freq="7D")
    assert as_table(mondays.isocalendar()[["year", "week"]].reset_index(drop=True)).time.equals(
        mondays
    )


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (["a", "b"], "goes up to 7.*'month=b'"),
        (["hour=b"], "not one time"),
        (["a", "day=b", "day=b"], "not one time"),
        (["a", "moon=b"], "must be one of"),
        (["a", "month=y"], "'0.5' in column 'y', row 0 .* is not a month"),
        (["a", "quarter=b"], "quarter 5, which is not in the calendar"),
        ([], "from 1 to"),
    ],
)
def test_parts_that_give_no_time(time, message):
    with pytest.raises(dg.DGTMError, match=message):
        as_table({"a": [2001] * 3, "b": [5, 6, 7], "y": [0.5] * 3}, time=time)


@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_zone_tells_repeated_hours_apart(step, direction):
    times = pd.date_range("2022-10-29 20:00", periods=60, freq=step, tz="Europe/Prague")
    frame = pd.DataFrame({"at": times.tz_localize(None), "y": np.sqrt(range(60))})
    with pytest.raises(dg.DataError, match=r"02:00:00 occurs twice.*time_zone"):
        as_table(frame[::direction])
    table = as_table(frame[:50][::direction], time_zone="Europe/Prague").append(frame[50:])
    assert table.time.tolist() == times.tolist()
    assert_array_equal(table.values("y"), frame["y"])
    with pytest.raises(dg.DataError, match="in no order"):
        as_table(frame.sample(frac=1, random_state=0), time_zone="Europe/Prague")


@pytest.mark.parametrize(
    ("index", "zone", "message"),
    [
        (pd.date_range("2022-03-27", periods=5, freq="h"), "Europe/Prague", "never showed"),
        (pd.date_range("2022-03-27", periods=5), "Mars/Olympus", "must be a name"),
        (pd.RangeIndex(5), "UTC", "needs dates"),
    ],
)
def test_zones_that_do_not_fit(index, zone, message):
    with pytest.raises(dg.DataError, match=message):
        as_table(pd.Series(1.0, index), time_zone=zone)


def test_a_simulation_takes_the_arguments_that_its_refusals_offer():
    data, truth = {"dose": np.tile(np.arange(10), 3)}, {"mean": [[0, 0.5, 1]], "dispersion": [0]}
    with pytest.raises(dg.DataError, match="row_order"):
        dg.simulate("y ~ lag(y) + dose", truth, data=data)
    assert len(dg.simulate("y ~ lag(y) + dose", truth, data=data, row_order=True)) == 30
