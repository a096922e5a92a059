import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, signal, special, stats
from statsmodels.regression.linear_model import yule_walker

from bayes_dgtm import spectral
from bayes_dgtm.io.datasets import load_data
from bayes_dgtm.spectral.windows import SQUARED_SINC, WINDOWS

LYNX = np.log10(load_data("lynx")["lynx"])
DEFAULTS = [
    spectral.periodogram,
    spectral.ar_spectrum,
    *[partial(spectral.lag_window, window=window) for window in WINDOWS],
    *[
        partial(spectral.smoothed_periodogram, kernel=kernel)
        for kernel in ("triangular", "daniell", "modified_daniell")
    ],
]
quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)
short_series = st.lists(st.integers(-50, 50), min_size=4, max_size=40).filter(np.ptp).map(np.array)


def autoregression(coefficients, shape):
    noise = np.random.default_rng(0).normal(size=shape)
    return signal.lfilter([1], [1, *-np.array(coefficients)], noise)


def direct_periodogram(x, omega):
    transform = np.exp(-1j * np.multiply.outer(omega, np.arange(len(x)))) @ (x - x.mean())
    return np.abs(transform) ** 2 / (2 * np.pi * len(x))


@pytest.mark.parametrize("length", [100, 101])
@pytest.mark.parametrize(("detrend", "scipy_name"), [("mean", "constant"), ("linear", "linear")])
def test_tapered_periodogram_matches_scipy(length, detrend, scipy_name):
    x = autoregression([0.5], length) + 0.1 * np.arange(length)
    bell = np.ones(length)
    bell[:20] = signal.windows.cosine(40)[:20] ** 2
    bell[-20:] = bell[19::-1]
    _, expected = signal.periodogram(x, window=bell, detrend=scipy_name, return_onesided=False)
    result = spectral.periodogram(x, detrend=detrend, taper=0.2)
    assert_allclose(2 * np.pi * result.density, expected[1 : length // 2 + 1], rtol=1e-9)
    assert_allclose(result.frequency, np.arange(1, length // 2 + 1) / length)
    assert_allclose(result.period * result.omega, 2 * np.pi)


@pytest.mark.parametrize("half_width", [1, 32, 33, 75])
def test_smoothing_is_a_circular_weighted_mean(half_width):
    x = autoregression([0.8], 151)
    ordinates = direct_periodogram(x, 2 * np.pi * np.arange(151) / 151)
    ordinates[0] = ordinates[1]
    expected = sum(
        np.roll(ordinates, m) * (half_width + 1 - abs(m)) / (half_width + 1) ** 2
        for m in range(-half_width, half_width + 1)
    )
    result = spectral.smoothed_periodogram(x, "triangular", half_width)
    assert_allclose(result.density, expected[1:76], rtol=1e-9)


@pytest.mark.parametrize("max_lag", [0, 7, 113])
@pytest.mark.parametrize("window", ["bartlett", "tukey_hanning", "parzen"])
def test_lag_windows_match_direct_sums(window, max_lag):
    lags = np.arange(-max_lag, max_lag + 1)
    weights = {
        "bartlett": signal.windows.bartlett(2 * max_lag + 3)[1:-1],
        "tukey_hanning": signal.windows.hann(2 * max_lag + 3)[1:-1],
        # Parzen's window is a cubic B-spline, the density of a sum of four uniforms.
        "parzen": 1.5 * stats.irwinhall(4).pdf(2 + 2 * lags / (max_lag + 1)),
    }[window]
    centred = LYNX.to_numpy() - LYNX.mean()
    covariances = np.correlate(centred, centred, "full")[113 + lags] / 114
    result = spectral.lag_window(LYNX, window, max_lag)
    expected = np.cos(np.outer(result.omega, lags)) @ (weights * covariances) / (2 * np.pi)
    assert_allclose(result.density, expected, rtol=1e-8)


def test_daniell_window_averages_the_periodogram():
    result = spectral.lag_window(LYNX, "daniell", nu=0.2)
    nodes, weights = special.roots_legendre(30)
    around = result.omega.to_numpy()[:, None] + 0.2 * nodes
    expected = direct_periodogram(LYNX.to_numpy(), around) @ weights / 2
    assert_allclose(result.density, expected, rtol=1e-9)
    by_lag = spectral.lag_window(LYNX, "daniell", 9)
    assert_allclose(by_lag.density, spectral.lag_window(LYNX, "daniell", nu=np.pi / 10).density)


def test_daniell_window_tends_to_the_periodogram():
    limit, raw = spectral.lag_window(LYNX, "daniell", nu=1e-9), spectral.periodogram(LYNX)
    for name in ("density", "df", "lower", "upper"):
        assert_allclose(limit[name], raw[name], rtol=1e-8)


@quick
@given(short_series)
def test_periodogram_sums_to_the_variance(x):
    result = spectral.periodogram(x)
    counted = np.where(result.frequency == 0.5, 1, 2)
    assert_allclose((counted * result.density).sum() * 2 * np.pi / x.size, x.var())


@quick
@given(short_series, st.sampled_from(list(WINDOWS)), st.floats(0, 1))
def test_lag_window_integrates_to_the_variance(x, window, share):
    omega = np.linspace(0, np.pi, 64)
    result = spectral.lag_window(x, window, int(share * (x.size - 1)), omega=omega)
    assert_allclose(2 * result.density.integrate("omega"), x.var())


@quick
@given(short_series, st.floats(0, 1))
def test_bartlett_is_never_negative(x, share):
    # Strictly, so that the guard against rounding cannot hide a negative estimate.
    assert (spectral.lag_window(x, "bartlett", int(share * (x.size - 1))).density > 0).all()


@quick
@given(short_series, st.sampled_from(DEFAULTS))
def test_units_and_origin_do_not_matter(x, estimator):
    assert_allclose(estimator(4 * x + 7).density, 16 * estimator(x).density, atol=1e-9)


def test_ar_spectrum_is_yule_walker_and_integrates_to_the_variance():
    result = spectral.ar_spectrum(LYNX, 5, omega=np.linspace(0, np.pi, 1000))
    fit = partial(yule_walker, LYNX.to_numpy(), method="mle", result_object=False)
    coefficients, sd = fit(5)
    assert_allclose(result.coefficients, coefficients)
    assert_allclose(result.innovation_variance, sd**2)
    assert_allclose(2 * result.density.integrate("omega"), LYNX.var(ddof=0))
    aic = [114 * np.log(fit(order)[1] ** 2) + 2 * order for order in range(1, 7)]
    assert spectral.ar_spectrum(LYNX, max_order=6).order == 1 + np.argmin(aic)


@pytest.mark.parametrize("estimator", DEFAULTS)
def test_lynx_peaks_near_its_cycle(estimator):
    result = estimator(LYNX)
    peak = int(result.density.argmax("omega"))
    nearest = int(abs(result.period - 9.6).argmin("omega"))
    # Equal weights spread a sharp peak into a plateau three ordinates wide.
    has_flat_top = "daniell" in (result.attrs.get("kernel"), result.attrs.get("window"))
    assert abs(peak - nearest) <= has_flat_top


def test_periodogram_intervals_are_chi_square():
    result = spectral.periodogram(autoregression([0.5], 3000), level=0.9)
    df = np.append(np.full(1499, 2), 1)
    assert_allclose(result.df, df)
    assert_allclose(result.lower, df * result.density / stats.chi2.ppf(0.95, df), rtol=1e-6)
    assert_allclose(result.upper, df * result.density / stats.chi2.ppf(0.05, df), rtol=1e-6)


@pytest.mark.parametrize("gaps", ["raise", "modulate", "zero"])
@pytest.mark.parametrize(
    "estimator",
    [
        partial(spectral.smoothed_periodogram, half_width=5),
        partial(spectral.lag_window, max_lag=20),
    ],
)
def test_df_gives_the_variance_of_the_estimate(estimator, gaps):
    noise = autoregression([], (4000, 153))
    if gaps != "raise":
        noise[:, load_data("airquality")["ozone"].isna()] = np.nan
    result = estimator(noise, taper=0.3, gaps=gaps)
    variance = (2 * np.pi * result.density).var("dim_0")
    # Removing the mean disturbs the lowest frequencies. The simulation's error is about 3%.
    assert_allclose(variance[8:], 2 / result.df[0, 8:], rtol=0.12)


@pytest.mark.parametrize("taper", [0, 0.2])
@pytest.mark.parametrize(("length", "half_width"), [(20, 9), (21, 10), (21, 2), (50_001, 3)])
def test_df_follows_from_the_covariances_of_the_ordinates(length, half_width, taper):
    rise = signal.windows.cosine(2 * int(taper * length))[: int(taper * length)] ** 2
    squared = np.concatenate([rise, np.ones(length - 2 * rise.size), rise[::-1]]) ** 2
    correlation = np.abs(np.fft.fft(squared) / squared.sum()) ** 2
    x = autoregression([], length)
    result = spectral.smoothed_periodogram(x, "daniell", half_width, taper=taper)
    for k in (1, length // 4, length // 2):
        near = k + np.arange(-half_width, half_width + 1)
        pairs = [correlation[(near[:, None] + sign * near) % length] for sign in (-1, 1)]
        tolerance = 1e-4 if taper and length > 1000 else 1e-10
        assert_allclose(result.df[k - 1], 2 / sum(pairs).mean(), rtol=tolerance)


@pytest.mark.parametrize("window", [*WINDOWS.values(), SQUARED_SINC])
def test_window_constants_describe_their_shapes(window):
    near_zero = 1 - window.shape(np.array(1e-4))
    assert_allclose(near_zero / 1e-4**window.exponent, window.curvature, rtol=1e-3)
    u = np.linspace(0, 500 if window in (WINDOWS["daniell"], SQUARED_SINC) else 1, 20_001)
    assert_allclose(2 * integrate.trapezoid(window.shape(u) ** 2, u), window.roughness, rtol=1e-3)


@pytest.mark.parametrize("estimator", DEFAULTS[2:])
def test_chosen_bandwidth_beats_much_wider_and_narrower_ones(estimator):
    x = autoregression([1.35, -0.72], (30, 2000))
    result = estimator(x)
    argument = "max_lag" if "max_lag" in result.attrs else "half_width"
    chosen = result.attrs[argument]
    truth = np.abs(signal.freqz([1], [1, -1.35, 0.72], result.omega)[1]) ** 2 / (2 * np.pi)
    others = [estimator(x, **{argument: width}) for width in (chosen // 3, chosen * 3)]
    errors = [np.mean((each.density.to_numpy() - truth) ** 2) for each in (result, *others)]
    assert np.argmin(errors) == 0
    assert result.bandwidth_rule == "Politis flat-top plug-in"


def test_chosen_bandwidth_resolves_a_monthly_season():
    assert spectral.lag_window(autoregression([0] * 11 + [0.6], 400)).max_lag > 36


@pytest.mark.parametrize(
    ("window", "constant"), [("bartlett", 1.1447), ("parzen", 2.6614), ("tukey_hanning", 1.7462)]
)
def test_long_run_variance_uses_andrews_constants(window, constant):
    x = autoregression([0.7], 50_000)
    rho = np.corrcoef(x[1:], x[:-1])[0, 1]
    if window == "bartlett":
        width = constant * (x.size * 4 * rho**2 / (1 - rho**2) ** 2) ** (1 / 3)
    else:
        width = constant * (x.size * 4 * rho**2 / (1 - rho) ** 4) ** (1 / 5)
    result = spectral.long_run_variance(x, window, level=0.999)
    assert result.max_lag + 1 == round(width)
    assert result.lower < 1 / 0.3**2 < result.upper


def test_import_loads_no_sampler_or_plotting_library():
    code = "import sys, bayes_dgtm.spectral; print(*sys.modules)"
    root = Path(__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=root).split()
    assert not {"pymc", "pytensor", "numba", "matplotlib"} & set(loaded)
