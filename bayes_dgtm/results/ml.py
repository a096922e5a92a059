"""The maximum-likelihood fit."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.design.labels import threshold_labels
from bayes_dgtm.design.likelihood import Parameters, row_regimes
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.information import aliased, inverse, predictors_at, score_and_information
from bayes_dgtm.inference.ml import Maximum
from bayes_dgtm.inference.problem import Centring
from bayes_dgtm.reporting import ml_summary
from bayes_dgtm.reporting.summary import Summary
from bayes_dgtm.results.fit import Fit
from bayes_dgtm.utils.arguments import probability

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM

# A standard error this large on a log or logit scale means that the likelihood is flat there.
_FLAT = 100.0


class MLFit(Fit):
    """The global maximum of the likelihood, as `DGTM.fit_ml` returns it.

    Attributes
    ----------
    model : DGTM
    log_likelihood : float
    delay : int or None
        None for one regime.
    thresholds : tuple of float
        Each is the largest observed value in the regime below it.
    dispersion_thresholds : tuple of float
        The same, unless the dispersion has its own.
    """

    def __init__(self, model: "DGTM", maximum: Maximum) -> None:
        self.model, self.maximum = model, maximum
        self.parameters = Parameters.at_splits(
            model.design, maximum.coefficients[None], maximum.split[None]
        )
        self.log_likelihood = float(maximum.log_likelihood)
        self.delay = int(self.parameters.delay[0]) if model.design.splits.cuts else None
        self.thresholds = tuple(self.parameters.thresholds[0].tolist())
        self.dispersion_thresholds = tuple(self.parameters.dispersion_thresholds[0].tolist())

    @cached_property
    def _uncertainty(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of the reported coefficients, and a flag for each."""
        design = self.model.design
        centring = Centring(design)
        point = centring, self.maximum.coefficients, self.maximum.split
        information = score_and_information(*point)[1]
        centred, flags = inverse(information), np.full(len(information), "", object)
        flags[aliased(score_and_information(*point, weighted=False)[1])] = "not estimable"
        se = np.where(aliased(information), np.inf, np.sqrt(np.diag(centred)))
        has_zeros = design.family.support.lower == 0 and not design.family.support.open
        for submodel, _, predictor in design.predictors():
            means, spreads = centring.moments(predictor)
            limit = (
                _FLAT
                if has_zeros and (submodel == "dispersion" or math.isnan(design.link.power))
                else 1e300
            )
            flat = (se[predictor.index] * np.where(spreads > 0, spreads, np.abs(means)) > limit) & (
                flags[predictor.index] == ""
            )
            if flat.any():  # the intercept runs off with any slope that does
                flat[0] |= predictor.has_intercept
                flags[predictor.index[flat]] = "boundary"
        if has_zeros and math.isfinite(
            design.link.power
        ):  # a mean of zero is the edge of such a link
            eta, regimes = (
                predictors_at(design, *point[1:])[0],
                row_regimes(design, self.parameters)[0][0],
            )
            for regime in np.unique(regimes[eta < 1e-6 * eta.mean()]):
                index = design.mean[regime].index
                flags[index[flags[index] == ""]] = "boundary"
        covariance = centring.to_reported @ centred @ centring.to_reported.T
        covariance[flags != ""] = covariance[:, flags != ""] = np.nan
        return covariance, flags

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse expected information of the coefficients, given the delay and thresholds."""
        labels = self.model.design.labels()
        return pd.DataFrame(self._uncertainty[0], labels, labels, copy=True)

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the estimates, with standard errors that take the delay and thresholds as known.

        Parameters
        ----------
        prob : float
            The confidence level of the Wald interval.

        Returns
        -------
        pandas.DataFrame
            By (submodel, regime, term): ``estimate``, ``se``, ``lower``, ``upper`` and ``flag``.
            The flag is ``"not estimable"`` for a term that is constant or collinear in its regime,
            and ``"boundary"`` where the maximum is a limit and has no standard error.
        """
        covariance, flags = self._uncertainty
        estimate = np.where(flags == "not estimable", np.nan, self.maximum.coefficients)
        se = np.sqrt(np.diag(covariance))
        margin = special.ndtri((1 + probability(prob, "prob")) / 2) * se
        columns = {
            "estimate": estimate,
            "se": se,
            "lower": estimate - margin,
            "upper": estimate + margin,
        }
        return pd.DataFrame(columns | {"flag": flags}, self.model.design.labels())

    @property
    def parameter_count(self) -> int:
        """The estimable coefficients, plus one for the delay and each threshold unless it is fixed."""
        splits = self.model.design.splits
        searched = splits.cuts * (self.model.specification.thresholds is None) + (
            len(splits.delays) > 1
        )
        return int((self._uncertainty[1] != "not estimable").sum()) + searched

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting `parameter_count` parameters."""
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting `parameter_count` parameters."""
        return math.log(len(self.model.design.y)) * self.parameter_count - 2 * self.log_likelihood

    @property
    def profile(self) -> pd.DataFrame:
        """The maximum at each candidate: ``delay``, ``threshold``, ``log_likelihood``, ``exact``.

        Where ``exact`` is false the value is a quadratic prediction from a nearby fit. Candidates
        with no maximum are left out; see `excluded`. With several thresholds, each row is for
        the one in the column ``cut``, with the others where they are predicted to do best.
        """
        splits, found = self.model.design.splits, self.maximum
        kept = np.flatnonzero(~np.isnan(found.profile) & (splits.cuts > 0))
        columns = {
            "delay": splits.delay_of(found.splits[kept]),
            "threshold": splits.thresholds(found.splits[kept])[
                np.arange(len(kept)), found.which[kept]
            ],
            "log_likelihood": found.profile[kept],
            "exact": found.exact[kept],
        }
        if splits.cuts < 2:
            return pd.DataFrame(columns)
        columns["cut"] = np.array(threshold_labels(self.model.design))[found.which[kept]]
        return (
            pd.DataFrame(columns)
            .iloc[np.lexsort((columns["threshold"], found.which[kept]))]
            .reset_index(drop=True)
        )

    @property
    def excluded(self) -> int:
        """The number of candidates in the profile whose fit failed or is unbounded."""
        return int(np.isnan(self.maximum.profile).sum())

    def threshold_set(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the thresholds that a likelihood-ratio test does not reject.

        The critical value is Hansen's, -2 log(1 - √prob). A candidate stands for the whole gap up
        to the next observed value, and neighbouring gaps are joined.

        Parameters
        ----------
        prob : float
            The confidence level.

        Returns
        -------
        pandas.DataFrame
            ``delay``, ``lower`` and ``upper`` of each interval, which includes its lower end;
            with several thresholds, also ``cut``.
        """
        design, found = self.model.design, self.maximum
        if not design.splits.cuts:
            raise ModelError("A model with one regime has no threshold.")
        inside = found.profile >= self.log_likelihood + math.log(
            1 - math.sqrt(probability(prob, "prob"))
        )
        splits, which = found.splits[inside], found.which[inside]
        lower, upper = (ends[np.arange(len(which)), which] for ends in design.splits.gaps(splits))
        gaps = pd.DataFrame(
            {"cut": which, "delay": design.splits.delay_of(splits), "lower": lower, "upper": upper}
        )
        gaps = gaps.sort_values(["cut", "delay", "lower"])
        apart = gaps["lower"] - gaps["upper"].shift() > 1e-10 * gaps["lower"].abs()
        joined = gaps.groupby(["cut", "delay", apart.cumsum()]).agg(
            {"lower": "min", "upper": "max"}
        )
        table = joined.droplevel(2).reset_index()
        table["cut"] = np.array(threshold_labels(design))[table["cut"]]
        return table.drop(columns="cut") if design.splits.cuts == 1 else table

    def summary(self, prob: float = 0.9) -> Summary:  # noqa: D102 (documented in Fit)
        return ml_summary.summarise(self, probability(prob, "prob"))
