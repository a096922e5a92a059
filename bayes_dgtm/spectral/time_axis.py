"""Placing time labels on an evenly spaced grid, so that a skipped date shows as a gap."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError

# Wide enough for decimal years that were rounded, too narrow to hide a skipped step.
_STEP_TOLERANCE = 0.1
_MAX_STEPS_PER_VALUE = 100


def grid_positions(labels: pd.Index, name: str) -> np.ndarray:
    """Return each label's number of steps from the first; the shortest interval is one step."""
    times = _as_times(labels)
    if times is None or len(times) < 2:
        return np.arange(len(labels))
    if times.hasnans:
        raise DataError(f"{name!r} has no time at position {times.isna().argmax()}. Supply it.")
    out_of_order = times[1:] <= times[:-1]
    if out_of_order.any():
        row = out_of_order.argmax()
        raise DataError(
            f"The times of {name!r} must increase, but {labels[row + 1]} follows {labels[row]}. "
            "Sort them and remove duplicates."
        )
    if isinstance(times, pd.DatetimeIndex) and times.freq is not None:
        return np.arange(len(times))

    intervals = np.diff(_clock(times))
    step = intervals[intervals <= intervals.min() * (1 + 2 * _STEP_TOLERANCE)].mean()
    steps = np.rint(intervals / step)
    uneven = np.abs(intervals / step - steps) > _STEP_TOLERANCE
    if uneven.any() or steps.mean() > _MAX_STEPS_PER_VALUE:
        row = uneven.argmax() if uneven.any() else steps.argmax()
        raise DataError(
            f"The times of {name!r} are not evenly spaced: see {labels[row]} and "
            f"{labels[row + 1]}. Resample the series to a regular step."
        )
    return np.concatenate([[0], np.cumsum(steps.astype(int))])


def _as_times(labels: pd.Index) -> pd.Index | None:
    """Return the labels as dates or numbers, or None if they say nothing about time."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    if isinstance(labels, pd.PeriodIndex) or labels.dtype.kind in "iufmM":
        return labels
    if labels.inferred_type in ("date", "datetime", "string"):
        for utc in (False, True):  # offsets that change with daylight saving need the second
            with suppress(ValueError):
                return pd.to_datetime(labels, format="ISO8601", utc=utc)
    return None


def _clock(times: pd.Index) -> np.ndarray:
    """Return the times in a unit in which the calendar's steps are equal."""
    if isinstance(times, pd.PeriodIndex | pd.TimedeltaIndex):
        return times.asi8
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy()
    shortest = (times[1:] - times[:-1]).min()
    if shortest < pd.Timedelta(hours=23):
        return times.asi8
    # Days are equal on the wall clock, whatever daylight saving does.
    local = times.tz_localize(None)
    days = np.diff(local.asi8)
    in_whole_weeks = shortest.days % 7 == 0 and not (days % days.min()).any()
    same_time_of_month = np.ptp(local.day) <= 3
    if shortest >= pd.Timedelta(days=27) and same_time_of_month and not in_whole_weeks:
        return np.asarray(12 * local.year + local.month)
    return local.asi8
