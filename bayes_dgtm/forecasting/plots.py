"""Fan charts, skeletons and impulse responses. Matplotlib is imported only when one is drawn."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.arguments import listed, probability, whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayes_dgtm.forecasting.result import Forecast

# A column's name is text, even if it holds "$" or "_".
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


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
    ax = _axes(ax)
    for k, p in enumerate(probs):
        table = forecast.summary(p)
        style = {"color": "C0", "alpha": 0.15 + 0.3 * k / len(probs), "label": f"{100 * p:g}%"}
        if len(at) == 1:
            ax.vlines(at, table["lower"], table["upper"], linewidth=8, **style)
        else:
            ax.fill_between(at, table["lower"], table["upper"], linewidth=0, **style)
    ax.plot(at, table["median"], color="C0", marker="o" * (len(at) == 1), label="median")
    shown = observed.to_numpy()[first:]
    marker = "." * (len(shown) <= 200)
    ax.plot(observed_at[first:], shown, color="0.2", linewidth=1, marker=marker, label="observed")
    ax.set_xlabel(str(time.name or "time"), **_LITERAL)
    ax.set_ylabel(forecast.name, **_LITERAL)
    if forecast.failed:
        ax.set_title(f"{forecast.failed:,} of {len(forecast.values):,} paths ran away", loc="right")
    ax.legend(frameon=False, ncols=len(probs) + 2, fontsize="small", loc="upper left")
    ax.margins(y=0.12)
    return ax


def _positions(time: pd.Index, observed: pd.Index) -> tuple[Any, Any]:
    """Return where the drawn and the observed times go on the axis."""
    if isinstance(time, pd.PeriodIndex) and isinstance(observed, pd.PeriodIndex):
        return time.to_timestamp(), observed.to_timestamp()
    kinds = {time.dtype.kind, observed.dtype.kind}
    if kinds <= set("iuf") or kinds == {"M"}:
        return time, observed
    # Labels, or dates that cannot be continued, are plotted by row.
    found = observed.get_indexer(time)
    rows = found if (found >= 0).all() else len(observed) + np.arange(len(time))
    return rows, np.arange(len(observed))


def _axes(ax: "Axes | None") -> "Axes":
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(8, 4), layout="constrained")[1] if ax is None else ax
