"""Leave-one-out cross-validation."""

import math
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.checks.pointwise import integrated_chunks
from bayes_dgtm.checks.psis import log_sum, smoothed_scores
from bayes_dgtm.design.labels import plain_times, to_variables
from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.inference.chain import Sampler
from bayes_dgtm.inference.estimates import Posterior
from bayes_dgtm.inference.pool import ChainPool
from bayes_dgtm.inference.posterior import kept_draws
from bayes_dgtm.utils.arguments import Seed, generator, whole
from bayes_dgtm.utils.threads import thread_limit

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOO


MAX_REFITS = 20


def loo(fit: Posterior, max_refits: int, random_seed: Seed) -> "ELPDDataLOO":
    """Estimate how well each row is predicted from all the others."""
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
            stacklevel=3,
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


def exact_score(fit: Posterior, row: int, rng: np.random.Generator) -> float:
    """Return a row's log predictive density under the posterior of the other rows."""
    model, sampling = fit.model, fit.sampling
    held = replace(model.design, included=np.arange(len(model.design.y)) != row)
    prior = replace(model.prior, centring=replace(model.prior.centring, design=held))
    sampler, (draws, chains, tune) = Sampler.build(held, prior, model.baseline), sampling
    with ChainPool(sampler, rng.spawn(chains), tune, draws, thread_limit(), False) as pool:
        coefficients = kept_draws(prior, pool, sampling, rng).coefficients
    terms = [chunk[:, row].copy() for chunk in integrated_chunks(model.design, coefficients)]
    return float(log_sum(np.concatenate(terms))) - math.log(len(coefficients))


def _efficiency(fit: Posterior) -> float:
    """Return the mean effective sample size as a share of the draws, as ArviZ's LOO takes it."""
    from arviz_stats.base import array_stats

    if fit.sampling.chains == 1:
        return 1.0
    sizes = [
        np.ravel(array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean"))
        for _, values in to_variables(
            fit.model.design, fit.parameters, fit.sampling.chains
        ).values()
    ]
    return float(np.nanmean(np.concatenate(sizes))) / len(fit.parameters)
