"""Leave-one-out cross-validation."""

import math
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.checks.pointwise import integrated_chunks
from bayes_dgtm.checks.psis import log_sum, smoothed_scores
from bayes_dgtm.design.labels import plain_times
from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.inference.chain import Sampler, constrain
from bayes_dgtm.utils.arguments import Seed, generator, whole

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO

    from bayes_dgtm.results.bayes import BayesFit


def loo(fit: Any, *, max_refits: int = 20, random_seed: Seed = 0) -> "ELPDDataLOO":
    """Estimate how well each row is predicted from all the others.

    The delay and thresholds are integrated out of each row's term. Lagged responses stay fixed,
    as regressors; `lfo` scores real forecasts. The density is that of the left-hand side as it
    is written; `bayes_dgtm.compare` puts different ones on one scale.

    Parameters
    ----------
    max_refits : int
        The most rows, highest Pareto k first, to score exactly by sampling again without them.
        A refit keeps the full model's lags, candidates and priors.
    random_seed : int or numpy.random.Generator
        For the refits.

    Returns
    -------
    arviz_stats.utils.ELPDDataLOO
        With ``elpd``, ``se``, ``p``, and by time ``elpd_i`` and ``pareto_k``. A refitted row has
        a ``pareto_k`` of 0, and its first value in ``influence_pareto_k``.

    Warns
    -----
    DGTMWarning
        If rows with a high Pareto k remain.
    """
    import xarray as xr
    from arviz_stats.utils import ELPDDataLOO

    max_refits, rng = whole(max_refits, "max_refits", 0), generator(random_seed)
    draws = len(fit.parameters)
    chunks = integrated_chunks(fit.model.design, fit.parameters.coefficients)
    elpd, lpd, first_k = smoothed_scores(chunks, draws, _efficiency(fit))
    good_k, pareto_k = min(1 - 1 / math.log10(draws), 0.7), first_k.copy()
    worst = np.argsort(-first_k, kind="stable")[: np.count_nonzero(first_k > good_k)]
    for row in worst[:max_refits]:
        elpd[row], pareto_k[row] = exact_score(fit, row, rng), 0.0
    if left := len(worst[max_refits:]):
        warnings.warn(
            f"LOO is unreliable on {left:,} of the rows, whose Pareto k is above {good_k:.2f}. "
            f"Pass max_refits={len(worst)} to score them exactly, or try a family with heavier tails.",
            DGTMWarning,
            stacklevel=2,
        )

    def by_time(values: np.ndarray, name: str) -> xr.DataArray:
        return xr.DataArray(values, {"time": plain_times(fit.model.time)}, "time", name)

    return ELPDDataLOO(
        **totals(elpd, lpd - elpd),
        n_samples=draws,
        scale="log",
        warning=left > 0,
        good_k=good_k,
        elpd_i=by_time(elpd, "elpd_i"),
        pareto_k=by_time(pareto_k, "pareto_k"),
        p_loo_i=by_time(lpd - elpd, "p_loo_i"),
        influence_pareto_k=by_time(first_k, "pareto_k"),
    )


def totals(elpd: np.ndarray, penalty: np.ndarray) -> dict[str, Any]:
    """Return the fields of ArviZ's results that sum over the rows."""
    measurable = len(elpd) > 1 and np.isfinite(elpd).all()
    se = math.sqrt(len(elpd) * elpd.var(ddof=1)) if measurable else math.nan
    return {
        "elpd": float(elpd.sum()),
        "se": se,
        "p": float(penalty.sum()),
        "n_data_points": len(elpd),
    }


def exact_score(fit: "BayesFit", row: int, rng: np.random.Generator) -> float:
    """Return a row's log predictive density under the posterior of the other rows."""
    model, sampling = fit.model, fit.sampling
    held = replace(model.design, included=np.arange(len(model.design.y)) != row)
    prior = replace(model.prior, centring=replace(model.prior.centring, design=held))
    sampler, tune = Sampler.build(held, prior, model.baseline), sampling["tune"]

    def chain(own: np.random.Generator) -> np.ndarray:
        return np.vstack([block.free for block in sampler.run(own, tune, sampling["draws"])])[tune:]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        free = np.vstack(list(pool.map(chain, rng.spawn(sampling["chains"]))))
    coefficients = constrain(free, *prior.extents[:2]) @ prior.centring.to_reported.T
    terms = [chunk[:, row].copy() for chunk in integrated_chunks(model.design, coefficients)]
    return float(log_sum(np.concatenate(terms))) - math.log(len(free))


def _efficiency(fit: "BayesFit") -> float:
    """Return the mean effective sample size as a share of the draws, as ArviZ's LOO takes it."""
    from arviz_stats.base import array_stats

    if fit.sampling["chains"] == 1:
        return 1.0
    sizes = [
        np.ravel(array_stats.ess(values.to_numpy(), chain_axis=0, draw_axis=1, method="mean"))
        for values in fit.idata["posterior"].data_vars.values()
    ]
    return float(np.nanmean(np.concatenate(sizes))) / len(fit.parameters)
