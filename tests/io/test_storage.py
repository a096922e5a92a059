import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal

import bayes_dgtm as dg
from bayes_dgtm.data.table import as_table
from bayes_dgtm.families.continuous import Gaussian
from bayes_dgtm.io.storage.tables import table_from_dataset, table_to_dataset

pytestmark = pytest.mark.filterwarnings("ignore::bayes_dgtm.ConvergenceWarning")

DATA = Path(__file__).parents[1] / "files"
LYNX = "log10(lynx) ~ lag(log10(lynx), [1, 2])"
ROWS = 80
SHORT = {"draws": 50, "chains": 2, "tune": 20, "random_seed": 1, "progressbar": False}


def series(index=None):
    rng = np.random.default_rng(0)
    columns = {"y": rng.gamma(5, size=ROWS), "x": rng.normal(size=ROWS), "z": rng.random(ROWS)}
    return pd.DataFrame(columns, index)


@pytest.fixture
def reload(tmp_path):
    def saved_and_loaded(fit, **options):
        fit.save(tmp_path / "fit.nc")
        loaded = dg.load(tmp_path / "fit.nc", **options)
        assert type(loaded) is type(fit)
        assert repr(loaded) == repr(fit)
        assert_frame_equal(loaded.coefficients(), fit.coefficients(), check_exact=True)
        assert_frame_equal(loaded.regime_probabilities(), fit.regime_probabilities())
        return loaded

    return saved_and_loaded


@pytest.fixture(scope="module")
def lynx():
    return dg.DGTM(LYNX, dg.load_data("lynx"))


@pytest.fixture(scope="module")
def posterior(lynx):
    return lynx.fit(**SHORT)


@pytest.fixture
def saved(lynx, tmp_path):
    lynx.fit_ml().save(tmp_path / "lynx.nc")
    return tmp_path / "lynx.nc"


def dates(freq, start="2021-03-01", **options):
    return pd.date_range(start, periods=ROWS, freq=freq, **options)


WORKING_DAYS = pd.offsets.CustomBusinessDay(
    weekmask="Sun Mon Tue Wed Thu", holidays=["2021-03-10", "2021-06-23"]
)
INDEXES = {
    "none": None,
    "years": pd.Index(np.arange(1900, 1900 + 5 * ROWS, 5), name="year/année"),
    "decimal years": pd.Index(2000 + np.arange(ROWS) / 12),
    "quarters": pd.period_range("1990Q1", periods=ROWS, freq="Q-MAR"),
    "weeks": pd.period_range("1990-01-01", periods=ROWS, freq="W"),
    "days with gaps": pd.date_range("2020-01-01", periods=ROWS + 3).delete([10, 11, 40]),
    "newest first": dates("D")[::-1],
    "month ends": pd.DatetimeIndex(dates("ME"), freq=None),
    "days in a zone": dates("D", tz="Europe/Oslo"),
    "hours in a zone": dates("h", "2021-10-30", tz="Europe/Oslo"),
    "dateutil zone": dates("D", tz="dateutil/Europe/Oslo"),
    "fixed zone": dates("h", tz="+05:30"),
    "nanoseconds": dates("7ns", unit="ns"),
    "business hours": dates(pd.offsets.BusinessHour(start="08:30", end="12:30")),
    "holidays": dates(WORKING_DAYS),
    "date offset": dates(pd.DateOffset(months=2)),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_times_and_their_continuation_survive(kind):
    table = as_table(series(INDEXES[kind]))
    loaded = table_from_dataset(table_to_dataset(table))
    assert list(loaded.time) == list(table.time)
    assert list(loaded.future(300)) == list(table.future(300))
    assert loaded.time.name == table.time.name
    np.testing.assert_array_equal(loaded.present, table.present)
    if kind != "dateutil zone":  # which comes back as the standard library's zone of that name
        assert loaded.time.dtype == table.time.dtype


@pytest.mark.parametrize("undated_rows", [0, 3])
def test_row_order_survives(undated_rows, reload):
    uneven = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS) ** 2, "h")
    table = as_table(series(uneven), row_order=True)
    table = table.append(series()[:undated_rows]) if undated_rows else table
    assert reload(dg.DGTM("y ~ lag(y, 1)", table).fit(**SHORT)).model.table.row_order


@pytest.mark.parametrize(
    "index", [INDEXES["hours in a zone"], pd.period_range("1200", periods=ROWS, freq="Y")]
)
def test_inference_data_survive(index, reload):
    fit = dg.DGTM("y ~ lag(y, 1)", series(index), regimes=3).fit(**SHORT)
    xr.testing.assert_identical(reload(fit).idata, fit.idata)


@pytest.mark.parametrize(
    "arguments",
    [
        {"regimes": 1},
        {"regimes": 3, "delay": [1, 2], "delay_weights": [1, 3]},
        {"dispersion_threshold": "own", "threshold": "z"},
        {"candidates": [3.5, 4.0, 4.01, 5.5]},
        {"thresholds": 4.5, "shared": {"mean": ["x"]}},
        {"threshold_range": (4, np.inf), "dispersion": "~ eta + offset(z)", "family": "gamma"},
        {"family": dg.Tweedie(1.3)},
        {"family": dg.StudentT(4.5)},
        {"subset": range(10, 70)},
    ],
    ids=lambda arguments: "-".join(arguments),
)
def test_arguments_and_profile_survive(arguments, reload):
    fit = dg.DGTM("y ~ lag(y, 1) + x", series(), **arguments).fit_ml()
    loaded = reload(fit)
    assert loaded.model.specification == replace(
        fit.model.specification, delay=fit.model.delays or None
    )
    for name, value in vars(fit.maximum).items():
        np.testing.assert_array_equal(getattr(loaded.maximum, name), value)


def test_priors_survive(reload):
    priors = {
        "mean": {2: {"x": dg.Prior("Laplace", mu=0, b=0.5)}},
        "dispersion": {"distribution": "Normal", "mu": np.int64(1), "sigma": 2},
    }
    model = dg.DGTM("y ~ lag(y, 1) + x", series(), priors=priors)
    assert repr(reload(model.fit_ml()).model) == repr(model)


def test_odd_names_and_categories_survive_and_other_columns_stay_out(reload, tmp_path):
    data = series().rename(columns={"y": "débit m³/s", "x": "time"})
    data["band"] = pd.cut(data.pop("z"), [0, 0.3, 0.6, 1])
    data["shift"] = pd.Categorical(["late", "early"] * 40, ["late", "early", "never"], ordered=True)
    data["地点"] = ["北", "南", "南", None] * 20
    data["wet"] = data["time"] > 0.3
    data["patient"] = [f"secret {k}" for k in range(ROWS)]
    formula = "`débit m³/s` ~ time + band + shift + 地点 + C(wet)"
    table = reload(dg.DGTM(formula, data, regimes=1).fit_ml()).model.table
    assert set(table.columns) == set(data.columns) - {"patient"}
    assert_frame_equal(table.frame[["band", "shift"]], data[["band", "shift"]])
    content = (tmp_path / "fit.nc").read_bytes()
    assert b"patient" not in content
    assert b"secret" not in content


@dataclass(frozen=True)
class Bell(Gaussian):
    name = "bell"


class Other(Bell):
    @staticmethod
    def log_density(y, cached, size, theta, zeta):
        return -abs(y - theta) - zeta


def test_own_family_must_be_passed_and_must_match(lynx, reload, tmp_path):
    reload(lynx.replace(family=Bell()).fit_ml(), family=Bell())
    with pytest.raises(dg.ModelError, match=r"your own, 'bell'.*family="):
        dg.load(tmp_path / "fit.nc")
    with pytest.raises(dg.ModelError, match="does not have the density of 'bell'"):
        dg.load(tmp_path / "fit.nc", family=Other())


def test_arviz_opens_the_file(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        assert_frame_equal(
            az.summary(idata, kind="stats"), az.summary(posterior.idata, kind="stats")
        )


def test_a_new_process_gives_the_same_summary_and_forecast(lynx, posterior, tmp_path):
    fits = {str(tmp_path / "bayes.nc"): posterior, str(tmp_path / "ml.nc"): lynx.fit_ml()}
    for path, fit in fits.items():
        fit.save(path)
    script = """if True:
        import json, sys, bayes_dgtm as dg
        fits = map(dg.load, sys.argv[1:])
        print(json.dumps([[repr(f), f.forecast(3, random_seed=1).draws.values.tolist()] for f in fits]))
    """
    output = subprocess.check_output([sys.executable, "-c", script, *fits])
    assert json.loads(output) == [
        [repr(fit), fit.forecast(3, random_seed=1).draws.values.tolist()] for fit in fits.values()
    ]


def test_a_failed_save_leaves_the_old_file(saved, posterior, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(dg.DataError, match="No space left"):
        posterior.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_loaded_fit_can_be_saved_over_its_file(saved, posterior):
    posterior.save(saved)
    dg.load(saved).save(saved)
    xr.testing.assert_identical(dg.load(saved).idata, posterior.idata)


def test_missing_foreign_and_newer_files(saved, tmp_path):
    with pytest.raises(dg.DataError, match=r"absent\.nc\. No such file"):
        dg.load(tmp_path / "absent.nc")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    with pytest.raises(dg.DataError, match=r"not one that fit\.save"):
        dg.load(tmp_path / "foreign.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["bayes_dgtm_format"] = 99
    with pytest.raises(dg.DataError, match=r"format 99.*Upgrade"):
        dg.load(saved)


@pytest.mark.parametrize("damage", ["empty", "text", "cut short", "flipped bit"])
def test_damaged_files(saved, damage):
    content = bytearray(saved.read_bytes())
    with h5py.File(saved) as file:
        content[file["maximum_likelihood/beta"].id.get_chunk_info(0).byte_offset + 9] ^= 1
    versions = {"empty": b"", "text": b"a,b\n1,2\n", "cut short": content[:9000]}
    saved.write_bytes(versions.get(damage, content))
    with pytest.raises(dg.DataError, match="damaged"):
        dg.load(saved)


def test_data_that_no_longer_give_the_design_are_refused(saved):
    with h5py.File(saved, "r+") as file:
        file["model_data/column_0"][50] += 1
    with pytest.raises(dg.DataError, match="no longer give the model"):
        dg.load(saved)


def test_a_formula_in_a_file_runs_no_code(saved, tmp_path):
    with h5py.File(saved, "r+") as file:
        attributes = file["model_data"].attrs
        formula = f"lynx ~ open('{tmp_path}/made', 'w')"
        attributes["arguments"] = json.dumps(
            json.loads(attributes["arguments"]) | {"formula": formula}
        )
    with pytest.raises(dg.FormulaError):
        dg.load(saved)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("method", ["bayes", "ml"])
def test_format_1_stays_readable(method):
    """These files are never written again: they stand for those that users have."""
    fit = dg.load(DATA / f"fit-1-{method}.nc")
    expected = json.loads((DATA / "fit-1-expected.json").read_text())[method]
    table = fit.coefficients()
    assert [list(label) for label in table.index] == expected["labels"]
    np.testing.assert_allclose(table.iloc[:, :2], expected["estimates"], rtol=1e-7)
    np.testing.assert_allclose(fit.regime_probabilities().sum(), expected["rows"])
    assert str(fit.model.table.future(1)[0]) == expected["next"]
    if method == "ml":
        np.testing.assert_allclose(fit.threshold_set(errors="model"), expected["threshold_set"])
