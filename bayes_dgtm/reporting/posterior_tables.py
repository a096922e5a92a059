"""The tables of a Bayesian fit: its coefficients, and the modes of its rule."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_dgtm.design.design import Design, require_regimes
from bayes_dgtm.design.rule import Ordering, Parameters
from bayes_dgtm.inference.estimates import Posterior
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import probability

LEAST_MODE = 0.05  # the least probability of a mode that is listed
_BINS = 40


@dataclass(frozen=True, eq=False)
class Mode:
    """The draws with one ordering and with each threshold in one cluster."""

    ordering: int
    draws: Array
    probability: float


def find_modes(design: Design, splits: Array) -> list[Mode]:
    """Group the draws' splits by ordering and by the valleys of each threshold's histogram."""
    orderings = design.splits.tracks.ordering[splits[:, 0]]
    positions = design.splits.by_threshold(splits[:, 0], splits[:, 1:])
    keys = np.column_stack([orderings, np.zeros_like(positions)])
    for ordering in np.unique(orderings):
        chosen = np.flatnonzero(orderings == ordering)
        ranks = _candidate_ranks(design, splits[chosen[0], 0], positions[chosen])
        for j in range(positions.shape[1]):
            keys[chosen, j + 1] = _clusters(ranks[:, j])
    distinct, labels, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return [
        Mode(int(distinct[k, 0]), np.flatnonzero(labels == k), float(counts[k] / len(splits)))
        for k in np.argsort(-counts, kind="stable")
    ]


def _candidate_ranks(design: Design, track: int, positions: Array) -> Array:
    """Return the bin of each position, counting in candidates so that ties leave no holes."""
    counts = np.isfinite(design.splits.tracks.cut_weight[track]).any(axis=0).cumsum()
    return (counts[positions] - 1) * min(_BINS, counts[-1]) // counts[-1]


def _clusters(bins: Array) -> Array:
    counts = np.bincount(bins, minlength=_BINS).astype(float)
    smooth = np.convolve(counts, [0.25, 0.5, 0.25], "same")
    edges: list[int] = []
    for k in np.argsort(smooth, kind="stable"):
        first = max((edge for edge in edges if edge < k), default=0)
        stop = min((edge for edge in edges if edge > k), default=_BINS)
        substantial = min(counts[first:k].sum(), counts[k:stop].sum()) >= LEAST_MODE * len(bins)
        if substantial and smooth[k] < 0.2 * min(smooth[first:k].max(), smooth[k:stop].max()):
            edges.append(k)
    return np.searchsorted(sorted(edges), bins, "right")


def estimates(design: Design, coefficients: Array, prob: float) -> pd.DataFrame:
    """Return the mean, standard deviation and equal-tailed interval of each coefficient."""
    lower, upper = np.quantile(coefficients, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    sd = coefficients.std(axis=0, ddof=min(len(coefficients) - 1, 1))
    return pd.DataFrame(
        {"mean": coefficients.mean(axis=0), "sd": sd, "lower": lower, "upper": upper},
        design.labels(),
    )


def mode_table(
    design: Design, parameters: Parameters, modes: list[Mode], prob: float
) -> pd.DataFrame:
    """Return each mode's delay and probability, with the median and interval of each threshold."""
    thresholds, levels = parameters.all_thresholds, [0.5, (1 - prob) / 2, (1 + prob) / 2]
    rows = [
        (
            number,
            *design.rule.orderings[mode.ordering],
            mode.probability,
            name,
            *np.quantile(thresholds[mode.draws, j], levels, method="inverted_cdf"),
        )
        for number, mode in enumerate(modes, 1)
        for j, name in enumerate(design.rule.names)
    ]
    return pd.DataFrame(
        rows,
        columns=["mode", *Ordering._fields, "probability", "parameter", "median", "lower", "upper"],
    )


def posterior_coefficients(fit: Posterior, prob: float) -> pd.DataFrame:
    """Return the coefficients' posterior, over all delays and thresholds."""
    table = estimates(fit.model.design, fit.parameters.coefficients, probability(prob, "prob"))
    return pd.concat([table, fit.convergence.table[: len(table)].set_axis(table.index)], axis=1)


def delay_probabilities(fit: Posterior) -> pd.Series:
    """Return the posterior probability of each delay."""
    require_regimes(fit.model.design)
    delays = pd.Index(fit.model.delays, name="delay")
    return pd.Series(
        [np.mean(fit.parameters.delay == d) for d in delays], delays, name="probability"
    )


def threshold_modes(fit: Posterior, prob: float) -> pd.DataFrame:
    """Return each mode of the delay and thresholds, the most probable first."""
    require_regimes(fit.model.design)
    design, parameters = fit.model.design, fit.parameters
    modes = find_modes(design, design.splits.locate(parameters.ordering, parameters.all_thresholds))
    return mode_table(design, parameters, modes, probability(prob, "prob"))
