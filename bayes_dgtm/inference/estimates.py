"""Fits as the layers below the public classes know them."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.inference.convergence import Convergence
from bayes_dgtm.inference.information import RowScores, aliased, inverse, score_and_information
from bayes_dgtm.inference.ml import EXACT_WITHIN, Maximum, find_maximum
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.sandwich import ERRORS, Sandwich, likelihood_ratio_scales, sandwich
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import choice

# A standard error this large on a log or logit scale means that the likelihood is flat there.
_FLAT = 100.0


class Estimate:
    """A model with its parameters: posterior draws, chain after chain, or one point."""

    model: Model
    parameters: Parameters


class Sampling(NamedTuple):
    """The length of a Bayesian fit."""

    draws: int
    chains: int
    tune: int


class Posterior(Estimate):
    """Draws from the posterior."""

    def __init__(self, model: Model, parameters: Parameters, sampling: Sampling) -> None:
        self.model, self.parameters, self.sampling = model, parameters, sampling

    @cached_property
    def convergence(self) -> Convergence:
        """Effective sample sizes and R-hat of all parameters, in ``.table``."""
        return Convergence.of(self.model.design, self.parameters, self.sampling.chains)


class MaximumLikelihood(Estimate):
    """The maximum of the likelihood."""

    def __init__(self, model: Model, maximum: Maximum) -> None:
        self.model, self.maximum, self.log_likelihood = (
            model,
            maximum,
            float(maximum.log_likelihood),
        )
        self.parameters = model.design.splits.parameters(
            maximum.coefficients[None], maximum.split[None]
        )

    def _row_scores(self) -> RowScores:
        """Return each row's part in the score and the information."""
        return RowScores(Centring(self.model.design), self.maximum.coefficients, self.maximum.split)

    @cached_property
    def ratio_scales(self) -> Array:
        """By how much the data's noise inflates each threshold's likelihood ratio."""
        return likelihood_ratio_scales(
            self._row_scores(), self.maximum.split, self.model.sample.rows
        )

    @cached_property
    def _sandwiches(self) -> dict[str, Sandwich]:
        return {}

    @cached_property
    def _information(self) -> Array:
        centring = Centring(self.model.design)
        return score_and_information(centring, self.maximum.coefficients, self.maximum.split)[1]

    @cached_property
    def uncertainty(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of the reported coefficients, and a flag for each."""
        design = self.model.design
        centring = Centring(design)
        point = centring, self.maximum.coefficients, self.maximum.split
        information = self._information
        centred, flags = inverse(information), np.full(len(information), "", object)
        flags[aliased(score_and_information(*point, weighted=False)[1])] = "not estimable"
        se = np.where(aliased(information), np.inf, np.sqrt(np.diag(centred)))
        has_zeros = design.family.base.support.lower == 0 and not design.family.base.support.open
        may_run_off = has_zeros or design.recording.censored
        for submodel, _, predictor in design.predictors():
            means, spreads = centring.moments(predictor)
            checked = {
                "mean": may_run_off and math.isnan(design.link.power), "dispersion": may_run_off
            }  # fmt: skip
            limit = _FLAT if checked.get(submodel, True) else 1e300
            flat = (se[predictor.index] * np.where(spreads > 0, spreads, np.abs(means)) > limit) & (
                flags[predictor.index] == ""
            )
            if flat.any():  # the intercept runs off with any slope that does
                flat[0] |= predictor.has_intercept
                flags[predictor.index[flat]] = "boundary"
        # A mean of zero is the edge of a power link.
        if has_zeros and math.isfinite(design.link.power):
            eta = design.at_split(*point[1:]).eta
            regimes = design.splits.row_regimes(self.maximum.split, "mean")
            for regime in np.unique(regimes[eta < 1e-6 * eta.mean()]):
                index = design.mean[regime].index
                flags[index[flags[index] == ""]] = "boundary"
        covariance = centring.to_reported @ centred @ centring.to_reported.T
        covariance[flags != ""] = covariance[:, flags != ""] = np.nan
        return covariance, flags

    @property
    def parameter_count(self) -> int:
        """The estimable coefficients, plus one for the delay and each threshold unless it is fixed."""
        splits = self.model.design.splits
        searched = splits.cuts * (self.model.specification.thresholds is None) + (
            len(splits.rule.orderings) > 1
        )
        return int((self.uncertainty[1] != "not estimable").sum()) + searched

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting `parameter_count` parameters."""
        return 2 * self.parameter_count - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's criterion, counting `parameter_count` parameters."""
        return math.log(len(self.model.design.y)) * self.parameter_count - 2 * self.log_likelihood

    @property
    def excluded(self) -> int:
        """The number of candidates in the profile whose fit failed or is unbounded."""
        return int(np.isnan(self.maximum.profile).sum())


def sandwich_of(fit: MaximumLikelihood, errors: str = "robust") -> Sandwich:
    """Return the covariance of the reported coefficients, estimated in one of several ways."""
    if choice(errors, "`errors`", ERRORS) not in fit._sandwiches:
        covariance, flags = fit.uncertainty
        found = Sandwich(covariance, np.full(len(flags), np.inf), errors)
        if errors != "model":
            found = sandwich(fit._row_scores(), fit._information, fit.model.sample.rows, errors)
            found.covariance[np.isnan(covariance)] = np.nan
        fit._sandwiches[errors] = found
    return fit._sandwiches[errors]


def maximise_likelihood(model: Model, exact: bool = False) -> Maximum:
    """Search all splits, fitting either those near the maximum or every one."""
    return find_maximum(model.design, model.baseline, math.inf if exact else EXACT_WITHIN)


def regime_shares(fit: Estimate, submodel: str = "mean") -> Array:
    """Return the probability of each regime, by (row, regime)."""
    design = fit.model.design
    return design.splits.regime_shares(
        fit.parameters, choice(submodel, "`submodel`", design.submodels)
    )
