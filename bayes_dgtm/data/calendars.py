"""Axes that leave out the weekdays, or the hours, that a series never has."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from bayes_dgtm.utils import Array

_DAY, _SECOND = 86_400, np.timedelta64(1, "s")
_MONDAY = np.datetime64("1970-01-05", "s")
# Gaps alone must be this unlikely to miss the same weekdays: a weekend, as three weeks show, or others.
_BY_CHANCE, _OTHERS_BY_CHANCE = 1e-3, 1e-6
_WEEKENDS = ({5, 6}, {6}, {4, 5})
_RECENT = np.timedelta64(14, "D")


def wall_clock(times: pd.Index) -> pd.DatetimeIndex:
    """Return what the local clocks showed."""
    return times if times.tz is None else times.tz_localize(None)


def from_wall_clock(shown: Array | pd.Index, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Invert `wall_clock`, taking the first of two equal hours."""
    times = pd.DatetimeIndex(shown)
    if zone is None:
        return times
    return times.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")


def _seconds(times: pd.Index) -> Array:
    return (wall_clock(times).to_numpy() - _MONDAY) / _SECOND


@dataclass(frozen=True)
class Weekly:
    """The same times of day on the same days of every week, by the local clock.

    Attributes
    ----------
    origin, step : int
        The first time, from a Monday's midnight, and the clock's step; both in seconds.
    days, seconds : list of int
        The open days, with Monday as 0, and the open times of each.
    """

    origin: int
    step: int
    days: list[int]
    seconds: list[int]
    zone: tzinfo | None

    @property
    def _open(self) -> Array:
        return np.add.outer(_DAY * np.array(self.days), self.seconds).ravel()

    def _count(self, seconds: Array) -> Array:
        weeks, within = np.divmod(seconds, 7 * _DAY)
        slots = self._open
        found = np.minimum(np.searchsorted(slots, within), len(slots) - 1)
        return np.where(slots[found] == within, weeks * len(slots) + found, np.nan)

    def _at(self, positions: Array) -> Array:
        slots = self._open
        weeks, within = np.divmod(positions + int(self._count(np.array(self.origin))), len(slots))
        return 7 * _DAY * weeks + slots[within]

    def times(self, positions: Array) -> pd.Index:
        """Return the times at integer positions."""
        return from_wall_clock(
            (_MONDAY + self._at(positions) * _SECOND).astype("M8[us]"), self.zone
        )

    def locate(self, times: pd.Index) -> Array:
        """Return the positions of times, with NaN for those that are closed."""
        return self._count(_seconds(times)) - self._count(np.array(self.origin))

    def elapsed(self, at: Array | pd.Index) -> Array:
        """Return the clock's steps, closed ones included, from the origin to positions or times."""
        seconds = _seconds(at) if isinstance(at, pd.Index) else self._at(at)
        return (seconds - self.origin) / self.step


def _step(seconds: Array) -> int | None:
    """Return the shortest interval, if it is whole minutes and divides a day."""
    step = np.diff(seconds).min(initial=np.inf)
    return int(step) if 60 <= step <= _DAY and step % 60 == 0 and _DAY % step == 0 else None


def weekday_axis(times: pd.DatetimeIndex) -> Weekly | None:
    """Return the axis of sorted times that never fall on certain weekdays, or else None."""
    seconds = _seconds(times)
    dates = (seconds // _DAY).astype(np.int64)
    dates = dates[np.r_[True, dates[1:] != dates[:-1]]]
    days, span = np.unique(dates % 7), dates[-1] - dates[0] + 1
    if not 1 < len(days) < 7 or (step := _step(seconds)) is None or seconds[0] % 1:
        return None
    # The chance that so many dates, drawn from the span, all fall on the open days.
    opened, drawn = (
        np.isin(np.arange(dates[0], dates[-1] + 1) % 7, days).sum(),
        np.arange(len(dates)),
    )
    chance = np.prod((opened - drawn) / (span - drawn))
    if chance > (_BY_CHANCE if {*range(7)} - {*days} in _WEEKENDS else _OTHERS_BY_CHANCE):
        return None
    clock = list(range(int(seconds[0] % step), _DAY, step))
    return Weekly(int(seconds[0]), step, days.tolist(), clock, times.tz)


def recent_hours(times: pd.DatetimeIndex, days: list[int]) -> Weekly | None:
    """Return the axis that goes on from the last time with the hours of the last two weeks.

    None if the times are not several a day, or have had no nightly break.
    """
    seconds = _seconds(times[times.searchsorted(times[-1] - _RECENT) :])
    step = _step(seconds)
    if step is None or seconds[-1] - seconds[0] < 2 * _DAY or times[-1].day_of_week not in days:
        return None
    clock = np.unique(seconds % _DAY).astype(np.int64).tolist()
    if len(clock) >= _DAY // step or seconds[-1] % 1:
        return None
    return Weekly(int(seconds[-1]), step, days, clock, times.tz)
