import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg
from bayes_dgtm.cli import main

MODELS = Path(__file__).parents[2] / "models"
LYNX = MODELS / "lynx.toml"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def output_of(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status else out

    return output_of


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("fits"), dg.read_model(LYNX)
    for name, regimes in {"two": 2, "one": 1}.items():
        model.replace(regimes=regimes).fit(300, random_seed=1, progressbar=False).save(
            folder / f"{name}.nc"
        )
    return folder


def as_frame(text):
    return pd.read_csv(io.StringIO(text))


def test_the_river_model_fits_and_writes_nothing(run, tmp_path):
    output = run("fit", MODELS / "river.toml", "--draws", 300)
    assert "Regime 1: temp[t] <= -0." in output
    assert "4 × 300 draws" in output
    assert not list(tmp_path.iterdir())


def test_a_saved_fit_prints_the_same_summary(run):
    assert run("fit", LYNX, "--ml", "--save", "lynx.nc") == run("summary", "lynx.nc")


def test_csv_and_flags_give_the_fit_that_python_gives(run):
    river = dg.load_data("river")[:200]
    river[::-1].to_csv("river.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    formula = "flow_vat ~ lag(log(flow_vat), 1)"
    flags = [
        "--family",
        "gamma",
        "--threshold",
        "temp",
        "--delay",
        0,
        1,
        "--ml",
        "--format",
        "json",
    ]
    result = json.loads(run("fit", "river.csv", "--formula", formula, *flags))
    fit = dg.DGTM(formula, river, family="gamma", threshold="temp", delay=[0, 1]).fit_ml()
    assert result["log_likelihood"] == pytest.approx(fit.log_likelihood)
    assert (result["delay"], result["threshold_estimates"]) == (fit.delay, list(fit.thresholds))
    estimates = [row["estimate"] for row in result["coefficients"]]
    np.testing.assert_allclose(estimates, fit.coefficients()["estimate"])


def test_flags_override_a_model_file(run):
    result = json.loads(run("fit", LYNX, "--ml", "--regimes", 1, "--format", "json"))
    assert (result["delay"], result["thresholds"]) == (None, [])


def test_tables_of_a_saved_fit(run, saved):
    path = saved / "two.nc"
    fit = dg.load(path)
    table = as_frame(run("summary", path, "--format", "csv", "--prob", 0.5))
    np.testing.assert_allclose(table["lower"], fit.coefficients(0.5)["lower"])
    regimes = json.loads(run("summary", path, "--table", "regimes", "--format", "json"))
    assert (regimes[0]["time"], len(regimes)) == ("1823", 112)
    assert "median" in run("summary", path, "--table", "thresholds")
    assert json.loads(run("summary", path, "--format", "json"))["delay_probabilities"]["2"] > 0.9


def test_names_do_not_become_spreadsheet_formulas(run, saved):
    for name, source in {"=1+1.nc": "two.nc", "@one.nc": "one.nc"}.items():
        Path(name).write_bytes((saved / source).read_bytes())
    table = as_frame(run("compare", "@one.nc", "=1+1.nc", "--format", "csv"))
    assert table["model"].tolist() == ["'=1+1", "'@one"]
    assert table["elpd_diff"][1] < 0  # negative numbers stay numbers


def test_forecast_from_a_newer_file(run):
    run("fit", MODELS / "river.toml", "--ml", "--save", "river.nc")
    river, fit = dg.load_data("river"), dg.load("river.nc")
    newer = pd.concat([river, river[-30:].shift(30, freq="D")])
    newer.to_csv("newer.csv")
    members = {"prec": [[0, 1], [20, 5]], "temp": [[-4, 3], [2, 2]]}
    rows = "a,1975-01-31,0,-4\na,1975-02-01,1,3\nb,1975-01-31,20,2\nb,1975-02-01,5,2\n"
    Path("members.csv").write_text(f"member,date,prec,temp\n{rows}")
    flags = ["--steps", 2, "--history", "newer.csv", "--seed", 1, "--format", "csv"]
    for more, options in (
        (["--resample"], {"resample": True}),
        (["--future", "members.csv"], {"future": members}),
    ):
        table = as_frame(run("forecast", "river.nc", *flags, *more))
        expected = fit.forecast(2, history=newer, random_seed=1, **options)
        assert table["time"].tolist() == ["1975-01-31", "1975-02-01"]
        np.testing.assert_allclose(table["median"], expected.summary()["median"])


def test_forecast_with_future_values(run):
    run("fit", MODELS / "river.toml", "--ml", "--save", "river.nc")
    assert "temp" in run("forecast", "river.nc", "--steps", 2, status=1)
    Path("future.csv").write_text("date;prec;temp\n1975-01-02;0,5;3\n1975-01-01;1,5;-4\n")
    flags = ["--steps", 2, "--future", "future.csv", "--seed", 1, "--above", 26, "--format", "csv"]
    table = as_frame(run("forecast", "river.nc", *flags))
    future = {"prec": [1.5, 0.5], "temp": [-4, 3]}
    expected = dg.load("river.nc").forecast(2, future, random_seed=1)
    assert table["time"].tolist() == ["1975-01-01", "1975-01-02"]
    assert table["regime_2"].tolist() == [0, 1]
    np.testing.assert_allclose(table["median"], expected.summary()["median"])
    np.testing.assert_allclose(table["above"], expected.exceedance(26))


@pytest.mark.parametrize("estimator", ["smoothed", "periodogram", "lag-window", "ar"])
def test_the_spectrum_of_the_lynx_peaks_near_ten_years(run, estimator):
    flags = ["--column", "log(lynx)", "--estimator", estimator, "--format", "csv"]
    table = as_frame(run("spectrum", "lynx", *flags))
    assert 9 < table["period"][table["density"].idxmax()] < 10.5
    assert table["omega"].is_unique


def test_report(run):
    run("fit", LYNX, "--ml", "--regimes", 1, "--save", "lynx.nc")
    run("report", "lynx.nc", "lynx.html", "--title", "Lynx & hare")
    assert "Lynx &amp; hare" in Path("lynx.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "absent.toml"], "No such file"),
        (["fit", "lynx"], "--formula"),
        (["fit", "lynx", "--formula", "lynks ~ 1"], "Did you mean 'lynx'"),
        (["fit", LYNX, "--ml", "--draws", 5], "--draws belongs to --bayes"),
        (["fit", LYNX, "--draws", 0], "`draws`"),
        (["fit", LYNX, "--prob", 90], "`prob`"),
        (["fit", LYNX, "--save", "absent/fit.nc"], "folder that exists"),
        (["summary", LYNX], "not a file that fit.save() wrote"),
        (["spectrum", "river"], "--column"),
        (["spectrum", "lynx", "--order", 2], "--order belongs to --estimator ar"),
    ],
)
def test_errors_take_one_line(run, arguments, message):
    (line,) = run(*arguments, status=1).splitlines()
    assert line.startswith("bayes-dgtm: error: ")
    assert message in line


def test_the_data_are_not_written_over(run):
    Path("y.csv").write_text("y\n1\n2\n4\n")
    assert "is an input" in run("fit", "y.csv", "--formula", "y ~ 1", "--save", "y.csv", status=1)
    assert Path("y.csv").read_text() == "y\n1\n2\n4\n"


def test_wrong_usage_takes_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["forecast", "fit.nc"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "--steps" in line


def test_warnings_go_to_standard_error(capsys):
    assert main(["fit", str(LYNX), "--draws", "10", "--format", "json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["method"] == "bayes"
    assert "bayes-dgtm: warning: " in err


def test_ctrl_c(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayes_dgtm.model.maximise_likelihood", interrupt)
    assert run("fit", LYNX, "--ml", status=130) == "bayes-dgtm: interrupted\n"


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "bayes_dgtm.cli", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--date-format" in result.stdout
    assert "numpy" not in result.stderr


def test_a_closed_pipe_is_silent_and_maximum_likelihood_needs_no_pymc():
    reading, writing = os.pipe()
    os.close(reading)
    script = """if True:
        import sys
        from bayes_dgtm.cli import main
        status = main(sys.argv[1:])
        assert not {"pymc", "arviz", "xarray", "matplotlib"} & set(sys.modules)
        sys.exit(status)
    """
    command = [sys.executable, "-c", script, "fit", LYNX, "--ml"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_spectrum_with_gaps_names_the_column_and_the_flag(run):
    error = run("spectrum", "airquality", "--column", "ozone", status=1)
    assert "'ozone' lacks 37 of its 153 steps, the first at 1973-05-05." in error
    assert "--gaps modulate" in error


def test_a_narrow_output_encoding_loses_no_result(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["fit", str(LYNX), "--ml"]) == 0
    assert rb"log \u03c6" in sys.stdout.buffer.getvalue()


def test_a_break_in_a_piped_file_is_a_date(run, monkeypatch):
    months = pd.period_range("2012-01", periods=40, freq="M", name="date")
    text = pd.Series(np.sin(range(40)) + 9 * (months > "2013-05"), months, name="y").to_csv()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    flags = ["--formula", "y ~ 1", "--threshold", "date", "--ml", "--format", "json"]
    assert json.loads(run("fit", "-", *flags))["thresholds"][0]["lower"] == "2013-05"


HOURS = pd.date_range("2023-10-28 05:00", periods=48, freq="h", tz="Europe/Vienna")
CLOCK, Y = HOURS.tz_localize(None), np.random.default_rng(0).normal(50, 3, 48).round(1)
MONTHS = pd.period_range("1987-03", periods=48, freq="M")
DAYS = pd.date_range("2022-12-20", periods=48)


def csv(columns, rows=slice(None), **options):
    return pd.DataFrame(columns).iloc[rows].to_csv(index=False, **options)


BACKWARDS, SPOILT = slice(None, None, -1), np.arange(48) == 47
#: Files as they are published, each with the flags that its refusal must offer, if it needs any.
PUBLISHED = {
    "code": (csv({"obs": DAYS, "y": np.where(SPOILT, 9999.9, Y)}), ["--missing=9999.9"]),
    "word": (
        csv({"y": np.where(SPOILT, "Eqp", Y.astype(str)), "on": DAYS}, sep="|"),
        ["--missing", "Eqp"],
    ),
    "stacked": (
        csv({"y": [*Y + 9, *Y], "when": [*DAYS] * 2, "gauge": np.repeat(["up", "down"], 48)}),
        ["--select", "gauge=down"],
    ),
    "dates as text": (csv({"y": Y, "Tag": DAYS.strftime("%d.%m.%Y")}, BACKWARDS, sep=";"), []),
    "foreign parts": (
        csv({"y": Y, "mes": MONTHS.month, "año": MONTHS.year}, BACKWARDS),
        ["--time", "año", "--time", "mes"],
    ),
    "foreign dates": (csv({"y": Y, "A": DAYS.year, "M": DAYS.month, "J": DAYS.day}, BACKWARDS), []),
    "mmwr weeks": (
        csv({"year": [2014] * 26 + [2015] * 22, "wk": [*range(28, 54), *range(1, 23)], "y": Y}),
        ["--time", "year", "--time", "mmwr_week=wk"],
    ),
    "code and clock": (
        csv(
            {"y": Y, "HR": np.arange(48) % 24 * 100, "D": np.repeat([20230131, 20230201], 24)},
            BACKWARDS,
        ),
        [],
    ),
    "commented names": (
        "# day of year  mean level\n" + csv({"d": range(48), "y": Y}, sep=" ", header=False),
        ["--names", "d,y"],
    ),
    "no names": (csv({"d": DAYS, "y": Y}, header=False, sep="\t"), ["--names", "d,y"]),
    "rows under the names": (
        csv({"d": DAYS, "y": Y}).replace("\n", "\n,mean\n,m\n", 1),
        ["--header-line", "1"],
    ),
    "clock change": (csv({"y": Y, "local": CLOCK}, BACKWARDS), ["--time-zone", "Europe/Vienna"]),
    "offsets": (csv({"t": HOURS, "y": Y}), ["--time-zone", "Europe/Vienna"]),
    "two clocks": (
        csv(
            {"y": Y, "day": DAYS[:2].repeat(24)}
            | {name: [f"{h % 24}:{m}" for h in range(48)] for name, m in [("a", "00"), ("b", "59")]}
        ),
        ["--time", "day", "--time", "a"],
    ),
    "clock alone": (csv({"y": Y, "at": [f"{h % 24}h00" for h in range(48)]}), ["--row-order"]),
    "preamble": ("% note, with a comma\n" * 900 + csv({"d": DAYS, "y": Y}), ["--comment", "%"]),
    "short rows": (
        csv({"d": DAYS, "y": Y, "flag": ["E", ""] * 24}).replace(",\n", "\n"),
        ["--short-rows"],
    ),
    "aligned": (
        pd.DataFrame({"yr": MONTHS.year, "mon": MONTHS.strftime("%b"), "y": Y}).to_string(
            index=False
        ),
        [],
    ),
}


@pytest.mark.parametrize(("text", "flags"), PUBLISHED.values(), ids=PUBLISHED)
def test_a_published_file_is_read_or_told_its_flag(run, text, flags):
    Path("data.txt").write_text(text, "utf-8")
    command = [
        "fit",
        "data.txt",
        "--formula",
        "y ~ lag(y)",
        "--regimes",
        1,
        "--ml",
        "--format",
        "csv",
    ]
    if flags:
        error = run(*command, status=1)
        assert flags[0].partition("=")[0] in error or flags[0][2:] in error
    y = Y[:-1] if "--missing" in "".join(flags) else Y
    estimates = as_frame(run(*command, *flags))["estimate"]
    np.testing.assert_allclose(estimates[:2], np.polyfit(y[:-1], y[1:], 1)[::-1], rtol=1e-5)
