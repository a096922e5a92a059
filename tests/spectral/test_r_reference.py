import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_dgtm import spectral
from bayes_dgtm.io.datasets import load_data

SMOOTHERS = {
    "raw": ("daniell", 0),
    "daniell_3": ("daniell", 3),
    "modified_daniell_3": ("modified_daniell", 3),
    "modified_daniell_2_2": (np.convolve([1, 2, 2, 2, 1], [1, 2, 2, 2, 1]), None),
    "triangular_h4": ("triangular", 4),
}


@pytest.fixture(params=["lynx", "sunspots"])
def case(request):
    name = request.param
    expected = json.loads((Path(__file__).parents[1] / f"files/spectrum_{name}.json").read_text())
    series = load_data(name)[name]
    return (np.log10(series) if expected["transform"] == "log10" else series), expected


def test_autocovariances(case):
    x, expected = case
    result = spectral.autocovariance(x, 20)
    assert_allclose(result.autocovariance, expected["autocovariance"], rtol=1e-8)


def test_periodogram(case):
    x, expected = case
    density = spectral.periodogram(x).density
    assert_allclose(2 * np.pi * density, expected["periodograms"]["raw"]["spec"], rtol=1e-8)


@pytest.mark.parametrize("name", SMOOTHERS)
def test_smoothed_periodograms(case, name):
    x, expected = case
    result = spectral.smoothed_periodogram(x, *SMOOTHERS[name])
    assert_allclose(2 * np.pi * result.density, expected["periodograms"][name]["spec"], rtol=1e-8)
    assert_allclose(result.df[5:-5], expected["periodograms"][name]["df"], rtol=1e-8)


def test_autoregressive_spectra(case):
    x, expected = case
    for name, reference in expected["ar"].items():
        order = None if name == "aic" else reference["order"]
        result = spectral.ar_spectrum(x, order, small_sample=True, omega=np.linspace(0, np.pi, 41))
        assert result.order == reference["order"]
        assert_allclose(result.coefficients, reference["ar"], rtol=1e-8)
        assert_allclose(result.innovation_variance, reference["var_pred"], rtol=1e-8)
        assert_allclose(2 * np.pi * result.density, reference["spec"], rtol=1e-8)


def test_newey_west(case):
    x, expected = case
    for max_lag, value in expected["newey_west"].items():
        result = spectral.long_run_variance(x, max_lag=int(max_lag))
        assert_allclose(result.long_run_variance, value, rtol=1e-8)
