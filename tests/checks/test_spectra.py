import numpy as np
import pytest
from scipy import signal

import bayes_dgtm as dg


def test_lynx_without_lags_is_flagged(lynx):
    table = (
        lynx.model.replace(formula="log10(lynx) ~ 1", regimes=1)
        .fit_ml()
        .residual_spectrum()
        .summary()
    )
    assert table.loc["residuals", "p_value"] == 0.001
    assert table.loc["residuals", "peak_period"] == pytest.approx(9.6, abs=0.5)
    assert (lynx.residual_spectrum().summary()["p_value"] > 0.05).all()


def test_squares_show_a_cycle_in_the_dispersion_across_gaps():
    rng = np.random.default_rng(0)
    y = rng.normal(0, np.exp(0.7 * np.sin(2 * np.pi * np.arange(3000) / 20)))
    y[1:-1][rng.random(2998) < 0.2] = np.nan
    check = dg.DGTM("y ~ 1", {"y": y}, regimes=1).fit_ml().residual_spectrum()
    squares = check.summary().loc["squared residuals"]
    assert squares["p_value"] < 0.01
    assert squares["peak_period"] == pytest.approx(20, abs=1)  # 16 if the gaps were closed
    assert (
        check.spectra["squared residuals"]["density"] > check.bands["squared residuals"]["upper"]
    ).any()


def test_replicates_have_the_spectrum_of_the_fitted_autoregression():
    y = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=1500))
    model = dg.DGTM("y ~ lag(y, 1)", {"y": y}, regimes=1)
    fit = model.fit_ml()
    check = fit.predictive_spectrum(half_width=25)
    _, slope, log_variance = fit.parameters.coefficients[0]
    omega = check.spectrum["omega"].to_numpy()
    exact = np.exp(log_variance) / (2 * np.pi * np.abs(1 - slope * np.exp(1j * omega)) ** 2)
    np.testing.assert_allclose(check.spectrum["median"], exact, rtol=0.1)
    assert not check.conditioned
    assert check.outside < 0.3
    assert model.replace(formula="y ~ 1").fit_ml().predictive_spectrum(half_width=25).outside > 0.6


def test_runaway_paths_are_reported():
    model = dg.DGTM(
        "flow_jok ~ lag(log(flow_jok), [1, 2]) + lag(prec, 1) + temp", dg.load_data("river"),
        family="gamma", dispersion="~ eta", threshold="temp", delay=0,
    )  # fmt: skip
    check = model.fit_ml().predictive_spectrum(100)
    assert check.conditioned
    assert f"{check.failed} of 100 recursive paths ran away" in repr(check)


def test_constant_replicates_are_left_out():
    y = np.zeros(40)
    y[7] = 1
    check = dg.DGTM("y ~ 1", {"y": y}, family="poisson", regimes=1).fit_ml().predictive_spectrum()
    assert check.paths == pytest.approx(400 * (1 - np.exp(-1)), abs=40)
    assert "constant" in check.notes[0]
