"""Leave-future-out cross-validation."""

from typing import TYPE_CHECKING, Any

from bayes_dgtm.checks.groups import check_cells
from bayes_dgtm.checks.past import first_origin, warn_of_refits
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLFO


def lfo(
    fit: Any,
    min_observations: int | None = None,
    horizon: int = 1,
    *,
    method: str = "approx",
    random_seed: Seed = 0,
) -> "ELPDDataLFO":
    """Estimate how well later rows are predicted from earlier ones alone, by `arviz.lfo_cv`.

    Each refit builds the model anew from the data before its origin, so nothing later reaches it
    through candidates, scaling or default priors.

    Parameters
    ----------
    min_observations : int, optional
        How many of the rows used precede the first one scored; half by default.
    horizon : int
        How many rows are scored jointly from each origin, each given its observed lags.
    method : {"approx", "exact"}
        Reweight the last refit until its Pareto k passes 0.7, or refit at every origin.
    random_seed : int or numpy.random.Generator

    Returns
    -------
    arviz_stats.utils.ELPDDataLFO
        With ``elpd``, ``se``, ``refits``, and ``elpd_i`` by the first time of each forecast.
    """
    from arviz_stats import lfo_cv

    from bayes_dgtm.checks.lfo_refits import PastOnly

    count = len(fit.model.time)
    first = first_origin(min_observations, count)
    horizon = whole(horizon, "horizon", 1, count - first)
    choice(method, "`method`", ("approx", "exact"))
    check_cells(len(fit.parameters), count, "Fit with fewer `draws`, or use fit.backtest().")
    refits = PastOnly(fit.model, fit.sampling, int(generator(random_seed).integers(2**63)))
    tree = fit.to_arviz("log_likelihood", marginalize=False)
    result = lfo_cv(tree, refits, first, horizon, pointwise=True, method=method)
    warn_of_refits(refits.converged)
    return result
