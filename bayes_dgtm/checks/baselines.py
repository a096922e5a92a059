"""Forecasts that need no model, against which a model's skill is measured."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_dgtm.forecasting.scores import crps
from bayes_dgtm.forecasting.seasons import Seasons
from bayes_dgtm.utils import Array

_LEVELS = (np.arange(100) + 0.5) / 100
_FEWEST = 3


def usual_period(time: pd.Index) -> int | None:
    """Return the rows in a day if there are several, else in a year; None without dates."""
    time = time.to_timestamp() if isinstance(time, pd.PeriodIndex) else time
    if not isinstance(time, pd.DatetimeIndex):
        return None
    days = (time[-1] - time[0]) / pd.Timedelta(days=1) / (len(time) - 1)
    per_day = time.normalize().value_counts().median()
    period = round(per_day if per_day > 1 else 365.25 / days)
    return period if period > 1 else None


def baseline_scores(
    series: pd.Series, known: int, origins: Array, horizon: int, period: int | None
) -> Iterator[tuple[str, Array]]:
    """Yield each baseline's CRPS from some origins, with its spread learnt on the ``known`` rows."""
    values, targets = series.to_numpy(), origins + horizon - 1
    past, y = values[:known], values[targets]
    floor = 0.0 if np.nanmin(past) >= 0 else -np.inf

    def carried(back: int) -> Array:
        """Score the value so many rows back, plus the changes seen over that distance."""
        start = np.where(targets >= back, values[np.maximum(targets - back, 0)], np.nan)
        changes = _quantiles(past[back:] - past[: max(known - back, 0)])
        return crps(np.maximum(start + changes[:, None], floor), y)

    yield "persistence", carried(horizon)
    if (length := period or usual_period(series.index)) is not None:
        yield "seasonal naive", carried(length * math.ceil(horizon / length))
    seasons = Seasons(series.index, np.flatnonzero(~np.isnan(past)), period)
    examples = {seasons.key(row): row for row in targets}
    usual = {key: _quantiles(past[seasons.like(row, known)]) for key, row in examples.items()}
    yield "climatology", crps(np.transpose([usual[seasons.key(row)] for row in targets]), y)


def _quantiles(values: Array) -> Array:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST:
        return np.full(len(_LEVELS), np.nan)
    return np.quantile(values, _LEVELS, method="inverted_cdf")


def skill(own: Array, other: Array, horizon: int) -> tuple[float, float]:
    """Return one less the ratio of two mean scores, and its Newey-West standard error."""
    count, ratio = len(own), own.mean() / other.mean()
    # Forecasts that overlap share their errors, so the window is longer than the horizon.
    lags, excess = int(2 * (horizon - 1) + 1.5 * count ** (1 / 3)), own - ratio * other
    if count <= 2 * lags:
        return 1 - ratio, math.nan
    sums = np.convolve(excess, np.ones(lags + 1))
    return 1 - ratio, math.sqrt(sums @ sums / (lags + 1)) / count / other.mean()
