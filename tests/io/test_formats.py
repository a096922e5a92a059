"""Saved fits keep their meaning when defaults change, and a failed save loses nothing."""

import json
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_dgtm as dg
from bayes_dgtm.priors import defaults
from tests.oracle import DATA

pytestmark = pytest.mark.filterwarnings("ignore::bayes_dgtm.DGTMWarning")
FORMAT_1 = json.loads((DATA / "fit-1-defaults.json").read_text())
FORMAT_2 = json.loads((DATA / "fit-2-expected.json").read_text())


@pytest.fixture(scope="module")
def fit():
    model = dg.DGTM("lynx ~ lag(log(lynx), [1, 2])", dg.load_data("lynx"), family="gamma")
    return model.fit(50, random_seed=1, progressbar=False)


@pytest.mark.parametrize("name", FORMAT_1)
def test_format_1_keeps_the_defaults_of_its_day(name, tmp_path):
    """The files and the figures come from the release that wrote format 1."""
    loaded, expected = dg.load(DATA / f"fit-1-defaults-{name}.nc"), FORMAT_1[name]
    loaded.save(tmp_path / "again.nc")
    for fit in (loaded, dg.load(tmp_path / "again.nc")):
        assert list(fit.model.delays) == expected["delays"]
        priors = np.array([prior.student for prior in fit.model.prior.priors])
        np.testing.assert_allclose(priors[:, :2], expected["priors"], rtol=1e-6)
        log_prior = fit.to_arviz("log_prior")["log_prior"].to_dataset().sum().to_dataarray().sum()
        assert float(log_prior) == pytest.approx(expected["log_prior"], rel=1e-6)
        assert fit.loo(max_refits=0).elpd == pytest.approx(expected["elpd"])
        assert fit.ml_baseline().log_likelihood == pytest.approx(expected["ml"])


@pytest.mark.parametrize("name", FORMAT_2)
def test_format_2_keeps_its_meaning(name):
    """The figures are those of the fits before they were saved."""
    loaded, expected = dg.load(DATA / f"fit-2-{name}.nc"), FORMAT_2[name]
    maximum = loaded if isinstance(loaded, dg.MLFit) else loaded.ml_baseline()
    assert loaded.coefficients().iloc[:, 0].tolist() == pytest.approx(expected["estimates"])
    assert loaded.regime_probabilities()[2].mean() == pytest.approx(expected["upper share"])
    assert loaded.fitted().iloc[:, 0].mean() == pytest.approx(expected["fitted"])
    assert maximum.log_likelihood == pytest.approx(expected["ml"])


def test_priors_are_stored_as_numbers(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(defaults, "_MEAN_SCALE", 0.1)
    loaded = dg.load(tmp_path / "fit.nc").model
    assert loaded.prior.priors == fit.model.prior.priors
    assert loaded.arguments["delay"] == (1, 2)


def _other_family(tree):
    arguments = tree["model_data"].attrs["arguments"]
    tree["model_data"].attrs["arguments"] = arguments.replace('"gamma"', '"inverse_gaussian"')


def _other_trim(tree):
    arguments = tree["model_data"].attrs["arguments"]
    tree["model_data"].attrs["arguments"] = arguments.replace('"trim": null', '"trim": 0.15')


def _missing_draw(tree):
    tree["posterior"]["beta"][0, 0, 0] = np.nan


def _impossible_delay(tree):
    tree["posterior"]["delay"][0, 0] = 9


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (_other_family, "family"),
        (_other_trim, "fewest rows"),
        (_missing_draw, "finite"),
        (_impossible_delay, "delay"),
    ],
)
def test_altered_files_are_refused(fit, tmp_path, alter, cause):
    fit.save(tmp_path / "fit.nc")
    tree = xr.load_datatree(tmp_path / "fit.nc")
    alter(tree)
    tree.to_netcdf(tmp_path / "altered.nc")
    with pytest.raises(dg.DataError, match=cause):
        dg.load(tmp_path / "altered.nc")


def test_arviz_opens_a_series_from_1500(tmp_path):
    data = dg.load_data("lynx").set_axis(pd.period_range("1500", periods=114, freq="Y"))
    fit = dg.DGTM("log(lynx) ~ lag(log(lynx))", data).fit(50, random_seed=1, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_equal(dg.load(tmp_path / "fit.nc").idata, fit.idata)
    assert az.from_netcdf(tmp_path / "fit.nc")["observed_data"]["time"][0].item().startswith("1501")


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on file sizes")
def test_a_full_disk_raises_and_keeps_the_old_file(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    code = f"""
import resource, bayes_dgtm as dg
fit = dg.load({str(path)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
try:
    fit.save({str(path)!r})
except dg.DataError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "Cannot write" in done.stdout
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
