"""What the plots share. Matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


#: A column's name is text, even if it holds "$" or "_".
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_POINTS = 5000


def new_figure(width: float, height: float) -> "Figure":
    """Return an empty figure that lays itself out."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: "Axes | None", width: float = 8, height: float = 4) -> "Axes":
    """Return the given axes, or those of a new figure."""
    return new_figure(width, height).subplots() if ax is None else ax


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


def legend_above(ax: "Axes", columns: int = 4, **options: Any) -> None:
    """Put the legend over the axes, where it hides no data and needs no search for a place."""
    legend = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize="small",
        borderaxespad=0.1, **options,
    )  # fmt: skip
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**LITERAL)
