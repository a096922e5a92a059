"""Fan charts, skeletons and impulse responses. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from bayes_dgtm.errors import DataError
from bayes_dgtm.forecasting.moments import interval
from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import listed, probability, whole
from bayes_dgtm.utils.canvas import LITERAL, label_dates, positions_between

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayes_dgtm.forecasting.effect import Effect
    from bayes_dgtm.forecasting.impulse import ImpulseResponse
    from bayes_dgtm.forecasting.result import Forecast
    from bayes_dgtm.forecasting.skeleton import Skeleton

# Matplotlib overflows on axes near the largest floats.
_DRAWABLE = 1e100
_STRETCHES = 600


def plot_forecast(
    forecast: "Forecast",
    prob: float | Sequence[float] = (0.5, 0.8, 0.95),
    *,
    history: int | None = None,
    start: Any = None,
    end: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a fan chart, with the observed series.

    Parameters
    ----------
    prob : float or sequence of float
        The probabilities of the bands.
    history : int, optional
        How many earlier rows to show; by default three times as many as were drawn, from 30 to 500.
    start, end : time, optional
        The first and the last of the times drawn to show, as in ``data.loc[start:end]``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    probs = sorted((probability(p, "prob") for p in listed(prob, "prob", 20)), reverse=True)
    window = positions_between(forecast.time, start, end)
    if not len(window):
        raise DataError(f"No time that was drawn lies from start={start!r} to end={end!r}.")
    time, observed = forecast.time[window], forecast.observed
    usual = min(max(3 * len(time), 30), 500) if start is None else 0
    history = usual if history is None else whole(history, "history", 0)
    at, observed_at = _positions(time, observed.index)
    first = max(int((observed_at < at[0]).sum()) - history, 0)
    last = int((observed_at <= at[-1]).sum())
    ax = canvas.axes_or_new(ax)
    for k, p in enumerate(probs):
        lower, median, upper = interval(forecast.values[:, window], p).clip(-_DRAWABLE, _DRAWABLE)
        style: dict[str, Any] = {
            "color": "C0",
            "alpha": 0.15 + 0.3 * k / len(probs),
            "label": f"{100 * p:g}%",
        }
        if len(at) == 1:
            ax.vlines(at, lower, upper, linewidth=8, **style)
        else:
            _band(ax, at, lower, upper, **style)
    _line(ax, at, median, color="C0", marker=("o" if len(at) == 1 else ""), label="median")
    shown, marker = observed.to_numpy()[first:last], "." if last - first <= 200 else ""
    # Many observations go behind the bands, which they would hide.
    style = {"color": "0.2"} if len(time) <= 500 else {"color": "0.45", "zorder": 0.5}
    _line(ax, observed_at[first:last], shown, marker=marker, label="observed", **style)
    if isinstance(at, pd.DatetimeIndex):
        label_dates(ax)
    ax.set_xlabel(str(time.name or "time"), **LITERAL)
    ax.set_ylabel(forecast.name, **LITERAL)
    if forecast.failed:
        ax.set_title("{:,} of {:,} paths ran away".format(*forecast._failures), loc="right")
    _legend(ax, len(probs) + 2)
    return ax


def plot_calibration(
    forecast: "Forecast", observed: Any = None, *, above: float | None = None
) -> "Figure":
    """Draw the histogram of the PIT, and the coverage of each central interval against its own.

    The grey bands hold 95% of a calibrated forecast's results, if its times are independent.

    Parameters
    ----------
    observed : DataFrame, Series or array_like, optional
        As in `score`.
    above : float, optional
        Adds a reliability diagram: how often this level was passed, by its forecast probability.

    Returns
    -------
    matplotlib.figure.Figure
    """
    scores = forecast.score(observed).dropna(subset="pit")
    pit, count, panels = scores["pit"].to_numpy(), len(scores), 2 + (above is not None)
    figure = canvas.new_figure(3.6 * panels, 3.6)
    axes, bins = figure.subplots(1, panels), int(np.clip(np.sqrt(count) / 2, 4, 20))
    grey: dict[str, Any] = {"color": "0.85", "linewidth": 0, "zorder": 0}
    axes[0].axhspan(*np.array(stats.binom.interval(0.95, count, 1 / bins)) * bins / count, **grey)
    axes[0].hist(pit, bins, range=(0, 1), density=True, histtype="step", linewidth=1.5)
    axes[0].set(xlabel="PIT", ylabel="density", xlim=(0, 1))
    probs = np.linspace(0.01, 0.99, 99)
    axes[1].fill_between(probs, *np.array(stats.binom.interval(0.95, count, probs)) / count, **grey)
    axes[1].plot(probs, np.searchsorted(np.sort(np.abs(2 * pit - 1)), probs) / count)
    axes[1].set(xlabel="probability of the interval", ylabel="share covered")
    if above is not None:
        table = pd.DataFrame(
            {"p": forecast.exceedance(above), "passed": forecast._passed(observed, above)}
        ).dropna()
        groups = table.groupby(np.minimum(table["p"] * 10, 9).astype(int))
        means, sizes = groups.mean(), groups.size()
        axes[2].vlines(
            means["p"],
            *np.array(stats.binom.interval(0.95, sizes, means["p"])) / sizes.to_numpy(),
            **grey | {"linewidth": 6},
        )
        axes[2].plot(means["p"], means["passed"], marker="o")
        axes[2].set_xlabel(f"P({forecast.name} > {above:g})", **LITERAL)
        axes[2].set_ylabel("share above")
    for ax in axes[1:]:
        ax.axline((0, 0), slope=1, color="0.5", linewidth=0.8)
    return figure


def plot_skeleton(skeleton: "Skeleton", steps: int = 100, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the first steps of up to 50 noise-free paths, coloured by where they end.

    Parameters
    ----------
    steps : int
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    values, kinds = skeleton.values[:, : whole(steps, "steps", 2)], skeleton.outcomes["kind"]
    ax, at = canvas.axes_or_new(ax), np.arange(1, values.shape[1] + 1)
    for k, (kind, share) in enumerate(kinds.value_counts(normalize=True).items()):
        # Divergent paths would flatten all the others.
        hidden = kind == "divergent" and share < 1
        shown = values[kinds == kind][: 0 if hidden else int(np.ceil(50 * share))]
        alpha = 0.25 if len(values) > 1 else 1.0
        ax.plot(
            at, np.clip(shown.T, -_DRAWABLE, _DRAWABLE), color=f"C{k}", linewidth=1, alpha=alpha
        )
        ax.plot(
            [],
            [],
            color=f"C{k}",
            label=f"{kind} ({share:.0%}{', not drawn' if hidden else ''})",
        )
    ax.set_xlabel("steps after the end of the data")
    ax.set_ylabel(skeleton.name, **LITERAL)
    _legend(ax, 4)
    return ax


def plot_impulse_response(response: "ImpulseResponse", prob: float = 0.9) -> "Figure":
    """Draw the response to each shock, with a panel for each starting regime.

    Parameters
    ----------
    prob : float
        The probability of the bands.

    Returns
    -------
    matplotlib.figure.Figure
    """
    table, regimes = response.summary(prob), response.values.shape[1]
    figure = canvas.new_figure(2 + 3.5 * regimes, 3.5)
    axes = figure.subplots(1, regimes, sharey=True, squeeze=False)
    for regime, ax in enumerate(axes[0], 1):
        ax.axhline(0, color="0.6", linewidth=0.8)
        for k, shock in enumerate(response.shocks):
            part = table.xs(regime).xs(shock)
            ax.fill_between(
                part.index, part["lower"], part["upper"], color=f"C{k}", alpha=0.2, linewidth=0
            )
            ax.plot(
                part["median"], color=f"C{k}", label=f"{response.covariate or 'shock'} {shock:+.4g}"
            )
        ax.set_xlim(0, response.values.shape[-1] - 1)
        if table.xs(regime)["median"].isna().any():
            ax.text(
                0.98,
                0.02,
                "withheld where too noisy",
                transform=ax.transAxes,
                ha="right",
                fontsize="small",
            )
        ax.set(title=f"starting in regime {regime}", xlabel="steps after the shock")
        ax.locator_params(axis="x", integer=True)
    axes[0, 0].set_ylabel(
        f"{response.statistic} {'cumulative ' * response.cumulative}change in {response.name}",
        **LITERAL,
    )
    lines = axes[0, -1].lines[1:]
    legend = axes[0, -1].legend(lines, [""] * len(lines), frameon=False, fontsize="small")
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), **LITERAL)
    return figure


def plot_effect(effect: "Effect", prob: float = 0.9, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the response along the covariate, with a curve and a band for each regime.

    Parameters
    ----------
    prob : float
        The probability of the bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, table = canvas.axes_or_new(ax, 6, 4), effect.summary(prob).clip(-_DRAWABLE, _DRAWABLE)
    labels, regimes = table.index.unique(1), table.index.unique(0)
    categorical = labels.dtype.kind not in "iuf"
    for regime in regimes:
        own, colour = table.xs(regime), canvas.regime_colour(regime - 1)
        own = own if categorical else own.sort_index()
        at = (
            labels.get_indexer(own.index) + 0.1 * (regime - regimes.to_numpy().mean())
            if categorical
            else own.index
        )
        style: dict[str, Any] = {"color": colour, "label": f"regime {regime}"}
        if categorical or len(own) <= 2:
            ax.vlines(at, own["lower"], own["upper"], color=colour)
            style |= {"marker": "o", "linestyle": "none"}
        else:
            ax.fill_between(at, own["lower"], own["upper"], color=colour, alpha=0.2, linewidth=0)
        ax.plot(at, own["estimate"], **style)
    if categorical:
        ax.set_xticks(range(len(labels)), map(str, labels), **LITERAL)
    ax.set_xlabel(effect.covariate + f"[t-{effect.lag}]" * (effect.lag > 0), **LITERAL)
    ax.set_ylabel(f"{effect.statistic} of {effect.name}", **LITERAL)
    if len(regimes) > 1:
        _legend(ax, len(regimes))
    return ax


def _stretches(count: int) -> Array:
    """Return where each of at most `_STRETCHES` runs of points begins."""
    return np.unique(np.arange(_STRETCHES) * count // _STRETCHES) if count else np.zeros(0, int)


def _band(ax: "Axes", at: Any, lower: Array, upper: Array, **style: Any) -> None:
    """Fill between two curves; a long band is drawn by its widest extent in each stretch."""
    starts = _stretches(len(at))
    ends = [np.fmin.reduceat(lower, starts), np.fmax.reduceat(upper, starts)]
    if len(starts) < len(at):
        starts, ends = np.append(starts, len(at) - 1), [np.append(x, x[-1]) for x in ends]
        style["step"] = "post"
    ax.fill_between(at[starts], ends[0], ends[1], linewidth=0, **style)


def _line(ax: "Axes", at: Any, values: Array, **style: Any) -> None:
    """Draw a curve; a long one by some of its points, with the extremes, unjoined."""
    if len(values) > 4 * _STRETCHES:
        known = np.flatnonzero(~np.isnan(values))
        kept = known[canvas.thinned(values[known], 4 * _STRETCHES)]
        at, values = at[kept], values[kept]
        style |= {"marker": ".", "markersize": 2, "linestyle": "none"}
    ax.plot(at, values, linewidth=1.2, **style)


def _legend(ax: "Axes", columns: int) -> None:
    ax.legend(frameon=False, ncols=columns, fontsize="small", loc="upper left")
    ax.margins(y=0.12)


def _positions(time: pd.Index, observed: pd.Index) -> tuple[Any, Any]:
    """Return where the drawn and the observed times go on the axis."""
    if isinstance(time, pd.PeriodIndex) and isinstance(observed, pd.PeriodIndex):
        return time.to_timestamp(), observed.to_timestamp()
    kinds = {time.dtype.kind, observed.dtype.kind}
    if kinds == {"M"}:
        return time.tz_localize(None), observed.tz_localize(None)
    if kinds <= set("iuf"):
        return time, observed
    # Labels, or dates that cannot be continued, are plotted by row.
    found = observed.get_indexer(time)
    rows = found if (found >= 0).all() else len(observed) + np.arange(len(time))
    return rows, np.arange(len(observed))
