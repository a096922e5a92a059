"""Plots along the time axis."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.checks.predictive import thinned
from bayes_dgtm.design.likelihood import linear_predictors
from bayes_dgtm.reporting import wording
from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import probability
from bayes_dgtm.utils.canvas import LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_UNSURE = 0.9
_BAND_ROWS, _BAND_DRAWS = 1500, 400


def plot_regimes(fit: Any, submodel: str = "mean", *, ax: "Axes | None" = None) -> "Axes":
    """Plot the response, with each row in the colour of its most probable regime.

    A ring marks a row whose regime has a probability below 0.9. Beyond 5,000 rows an evenly
    spaced selection is shown.

    Parameters
    ----------
    submodel : {"mean", "dispersion"}
        Matters only if the dispersion has its own threshold.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    model, shown = fit.model, canvas.spaced(len(fit.model.time))
    chances = fit.regime_probabilities(submodel).to_numpy()
    regimes, unsure = chances.argmax(axis=1), chances[shown].max(axis=1) < _UNSURE
    ax = canvas.new_figure(9, 3.6).subplots() if ax is None else ax
    at, y, style = canvas.time_axis(ax, model), model.design.y[shown], canvas.markers(len(shown))
    if len(shown) == len(regimes):
        ax.plot(*canvas.broken_at_gaps(model, at, shown, y), color="0.75", linewidth=0.7)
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
        delay = int(np.bincount(fit.parameters.delay).argmax())
        title = f"By {wording.delayed_name(model.sample, delay)}"
        title += ", or another delay" if (fit.parameters.delay == delay).mean() < _UNSURE else ""
    canvas.legend_above(ax, 5, title=title, alignment="left", markerscale=4.5 / style["markersize"])
    return ax


def plot_fitted(fit: Any, prob: float = 0.9) -> "Figure":
    """Plot the fitted mean over the response, and below it the fitted dispersion.

    Both are given each row's observed past. The bands show the uncertainty of the parameters, so
    a maximum-likelihood fit has none. Beyond 1,500 rows an evenly spaced selection is shown.

    Parameters
    ----------
    prob : float
        The probability of the bands.

    Returns
    -------
    matplotlib.figure.Figure
    """
    model, design, prob = fit.model, fit.model.design, probability(prob, "prob")
    shown = canvas.spaced(len(design.y), _BAND_ROWS)
    eta, zeta = linear_predictors(design, thinned(fit.parameters, _BAND_DRAWS), shown)
    with np.errstate(all="ignore"):
        phi = np.exp(zeta)
        curves = {
            "mean": design.family.moments(design.size[shown], design.link.inverse(eta), phi)[0]
        }
    if design.family.has_dispersion:
        curves["dispersion"] = phi
    figure = canvas.new_figure(9, 1.2 + 2.2 * len(curves))
    axes = figure.subplots(
        len(curves), sharex=True, squeeze=False, height_ratios=[3, 2][: len(curves)]
    )[:, 0]
    at = canvas.time_axis(axes[-1], model)
    axes[0].margins(x=0.01)
    for ax, (name, draws) in zip(axes, curves.items(), strict=True):
        _band(
            ax,
            canvas.broken_at_gaps(model, at, shown, *_limits(draws, prob)),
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
            yscale="log" if np.ptp(np.median(zeta, axis=0)) > 2.5 else "linear",
        )
    canvas.legend_above(axes[0])
    return figure


def _limits(draws: Array, prob: float) -> Array:
    ranks = np.array([(1 - prob) / 2, 0.5, (1 + prob) / 2]) * (len(draws) - 1)
    return np.sort(draws, axis=0)[ranks.round().astype(int)]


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
