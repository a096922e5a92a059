"""Fan charts, skeletons and impulse responses. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import listed, probability, whole
from bayes_dgtm.utils.canvas import LITERAL, label_dates

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a fan chart, with the observed series.

    Parameters
    ----------
    prob : float or sequence of float
        The probabilities of the bands.
    history : int, optional
        How many earlier rows to show; by default three times as many as were drawn, or 30.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    probs = sorted((probability(p, "prob") for p in listed(prob, "prob", 20)), reverse=True)
    time, observed = forecast.time, forecast.observed
    history = max(3 * len(time), 30) if history is None else whole(history, "history", 0)
    at, observed_at = _positions(time, observed.index)
    first = max(int((observed_at < at[0]).sum()) - history, 0)
    last = int((observed_at <= at[-1]).sum())
    ax = canvas.axes_or_new(ax)
    for k, p in enumerate(probs):
        lower, upper = (
            forecast.quantile([(1 - p) / 2, (1 + p) / 2]).clip(-_DRAWABLE, _DRAWABLE).T.to_numpy()
        )
        style: dict[str, Any] = {
            "color": "C0",
            "alpha": 0.15 + 0.3 * k / len(probs),
            "label": f"{100 * p:g}%",
        }
        if len(at) == 1:
            ax.vlines(at, lower, upper, linewidth=8, **style)
        else:
            _band(ax, at, lower, upper, **style)
    median = forecast.quantile(0.5).clip(-_DRAWABLE, _DRAWABLE).to_numpy()
    _line(ax, at, median, color="C0", marker=("o" if len(at) == 1 else ""), label="median")
    shown, marker = observed.to_numpy()[first:last], "." if last - first <= 200 else ""
    _line(ax, observed_at[first:last], shown, color="0.2", marker=marker, label="observed")
    if isinstance(at, pd.DatetimeIndex):
        label_dates(ax)
    ax.set_xlabel(str(time.name or "time"), **LITERAL)
    ax.set_ylabel(forecast.name, **LITERAL)
    if forecast.failed:
        ax.set_title(f"{forecast.failed:,} of {len(forecast.values):,} paths ran away", loc="right")
    _legend(ax, len(probs) + 2)
    return ax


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
            ax.plot(part["median"], color=f"C{k}", label=f"shock {shock:+g}")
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
    axes[0, 0].set_ylabel(f"change in {response.name}", **LITERAL)
    axes[0, -1].legend(frameon=False, fontsize="small")
    return figure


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
    ax.fill_between(at[starts], *ends, linewidth=0, **style)


def _line(ax: "Axes", at: Any, values: Array, **style: Any) -> None:
    """Draw a curve; a long one by the least and the greatest point of each stretch, unjoined."""
    if len(values) > 4 * _STRETCHES:
        parts = pd.Series(values).dropna()
        groups = parts.groupby(np.searchsorted(_stretches(len(values)), parts.index, "right"))
        kept = np.union1d(groups.idxmin(), groups.idxmax())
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
