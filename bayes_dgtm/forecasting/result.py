"""Simulated paths with their labels: what forecasts, predictions and simulations return."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.errors import DGTMWarning, ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths
from bayes_dgtm.forecasting.runaway import TOLERATED, Bounds, floored, settle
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
    observed : pandas.Series
        The data, on the same scale.
    notes : list of str
        Anything that needs a second look.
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
        self.notes = [f"{self.floored:,} draws were floored or capped."] if self.floored > 0 else []
        if self.failed:
            self.notes.append(
                f"{self.failed:,} of {len(self.values):,} paths exploded or collapsed. They count "
                "in quantiles and probabilities, but not in the mean and sd."
            )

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
            ``mean`` and ``sd`` of the paths that did not fail (of all, if all did), and
            ``median``, ``lower`` and ``upper`` of all paths.
        """
        lower, median, upper = interval(self.values, prob)
        sound = self.values if self.failed_paths.all() else self.values[~self.failed_paths]
        moments = {"mean": sound.mean(axis=0), "sd": sound.std(axis=0)}
        return pd.DataFrame(moments | {"median": median, "lower": lower, "upper": upper}, self.time)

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
