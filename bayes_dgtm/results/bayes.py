"""The Bayesian fit."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.checks.methods import PosteriorCheckMethods
from bayes_dgtm.design.labels import from_dataset
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.convergence import Convergence
from bayes_dgtm.reporting import posterior_summary
from bayes_dgtm.reporting.ml_summary import side_by_side
from bayes_dgtm.reporting.summary import Summary
from bayes_dgtm.results.fit import Fit
from bayes_dgtm.results.ml import MLFit
from bayes_dgtm.utils.arguments import Seed, choice, probability

if TYPE_CHECKING:
    import xarray as xr

    from bayes_dgtm.model import DGTM


class BayesFit(Fit, PosteriorCheckMethods):
    """The posterior of a model, as `DGTM.fit` returns it.

    Attributes
    ----------
    model : DGTM
    idata : xarray.DataTree
        For ArviZ. Its posterior holds the mean's coefficients ``beta``, the dispersion's
        ``gamma``, ``delay`` and ``threshold``.
    """

    def __init__(self, model: "DGTM", idata: "xr.DataTree") -> None:
        self.model, self.idata = model, idata
        self.parameters = from_dataset(model.design, idata["posterior"])

    @property
    def sampling(self) -> dict[str, Any]:
        """The arguments of `DGTM.fit` that give a fit of the same length."""
        posterior = self.idata["posterior"]
        tune = int(posterior.attrs["tuning_steps"])
        return {"draws": posterior.sizes["draw"], "chains": posterior.sizes["chain"], "tune": tune}

    @cached_property
    def convergence(self) -> Convergence:
        """Effective sample sizes and R-hat of all parameters, in ``.table``."""
        return Convergence.of(self.model.design, self.parameters, self.sampling["chains"])

    def summary(self, prob: float = 0.9) -> Summary:  # noqa: D102 (documented in Fit)
        return posterior_summary.summarise(self, probability(prob, "prob"))

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the coefficients' posterior, over all delays and thresholds.

        Parameters
        ----------
        prob : float
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By (submodel, regime, term): ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk``,
            ``ess_tail`` and ``r_hat``. The dispersion's coefficients act on log φ.
        """
        table = posterior_summary.estimates(
            self.model.design, self.parameters.coefficients, probability(prob, "prob")
        )
        return pd.concat(
            [table, self.convergence.table[: len(table)].set_axis(table.index)], axis=1
        )

    def delay_probabilities(self) -> pd.Series:
        """Return the posterior probability of each delay.

        Returns
        -------
        pandas.Series
        """
        self._require_regimes()
        delays = pd.Index(self.model.delays, name="delay")
        return pd.Series(
            [np.mean(self.parameters.delay == d) for d in delays], delays, name="probability"
        )

    def threshold_modes(self, prob: float = 0.9) -> pd.DataFrame:
        """Return each mode of the delay and thresholds, the most probable first.

        Parameters
        ----------
        prob : float
            The probability of each threshold's interval, within its mode.

        Returns
        -------
        pandas.DataFrame
            A row for each mode and threshold: ``mode``, ``delay``, ``probability``,
            ``parameter``, ``median``, ``lower`` and ``upper``.
        """
        self._require_regimes()
        design, parameters = self.model.design, self.parameters
        modes = posterior_summary.find_modes(design, parameters.splits(design))
        return posterior_summary.mode_table(design, parameters, modes, probability(prob, "prob"))

    def given(self, delay: int, random_seed: Seed = 0) -> "BayesFit":
        """Return the fit restricted to one delay, on the same rows and with the same priors.

        It is sampled anew, so that an improbable delay gets a full set of draws too.

        Parameters
        ----------
        delay : int
        random_seed : int or numpy.random.Generator

        Returns
        -------
        BayesFit
        """
        self._require_regimes()
        choice(delay, "`delay`", self.model.design.splits.delays.tolist())
        delays = self.model.delays
        model = self.model.replace(delay=delays, delay_weights=[float(d == delay) for d in delays])
        return model.fit(**self.sampling, random_seed=random_seed, progressbar=False)

    def versus_ml(self, ml: MLFit | None = None, prob: float = 0.9) -> pd.DataFrame:
        """Set the posterior beside the maximum-likelihood baseline.

        Parameters
        ----------
        ml : MLFit, optional
            A fit of the same model; by default it is made now.
        prob : float
            The probability of the intervals on both sides.

        Returns
        -------
        pandas.DataFrame
            The coefficients, then the delay and thresholds, which on the posterior side are the
            leading mode's. Columns are ``estimate``, ``sd``, ``lower`` and ``upper``, under
            ``posterior`` and ``ml``.
        """
        modes = self.threshold_modes(prob) if self.model.design.splits.cuts else None
        return side_by_side(self.coefficients(prob), modes, self.ml_baseline(ml), prob)

    def ml_baseline(self, ml: MLFit | None = None) -> MLFit:
        """Return the maximum-likelihood fit of the same model, which is made only once.

        Parameters
        ----------
        ml : MLFit, optional
            One to check and return instead.

        Returns
        -------
        MLFit
        """
        if ml is None:
            return self._ml
        if not isinstance(ml, MLFit):
            raise ModelError(f"`ml` must be the result of fit_ml(), not a {type(ml).__name__}.")
        own, other = (
            replace(m.specification, priors=None, delay=m.delays, delay_weights=None)
            for m in (self.model, ml.model)
        )
        if own != other or not np.array_equal(self.model.design.y, ml.model.design.y):
            raise ModelError("`ml` is the fit of another model. Pass fit.model.fit_ml().")
        return ml

    @cached_property
    def _ml(self) -> MLFit:
        return self.model.fit_ml()

    def _require_regimes(self) -> None:
        if not self.model.design.splits.cuts:
            raise ModelError("A model with one regime has no delay or threshold.")
