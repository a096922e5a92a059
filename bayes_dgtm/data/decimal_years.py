"""Dates as decimal years, which is how a break in time is a threshold."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils import Array


def decimal_years(times: pd.Index) -> Array:
    """Return each time as its year and the share of it that has passed; periods by their start."""
    times = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times
    # In UTC, as a local clock goes back once a year.
    moments = (times if times.tz is None else times.tz_convert(None)).to_numpy()
    years = moments.astype("M8[Y]")
    start, end = (x.astype(moments.dtype) for x in (years, years + np.timedelta64(1, "Y")))
    return 1970 + years.astype(np.int64) + (moments - start) / (end - start)


def last_times(times: pd.Index, years: Any) -> pd.Index:
    """Return the last of the sorted times up to each decimal year; missing before the first."""
    years = np.atleast_1d(np.asarray(years, float))
    rows = np.searchsorted(decimal_years(times), years + 1e-11, side="right") - 1
    return times[rows].where((rows >= 0) & np.isfinite(years)).rename(None)


def as_decimal_year(times: pd.Index, date: Any, name: str) -> float:
    """Return the decimal year of the last time up to the end of a date, such as '2014-11'."""
    try:
        end = pd.Period(str(date)).end_time
    except (ValueError, OverflowError, AttributeError):
        raise ModelError(f"`{name}` takes dates such as '2014-11-30', not {date!r}.") from None
    shown = times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times.tz_localize(None)
    earlier = times[shown <= end]
    return float(decimal_years(earlier[-1:] if len(earlier) else pd.DatetimeIndex([end]))[0])
