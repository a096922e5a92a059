"""Simulated paths with their labels: what forecasts, predictions and simulations return."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DGTMWarning, ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.moments import PROBES, Moments, steady_moments, tail_index
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths, blocks
from bayes_dgtm.forecasting.runaway import TOLERATED, Bounds, floored, settle
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice, number, probability, whole

if TYPE_CHECKING:
    import xarray as xr


def wants_column(scale: str) -> bool:
    """Return whether a ``scale`` argument asks for the data's own column."""
    return choice(scale, "`scale`", ("response", "data")) == "data"


def interval(values: Array, prob: float) -> Array:
    """Return the lower end, the median and the upper end over the first axis."""
    tail = (1 - probability(prob, "prob")) / 2
    # Values that occurred: counts stay whole, and huge neighbours cannot overflow.
    ranks = np.quantile(np.arange(len(values)), [tail, 0.5, 1 - tail], method="inverted_cdf")
    # NumPy sorts with SIMD, which beats its selection of several ranks.
    return np.sort(values, axis=0)[ranks.astype(int)]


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
    """

    def __init__(
        self,
        process: Process,
        paths: Paths,
        bounds: Bounds,
        time: pd.Index,
        table: Table,
        observed: Array,
        on_data_scale: bool = False,
    ) -> None:
        self.floored = floored(process.family, paths.values[:, -len(time) :])
        paths, self.failed_paths = settle(process, paths, bounds)
        self._process, self._paths, self._table = process, paths.last(len(time)), table
        self.name = process.column if on_data_scale else process.response.name
        column = self._paths.column
        self.values = column if on_data_scale and column is not None else self._paths.values
        self.time, self.distribution = time, self._paths.conditional.distribution
        shown = table.values(process.column) if on_data_scale else observed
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
        if self.failed:
            self._notes.append(
                f"{self.failed:,} of {len(self.values):,} paths exploded or collapsed. They count "
                "in quantiles and probabilities."
            )

    def note(self, text: str) -> None:
        """Add to the `notes`."""
        self._notes.append(text)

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
        if self.name == self._process.response.name:
            return tail_index(self.distribution)
        # The other values that the response reads only shift or stretch it, so any row will do.
        response, known = self._process.response, self._table.values(self._process.column)
        source = Source.of(self._table)
        row = np.flatnonzero(~np.isnan(response.at(source, np.arange(len(known)))))[-1]
        start = row - max(response.lags[self.name])
        trial = np.tile(known[start : row + 1], (PROBES.size, 1))
        trial[:, -1] = PROBES.ravel()
        probes = response.at(source.with_column(self.name, trial, start), [row])
        return tail_index(self.distribution, probes.reshape(PROBES.shape))

    @cached_property
    def _moments(self) -> Moments:
        span, parts = self.observed.max() - self.observed.min(), []
        for block in blocks(*self.values.shape):
            values = self.values[:, block]
            # A path's own mean and variance have the expectation of its draw, with less noise.
            known = self.name == self._process.response.name
            own = self.distribution[:, block].moments() if known else (values, np.zeros(1))
            means, variances = np.broadcast_arrays(*own)
            parts.append(steady_moments(means, variances, span, values.min() >= 0))
        (mean, sd, strays), index = np.concatenate(parts, axis=1), self._tails.min(axis=0)
        mean, sd = np.where(index > 1, mean, np.nan), np.where(index > 2, sd, np.nan)
        return Moments(mean, sd, np.where(np.isnan(mean), 0, strays).astype(int))

    def warn_of_failures(self) -> "Forecast":
        """Warn if more than 1% of the paths failed, and return the forecast."""
        if self.failed > TOLERATED * len(self.values):
            message = f"{self.failed:,} of {len(self.values):,} paths exploded or collapsed."
            warnings.warn(f"{message} See `failed_paths`.", DGTMWarning, stacklevel=4)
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
        lower, median, upper = interval(self.values, prob)
        moments = {"mean": self._moments.mean, "sd": self._moments.sd}
        return pd.DataFrame(moments | {"median": median, "lower": lower, "upper": upper}, self.time)

    def quantile(self, prob: float | Sequence[float]) -> Any:
        """Return quantiles at each time."""
        found = np.quantile(self.values, prob, axis=0, method="inverted_cdf")
        return pd.DataFrame(found.T, self.time) if np.ndim(prob) else pd.Series(found, self.time)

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
        above = self.values > number(level, "level")
        above = np.logical_or.accumulate(above, axis=1) if cumulative else above
        name = f"P({self.name} > {level:g}{' by then' if cumulative else ''})"
        return pd.Series(above.mean(axis=0), self.time, name=name)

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

    def __repr__(self) -> str:
        title = f"{len(self.values):,} paths of {self.name}, with 90% intervals"
        return "\n".join([title, self.summary().to_string(max_rows=24), *self.notes])
