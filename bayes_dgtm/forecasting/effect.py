"""The expected response along one covariate, by regime."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.coupling import quantile
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.moments import interval, response_probes, tail_index
from bayes_dgtm.forecasting.prediction import with_uncertainty
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.result import wants_column
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood, regime_shares
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice, listed, number, whole

_DRAWS, _ROWS, _POINTS = 200, 100, 25
_NODES = np.linspace(-3.5, 3.5, 29)


@dataclass(frozen=True, eq=False)
class Effect:
    """The response along a covariate, averaged over each regime's rows.

    Attributes
    ----------
    name, covariate : str
    statistic : {"mean", "median"}
    lag : int
        How many rows before the response the covariate is set.
    draws : pandas.DataFrame
        By (regime, value of the covariate), with a column for each draw.
    plug_in : bool
        Whether the first draw is a maximum-likelihood estimate, and the others its normal errors.
    """

    name: str
    covariate: str
    statistic: str
    lag: int
    draws: pd.DataFrame
    plug_in: bool

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the ``estimate``, ``lower`` and ``upper``, by regime and value of the covariate.

        The estimate is the posterior median, or the maximum-likelihood value. The interval is for
        it, and not for a new observation.
        """
        values = self.draws.to_numpy().T
        # An error that takes the mean out of the link's range counts as the estimate.
        lower, centre, upper = interval(np.where(np.isnan(values), values[0], values), prob)
        columns = {
            "estimate": values[0] if self.plug_in else centre,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame(columns, self.draws.index)

    plot = plots.plot_effect

    def __repr__(self) -> str:
        title = f"The {self.statistic} of {self.name} along {self.covariate} at lag {self.lag}"
        return f"{title}, with 90% intervals\n{self.summary().to_string(max_rows=24)}"


@np.errstate(all="ignore")
def effect(
    fit: Estimate, covariate: str, values: Any, lag: int | None, scale: str, statistic: str
) -> Effect:
    """Set a covariate to each value in a regime's rows, and average what the model expects."""
    model, process = fit.model, Process.of(fit.model)
    lags = _lags(process, covariate)
    lag = lags[0] if lag is None else choice(whole(lag, "lag", 0), f"The lag of {covariate}", lags)
    median = choice(statistic, "`statistic`", ("mean", "median")) == "median"
    transformed = wants_column(scale) and process.response.name != process.column
    parameters, table = with_uncertainty(fit, bounded(fit), _DRAWS), model.table
    column, shares, found = table.values(covariate), regime_shares(fit), {}
    start = -max(
        int(own.max(initial=0)) for own in process.lags(parameters.orderings, True).values()
    )
    for regime, weights in enumerate(shares.T):
        rows = _typical(model.sample.rows, weights)
        seen = column[model.sample.rows[weights >= min(0.5, weights.max())] - lag]
        origins = np.tile(rows, len(parameters))
        source, tiled = (
            Source(table.time, {}, table=table, origins=origins),
            _each(parameters, len(rows)),
        )
        window = source.read(covariate, np.arange(start, 1))
        for value in _grid(covariate, seen, values):
            window[:, -1 - lag] = value
            changed = source.with_column(covariate, window, start)
            given = process.at(tiled, changed, np.zeros(1, int), regime).distribution
            if np.isnan(given.eta).all():
                raise DataError(f"The model's terms are undefined where {covariate} is {value}.")
            if not median:
                _require_mean(fit, process, given, transformed)
            expected = _expected(process, given, changed, transformed, median)
            found[regime + 1, value] = expected.reshape(len(parameters), -1).mean(axis=1)
    index = pd.MultiIndex.from_tuples(found, names=["regime", covariate])
    name = process.column if transformed else process.response.name
    draws = pd.DataFrame(np.array(list(found.values())), index)
    return Effect(name, covariate, statistic, lag, draws, isinstance(fit, MaximumLikelihood))


def _lags(process: Process, covariate: str) -> list[int]:
    """Return the lags at which the terms read a column, the mean's first."""
    read: dict[str, dict[int, None]] = {}
    for predictors in process.submodels.values():
        for predictor in predictors:
            for name, lags in predictor.terms.lags.items() if predictor.terms else ():
                read.setdefault(name, {}).update(dict.fromkeys(lags))
    if not read:
        raise ModelError("No term of this model reads a column, so it has no effects.")
    return list(read[choice(covariate, "`covariate`", read)])


def _typical(rows: Array, weights: Array) -> Array:
    """Return evenly spaced rows, each as often as it is likely to be in the regime."""
    count = min(max(round(weights.sum()), 1), _ROWS)
    return rows[
        np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count * weights.sum())
    ]


def _each(parameters: Parameters, times: int) -> Parameters:
    return parameters[np.arange(len(parameters)).repeat(times)]


def _grid(covariate: str, seen: Array, values: Any) -> list:
    """Return the values asked for, or else those that span what the regime has seen."""
    distinct = np.unique(seen[~pd.isna(seen)])
    if values is None:
        few = seen.dtype == object or len(distinct) <= _POINTS
        return list(distinct if few else np.linspace(distinct[0], distinct[-1], _POINTS))
    values = [values] if isinstance(values, str) else listed(values, "values", 1000)
    return values if seen.dtype == object else [number(value, covariate) for value in values]


def _require_mean(fit: Estimate, process: Process, given: Distribution, transformed: bool) -> None:
    probes = response_probes(process, fit.model.table, transformed)
    if tail_index(given, probes).min() <= 1:
        raise ModelError(
            f"{process.column if transformed else process.response.name} has no mean: its tails are "
            "too heavy. Ask for statistic='median'."
        )


def _expected(
    process: Process, given: Distribution, source: Source, transformed: bool, median: bool
) -> Array:
    def column(values: Array) -> Array:
        return process.response.invert(values, source, [0]) if transformed else values

    if median:
        return column(quantile(given, np.full(given.eta.shape, 0.5)))
    (mean, variance), support = given.moments(), process.family.support
    if not transformed or support.discrete:  # only a straight line keeps counts whole
        return column(mean)
    # The trapezoid rule, on points that spread out into the tails.
    sd = np.sqrt(np.where(np.isfinite(variance), variance, given.parameters[2]))
    real, total, mass = support.lower < 0, np.zeros_like(mean), np.zeros_like(mean)
    spread = sd if real else np.sqrt(np.log1p((sd / mean) ** 2))
    for node in _NODES:
        y = mean + spread * np.sinh(node) if real else mean * np.exp(spread * np.sinh(node))
        density = np.exp(given[:, 0].log_density(y[:, 0]))[:, None]
        weight = np.nan_to_num(density * np.cosh(node) * (1.0 if real else y))
        total, mass = total + np.where(weight > 0, weight * column(y), 0.0), mass + weight
    if real or support.open:
        return total / mass
    at_zero = given.cdf(np.zeros_like(mean))
    return at_zero * column(np.zeros_like(mean)) + (1 - at_zero) * total / mass
