"""Plots along the time axis."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.design.labels import plain_times
from bayes_dgtm.forecasting.result import interval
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
_BAND_ROWS, _BAND_DRAWS = 1500, 400


def plot_regimes(fit: Estimate, submodel: str, ax: "Axes | None") -> "Axes":
    """Plot the response, with each row in the colour of its most probable regime."""
    model, shown = fit.model, canvas.spaced(len(fit.model.time))
    chances = regime_shares(fit, submodel)
    regimes, unsure = chances.argmax(axis=1), chances[shown].max(axis=1) < _UNSURE
    ax = canvas.axes_or_new(ax, 9, 3.6)
    at, y, style = time_axis(ax, model), model.design.y[shown], canvas.markers(len(shown))
    if len(shown) == len(regimes):
        ax.plot(*broken_at_gaps(model, at, shown, y), color="0.75", linewidth=0.7)
    times = at[model.sample.rows[shown]]
    for regime in range(chances.shape[1]):
        own, colour = regimes[shown] == regime, canvas.regime_colour(regime)
        label = f"regime {regime + 1} ({np.count_nonzero(regimes == regime):,} rows)"
        ax.plot(times[own], y[own], color=colour, label=label, **style)
    if unsure.any():
        ring: dict[str, Any] = style | {
            "markeredgewidth": 0.6,
            "markersize": 1.7 * style["markersize"],
        }
        ax.plot(times[unsure], y[unsure], color="0.2", fillstyle="none", label="uncertain", **ring)
    ax.set_ylabel(model.sample.response.name, **LITERAL)
    title = None
    if model.design.splits.cuts:
        shares = np.bincount(fit.parameters.ordering) / len(fit.parameters)
        title = f"By {wording.ordering_name(model, int(shares.argmax()))}"
        title += ", or another delay" if shares.max() < _UNSURE else ""
    canvas.legend_above(ax, 5, title=title, alignment="left", markerscale=4.5 / style["markersize"])
    return ax


def plot_fitted(fit: Estimate, prob: float) -> "Figure":
    """Plot the fitted mean over the response, and below it the fitted dispersion."""
    model, design, prob = fit.model, fit.model.design, probability(prob, "prob")
    shown = canvas.spaced(len(design.y), _BAND_ROWS)
    given = design.given(fit.parameters.thinned(_BAND_DRAWS), shown)
    curves = {"mean": given.moments()[0]}
    if design.family.has_dispersion:
        curves["dispersion"] = given.parameters[2]
    figure = canvas.new_figure(9, 1.2 + 2.2 * len(curves))
    axes = figure.subplots(
        len(curves), sharex=True, squeeze=False, height_ratios=[3, 2][: len(curves)]
    )[:, 0]
    at = time_axis(axes[-1], model)
    axes[0].margins(x=0.01)
    for ax, (name, draws) in zip(axes, curves.items(), strict=True):
        _band(
            ax,
            broken_at_gaps(model, at, shown, *interval(draws, prob)),
            name,
            prob,
            len(draws),
        )
    style = canvas.markers(4 * len(shown))
    axes[0].plot(
        at[model.sample.rows[shown]], design.y[shown], color="0.2", label="observed", **style
    )
    axes[0].set_ylabel(model.sample.response.name, **LITERAL)
    if design.family.has_dispersion:
        axes[1].set(
            ylabel="dispersion φ",
            yscale="log" if np.ptp(np.median(given.zeta, axis=0)) > 2.5 else "linear",
        )
    canvas.legend_above(axes[0])
    return figure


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
    # A gap that is narrower than the spacing of the rows shown cannot be seen.
    after = np.flatnonzero(np.diff(positions) >= 2 * np.diff(shown)) + 1
    times = np.insert(at[positions], after, at[positions[after - 1]])
    return [times, *(np.insert(values, after, np.nan) for values in series)]
