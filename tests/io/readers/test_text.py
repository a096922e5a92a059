import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayes_dgtm as dg

CLEAN = """date,débit,temp
1972-01-30,1216.5,-0.9
1972-01-31,19.25,1.6
1972-02-01,,-2
1972-02-02,11,0.125
"""
EXPECTED = pd.DataFrame(
    {"débit": [1216.5, 19.25, np.nan, 11], "temp": [-0.9, 1.6, -2, 0.125]},
    pd.date_range("1972-01-30", periods=4, name="date"),
)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def written_and_read(content, **options):
        path = tmp_path / "series.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return dg.read_csv(path, **options)

    return written_and_read


def dated(form):
    dates = EXPECTED.index.strftime(form)
    return HEADER + "".join(f'"{d}"{line[10:]}' for d, line in zip(dates, LINES, strict=True))


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "comments": "# note\n" * 3000 + CLEAN.replace("1.6\n", "1.6\n# checked, twice\n") + "#\n",
    "names in a comment": "# made today\n# " + CLEAN,
    "short row of units": HEADER + "m3/s,degC\n" + BODY,
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "tabs and blanks": CLEAN.replace(",,", ",NA,").replace(",-", "\t  -").replace(",", "  "),
    "combining accents": CLEAN.replace("é", "e\u0301"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1216", "1.216"),
    "thousands commas": CLEAN.replace("1216.5", '"1,216.5"'),
    "title": "Flow report,,\n,,\n" + CLEAN,
    "export details": "Station,12\nExported on,2024-01-31,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("1.6\n", "1.6\n,,\n \n") + "\n,,\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "newest first": HEADER + "".join(reversed(LINES)),
    "minus signs": CLEAN.replace("-0.9", "−0.9").replace(",-2", ",(2)"),
    **{form: dated(form) for form in ["%d.%m.%Y", "%m/%d/%Y", "%Y/%m/%d", "%b %d, %Y", "%Y%m%d"]},
}


@pytest.mark.parametrize("variant", SAME)
def test_other_ways_of_saving_give_the_same_frame(read, variant):
    assert_frame_equal(read(SAME[variant]), EXPECTED, check_freq=False)


@pytest.mark.parametrize(
    ("content", "message", "option", "first_row"),
    [
        ("date,y\n01/02/2024,1\n01/03/2024,2", "line 2, may have the day or the month first.*--date-format",
         {"date_format": "%d/%m/%Y"}, (pd.Timestamp("2024-02-01"), 1)),
        ("date,y\n31/01/24,1\n01/02/24,2", "line 2, cannot be read as a date.*--date-format",
         {"date_format": "%d/%m/%y"}, (pd.Timestamp("2024-01-31"), 1)),
        ("year;y\n2001;1.234\n2002;987", "'1.234' in column 'y', line 2.*--decimal", {"decimal": ","}, (2001, 1234)),
        ('year,y\n2001,"1,234"\n2002,987', "'1,234'.*--decimal", {"decimal": "."}, (2001, 1234)),
        ("year,y\nAD,m3\n2001,5\n2002,6", "line 1 and line 2.*--header-line", {"header_line": 1}, (2001, 5)),
        ("y\n1,5\n2,5\n3,5\n", "with a comma, set `decimal`", {"decimal": ","}, (0, 1.5)),
        ("1,5.5\n2,6.5\n", "--names", {"names": ["year", "y"]}, (1, 5.5)),
        ("year,x,y\n2001,1,5\n2002,1\n2003,1,7\n", "Line 3.*--short-rows", {"short_rows": True}, (2001, 5)),
        ("year,y\n2001,5\n2002,6\n2003,6\n* revised\n", "Line 5.*--comment", {"comment": "*"}, (2001, 5)),
        ("year,y\n2001,5\n2002,é\n2003,6".encode("cp1252"), "--encoding",
         {"encoding": "cp1252", "missing": "é"}, (2001, 5)),
        ("# no  flow rate\n1 5.5\n2 6.5\n", "--names", {"names": ["year", "y"]}, (1, 5.5)),
        ("y,a,b\n1,2020-01-01,2021-01-01\n2,2020-01-02,2021-01-02\n3,2020-01-03,2021-01-04", "all hold dates.*--time",
         {"time": "b"}, (pd.Timestamp("2021-01-01"), 1)),
    ],
)  # fmt: skip
def test_ambiguity_is_refused_until_an_option_settles_it(read, content, message, option, first_row):
    with pytest.raises(dg.DataError, match=message):
        read(content)
    assert next(iter(read(content, **option)["y"].items())) == first_row


def test_the_rest_of_the_file_settles_the_decimal_mark(read):
    assert read("y;x\n1.234;0,5\n2.345;1,5")["y"].tolist() == [1234, 2345]
    assert read("y,x\n1.234,1\n2.345,2")["y"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        (BODY, "No line names all the columns"),
        (CLEAN + "Total,1246.75,-1\n", "Line 6 holds totals"),
        (CLEAN + "1972-02-03,1\n", "Line 6.* has 2 cells"),
        (CLEAN + "1972-02-03,1,5,2\n", "Line 6.* has 4 cells"),
        (CLEAN + ",1,2\n", "'date' is missing at line 6"),
        ('y,note\n1,a\n2,"b\n3,c\n4,d\n', "Line 3 opens a quote"),
        ("site,y\na,1\nb,2\nTotal,3\n", "Line 4 holds totals"),
        (CLEAN + "soon,1,2\n", "'soon' in column 'date', line 6"),
        (CLEAN.replace("11", "1\0"), "NUL byte|not readable as text"),
        (bytes(range(256)) * 4, "Cannot read"),
    ],
)
def test_files_without_a_sound_table(read, content, message):
    with pytest.raises(dg.DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("times", "first"),
    [
        (["1971", "1970"], 1970),
        (["1970-02", "1970-01"], pd.Period("1970-01")),
        (["197001", "196912"], pd.Period("1969-12")),
        (["Jun 1970", "May 1970"], pd.Period("1970-05")),
        (["1971M01", "1970M12"], pd.Period("1970-12")),
        (["2021-W01", "2020-W53"], pd.Timestamp("2020-12-28")),
        (["Q1 1971", "Q4 1970"], pd.Period("1970Q4")),
        (["2024-01-01 01:00+01:00", "2024-01-01 00:00+01:00"], pd.Timestamp("2023-12-31 23:00Z")),
    ],
)
def test_kinds_of_time_are_found_and_sorted(read, times, first):
    frame = read(f"Time,y\n{times[0]},2\n{times[1]},1\n")
    assert (frame.index[0], frame["y"].tolist()) == (first, [1, 2])


def test_a_column_of_repeated_months_is_not_the_time(read):
    frame = read("month,y,site\n" + "2,1,north\n1,2,south\n" * 2)
    assert frame.to_dict("list") == {
        "month": [2, 1] * 2,
        "y": [1, 2] * 2,
        "site": ["north", "south"] * 2,
    }


def test_without_times_an_empty_line_is_a_missing_value(read):
    with pytest.warns(dg.DGTMWarning, match="Line 3 .* missing observation"):
        np.testing.assert_array_equal(read("y\n1\n\n3\n\n")["y"], [1, np.nan, 3])


def test_a_stray_word_is_named_only_if_the_model_reads_its_column(read):
    rows = [f"{2000 + k};{k % 7},5;{'#REF!' if k == 3 else k},25" for k in range(20)]
    frame = read("\n".join(["year;y;x", *rows]))
    assert len(dg.DGTM("y ~ 1", frame, regimes=1).time) == 20
    with pytest.raises(dg.DataError, match=r"#REF!.* at 2003"):
        dg.DGTM("y ~ x", frame, regimes=1)


@pytest.mark.parametrize("form", [None, "%d.%m.%Y %H:%M %z"])
@pytest.mark.parametrize("zone", ["Europe/Oslo", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize(("step", "rows"), [("MS", 30), ("D", 300), ("h", 3000)])
def test_offsets_keep_the_local_clock(read, form, zone, step, rows):
    times = pd.date_range("2018-01-01", periods=rows + 200, freq=step, tz=zone, name="date")
    text = pd.Series(np.arange(rows) % 7, times[:rows], name="y").to_csv(date_format=form)
    if zone != "Asia/Tokyo":
        with pytest.raises(dg.DataError, match=r"offsets from UTC .* change.*--time-zone"):
            read(text, date_format=form)
    frame = read(text, date_format=form, time_zone=None if zone == "Asia/Tokyo" else zone)
    table = dg.DGTM("y ~ 1", frame, regimes=1).table
    found = table.time.append(table.future(200))
    assert (found.tz_localize(None) == times.tz_localize(None)).all()
    assert (found[:rows] == times[:rows]).all()


@pytest.mark.parametrize(
    ("times", "fault"),
    [
        (range(30, 0, -1), "runs backwards"),
        ([2020 - k // 12 for k in range(30)], "runs backwards"),
        ([f"vecka {52 - k % 12} {2020 - k // 12}" for k in range(30)], "runs backwards"),
        ([*range(15), *range(35, 50)], "skips steps"),
    ],
)
def test_an_unnamed_time_that_is_out_of_order_is_refused(read, times, fault):
    text = pd.DataFrame({"y": np.sin(np.arange(30)), "Jahr": times}).to_csv(index=False)
    with pytest.raises(dg.DataError, match=f"'Jahr' looks like a time that {fault}.*--row-order"):
        dg.DGTM("y ~ lag(y)", read(text), regimes=1)
    model = dg.DGTM("y ~ lag(y)", read(text, row_order=True), regimes=1, row_order=True)
    assert model.table.frame["Jahr"].tolist() == list(times)


def test_counters_and_running_totals_are_not_refused(read):
    y = np.random.default_rng(0).poisson(5, 30) + 1
    frame = pd.DataFrame({"id": range(30), "y": y, "total": y.cumsum(), "left": -y.cumsum()})
    assert_frame_equal(read(frame.to_csv(index=False)), frame, check_dtype=False)


def test_a_clock_column_completes_repeated_dates(read):
    frame = read("date,time,y\n2021-01-02,0:00,3\n2021-01-01,12:00,2\n2021-01-01,00:00:00,1\n")
    assert frame.index.tolist() == pd.date_range("2021-01-01", periods=3, freq="12h").tolist()
    assert frame["y"].tolist() == [1, 2, 3]


def test_a_file_of_text_needs_its_header_line(read):
    with pytest.raises(dg.DataError, match="only text, set `header_line`"):
        read("g\na\nb\n")
    assert read("g\na\nb\n", header_line=1)["g"].tolist() == ["a", "b"]


def test_an_empty_column_is_named(read):
    with pytest.raises(dg.DataError, match="Column 'temp' is missing in 20"):
        dg.DGTM("y ~ temp", read("y,temp\n" + "1,\n2,\n" * 10))


DAYS = pd.date_range("2003-12-01", periods=900).delete(slice(100, 300))
WEEKS, HOURS = DAYS[DAYS.day_of_week == 0], pd.date_range("2003-12-30", periods=100, freq="h")
MONTHS, QUARTERS = (DAYS.to_period(step).unique() for step in "MQ")
ISO = WEEKS.isocalendar()
IN_PARTS = [
    (WEEKS, {"Year": ISO.year, "Week": ISO.week}),
    (WEEKS, {"week": 100 * ISO.year + ISO.week}),
    (WEEKS, {"period": ISO.year.astype(str) + "-W" + ISO.week.astype(str)}),
    (WEEKS, {"period": WEEKS.strftime("%G-%V")}),
    (DAYS, {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day}),
    (DAYS, {"YEAR": DAYS.year, "DOY": DAYS.day_of_year}),
    (MONTHS, {"yr": MONTHS.year, "mo": MONTHS.month}),
    (MONTHS, {"date": (MONTHS.year + MONTHS.month / 100).round(2)}),
    (QUARTERS, {"year": QUARTERS.year.astype(float), "quarter": QUARTERS.quarter}),
    (QUARTERS, {"date": QUARTERS.strftime("%Y.%q")}),
    (QUARTERS, {"quarter": QUARTERS.strftime("%Y-0%q")}),
    (HOURS, {"time": HOURS.strftime("%Y%m%d%H")}),
    (HOURS, {"timestamp": HOURS.strftime("%Y%m%d%H%M")}),
    (HOURS, {"date": HOURS.date, "Hour": HOURS.hour}),
]


@pytest.mark.parametrize(("times", "columns"), IN_PARTS)
def test_times_in_parts_or_in_code_keep_their_gaps(read, times, columns):
    y = np.arange(len(times)) % 7
    frame = pd.DataFrame({name: list(values) for name, values in columns.items()}).assign(y=y)
    found = read(frame[::-1].to_csv(index=False))
    assert (found.index.tolist(), found["y"].tolist()) == (times.tolist(), y.tolist())


def test_doubtful_parts_and_codes_are_refused(read):
    weeks = "year,week,y\n2014,52,1\n2014,53,2\n2015,1,3\n"
    with pytest.raises(
        dg.DataError, match="Line 3 has year 2014, week 53, which is not in the ISO"
    ):
        read(weeks)
    assert read(weeks, row_order=True)["y"].tolist() == [1, 2, 3]
    with pytest.raises(dg.DataError, match="may hold quarters or months"):
        read(pd.DataFrame({"date": QUARTERS.strftime("%Y0%q"), "y": 1}).to_csv(index=False))


@pytest.mark.parametrize(
    ("name", "encoding"), [("Flow m³/s", "cp1252"), ("průtok", "cp1250"), ("水温", "cp932")]
)
def test_a_code_page_is_never_guessed(read, name, encoding):
    content = CLEAN.replace("débit", name).encode(encoding)
    with pytest.raises(dg.DataError, match=f"--encoding.*{encoding}"):
        read(content)
    assert read(content, encoding=encoding).columns[0] == name


def test_one_column(read):
    assert read("flow rate\n1.5\n2.5\n").to_dict("list") == {"flow rate": [1.5, 2.5]}


def test_rows_under_the_header_that_start_like_numbers_can_be_skipped(read):
    text = HEADER + "1 day,1000 m3,0.1 C\n" + BODY
    assert_frame_equal(read(text, skip_rows=1), EXPECTED, check_freq=False)


def test_a_first_observation_is_never_taken_for_names(read):
    with pytest.raises(dg.DataError, match=r"Line 1 holds values.*--names"):
        read("1901;01;70.5\n1901;02;71.5\n", header_line=1)
    with pytest.warns(dg.DGTMWarning):
        assert len(read("y,x\nNA,NA\n1,2\n3,4\n")) == 3


def test_a_cell_may_span_lines(read):
    frame = read('year,note,y\n2001,"dry\nyear",5\n2002,,\n2003,wet,7\n')
    assert frame["note"].iloc[0] == "dry\nyear"
    np.testing.assert_array_equal(frame["y"], [5, np.nan, 7])


def test_the_first_rows_do_not_decide_for_the_rest(read):
    rows = 300_000  # pandas types such a file in several chunks
    with pytest.raises(dg.DataError, match=f"'1.234' in column 'y', line {rows + 2}"):
        read("y;x\n" + "987;1\n" * rows + "1.234;1\n")
    frame = read("y;x\n" + "987;1,5\n" * rows + "1.234;1.000,5\n")
    assert frame.iloc[[0, -1]].to_numpy().tolist() == [[987, 1.5], [1234, 1000.5]]
    with pytest.raises(dg.DataError, match=f"Line {rows + 2}.* has 3 cells"):
        read("y,x\n" + "987,1\n" * rows + "1,2,3\n")


def test_the_format_row_of_a_usgs_file_is_skipped(read):
    text = "# Provisional data\n" + (HEADER + "20d,14n,14n\n" + BODY).replace(",", "\t")
    assert_frame_equal(read(text), EXPECTED, check_freq=False, check_index_type=False)


@pytest.mark.parametrize("form", ["%d%m%Y", "%m.%Y", "%y%m%d"])
@pytest.mark.parametrize("time", [None, "on"])
def test_dates_that_look_like_numbers_keep_their_zeros(read, form, time):
    months = pd.date_range("2009-11-01", periods=4, freq="MS")
    text = pd.DataFrame({"y": range(4), "on": months.strftime(form)}).to_csv(index=False)
    found = read(text, date_format=form, time=time).index
    assert found.strftime("%Y-%m").tolist() == ["2009-11", "2009-12", "2010-01", "2010-02"]


def test_a_file_of_times_alone(read):
    assert read("time\n2020-01-01 10:00\n2020-01-01 11:00\n").index.hour.tolist() == [10, 11]
