"""Regular time axes: infer the step of sorted times, and count along it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayes_dgtm.data.calendars import (
    Weekly,
    from_wall_clock,
    recent_hours,
    wall_clock,
    weekday_axis,
)
from bayes_dgtm.errors import DataError

MAX_ROWS = 5_000_000

# Decimal years printed to two places lie up to 8% of a month off their grid.
_ROUNDING_TOLERANCE = 0.1
# Mid-month dates and first or last business days wander by this many days.
_WANDER_DAYS = 4


class Axis(Protocol):
    """Evenly spaced times, counted from an origin at position 0."""

    def times(self, positions: np.ndarray) -> pd.Index:
        """Return the times at integer positions."""

    def locate(self, times: pd.Index) -> np.ndarray:
        """Return the positions of times, with NaN for those that are off the axis."""


def _whole_steps(distances: np.ndarray, step: Any) -> np.ndarray:
    return np.where(distances % step == 0 * step, distances // step, np.nan)


def _month_numbers(times: pd.Index) -> np.ndarray:
    return wall_clock(times).to_numpy().astype("M8[M]").astype(np.int64)


@dataclass(frozen=True)
class _Numbers:
    origin: float
    step: float

    def times(self, positions: np.ndarray) -> pd.Index:
        values = self.origin + self.step * positions
        if values.dtype.kind == "f":  # 0.1 * 3 should read 0.3
            values = values.round(9 - int(np.floor(np.log10(self.step))))
        return pd.Index(values)

    def locate(self, times: pd.Index) -> np.ndarray:
        distances = times.to_numpy() - self.origin
        if isinstance(self.step, int):
            return _whole_steps(distances, self.step)
        steps = distances / self.step
        return np.where(np.abs(steps - steps.round()) <= _ROUNDING_TOLERANCE, steps.round(), np.nan)


@dataclass(frozen=True)
class _Periods:
    origin: pd.Period
    step: int

    def times(self, positions: np.ndarray) -> pd.Index:
        ordinals = self.origin.ordinal + self.step * positions
        return pd.PeriodIndex.from_ordinals(ordinals, freq=self.origin.freq)

    def locate(self, times: pd.Index) -> np.ndarray:
        return _whole_steps(times.asi8 - self.origin.ordinal, self.step)


@dataclass(frozen=True)
class _Durations:
    """A fixed duration, on the local clock (days across daylight saving) or as elapsed time."""

    origin: np.datetime64
    step: np.timedelta64
    zone: tzinfo | None
    local: bool

    def times(self, positions: np.ndarray) -> pd.Index:
        values = self.origin + self.step * positions
        if self.local:
            return from_wall_clock(values, self.zone)
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(self.zone)

    def locate(self, times: pd.Index) -> np.ndarray:
        values = (wall_clock(times) if self.local else times.tz_convert(None)).to_numpy()
        return _whole_steps(values - self.origin, self.step)


@dataclass(frozen=True)
class _Months:
    """Whole months, on a given day or on the last day of a month that is shorter."""

    origin: int
    step: int
    day: int
    time_of_day: np.timedelta64
    zone: tzinfo | None
    wander: int

    def _dates(self, months: np.ndarray) -> np.ndarray:
        last = (months + 1).astype("M8[M]").astype("M8[D]") - np.timedelta64(1, "D")
        return np.minimum(months.astype("M8[M]") + np.timedelta64(self.day - 1, "D"), last)

    def times(self, positions: np.ndarray) -> pd.Index:
        dates = self._dates(self.origin + self.step * positions)
        return from_wall_clock(dates + self.time_of_day, self.zone)

    def locate(self, times: pd.Index) -> np.ndarray:
        months = _month_numbers(times)
        miss = wall_clock(times).to_numpy().astype("M8[D]") - self._dates(months)
        near = np.abs(miss) <= np.timedelta64(self.wander, "D")
        return np.where(near, _whole_steps(months - self.origin, self.step), np.nan)


@dataclass(frozen=True)
class _Offsets:
    """An index's own frequency, such as business days."""

    origin: pd.Timestamp
    step: pd.DateOffset

    def times(self, positions: np.ndarray) -> pd.Index:
        count = int(positions.max(initial=0)) + 1
        times = pd.date_range(self.origin, periods=count, freq=self.step, unit=self.origin.unit)
        return times[positions]

    def locate(self, times: pd.Index) -> np.ndarray:
        found = pd.date_range(self.origin, times.max(), freq=self.step).get_indexer(times)
        return np.where(found < 0, np.nan, found)


#: The kinds of axis. Saved fits hold these names, and the names of each kind's fields.
AXES: dict[str, type] = {
    "numbers": _Numbers,
    "periods": _Periods,
    "durations": _Durations,
    "months": _Months,
    "offsets": _Offsets,
    "weekly": Weekly,
}


def infer_axis(times: pd.Index) -> tuple[Axis, np.ndarray]:
    """Find the regular axis on which sorted, distinct times lie.

    Parameters
    ----------
    times : pandas.Index
        Datetimes, periods or numbers.

    Returns
    -------
    axis : Axis
        The axis whose origin is the first time.
    positions : numpy.ndarray
        Each time's position on it.
    """
    if isinstance(times, pd.DatetimeIndex) and _has_calendar_frequency(times):
        return _Offsets(times[0], times.freq), np.arange(len(times))
    for axis in _candidate_axes(times):
        positions = axis.locate(times)
        if not np.isnan(positions).any() and _mostly_adjacent(np.diff(positions)):
            check_length(positions[-1] + 1, times[0], times[-1])
            return axis, positions.astype(np.int64)
    gaps = np.diff(times.asi8 if hasattr(times, "asi8") else times.to_numpy())
    usual = np.sort(gaps)[len(gaps) // 2]
    odd = int(np.argmin(gaps) if gaps.min() < usual else np.argmax(gaps % usual))
    raise DataError(
        f"The times are not evenly spaced: see the step from {format_time(times[odd])} to "
        f"{format_time(times[odd + 1])}. Correct or resample them, or pass row_order=True to "
        "count each row as one step."
    )


def following(axis: Axis, times: pd.Index, steps: int) -> pd.Index:
    """Continue times that pass over gaps in their axis, leaving out the hours that they lack."""
    if isinstance(axis, _Durations | Weekly):
        axis = recent_hours(times, getattr(axis, "days", list(range(7)))) or axis
    return axis.times(int(axis.locate(times[-1:])[0]) + np.arange(1, steps + 1))


def elapsed(axis: Axis, times: pd.Index) -> np.ndarray:
    """Return the steps of the clock from the origin to each time, closed days included."""
    return axis.elapsed(times) if isinstance(axis, Weekly) else axis.locate(times)


def check_length(rows: float, first: Any, last: Any) -> None:
    """Refuse an axis with more rows than the limit, before it is built."""
    if rows > MAX_ROWS:
        raise DataError(
            f"The time axis from {format_time(first)} to {format_time(last)} has {rows:,.0f} "
            f"rows, gaps included; the limit is {MAX_ROWS:,}. Check for a mistyped time, use a "
            "shorter stretch, or pass row_order=True if gaps are to be ignored."
        )


def format_time(time: Any) -> str:
    """Write a time as a user would: a date alone at midnight, a number without noise."""
    if isinstance(time, pd.Timestamp) and time.time() == time.time().min:
        return str(time).partition(" ")[0]
    return f"{time:.12g}" if isinstance(time, float) else str(time)


def _has_calendar_frequency(times: pd.DatetimeIndex) -> bool:
    """Tell whether the index's frequency says more than the spacing of its times does."""
    if times.freq is None:
        return False
    return len(times) < 3 or not isinstance(times.freq, pd.offsets.Tick | pd.offsets.Day)


def _mostly_adjacent(steps: np.ndarray) -> bool:
    """Reject a step that only a stray time suggests, such as one noon among daily readings."""
    single = int(np.count_nonzero(steps == 1))
    if 2 * single >= len(steps):
        return bool((steps > 0).all())
    return bool(steps.min() > 0 and 3 * single >= np.unique(steps, return_counts=True)[1].max())


def _smallest_step(values: np.ndarray, default: Any) -> Any:
    return np.diff(values).min() if len(values) > 1 else default


def _candidate_axes(times: pd.Index) -> Iterator[Axis]:
    if isinstance(times, pd.PeriodIndex):
        yield _Periods(times[0], int(_smallest_step(times.asi8, times.freq.n)))
        yield _Periods(times[0], times.freq.n)
    elif isinstance(times, pd.DatetimeIndex):
        yield from _datetime_axes(times)
    elif times.dtype.kind == "i" or len(times) == 1:
        yield _Numbers(times.to_numpy()[0].item(), int(_smallest_step(times.to_numpy(), 1)))
    else:
        gaps = np.diff(times.to_numpy())
        rough = gaps[gaps < 1.25 * gaps.min()].mean()
        yield _Numbers(
            float(times[0]), float((times[-1] - times[0]) / (gaps / rough).round().sum())
        )


def _datetime_axes(times: pd.DatetimeIndex) -> Iterator[Axis]:
    day = np.timedelta64(1, "D")
    local = wall_clock(times).to_numpy()
    local_step = _smallest_step(local, day)
    on_local_clock = _Durations(local[0], local_step, times.tz, local=True)
    monthly = local_step >= 24 * day and (np.diff(_month_numbers(times)) > 0).all()
    if monthly:
        yield _month_axis(times, wander=0)
    if weekdays := weekday_axis(times):
        yield weekdays
    if times.tz is not None:
        if local_step >= day:
            yield on_local_clock
        utc = times.tz_convert(None).to_numpy()
        yield _Durations(utc[0], _smallest_step(utc, day), times.tz, local=False)
    if local_step > 0 * day:
        yield on_local_clock
    if monthly:
        yield _month_axis(times, wander=_WANDER_DAYS)


def _month_axis(times: pd.DatetimeIndex, wander: int) -> _Months:
    months = _month_numbers(times)
    days = times.day.to_numpy()
    if (times.days_in_month.to_numpy() - days <= wander).all():
        day = 31
    else:
        day = int(np.median(days) if wander else days.max())
    first = wall_clock(times).to_numpy()[0]
    time_of_day = first - first.astype("M8[D]")
    return _Months(int(months[0]), int(np.diff(months).min()), day, time_of_day, times.tz, wander)
