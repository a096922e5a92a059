"""Plots of spectra and of lagged pairs. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_dgtm.errors import DataError
from bayes_dgtm.spectral.regression import kernel_regression
from bayes_dgtm.spectral.series import MIN_VALUES, on_grid
from bayes_dgtm.spectral.white_noise import WhiteNoiseTest, check_spectrum, white_noise_band
from bayes_dgtm.utils.arguments import choice, probability, whole
from bayes_dgtm.utils.canvas import LITERAL, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A column's name is text, even if it holds "$" or "_".
_AXIS_LABELS = {
    "frequency": "frequency (cycles per step)",
    "period": "period (steps)",
    "omega": "ω (radians per step)",
}
_MAX_BAND_POINTS = 2000
_MAX_MARKERS = 20_000


def plot_spectrum(
    spectrum: xr.Dataset,
    *,
    axis: str = "frequency",
    interval: bool = True,
    white_noise: bool = False,
    log: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot a spectral estimate.

    Parameters
    ----------
    spectrum : xarray.Dataset
        The result of one of the estimators. If it has extra dimensions, the line is the median
        of the series and the interval their central range, at the spectrum's ``level``.
    axis : {"frequency", "period", "omega"}
        The horizontal axis; periods are on a log scale.
    interval : bool
        Shade the pointwise interval.
    white_noise : bool
        Add the `white_noise_band`.
    log : bool
        Use a log scale for the density. Estimates that are not positive are then left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw; pass the same one again to overlay estimates.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_spectrum(spectrum)
    choice(axis, "axis", _AXIS_LABELS)
    spectrum = spectrum.isel(omega=np.isfinite(spectrum[axis].to_numpy())).sortby(axis)
    position = spectrum[axis].to_numpy()
    level = spectrum.attrs.get("level", 0.95)
    densities = _rows(spectrum["density"])
    label = _describe(spectrum.attrs)
    if len(densities) == 1:
        lower, middle, upper = (_rows(spectrum[name])[0] for name in ("lower", "density", "upper"))
        interval_label = f"{_percent(level)} interval"
    else:
        tail = (1 - probability(level, "level")) / 2
        lower, middle, upper = np.quantile(densities, [tail, 0.5, 1 - tail], axis=0)
        label = f"median: {label}"
        interval_label = f"{_percent(level)} of {len(densities):,} series"

    ax = _axes(ax)
    if log:
        ax.set_yscale("log")
        # An ordinate that is zero but for rounding would stretch the axis over many decades.
        visible = middle > 1e-20 * middle.max()
        lower, middle, upper = (np.where(visible, v, np.nan) for v in (lower, middle, upper))
    if axis == "period":
        _use_period_scale(ax, position)
    width = 1.5 if position.size <= _MAX_BAND_POINTS else 0.6
    (line,) = ax.plot(position, middle, linewidth=width, label=label)
    if interval:
        _shade(ax, position, lower, upper, color=line.get_color(), label=interval_label)
    if white_noise:
        band = white_noise_band(spectrum)
        flat, low, high = (_rows(band[name]).mean(axis=0) for name in ("density", "lower", "upper"))
        style: dict[str, Any] = {"color": "0.2", "linewidth": 0.9}
        ax.plot(position, flat, **style, label=f"white noise, {_percent(level)} band")
        ax.plot(position, np.column_stack([low, high]), **style, linestyle="--")
    ax.margins(x=0)
    ax.set(xlabel=_AXIS_LABELS[axis], ylabel="spectral density")
    ax.set_title(f"Spectrum of {spectrum.attrs.get('series', 'x')}", **LITERAL)
    # Searching for the best place takes seconds on a long line.
    free_corner: Any = "lower right" if axis == "period" else "upper right"
    ax.legend(loc="best" if position.size <= _MAX_MARKERS else free_corner, fontsize="small")
    return ax


def plot_cumulative_periodogram(test: WhiteNoiseTest, *, ax: Axes | None = None) -> Axes:
    """Plot the cumulative periodogram with the band that it leaves when the test rejects.

    Parameters
    ----------
    test : WhiteNoiseTest
        The result of `white_noise_test`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(test, WhiteNoiseTest):
        raise DataError("test must be the result of white_noise_test(x).")
    ax = _axes(ax)
    frequency, cumulative, expected = (
        np.append(0, values) for values in (test.frequency, test.cumulative, test.expected)
    )
    ax.plot(frequency, cumulative, label=f"observed, p = {test.p_value:.3g}")
    low, high = expected - test.critical_value, expected + test.critical_value
    _shade(ax, frequency, low, high, color="0.2", label=f"white noise, {_percent(test.level)} band")
    ax.set(xlim=(0, 0.5), ylim=(0, 1.02))
    ax.set(xlabel=_AXIS_LABELS["frequency"], ylabel="share of the variance")
    ax.set_title(f"Cumulative periodogram of {test.series}", **LITERAL)
    ax.legend(loc="lower right" if np.mean(cumulative - expected) > 0 else "upper left")
    return ax


def lag_plot(
    x: Any,
    lags: int | Iterable[int] = (1, 2, 3, 4),
    *,
    against: Any = None,
    method: str = "linear",
    bandwidth: float | None = None,
) -> Figure:
    """Plot a series against past values, with a kernel regression and a straight line.

    A bend or a jump in the curve suggests a threshold there, with that lag as its delay. Lags are
    formed on the whole time axis; pairs that touch a gap are then left out.

    Parameters
    ----------
    x : array_like, Series or DataArray
        A single series.
    lags : int or iterable of int
        One panel for each. Lag 0 needs ``against``.
    against : array_like, Series or DataArray, optional
        The variable to lag, on the same times as ``x``; by default ``x`` itself.
    method, bandwidth
        As in `kernel_regression`. Each panel's title reports its bandwidth.

    Returns
    -------
    matplotlib.figure.Figure
        Beyond 20,000 rows a panel marks a subset that holds the extremes; its curves use every row.
        The kernel regression is left out where few rows lie near it.
    """
    response = on_grid(x)
    source = response if against is None else on_grid(against, default_name="against")
    response.require_single()
    source.require_single()
    response.require_same_times(source)
    length = response.values.size
    shortest, longest = int(against is None), length - MIN_VALUES
    if longest < shortest:
        raise DataError(f"{response.name!r} has too few values: {length}.")

    panels = []
    for lag in lags if isinstance(lags, Iterable) else [lags]:
        lag = whole(lag, "lags", shortest, longest, DataError)
        past = pd.Series(
            source.values[: length - lag], name=f"{source.name}[t{f'−{lag}' if lag else ''}]"
        )
        present = pd.Series(response.values[lag:], name=f"{response.name}[t]")
        panels.append((past, present, kernel_regression(past, present, method, bandwidth)))
    if not panels:
        raise DataError("lags is empty. Pass at least one lag.")

    import matplotlib.pyplot as plt

    columns = len(panels) if len(panels) <= 3 else min(4, ceil(len(panels) ** 0.5))
    rows = ceil(len(panels) / columns)
    figure = plt.figure(figsize=(3.6 * columns + 0.8, 3.2 * rows + 0.4), layout="constrained")
    for index, panel in enumerate(panels):
        ax = figure.add_subplot(rows, columns, index + 1, sharey=next(iter(figure.axes), None))
        _draw_lag_panel(ax, *panel)
        if index % columns == 0:
            ax.set_ylabel(str(panel[1].name), **LITERAL)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _draw_lag_panel(ax: Axes, past: pd.Series, present: pd.Series, curve: xr.Dataset) -> None:
    complete = past.notna() & present.notna()
    x, y = past[complete].to_numpy(), present[complete].to_numpy()
    marked = np.union1d(thinned(x, _MAX_MARKERS), thinned(y, _MAX_MARKERS))
    crowding = float(np.clip((200 / marked.size) ** 0.3, 0, 1))
    ax.plot(
        x[marked],
        y[marked],
        "o",
        color="0.35",
        markersize=4.5 * crowding**0.6,
        markeredgewidth=0,
        alpha=0.6 * crowding,
        rasterized=marked.size > _MAX_BAND_POINTS,
    )
    ends = np.array([x.min(), x.max()])
    line = np.polynomial.Polynomial.fit(x, y, 1)
    ax.plot(ends, line(ends), "--", color="C1", linewidth=1.2, label="straight line")
    # Where rows are sparse a local fit only joins up outliers.
    supported = curve["weight"] >= min(x.size**0.5 / 3, float(curve["weight"].max()) / 2)
    estimate = curve["estimate"].where(supported)
    ax.plot(curve["x"], estimate, color="C0", linewidth=2, label=f"local {curve.method}")
    ax.set_xlabel(str(past.name), **LITERAL)
    ax.set_title(f"bandwidth {curve.bandwidth:.3g}", fontsize="medium")


def _axes(ax: Axes | None) -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(7, 4), layout="constrained")[1] if ax is None else ax


def _use_period_scale(ax: Axes, periods: np.ndarray) -> None:
    from matplotlib import ticker

    ax.set_xscale("log")
    if periods[-1] < 1000 * periods[0]:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())


def _rows(variable: xr.DataArray) -> np.ndarray:
    return variable.transpose(..., "omega").to_numpy().reshape(-1, variable.sizes["omega"])


def _percent(level: float) -> str:
    return f"{100 * level:g}%"


def _describe(attrs: dict[Any, Any]) -> str:
    """Name an estimator and its bandwidth."""
    if "order" in attrs:
        return f"AR({attrs['order']})"
    name = attrs.get("kernel") or attrs.get("window") or attrs.get("estimator", "estimate")
    widths = [f"{key} {attrs[key]:g}" for key in ("half_width", "max_lag", "nu") if key in attrs]
    return ", ".join([name, *widths]).replace("_", " ")


def _shade(ax: Axes, x: np.ndarray, lower: np.ndarray, upper: np.ndarray, **style: Any) -> None:
    """Fill a band; a long one by its envelope, as a polygon of a million points will not draw."""
    if x.size > _MAX_BAND_POINTS:
        spacing = np.geomspace if ax.get_xscale() == "log" else np.linspace
        edges = spacing(x[0], x[-1], _MAX_BAND_POINTS)
        starts = np.unique(np.searchsorted(x, edges))
        x = x[starts]
        lower, upper = np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)
    ax.fill_between(x, lower, upper, alpha=0.2, linewidth=0, **style)
