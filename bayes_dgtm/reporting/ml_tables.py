"""The tables of a maximum-likelihood fit."""

import math

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.design.design import require_regimes
from bayes_dgtm.inference.estimates import MaximumLikelihood, sandwich_of
from bayes_dgtm.inference.sandwich import ERRORS
from bayes_dgtm.utils.arguments import choice, probability


def ml_coefficients(fit: MaximumLikelihood, prob: float, errors: str = "robust") -> pd.DataFrame:
    """Return the estimates, with standard errors that take the delay and thresholds as known."""
    (covariance, flags), robust = fit.uncertainty, sandwich_of(fit, errors)
    estimate = np.where(flags == "not estimable", np.nan, fit.maximum.coefficients)
    se = np.sqrt(np.diag(robust.covariance))
    margin = special.stdtrit(robust.df, (1 + probability(prob, "prob")) / 2) * se
    columns = {
        "estimate": estimate,
        "se": np.sqrt(np.diag(covariance)),
        "robust_se": se,
        "lower": estimate - margin,
        "upper": estimate + margin,
    }
    table = pd.DataFrame(columns | {"flag": flags}, fit.model.design.labels())
    table.attrs["errors"] = robust.errors
    return table.drop(columns="robust_se") if errors == "model" else table


def profile_table(fit: MaximumLikelihood) -> pd.DataFrame:
    """Return the maximum at each candidate."""
    splits, found = fit.model.design.splits, fit.maximum
    kept = np.flatnonzero(~np.isnan(found.profile) & (splits.cuts > 0))
    columns = {
        "delay": splits.delay_of(found.splits[kept]),
        "threshold": splits.thresholds(found.splits[kept])[np.arange(len(kept)), found.which[kept]],
        "log_likelihood": found.profile[kept],
        "exact": found.exact[kept],
    }
    if splits.cuts < 2:
        return pd.DataFrame(columns)
    columns["cut"] = np.array(fit.model.design.rule.labels)[found.which[kept]]
    return (
        pd.DataFrame(columns)
        .iloc[np.lexsort((columns["threshold"], found.which[kept]))]
        .reset_index(drop=True)
    )


def threshold_set(fit: MaximumLikelihood, prob: float, errors: str = "robust") -> pd.DataFrame:
    """Return the thresholds that a likelihood-ratio test does not reject."""
    design, found = fit.model.design, fit.maximum
    require_regimes(design)
    depth = np.full(design.splits.cuts, -math.log(1 - math.sqrt(probability(prob, "prob"))))
    top = fit.log_likelihood
    if choice(errors, "`errors`", ERRORS) != "model":
        depth *= fit.ratio_scales
        # A small regime gains more by chance, so it sets the bar only net of its prior weight.
        cuts = np.arange(design.splits.cuts)
        weights = design.splits.tracks.cut_weight[found.splits[:, :1], cuts, found.splits[:, 1:]]
        top = np.nanmax(found.profile + weights.clip(max=0.0).sum(axis=1))
    inside = found.profile >= top - depth[found.which]
    splits, which = found.splits[inside], found.which[inside]
    lower, upper = (ends[np.arange(len(which)), which] for ends in design.splits.gaps(splits))
    gaps = pd.DataFrame(
        {"cut": which, "delay": design.splits.delay_of(splits), "lower": lower, "upper": upper}
    )
    gaps = gaps.sort_values(["cut", "delay", "lower"])
    apart = gaps["lower"] - gaps["upper"].shift() > 1e-10 * gaps["lower"].abs()
    joined = gaps.groupby(["cut", "delay", apart.cumsum()]).agg({"lower": "min", "upper": "max"})
    table = joined.droplevel(2).reset_index()
    table["cut"] = np.array(design.rule.labels)[table["cut"]]
    return table.drop(columns="cut") if design.splits.cuts == 1 else table
