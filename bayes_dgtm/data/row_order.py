"""Signs that rows without known times are not one series, consecutive and oldest first."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_dgtm.data.time_parts import named_part
from bayes_dgtm.utils import Array

SELECT_ONE = (
    "A model takes one series: select one value of {key!r} (--select for a file), or fit each "
    "with `fit_many`."
)
KEEP_ORDER = "To take the rows as consecutive and oldest first, set `row_order` (--row-order)."

_FEWEST_ROWS = 10
# A column counts in steps if this share of its moves is one step.
_ADJACENT = 0.5
# Where chance would make this many pairs of rows equal, none are with a probability under 1%.
_UNLIKELY = 5
_FEWEST_LEVELS = 8
_MOSTLY = 0.6
# Repeated years are a weaker sign than distinct ones, so fewer numbers may pass for them.
_RECENT_YEARS = range(1900, 2061)
# A column with the name of one of these parts may start again once it has reached this value.
_LAST = {
    "quarter": 4,
    "month": 12,
    "week": 52,
    "mmwr_week": 52,
    "day": 28,
    "day_of_year": 365,
    "hour": 23,
    "minute": 30,
}


class _Numbers:
    """A column's values, measured in steps of the usual distance between neighbouring ones.

    `stretches` numbers the runs of rows between known gaps, across which any move is in order.
    """

    def __init__(self, values: Array, stretches: Array | None = None) -> None:
        present = np.isfinite(values)
        self.values = values[present]
        self._bridged = False if stretches is None else np.diff(stretches[present]) > 0
        self.levels, self.counts = np.unique(self.values, return_counts=True)
        self.usable = len(self.values) >= _FEWEST_ROWS and len(self.levels) > 1

    @cached_property
    def step(self) -> float:
        return float(np.quantile(np.diff(self.levels), 0.4, method="lower"))

    @cached_property
    def moves(self) -> Array:
        return np.where(self._bridged, 1, np.rint(np.diff(self.values) / self.step))

    @cached_property
    def on_grid(self) -> bool:
        spaces = np.diff(self.levels) / self.step
        # Decimal years printed to two places miss their grid by an eighth of a step.
        single = np.abs(spaces - 1) < (0.15 if self.yearly else 0.01)
        return bool(single.mean() >= _ADJACENT and np.mean(spaces < 0.8) < 0.05)

    @property
    def yearly(self) -> bool:
        return bool(self.levels[0] >= 1600 and self.levels[-1] < 2200 and self.step <= 1)

    @property
    def distinct(self) -> bool:
        return len(self.levels) == len(self.values)

    @property
    def steady(self) -> bool:
        return self.on_grid and bool((self.moves == 1).all())

    @property
    def counter(self) -> bool:
        """Whether the values lie on a grid, and rise, fall, or repeat less than chance allows."""
        if not self.on_grid:
            return False
        if (self.moves > 0).all() or (self.moves < 0).all():
            return True
        cells = (self.levels[-1] - self.levels[0]) / self.step + 1
        pairs = len(self.levels) ** 2 / 2 / (1 if self.distinct else 2)
        return len(self.levels) >= 0.9 * len(self.values) and pairs / cells >= _UNLIKELY


def counts_years(column: pd.Series) -> bool:
    """Tell whether a column holds distinct years that are not simply the order of the rows."""
    if column.dtype.kind not in "iuf" or column.hasnans or not 1600 <= column.iloc[0] < 2200:
        return False
    years = _Numbers(column.to_numpy(float))
    return years.usable and years.yearly and years.distinct and years.counter and not years.steady


def series_key(frame: pd.DataFrame, times: Array, besides: object = None) -> str | None:
    """Return the column that tells rows of one time apart, given the times as codes from 0."""
    keys = {}
    for name, column in frame.items():
        if name != besides and (found := _codes(column)) is not None:
            codes, levels = found
            # A measurement would tell them apart too, but with nearly as many values as rows.
            few = 1 < levels <= min(2 * int(np.bincount(times).max()), len(frame) / 2)
            if few and pd.Index(times * levels + codes).is_unique:
                keys[str(name)] = levels
    return min(keys, key=keys.__getitem__, default=None)


def _codes(column: pd.Series) -> tuple[Array, int] | None:
    try:
        codes, levels = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # an unused column may hold anything, such as lists
        return None
    return codes, len(levels)


def against_row_order(frame: pd.DataFrame) -> str | None:
    """Return the refusal that a model with lags gets, if anything speaks against the rows' order."""
    index, confirmed, stretches = frame.index, False, None
    ordered = index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)
    if index.dtype.kind in "iuf" and ordered and (steps := np.diff(index)).min(initial=1) > 0:
        stretches = np.cumsum(np.r_[0, steps > 1.5 * steps.min(initial=2**62)])
    for name, values in _numbers_in(frame):
        numbers = _Numbers(values, stretches)
        if not numbers.usable or not numbers.on_grid:
            continue
        confirmed |= numbers.steady
        if (fault := _fault(numbers, name)) is None and numbers.distinct:
            continue
        key = _stacked_by(frame, name, values, numbers, suspected=fault is not None)
        if key is not None and not _is_numeric(frame, key):
            stacked = f"Column {name!r} looks like a time that repeats, told apart by {key!r}."
            return f"{stacked} {SELECT_ONE.format(key=key)} {KEEP_ORDER}"
        if key is not None:
            return (
                f"The values of {name!r} and {key!r} together tell the rows apart, as a time and a "
                f"series do. If both are parts of the time, list them in `time`, coarsest first "
                f"(--time for each). If one names the series, select one of its values (--select "
                f"for a file), or fit each with `fit_many`. {KEEP_ORDER}"
            )
        if fault is not None:
            named = "name it with `time` (--time)" if numbers.distinct else "add a column of dates"
            named = named if _is_numeric(frame, name) else "add a column of dates"
            return (
                f"Column {name!r} looks like a time that {fault}. If it is, {named}. {KEEP_ORDER}"
            )
    if index.dtype.kind in "iuf" and not (confirmed or ordered):
        cause = "shuffled" if index.is_unique else "stacked from several series"
        return (
            f"The index suggests that the rows were {cause}. If so, add their times. If they are "
            "one series in order, call reset_index(drop=True) on the data."
        )
    return None


def _is_numeric(frame: pd.DataFrame, name: str) -> bool:
    return name in frame.select_dtypes("number")


def _numbers_in(frame: pd.DataFrame) -> Iterator[tuple[str, Array]]:
    """Yield each column of numbers, and each run of digits in text such as 'week 3 2020'."""
    labels = [(frame.index.name or "index", frame.index.to_series())]
    for name, column in [*frame.items(), *labels * (frame.index.dtype.kind == "O")]:
        if column.dtype.kind in "iuf":
            yield str(name), column.to_numpy(float, na_value=np.nan)
        elif column.dtype.kind == "m":
            yield str(name), column.dt.total_seconds().to_numpy()
        elif column.dtype.kind == "O" and (runs := len(re.findall(r"\d+", str(column.iloc[0])))):
            rows, texts = pd.factorize(column.astype(str), use_na_sentinel=False)
            pattern = r"^\D*" + r"\D+".join([r"([0-9]{1,18})"] * min(runs, 6))
            fields = pd.Series(texts).str.extract(pattern).to_numpy(float, na_value=np.nan)
            yield from ((str(name), field[rows]) for field in fields.T)


def _fault(numbers: _Numbers, name: str) -> str | None:
    """Say what is wrong with the order of a column, if it is shaped like a time."""
    moves, counts = numbers.moves, numbers.counts[1:-1]
    if numbers.steady or _cycles_fully(numbers, name):
        return None
    even = len(numbers.levels) >= _FEWEST_LEVELS and np.ptp(counts) == 0
    if np.isin(numbers.levels, _RECENT_YEARS).all() and numbers.step == 1:
        if (moves >= 0).all() and moves.max() == 1 and np.median(numbers.counts) >= 4:
            return None  # the same year many times over only says that finer times were left out
        share = 1 / 3 if len(numbers.levels) >= _FEWEST_LEVELS else 2 / 3
        level = len(counts) > 0 and counts.min() >= max(share * numbers.counts.max(), 3)
        even = level or (moves <= 0).all() or (moves >= 0).all()
    if not (numbers.counter or even or _mostly_counts(numbers, 1) or _mostly_counts(numbers, -1)):
        return None
    if (moves >= 0).all():
        return "skips steps" if moves.max() > 1 else "repeats"
    if _mostly_counts(numbers, 1):
        return "starts again"
    return "runs backwards" if np.mean(moves <= 0) > 0.7 else "is out of order"


def _mostly_counts(numbers: _Numbers, direction: int) -> bool:
    """Tell whether most moves are one step, or the column pauses, counts on and starts again."""
    moves = direction * numbers.moves
    if len(numbers.levels) < 3:
        return False
    if np.count_nonzero(moves == 1) > _MOSTLY * len(moves) + 1:
        return True
    changes, back = moves[moves != 0], moves[moves < 0]
    restarts = len(back) > 0 and back.max() <= -max(2, len(numbers.levels) / 2)
    return restarts and len(changes) >= _FEWEST_ROWS and bool(np.mean(changes == 1) > _MOSTLY)


def _cycles_fully(numbers: _Numbers, name: str) -> bool:
    """Tell whether a column such as `month` goes round its whole cycle, missing no step."""
    last = _LAST.get(named_part(name) or "")
    if last is None:
        return False
    before, after = numbers.values[:-1], numbers.values[1:]
    return bool(((numbers.moves == 1) | ((before >= last) & (after <= 1))).all())


def _stacked_by(
    frame: pd.DataFrame, name: str, values: Array, numbers: _Numbers, suspected: bool
) -> str | None:
    """Return the column that, with this counter, fills most of a grid of series by times."""
    levels = len(numbers.levels)
    if levels < (2 if suspected else 3) or len(numbers.values) < len(frame):
        return None
    if 2 * len(frame) < levels * numbers.counts.max() or numbers.counts.max() == 1:
        return None
    key = series_key(frame, np.searchsorted(numbers.levels, values), besides=name)
    if key is None or (named_part(name) and named_part(key) and not suspected):
        return None
    # The pairs of rows that share a time, none of which may share a series.
    pairs = np.sum(numbers.counts * (numbers.counts - 1) / 2)
    series = frame[[key]].iloc[:, 0].nunique(dropna=False)
    return key if suspected or pairs / series >= _UNLIKELY else None
