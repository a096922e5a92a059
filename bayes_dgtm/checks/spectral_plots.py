"""Plots of the spectral checks."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.utils import canvas
from bayes_dgtm.utils.arguments import choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayes_dgtm.checks.spectra import PredictiveSpectrum, ResidualSpectrum

_PERIOD_TICKS = (2, 5, 20, 50, 200, 500)
_AXES = {"frequency": "frequency (cycles per step)", "period": "period (steps)"}


def plot_residual_spectrum(check: "ResidualSpectrum", axis: str = "frequency") -> "Figure":
    """Plot both spectra in their white-noise bands, beside their cumulative periodograms.

    Parameters
    ----------
    axis : {"frequency", "period"}
        The spectra's horizontal axis.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from bayes_dgtm import spectral

    choice(axis, "`axis`", _AXES)
    figure = canvas.new_figure(10, 6.5)
    for (left, right), name in zip(figure.subplots(2, 2), check.spectra, strict=True):
        spectrum = _thinned(check.spectra[name], axis)
        spectral.plot_spectrum(
            spectrum, axis=axis, interval=False, white_noise=True, log=False, ax=left
        )
        left.set_ylim(0, 1.25 * left.get_ylim()[1])
        left.legend(loc="upper right", fontsize="small", ncols=2, frameon=False)
        spectral.plot_cumulative_periodogram(check.tests[name], ax=right)
    return figure


def plot_predictive_spectrum(
    check: "PredictiveSpectrum", axis: str = "frequency", *, ax: "Axes | None" = None
) -> "Axes":
    """Plot the data's spectrum over the band of the replicates'.

    Parameters
    ----------
    axis : {"frequency", "period"}
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    spectrum = _thinned(check.spectrum, choice(axis, "`axis`", _AXES))
    ax, at = canvas.axes_or_new(ax), spectrum[axis]
    label = f"{100 * check.prob:g}% of {check.paths:,} replicates"
    label += ", given the observed lags" if check.conditioned else ""
    ax.plot(at, spectrum["density"], color="0.1", label="data", zorder=3)
    ax.plot(at, spectrum["median"], color="C0", label="median")
    ax.fill_between(
        at, spectrum["lower"], spectrum["upper"], color="C0", alpha=0.25, linewidth=0, label=label
    )
    ax.set(xlabel=_AXES[axis], xscale="log" if axis == "period" else "linear", yscale="log")
    ax.set_ylabel(f"spectral density of {spectrum.attrs['series']}", **canvas.LITERAL)
    if axis == "period":
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if round(x) in _PERIOD_TICKS else "")
    ax.margins(x=0)
    canvas.legend_above(ax)
    return ax


def _thinned(spectrum: Any, axis: str) -> Any:
    """Drop ordinates that are much closer than the kernel is wide, and so show nothing new."""
    count, stride = spectrum.sizes["omega"], max(spectrum.attrs["half_width"] // 8, 1)
    if count <= canvas.MAX_POINTS:
        return spectrum
    # A log scale of periods spreads out the lowest frequencies.
    return spectrum.isel(
        omega=np.unique(np.r_[: 200 * (axis == "period"), :count:stride, count - 1])
    )
