"""Leave-future-out cross-validation."""

from typing import TYPE_CHECKING

from bayes_dgtm.checks.groups import by_row, check_cells
from bayes_dgtm.checks.past import first_origin, warn_of_refits
from bayes_dgtm.checks.predictive import conditional_log_likelihood
from bayes_dgtm.inference.estimates import Posterior
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLFO


def lfo(
    fit: Posterior, min_observations: int | None, horizon: int, method: str, random_seed: Seed
) -> "ELPDDataLFO":
    """Estimate how well later rows are predicted from earlier ones alone, by `arviz.lfo_cv`."""
    from arviz_stats import lfo_cv

    from bayes_dgtm.checks.lfo_refits import PastOnly, posterior_tree

    count = len(fit.model.time)
    first = first_origin(min_observations, count)
    horizon = whole(horizon, "horizon", 1, count - first)
    choice(method, "`method`", ("approx", "exact"))
    check_cells(len(fit.parameters), count, "Fit with fewer `draws`, or use fit.backtest().")
    refits = PastOnly(fit.model, fit.sampling, int(generator(random_seed).integers(2**63)))
    tree = posterior_tree(fit)
    densities = conditional_log_likelihood(fit.model.design, fit.parameters)
    tree["log_likelihood"] = by_row(fit.model, densities, fit.sampling.chains)
    result = lfo_cv(tree, refits, first, horizon, pointwise=True, method=method)
    warn_of_refits(refits.converged)
    return result
