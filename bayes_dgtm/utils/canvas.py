"""What the plots share. Matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.design.labels import plain_times
from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayes_dgtm.model import DGTM


#: A column's name is text, even if it holds "$" or "_".
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_POINTS = 5000


def new_figure(width: float, height: float) -> "Figure":
    """Return an empty figure that lays itself out."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def label_dates(ax: "Axes") -> None:
    """Give a time axis short labels that do not collide."""
    from matplotlib import dates

    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def regime_colour(regime: int) -> str:
    """Return the colour of a regime, counted from 0."""
    return f"C{regime}"


def spaced(count: int, most: int = MAX_POINTS) -> Array:
    """Return at most so many positions, evenly spaced from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def markers(count: int) -> dict[str, Any]:
    """Return the style of a scatter, with smaller marks the more there are."""
    size = float(np.clip(4.5 * (200 / max(count, 1)) ** 0.3, 1.5, 4.5))
    return {"marker": "o", "linestyle": "none", "markersize": size, "markeredgewidth": 0}


def time_axis(ax: "Axes", model: "DGTM") -> Array:
    """Label the horizontal axis, and return where each position of the table lies on it."""
    time = model.table.time
    at = plain_times(time.tz_localize(None) if getattr(time, "tz", None) else time)
    if at.dtype.kind == "M":
        label_dates(ax)
    plottable = at.dtype.kind in "iufM"
    name = time.name or ("time" if at.dtype.kind == "M" else "row")
    ax.set_xlabel(str(name) if plottable else "row", **LITERAL)
    ax.margins(x=0.01)
    return at if plottable else np.arange(len(time))


def broken_at_gaps(model: "DGTM", at: Array, shown: Array, *series: Array) -> list[Array]:
    """Return the times of the rows shown and their values, with a NaN wherever a gap follows."""
    positions = model.sample.rows[shown]
    # A gap that is narrower than the spacing of the rows shown cannot be seen.
    after = np.flatnonzero(np.diff(positions) >= 2 * np.diff(shown)) + 1
    times = np.insert(at[positions], after, at[positions[after - 1]])
    return [times, *(np.insert(values, after, np.nan) for values in series)]


def legend_above(ax: "Axes", columns: int = 4, **options: Any) -> None:
    """Put the legend over the axes, where it hides no data and needs no search for a place."""
    legend = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize="small",
        borderaxespad=0.1, **options,
    )  # fmt: skip
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)
