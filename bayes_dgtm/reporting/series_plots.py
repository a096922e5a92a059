"""Plots along the time axis."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.labels import plain_times
from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.moments import interval
from bayes_dgtm.forecasting.recursion import blocks
from bayes_dgtm.inference.estimates import Estimate, regime_shares
from bayes_dgtm.inference.model import Model
from bayes_dgtm.reporting import wording
from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import probability
from bayes_dgtm.utils.canvas import LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_UNSURE = 0.9
_UPWARDS, _DOWNWARDS = 2, 3  # Matplotlib's tick markers
# The most rows that can be told apart with rings, and along a line.
_RINGED_ROWS, _LINE_ROWS = 400, 1500
_STRETCHES = 250  # of a series too long for a line
_BAND_CELLS, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 25, 400
_STRIP = 0.07  # of the axes' height


def plot_regimes(
    fit: Estimate, submodel: str, ax: "Axes | None", start: Any = None, end: Any = None
) -> "Axes":
    """Plot the response, with each row in the colour of its most probable regime."""
    model, rows = fit.model, rows_between(fit.model, start, end)
    chances, y = regime_shares(fit, submodel)[rows], model.design.y[rows]
    regimes, unsure = chances.argmax(axis=1), chances.max(axis=1) < _UNSURE
    ax, ringed = canvas.axes_or_new(ax, 9, 3.6), len(rows) <= _RINGED_ROWS
    at, style = time_axis(ax, model), canvas.markers(len(rows))
    if len(rows) <= canvas.MAX_POINTS:
        width = 0.7 if len(rows) <= _LINE_ROWS else 0.4
        ax.plot(*broken_at_gaps(model, at, rows, y), color="0.75", linewidth=width, zorder=1)
    times = at[model.sample.rows[rows]]
    for regime in range(chances.shape[1]):
        scatter(
            ax, times, y, (regimes == regime) & (ringed | ~unsure), color=canvas.regime_colour(regime),
            label=f"regime {regime + 1} ({np.count_nonzero(regimes == regime):,} rows)", **style,
        )  # fmt: skip
    if unsure.any():
        ring = {
            "fillstyle": "none",
            "markeredgewidth": 0.6,
            "markersize": 1.7 * style["markersize"],
        }
        marks = style | ({"color": "0.2", **ring} if ringed else {"color": "0.55"})
        scatter(ax, times, y, unsure, label="uncertain", **marks)
    _mark_censored(ax, model, times, rows)
    ax.set_ylabel(model.sample.response.name, **LITERAL)
    title = None
    if model.design.splits.cuts:
        shares = np.bincount(fit.parameters.ordering) / len(fit.parameters)
        title = f"By {wording.ordering_name(model, int(shares.argmax()))}"
        title += ", or another delay" if shares.max() < _UNSURE else ""
        if len(rows) > _LINE_ROWS:
            title += "; the strip shows each regime's share"
            _share_strip(ax, *_by_stretch(model, at, rows, chances, "mean"))
    canvas.legend_above(ax, 5, title=title, alignment="left", markerscale=4.5 / style["markersize"])
    return ax


def scatter(ax: "Axes", times: Array, values: Array, chosen: Array, **style: Any) -> None:
    """Draw some of the rows, thinned to their share of the points. The fewer lie on top."""
    most = max(round(canvas.MAX_POINTS * chosen.mean()), canvas.MAX_POINTS // 10)
    shown = np.flatnonzero(chosen)[canvas.thinned(values[chosen], most)]
    ax.plot(times[shown], values[shown], zorder=3 - chosen.mean(), **style)


def _share_strip(ax: "Axes", times: Array, shares: Array) -> None:
    low, high = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    colours = map(canvas.regime_colour, range(shares.shape[1]))
    tops = _STRIP * shares.cumsum(axis=1)
    for top, share, colour in zip(tops.T, shares.T, colours, strict=True):
        ax.fill_between(
            times, top - _STRIP * share, top, step="mid", color=colour, linewidth=0,
            transform=ax.get_xaxis_transform(),
        )  # fmt: skip
    ax.set_ylim(low - (high - low) * _STRIP / (1 - _STRIP), high)


def plot_fitted(fit: Estimate, prob: float, start: Any = None, end: Any = None) -> "Figure":
    """Plot the fitted mean over the response, and below it the fitted dispersion."""
    model, prob = fit.model, probability(prob, "prob")
    rows = rows_between(model, start, end)
    curves = _fitted_curves(fit, rows, prob)
    figure = canvas.new_figure(9, 1.2 + 2.2 * len(curves))
    axes = figure.subplots(
        len(curves), sharex=True, squeeze=False, height_ratios=[3, 2][: len(curves)]
    )[:, 0]
    at, long = time_axis(axes[-1], model), len(rows) > _LINE_ROWS
    axes[0].margins(x=0.01)
    for ax, (name, ends) in zip(axes, curves.items(), strict=True):
        if long:
            _range(ax, *_by_stretch(model, at, rows, ends[1], ["min", "mean", "max"]), name)
        else:
            _band(ax, broken_at_gaps(model, at, rows, *ends), name, prob, len(fit.parameters))
    label = "observed"
    if long:
        label += f": lowest and highest of every {_stretch(model, rows):,} steps"
        stretches = (model.sample.rows[rows] - model.sample.rows[rows[0]]) // _stretch(model, rows)
        rows = rows[canvas.extremes(model.design.y[rows], stretches)]
    times, style = at[model.sample.rows[rows]], canvas.markers(4 * len(rows))
    axes[0].plot(times, model.design.y[rows], color="0.2", label=label, **style)
    _mark_censored(axes[0], model, times, rows)
    axes[0].set_ylabel(model.sample.response.name, **LITERAL)
    if "dispersion" in curves:
        median = curves["dispersion"][1]
        axes[1].set(
            ylabel="dispersion φ", yscale="log" if median.max() > 12 * median.min() else "linear"
        )
    canvas.legend_above(axes[0])
    return figure


def _fitted_curves(fit: Estimate, rows: Array, prob: float) -> dict[str, Array]:
    """Return the lower end, the median and the upper end of the mean and any dispersion."""
    design, parts = fit.model.design, []
    drawn = fit.parameters.thinned(min(max(_BAND_CELLS // len(rows), _FEWEST_DRAWS), _MOST_DRAWS))
    for block in blocks(len(drawn), len(rows)):
        given = design.given(drawn, rows[block])
        parts.append(
            [interval(values, prob) for values in (given.moments()[0], given.parameters[2])]
        )
    names = ["mean", "dispersion"][: 1 + design.family.has_dispersion]
    return dict(zip(names, np.concatenate(parts, axis=-1), strict=False))


def _stretch(model: Model, rows: Array) -> int:
    return int(np.ptp(model.sample.rows[rows])) // _STRETCHES + 1


def _by_stretch(
    model: Model, at: Array, rows: Array, values: Array, how: Any
) -> tuple[Array, Array]:
    """Return the middle of each stretch of time, and summaries of its rows; NaN if it has none."""
    positions, length = model.sample.rows[rows], _stretch(model, rows)
    found = pd.DataFrame(values).groupby((positions - positions[0]) // length).agg(how)
    every = np.arange(found.index[-1] + 1)
    middles = np.minimum(positions[0] + every * length + length // 2, positions[-1])
    return at[middles], found.reindex(every).to_numpy()


def _range(ax: "Axes", times: Array, summaries: Array, name: str) -> None:
    lowest, average, highest = summaries.T
    ax.plot(times, average, color="C0", linewidth=1, label=f"fitted {name}: average")
    ax.fill_between(
        times, lowest, highest, step="mid", color="C0", alpha=0.25, linewidth=0, label="and range"
    )


def _mark_censored(ax: "Axes", model: Model, times: Array, shown: Array) -> None:
    """Draw a stroke from each censored value towards where the true one lies."""
    y, sides = model.design.y[shown], model.design.recording.sides(model.design.y)[shown]
    style: dict[str, Any] = {"color": "0.45", "linestyle": "none", "markeredgewidth": 0.6}
    for side, marker, label in ((-1, _DOWNWARDS, "at most"), (1, _UPWARDS, "at least")):
        if (own := sides == side).any():
            scatter(ax, times, y, own, marker=marker, label=label, **style)


def _band(ax: "Axes", curves: list[Array], name: str, prob: float, draws: int) -> None:
    times, lower, median, upper = curves
    ax.plot(
        times,
        median,
        color="C0",
        linewidth=1.2 if len(times) < 400 else 0.6,
        label=f"fitted {name}",
    )
    # A row between two gaps has no neighbour to draw a line to.
    absent = np.isnan(np.r_[np.nan, median, np.nan])
    alone = absent[:-2] & absent[2:]
    ax.plot(times[alone], median[alone], "_", color="C0")
    if draws > 1:
        ax.vlines(times[alone], lower[alone], upper[alone], color="C0", alpha=0.3, linewidth=3)
        label = f"{100 * prob:g}% interval"
        ax.fill_between(times, lower, upper, color="C0", alpha=0.3, linewidth=0, label=label)


def rows_between(model: Model, start: Any, end: Any) -> Array:
    """Return which of the rows used lie in a window of time, both ends included."""
    positions = canvas.positions_between(model.table.time, start, end)
    rows = np.flatnonzero(np.isin(model.sample.rows, positions))
    if not len(rows):
        first, last = (model.table.label(row) for row in model.sample.rows[[0, -1]])
        raise DataError(
            f"No row that is used lies from start={start!r} to end={end!r}. The rows' times run "
            f"from {first} to {last}."
        )
    return rows


def time_axis(ax: "Axes", model: Model) -> Array:
    """Label the horizontal axis, and return where each position of the table lies on it."""
    time = model.table.time
    at = plain_times(time.tz_localize(None) if getattr(time, "tz", None) else time)
    if at.dtype.kind == "M":
        canvas.label_dates(ax)
    plottable = at.dtype.kind in "iufM"
    name = time.name or ("time" if at.dtype.kind == "M" else "row")
    ax.set_xlabel(str(name) if plottable else "row", **LITERAL)
    ax.margins(x=0.01)
    return at if plottable else np.arange(len(time))


def broken_at_gaps(model: Model, at: Array, shown: Array, *series: Array) -> list[Array]:
    """Return the times of the rows shown and their values, with a NaN wherever a gap follows."""
    positions = model.sample.rows[shown]
    after = np.flatnonzero(np.diff(positions) > 1) + 1
    times = np.insert(at[positions], after, at[positions[after - 1]])
    return [times, *(np.insert(values, after, np.nan) for values in series)]
