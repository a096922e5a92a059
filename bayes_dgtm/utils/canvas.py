"""What the plots share. Matplotlib is imported only when one is drawn."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# Fonts with Chinese, Japanese or Korean characters, as Linux, macOS and Windows name them.
_EAST_ASIAN = re.compile(
    r"CJK|Noto Sans (SC|TC|JP|KR)|Source Han|WenQuanYi|Droid Sans Fallback|IPA\w*Gothic|Nanum"
    r"|PingFang|Hiragino Sans|Apple SD Gothic|Arial Unicode|YaHei|JhengHei|Yu Gothic|MS Gothic|Malgun"
)


class _Literal(Mapping[str, Any]):
    """Properties of text. Its fonts are looked up on use, since that imports matplotlib."""

    def __getitem__(self, key: str) -> Any:
        if key != "fontfamily":
            return {"parse_math": False, "usetex": False}[key]
        from matplotlib import font_manager, rcParams

        names = {font.name for font in font_manager.fontManager.ttflist}
        return [*rcParams["font.family"], *sorted(filter(_EAST_ASIAN.search, names))]

    def __iter__(self) -> Iterator[str]:
        return iter(("parse_math", "usetex", "fontfamily"))

    def __len__(self) -> int:
        return 3


#: A column's name is text, even if it holds "$", "_" or characters that the usual font lacks.
LITERAL = _Literal()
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


def positions_between(time: Any, start: Any, end: Any) -> Array:
    """Return where an index lies in a window, both ends included; nowhere if they are not times."""
    if hasattr(time, "year"):  # among dates, a whole number is a year
        start, end = (str(x) if isinstance(x, int) else x for x in (start, end))
    try:
        return np.arange(len(time))[time.slice_indexer(start, end)]
    except (KeyError, TypeError, ValueError, IndexError):
        return np.arange(0)


def thinned(values: Array, most: int = MAX_POINTS) -> Array:
    """Return at most so many positions: each stretch's lowest and highest, and evenly spaced ones."""
    if len(values) <= most:
        return np.arange(len(values))
    stretches = np.arange(len(values)) * (most // 8) // len(values)
    return np.union1d(extremes(values, stretches), spaced(len(values), 3 * most // 4))


def extremes(values: Array, groups: Array) -> Array:
    """Return the positions of each group's lowest and highest value."""
    order = np.lexsort((values, groups))
    firsts = np.flatnonzero(np.diff(groups[order], prepend=groups.min() - 1))
    return np.unique(order[np.r_[firsts, firsts - 1]])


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
