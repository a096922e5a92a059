"""Spectral estimators and nonparametric diagnostics that need no fitted model.

With autocovariances c[j] (divisor T), every estimate is on the scale

    s(ω) = (c[0] + 2 Σ κ[j] c[j] cos(ωj)) / 2π,

so that twice its integral over (0, π] is the variance.
"""

from bayes_dgtm.spectral.autoregressive import ar_spectrum
from bayes_dgtm.spectral.lag_windows import autocovariance, lag_window, long_run_variance
from bayes_dgtm.spectral.periodograms import periodogram, smoothed_periodogram
from bayes_dgtm.spectral.plots import lag_plot, plot_cumulative_periodogram, plot_spectrum
from bayes_dgtm.spectral.regression import kernel_regression
from bayes_dgtm.spectral.white_noise import WhiteNoiseTest, white_noise_band, white_noise_test

__all__ = [
    "WhiteNoiseTest",
    "ar_spectrum",
    "autocovariance",
    "kernel_regression",
    "lag_plot",
    "lag_window",
    "long_run_variance",
    "periodogram",
    "plot_cumulative_periodogram",
    "plot_spectrum",
    "smoothed_periodogram",
    "white_noise_band",
    "white_noise_test",
]
