from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from bayes_dgtm import spectral
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.datasets import load_data

OZONE = load_data("airquality")["ozone"]


def distance(x):
    """Return the statistic for a series of odd length."""
    ordinates = signal.periodogram(np.nan_to_num(x - np.nanmean(x)))[1][1:]
    line = np.arange(1, ordinates.size + 1) / ordinates.size
    return np.abs(ordinates.cumsum() / ordinates.sum() - line).max()


def test_p_value_matches_every_arrangement_around_a_gap():
    x = np.array([1, 2, np.nan, 4, 9, np.nan, 7])
    null = [distance(np.insert(order, [2, 4], np.nan)) for order in permutations([1.0, 2, 4, 9, 7])]
    result = spectral.white_noise_test(x, gaps="zero", permutations=40_000)
    assert result.statistic == pytest.approx(distance(x))
    assert result.p_value == pytest.approx(np.mean(np.array(null) >= distance(x) - 1e-9), abs=0.01)


def test_critical_value_approaches_kolmogorovs():
    x = np.random.default_rng(0).normal(size=4000)
    result = spectral.white_noise_test(x, permutations=1999)
    assert result.critical_value == pytest.approx(stats.kstwo(2000).isf(0.05), rel=0.05)


@pytest.mark.parametrize("missing", [np.zeros(60, dtype=bool), OZONE.isna(), np.arange(70) % 7 > 3])
def test_size_holds_for_skewed_noise(missing):
    rng = np.random.default_rng(0)
    sample = np.where(missing, np.nan, rng.normal(size=(600, len(missing))) ** 2)
    results = [
        spectral.white_noise_test(x, gaps="modulate", level=0.9, permutations=19, random_seed=rng)
        for x in sample
    ]
    rejected = [result.p_value <= 0.1 for result in results]
    assert stats.binomtest(sum(rejected), 600, 0.1).pvalue > 0.001
    assert rejected == [result.statistic > result.critical_value for result in results]


def test_dependence_is_found():
    assert spectral.white_noise_test(load_data("lynx")["lynx"]).p_value == 0.001
    assert spectral.white_noise_test(OZONE, gaps="modulate").p_value < 0.01
    assert spectral.white_noise_test([1, -1] * 20).p_value == 0.001


def test_result_is_reproducible():
    x = np.random.default_rng(0).normal(size=50)
    first, again, other = (spectral.white_noise_test(x, random_seed=seed) for seed in (1, 1, 2))
    assert first.critical_value == again.critical_value != other.critical_value


def test_only_one_series_is_tested():
    with pytest.raises(DataError, match="Select a single series"):
        spectral.white_noise_test(np.eye(5))


def test_band_of_the_periodogram_is_exponential():
    x = np.random.default_rng(0).normal(size=51)
    band = spectral.white_noise_band(spectral.periodogram(x), level=0.9)
    assert_allclose(band.density, x.var() / (2 * np.pi))
    assert_allclose(band.lower, -np.log(0.95) * band.density)
    assert_allclose(band.upper, -np.log(0.05) * band.density)


@pytest.mark.parametrize("gaps", ["zero", "modulate"])
def test_band_covers_white_noise_with_gaps(gaps):
    noise = np.where(OZONE.isna(), np.nan, np.random.default_rng(0).normal(size=(1000, 153)))
    spectrum = spectral.smoothed_periodogram(noise, half_width=4, gaps=gaps)
    band = spectral.white_noise_band(spectrum)
    inside = (band.lower < spectrum.density) & (spectrum.density < band.upper)
    assert 0.93 < inside.mean() < 0.97
