"""Simulated paths with their labels: what forecasts, predictions and simulations return."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DGTMWarning, ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.mixture import Mixture
from bayes_dgtm.forecasting.moments import Moments, response_probes, steady_moments, tail_index
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths, blocks
from bayes_dgtm.forecasting.runaway import TOLERATED, Bounds, floored, settle, unsound
from bayes_dgtm.forecasting.scores import observations, score_block, with_censoring
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, listed, number, probability, whole

if TYPE_CHECKING:
    import xarray as xr


_RUNNING = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_TAILS = ("lower", "upper")


def wants_column(scale: str) -> bool:
    """Return whether a ``scale`` argument asks for the data's own column."""
    return choice(scale, "`scale`", ("response", "data")) == "data"


def regime_table(shares: Array, time: pd.Index) -> pd.DataFrame:
    """Label probabilities by (time, regime)."""
    return pd.DataFrame(shares, time, pd.RangeIndex(1, shares.shape[1] + 1, name="regime"))


class Forecast:
    """Draws of the response at some times.

    Attributes
    ----------
    name : str
        What was drawn: the response, or with ``scale="data"`` its column.
    time : pandas.Index
    values : numpy.ndarray
        The draws by (path, time), always finite.
    failed_paths : numpy.ndarray
        Whether each path exploded, collapsed or left the link's range. Such paths are kept.
    floored : int
        How many draws were moved inside the range of floats, as a positive one that underflows.
    bounded : int
        How many draws had their dispersion held within what their regime's rows support.
    observed : pandas.Series
        The data, on the same scale.
    same_time : tuple of str
        The columns whose given values the model reads at the very time that it forecasts.
    """

    def __init__(
        self,
        process: Process,
        paths: Paths,
        bounds: Bounds,
        time: pd.Index,
        table: Table,
        on_data_scale: bool = False,
        kind: Literal["simulation", "forecast", "prediction"] = "simulation",
    ) -> None:
        self.floored = floored(process.family, paths.values)
        self._paths, self.failed_paths = settle(process, paths, bounds)
        self._process, self._table, self._kind = process, table, kind
        self.same_time: tuple[str, ...] = ()
        self._given = paths.conditional.distribution  # NaN where a value was not drawn from it
        self.name = process.column if on_data_scale else process.response.name
        column = self._paths.column
        self.values = column if on_data_scale and column is not None else self._paths.values
        self.time, self.distribution = time, self._paths.conditional.distribution
        shown = (
            table.values(process.column)
            if on_data_scale
            else process.response.at(Source.of(table), np.arange(len(table)))
        )
        self.observed = pd.Series(shown, table.time, name=self.name, copy=True)
        self._notes = (
            [f"{self.floored:,} draws were floored or capped."] if self.floored > 0 else []
        )
        self.bounded = int(self._paths.conditional.bounded.sum())
        if self.bounded:
            self._notes.append(
                f"In {self.bounded:,} of {self.values.size:,} draws the dispersion was held within "
                "what the regime's rows support."
            )
        self._failures = self.failed, len(self.values)
        if self.failed and kind == "prediction":  # each origin has paths of its own
            self._failures = int(unsound(paths, bounds).sum()), self.values.size
        if self.failed:
            self.note(f"{self._failure_text()} They count in quantiles and probabilities.")

    def _failure_text(self) -> str:
        return "{:,} of {:,} paths exploded or collapsed.".format(*self._failures)

    def note(self, text: str) -> None:
        """Add to the `notes`."""
        self._notes.append(text)

    def describe_inputs(
        self, same_time: Sequence[str], resampled: Sequence[str], members: int = 1
    ) -> None:
        """Record where the other columns came from."""
        self.same_time = tuple(name for name in same_time if name not in resampled)
        if self.same_time and self._kind == "prediction":
            self.note(f"The model uses same-time information: {', '.join(self.same_time)}.")
        if resampled:
            self.note(f"{', '.join(resampled)}: resampled from the past at the same season.")
        if members > 1:
            self.note(f"The paths follow the {members:,} members of `future` in turn.")

    @cached_property
    def _mixture(self) -> Mixture:
        if self.name == self._process.response.name:
            return Mixture(self.values, self._given, None)
        if self._paths.scale is None:
            raise ModelError("These paths were not kept for that. Ask for scale='response'.")
        return Mixture(self.values, self._given, self._paths.scale)

    @cached_property
    def _span(self) -> float:
        """The range of the data before the first time drawn, or of all that were simulated."""
        count = len(self.observed)
        if self._kind == "prediction":
            count = self.observed.index.get_indexer(self.time[:1])[0]
        return float(self.observed.iloc[:count].max() - self.observed.iloc[:count].min())

    @cached_property
    def notes(self) -> list[str]:
        """Anything that needs a second look, such as why a mean is withheld."""
        notes, (mean, sd, strays), index = list(self._notes), self._moments, self._tails.min(axis=0)
        if strays.any():
            notes.append(
                f"The mean and sd leave out up to {strays.max():,} of {len(self.values):,} paths, "
                "which stray far beyond both the data and the other paths."
            )
        for order, name, values in ((1, "mean", mean), (2, "sd", sd)):
            if (index <= order).any():
                notes.append(f"{self.name} has no {name}: its tails are too heavy.")
            if ruled := int((np.isnan(values) & (index > order)).sum()):
                notes.append(
                    f"The {name} is withheld at {ruled:,} of {len(values):,} times, where a few "
                    "paths would rule it."
                )
        return notes

    @cached_property
    def _tails(self) -> Array:
        transformed = self.name != self._process.response.name
        return tail_index(
            self.distribution, response_probes(self._process, self._table, transformed)
        )

    @cached_property
    def _moments(self) -> Moments:
        span, parts = self._span, []
        for block in blocks(*self.values.shape):
            values = self.values[:, block]
            # A path's own mean and variance have the expectation of its draw, with less noise.
            known = self.name == self._process.response.name and self._kind != "simulation"
            own = self._given[:, block].moments() if known else (values, np.zeros(1))
            means, variances = np.broadcast_arrays(*own)
            parts.append(steady_moments(means, variances, span, values.min() >= 0))
        (mean, sd, strays), index = np.concatenate(parts, axis=1), self._tails.min(axis=0)
        mean, sd = np.where(index > 1, mean, np.nan), np.where(index > 2, sd, np.nan)
        return Moments(mean, sd, np.where(np.isnan(mean), 0, strays).astype(int))

    def warn_of_failures(self) -> "Forecast":
        """Warn if more than 1% of the paths failed, and return the forecast."""
        if self._failures[0] > TOLERATED * self._failures[1]:
            warnings.warn(f"{self._failure_text()} See `failed_paths`.", DGTMWarning, stacklevel=4)
        return self

    @property
    def failed(self) -> int:
        """The number of failed paths."""
        return int(self.failed_paths.sum())

    @cached_property
    def draws(self) -> "xr.DataArray":
        """The draws, by ``path`` and ``time``."""
        return self._labelled(self.values, self.name)

    @cached_property
    def eta(self) -> "xr.DataArray":
        """The mean's linear predictor that each draw came from, by ``path`` and ``time``."""
        return self._labelled(self.distribution.eta, "eta")

    @cached_property
    def log_dispersion(self) -> "xr.DataArray":
        """Likewise log φ; zero for a family without a dispersion."""
        return self._labelled(self.distribution.zeta, "log_dispersion")

    def _labelled(self, values: Array, name: str) -> "xr.DataArray":
        import xarray as xr

        labels = {"path": np.arange(len(values)), "time": self.time.rename("time")}
        return xr.DataArray(values, labels, ("path", "time"), name)

    @np.errstate(all="ignore")
    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Summarise the draws at each time.

        Parameters
        ----------
        prob : float
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            ``mean``, ``sd``, ``median``, ``lower`` and ``upper``. The first two leave out paths
            that stray, and are NaN where they do not exist or a few paths would rule them;
            `notes` says which.
        """
        return self._summary(probability(prob, "prob"), slice(None))

    def _summary(self, prob: float, times: Any) -> pd.DataFrame:
        shares = {"median": 0.5, "lower": (1 - prob) / 2, "upper": (1 + prob) / 2}
        moments = {"mean": self._moments.mean[times], "sd": self._moments.sd[times]}
        quantiles = {name: self._quantile(share, times) for name, share in shares.items()}
        return pd.DataFrame(moments | quantiles, self.time[times])

    def _quantile(self, prob: float, times: Any = slice(None)) -> Array:
        if self._kind == "simulation":
            return np.quantile(self.values[:, times], prob, axis=0, method="inverted_cdf")
        return self._mixture[times].in_blocks(lambda part: part.quantile(prob))

    def _along_paths(self, purpose: str) -> Array:
        if self._kind == "prediction":
            raise ModelError(
                f"{purpose} needs whole paths, but each of these times has its own origin. Use "
                "`forecast`."
            )
        return self.values

    @np.errstate(over="ignore")
    def quantile(
        self, prob: float | Sequence[float], of: str = "value"
    ) -> pd.Series | pd.DataFrame:
        """Return quantiles at each time.

        Parameters
        ----------
        prob : float or sequence of float
        of : {"value", "sum", "max", "min"}
            The value at each time, or the sum, greatest or least of the values up to it.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            By time, with a column for each of several probabilities.
        """
        probs = [probability(p, "prob") for p in listed(prob, "prob", 1000)]
        if choice(of, "`of`", ("value", *_RUNNING)) == "value":
            found = np.array([self._quantile(p) for p in probs])
        else:
            running = _RUNNING[of].accumulate(self._along_paths(f"A {of}"), axis=1)
            found = np.quantile(running, probs, axis=0, method="inverted_cdf")
        table = pd.DataFrame(found.T, self.time, pd.Index(probs, name="prob"))
        return table if np.ndim(prob) else table.iloc[:, 0]

    def value_at_risk(self, prob: float = 0.01, tail: str = "lower") -> pd.Series:
        """Return the level that is passed with a small probability at each time; no sign is turned.

        Parameters
        ----------
        prob : float
        tail : {"lower", "upper"}

        Returns
        -------
        pandas.Series
        """
        prob, upper = probability(prob, "prob"), choice(tail, "`tail`", _TAILS) == "upper"
        return pd.Series(
            self._quantile(1 - prob if upper else prob), self.time, name="value_at_risk"
        )

    def expected_shortfall(self, prob: float = 0.01, tail: str = "lower") -> pd.Series:
        """Return the mean beyond the `value_at_risk` at each time.

        Parameters
        ----------
        prob : float
        tail : {"lower", "upper"}

        Returns
        -------
        pandas.Series
            NaN where that tail has no mean, or a few runaway paths would rule it.
        """
        prob, upper = probability(prob, "prob"), choice(tail, "`tail`", _TAILS) == "upper"
        found = self._mixture.in_blocks(lambda part: part.tail_mean(prob, upper))
        found = np.where(self._tails[int(upper)] > 1, found, np.nan)
        return pd.Series(found, self.time, name="expected_shortfall")

    def return_level(self, periods: float | Sequence[float], block: int | None = None) -> pd.Series:
        """Return the level that the greatest value of a block passes once in so many blocks.

        Parameters
        ----------
        periods : float or sequence of float
            In blocks, above 1.
        block : int, optional
            Steps in a block, such as 365 for years of days; by default all. Any rest is left out.

        Returns
        -------
        pandas.Series
            By period.

        Raises
        ------
        ModelError
            If fewer than ten simulated blocks would pass the level, or paths that ran away set it.
        """
        values = self._along_paths("A return level")
        block = len(self.time) if block is None else whole(block, "block", 1, len(self.time))
        wanted = np.array([number(p, "periods", 1 + 1e-9, 1e9) for p in listed(periods, "periods")])
        maxima = values[:, : len(self.time) // block * block].reshape(-1, block).max(axis=1)
        if len(maxima) < 10 * wanted.max():
            raise ModelError(
                f"A period of {wanted.max():g} needs {10 * wanted.max():,.0f} simulated blocks, but "
                f"there are {len(maxima):,}. Ask for more `paths`."
            )
        if self.failed_paths.mean() * wanted.max() > 0.25:
            raise ModelError(
                f"{self.failed:,} of {len(values):,} paths ran away, which is too many for a period "
                f"of {wanted.max():g}."
            )
        levels = np.quantile(maxima, 1 - 1 / wanted, method="inverted_cdf")
        return pd.Series(levels, pd.Index(wanted, name="period"), name=self.name)

    def score(
        self,
        observed: Any = None,
        *,
        prob: float | None = None,
        above: float | None = None,
        random_seed: Seed = 0,
    ) -> pd.DataFrame:
        """Score the forecast at each time, on its own scale.

        Parameters
        ----------
        observed : DataFrame, Series or array_like, optional
            Later rows of the data, or a Series named as their column, which are transformed as the
            response is. Any other values are on the forecast's scale. `predict` knows its own.
        prob : float, optional
            Adds whether the central interval of this probability ``covered`` the observation.
        above : float, optional
            Adds the ``brier`` score of the probability of a value above this level.
        random_seed : int or numpy.random.Generator
            The PIT of a count or an exact zero is randomised within its probability.

        Returns
        -------
        pandas.DataFrame
            By time: ``log_score`` (higher is better), ``crps`` (lower is better) and ``pit`` (uniform
            if calibrated); NaN where nothing was observed. If the model was given values of the very
            time that it forecasts, a column ``same_time`` says so; see `same_time`.
        """
        y, sides = self._observations(observed)
        seen, found = ~np.isnan(y), np.full((4, len(y)), np.nan)
        mixture = self._mixture if seen.all() else self._mixture[seen]
        found[:, seen] = mixture.in_blocks(partial(score_block, span=self._span), y[seen])
        log_score, crps, below, up_to = with_censoring(found, np.where(seen, sides, 0))
        pit = below + (up_to - below) * generator(random_seed).random(len(y))
        table = pd.DataFrame({"log_score": log_score, "crps": crps, "pit": pit}, self.time)
        if prob is not None:
            tail = (1 - probability(prob, "prob")) / 2
            inside = (up_to >= tail) & (below < 1 - tail)
            inside = np.where(sides == 0, inside, (tail <= pit) & (pit < 1 - tail))
            table["covered"] = np.where(seen, inside, np.nan)
        if above is not None:
            table["brier"] = (self.exceedance(above) - self._passed(observed, above)) ** 2
        return table.assign(same_time=True) if self.same_time else table

    def _passed(self, observed: Any, level: float) -> Array:
        """Return 1 where an observation is above a level, 0 where not, and NaN where unknown."""
        y, sides = self._observations(observed)
        return np.where(np.isnan(y) | (sides == np.where(y > level, -1, 1)), np.nan, y > level)

    def _observations(self, observed: Any) -> tuple[Array, Array]:
        on_data_scale = self.name == self._process.column
        return observations(
            observed, self.observed, self.time, self._table, self._process, on_data_scale
        )

    def regime_probabilities(self, submodel: str = "mean") -> pd.DataFrame:
        """Return the probability of each regime at each time.

        Parameters
        ----------
        submodel : {"mean", "dispersion"}
            Matters only if the dispersion has its own threshold.

        Returns
        -------
        pandas.DataFrame
        """
        regimes = self._paths.conditional.regimes
        chosen = regimes[choice(submodel, "`submodel`", regimes)]
        shares = [(chosen == j).mean(axis=0) for j in range(len(self._process.submodels["mean"]))]
        return regime_table(np.transpose(shares), self.time)

    def exceedance(self, level: float, cumulative: bool = False) -> pd.Series:
        """Return the probability of a value above a level at each time.

        Parameters
        ----------
        level : float
            On the scale of the draws.
        cumulative : bool
            Give the probability that it has been exceeded by each time.

        Returns
        -------
        pandas.Series
        """
        levels = np.full(len(self.time), number(level, "level"))
        if cumulative or self._kind == "simulation":
            above = self.values > levels
            shares = (np.logical_or.accumulate(above, axis=1) if cumulative else above).mean(axis=0)
        else:
            shares = 1 - self._mixture.in_blocks(Mixture.cdf, levels)
        name = f"P({self.name} > {level:g}{' by then' if cumulative else ''})"
        return pd.Series(shares, self.time, name=name)

    def data(self, path: int = 0) -> pd.DataFrame:
        """Return the data with one path in place of the observed values, ready to be fitted.

        Parameters
        ----------
        path : int

        Returns
        -------
        pandas.DataFrame
        """
        path, name = whole(path, "path", 0, len(self.values) - 1), self._process.column
        if self.name != name:
            raise ModelError(f"These draws are of {self.name}. Ask for scale='data' to get {name}.")
        frame = self._table.frame
        frame = frame.reindex(frame.index.append(self.time[~self.time.isin(frame.index)]))
        frame[name] = frame[name].astype(float)
        frame.loc[self.time, name] = self.values[path]
        return frame

    plot = plots.plot_forecast
    plot_calibration = plots.plot_calibration

    def __repr__(self) -> str:
        title = f"{len(self.values):,} paths of {self.name}, with 90% intervals"
        times = np.arange(len(self.time))
        shown = self._summary(0.9, np.union1d(times[:13], times[-13:]))
        return "\n".join([title, shown.to_string(max_rows=24), *self.notes])
