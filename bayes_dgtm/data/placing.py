"""Place a frame's rows in time: by the times that it states, else those it shows, else as they come."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayes_dgtm.data.row_order import KEEP_ORDER, against_row_order
from bayes_dgtm.data.time_axis import Axis, check_length, infer_axis
from bayes_dgtm.data.time_columns import Parts
from bayes_dgtm.data.timing import TimeRule, Timing, check_distinct, in_time_order, is_distinct
from bayes_dgtm.errors import DataError
from bayes_dgtm.utils import Array


@dataclass(frozen=True)
class Placed:
    """Rows in the order of time, with their positions on its axis. See `Reading` for the rest."""

    frame: pd.DataFrame
    times: pd.Index
    columns: Parts
    axis: Axis | None
    positions: Array
    no_order: str | None = None
    no_clock: str | None = None


def place_rows(frame: pd.DataFrame, rule: TimeRule) -> Placed:
    """Place the rows.

    Times that the user stated must be usable. Those that were only found need not be, as a model
    may read no lags: the rows then stay as they are, with the refusal that one with lags will get.
    """
    check_length(len(frame), "the first row", "the last")
    index, refusal = frame.index, None
    if timing := rule.stated(frame):
        return _on_axis(frame, timing, rule.row_order)
    named = index.dtype.kind in "iuf" and index.name is not None
    try:
        timing = rule.written(frame) or (None if named else rule.counted(frame))
        if timing is not None and not _merely_counts_rows(timing, index, rule.row_order):
            return _on_axis(frame, timing, rule.row_order)
    except DataError as error:
        found = f"The rows seem to be timed by {list(timing.columns.values())}. " if timing else ""
        mended = "row_order" not in str(error) and (timing is None or is_distinct(timing.times))
        refusal = f"{found}{error}" + f" {KEEP_ORDER}" * mended
    if rule.time_zone is not None:
        raise DataError(refusal or "`time_zone` needs dates. Name their column with `time`.")
    if not (timing or refusal or named or rule.row_order):
        refusal = against_row_order(frame)
    # Holes in a rising index are rows that were dropped.
    rising = index.dtype.kind in "iuf" and index.is_monotonic_increasing and index.is_unique
    if named or (rising and not refusal):
        own = rule.of_index(index)
    else:
        own = Timing(index if rising else pd.RangeIndex(len(frame)), {})
    if refusal and not named and not rule.row_order:
        with suppress(DataError):
            return replace(_on_axis(frame, own, row_order=False), no_order=refusal)
        return replace(_on_axis(frame, own, row_order=True), no_order=refusal)
    return _on_axis(frame, own, rule.row_order)


def _merely_counts_rows(timing: Timing, index: pd.Index, row_order: bool) -> bool:
    """Tell whether a counter says no more than the index, which then keeps labelling the rows."""
    if timing.times.dtype.kind not in "if" or index.dtype.kind != "i":
        return False
    steps, own = np.diff(timing.times), np.diff(index)
    if row_order:
        return bool((steps > 0).all() and (own > 0).all())
    return bool(
        (own == 1).all()
        and (steps > 0).all()
        and (len(steps) == 0 or steps.max() < 1.5 * steps.min())
    )


def _on_axis(frame: pd.DataFrame, timing: Timing, row_order: bool) -> Placed:
    if timing.whole in frame.columns and not row_order:
        frame = frame.drop(columns=timing.whole)
    check_distinct(frame, timing)
    frame, times = in_time_order(frame, timing.times)
    if not row_order:
        return Placed(frame, times, timing.columns, *infer_axis(times))
    placed = Placed(frame, times, timing.columns, None, np.arange(len(frame)))
    if times.dtype.kind == "i" and times.name is None:
        return placed
    try:
        return replace(placed, axis=infer_axis(times)[0])
    except DataError:
        return replace(
            placed,
            no_clock="The times are not evenly spaced, so a period has no step to count. Write the "
            "waves out, as in sin(2 * pi * dayofyear() / 365.25), or with trend() to count rows.",
        )
