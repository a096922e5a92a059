"""The residual diagnostics."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayes_dgtm.checks.predictive import with_gaps
from bayes_dgtm.checks.residuals import autocorrelations, residuals
from bayes_dgtm.inference.estimates import Estimate, regime_shares
from bayes_dgtm.reporting.series_plots import rows_between, scatter, time_axis
from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import Seed
from bayes_dgtm.utils.canvas import LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LAGS = 30
_TAIL = 100  # residuals at each end that the QQ plot always shows


def plot_residuals(
    fit: Estimate, kind: str, random_seed: Seed, start: Any = None, end: Any = None
) -> "Figure":
    """Plot the residuals over time, against the normal, by regime, and their autocorrelations."""
    model, rows = fit.model, rows_between(fit.model, start, end)
    found = residuals(fit, kind, random_seed)
    values, regimes = found.to_numpy()[rows], regime_shares(fit, "dispersion")[rows].argmax(axis=1)
    figure = canvas.new_figure(9, 7.5)
    axes = figure.subplot_mosaic([["time", "time"], ["qq", "spread"], ["acf", "squares"]])
    times, style = (
        time_axis(axes["time"], model)[model.sample.rows[rows]],
        canvas.markers(len(rows)),
    )
    for regime in np.unique(regimes):
        colour = canvas.regime_colour(regime)
        scatter(axes["time"], times, values, regimes == regime, color=colour, **style)
    axes["time"].axhline(0, color="0.4", linewidth=0.8)
    axes["time"].set_title(f"Residuals of {model.sample.response.name}", **LITERAL)
    _quantiles(axes["qq"], np.sort(values))
    _spread(axes["spread"], values, regimes)
    axes["spread"].set_xlabel("dispersion's regime" if model.design.rule.apart else "regime")
    for name in ("time", "qq", "spread"):
        axes[name].set_ylabel(found.name)
    steps = model.sample.rows[rows] - model.sample.rows[0]
    series = with_gaps(model, found.to_numpy())[steps[0] : steps[-1] + 1]
    lags = min(_MOST_LAGS, max(len(values) // 4, 1))
    _correlogram(axes["acf"], series, lags, "autocorrelation")
    _correlogram(axes["squares"], series**2, lags, "autocorrelation of squares")
    return figure


def _quantiles(ax: "Axes", ordered: Array) -> None:
    count, tail = len(ordered), np.arange(min(_TAIL, len(ordered)))
    ranks = np.unique(np.r_[canvas.spaced(count, 300), tail, count - 1 - tail])
    expected = special.ndtri((ranks + 0.5) / count)
    low, high = special.ndtri(special.betaincinv(ranks + 1, count - ranks, [[0.025], [0.975]]))
    ax.fill_between(expected, low, high, color="0.88", linewidth=0)
    ax.plot(expected[[0, -1]], expected[[0, -1]], color="0.4", linewidth=0.8)
    ax.plot(expected, ordered[ranks], color="0.15", **canvas.markers(4 * len(ranks)))
    ax.set_xlabel("normal quantile")


def _spread(ax: "Axes", values: Array, regimes: Array) -> None:
    present = np.unique(regimes)
    groups = [values[regimes == regime] for regime in present]
    labels = [f"{j + 1}\nsd {group.std():.2f}" for j, group in zip(present, groups, strict=True)]
    parts = ax.boxplot(
        groups, tick_labels=labels, whis=(2.5, 97.5), showfliers=False, patch_artist=True,
        widths=0.5, medianprops={"color": "0.1"},
    )  # fmt: skip
    for box, regime in zip(parts["boxes"], present, strict=True):
        box.set_facecolor((canvas.regime_colour(regime), 0.6))
    for level in special.ndtri([0.025, 0.975]):
        ax.axhline(level, color="0.6", linewidth=0.8, linestyle="--", zorder=0)


def _correlogram(ax: "Axes", series: Array, lags: int, label: str) -> None:
    correlations, variances = autocorrelations(series, lags)
    at, margin = np.arange(1, lags + 1), special.ndtri(0.975) * np.sqrt(variances)
    ax.stairs(margin, np.arange(0.5, lags + 1), baseline=-margin, fill=True, color="0.88")
    ax.vlines(at, 0, correlations, color="0.15", linewidth=2)
    ax.axhline(0, color="0.4", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="lag", ylabel=label)
