"""What Bayesian and maximum-likelihood fits have in common."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_dgtm.checks.methods import CheckMethods
from bayes_dgtm.design.likelihood import Parameters
from bayes_dgtm.design.specification import SUBMODELS
from bayes_dgtm.design.splits import with_ties
from bayes_dgtm.forecasting.methods import ForecastMethods
from bayes_dgtm.io.storage.methods import StorageMethods
from bayes_dgtm.reporting.methods import PlotMethods
from bayes_dgtm.reporting.summary import Summary
from bayes_dgtm.utils.arguments import choice

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM


class Fit(ForecastMethods, CheckMethods, PlotMethods, StorageMethods):
    """A fitted model. No method changes it.

    Attributes
    ----------
    model : DGTM
    parameters : Parameters
        The posterior draws, chain after chain, or the estimate as a single draw.
    """

    model: "DGTM"
    parameters: Parameters

    def summary(self, prob: float = 0.9) -> Summary:
        """Describe the rule, the estimates and anything that needs a second look.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        Summary
        """
        raise NotImplementedError

    def regime_probabilities(self, submodel: str = "mean") -> pd.DataFrame:
        """Return the probability that each row used is in each regime.

        Parameters
        ----------
        submodel : {"mean", "dispersion"}
            Matters only if the dispersion has its own threshold.

        Returns
        -------
        pandas.DataFrame
            By time and regime; zeros and ones for a maximum-likelihood fit.
        """
        splits, parameters = self.model.design.splits, self.parameters
        of_mean = choice(submodel, "`submodel`", SUBMODELS) == "mean"
        thresholds = parameters.thresholds if of_mean else parameters.dispersion_thresholds
        above = np.zeros((thresholds.shape[1] + 2, splits.tau.shape[1]))
        above[0] = len(parameters)
        for delay, tau in zip(splits.delays, splits.tau, strict=True):
            for j, drawn in enumerate(np.sort(thresholds[parameters.delay == delay].T), 1):
                above[j] += np.searchsorted(with_ties(drawn, splits.span), tau)
        regimes = pd.RangeIndex(1, len(above), name="regime")
        return pd.DataFrame((above[:-1] - above[1:]).T / len(parameters), self.model.time, regimes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
