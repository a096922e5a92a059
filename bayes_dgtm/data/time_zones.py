"""Times that were written with their offsets from UTC, put back on the local clock."""

from collections import Counter
from datetime import timezone
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError


def on_local_clock(utc: pd.DatetimeIndex, wall_clock: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the times in a zone whose clock shows what was written, as calendar terms need."""
    offsets = wall_clock - utc.tz_localize(None)
    if offsets.nunique() == 1:
        return utc.tz_convert(timezone(offsets[0]))

    def shows(zone: str, rows: np.ndarray | slice) -> bool:
        return bool((utc[rows].tz_convert(zone).tz_localize(None) == wall_clock[rows]).all())

    changes = np.flatnonzero(offsets[1:] != offsets[:-1])[:200]
    zones = [
        zone for zone in sorted(available_timezones()) if shows(zone, np.r_[changes, changes + 1])
    ]
    # Many zones share a past. Forecasts need its future too, so follow what most of them do next.
    later = pd.date_range(utc.max(), periods=730, freq="D")
    futures = {zone: later.tz_convert(zone).tz_localize(None).asi8.tobytes() for zone in zones}
    votes = Counter(futures.values())
    for zone in sorted(zones, key=lambda zone: -votes[futures[zone]]):
        if shows(zone, slice(None)):
            return utc.tz_convert(zone)
    raise DataError(
        f"Their offset from UTC changes at {wall_clock[changes[0] + 1]}, and no time zone has all "
        "the offsets. Write the times in one zone."
    )
