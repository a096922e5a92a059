"""From a model to its posterior, sampled again with more effort if the draws are too dependent."""

from collections.abc import Callable

import numpy as np

from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.inference.chain import Sampler, constrain
from bayes_dgtm.inference.estimates import Posterior, Sampling
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.pool import ChainPool
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.utils.arguments import whole
from bayes_dgtm.utils.threads import thread_limit

_EFFORTS = (1, 2, 8)  # multiples of the moves between two draws
_MAX_RETRY_ROWS = 200_000


def sample_posterior[P: Posterior](
    model: Model,
    sampling: Sampling,
    rng: np.random.Generator,
    collect: Callable[[ChainPool], P],
    cores: int | None = None,
    progressbar: bool = False,
) -> P:
    """Run the chains, and let ``collect`` take their draws."""
    draws, chains, tune = sampling
    cores = min(chains, thread_limit()) if cores is None else whole(cores, "cores", 1)
    for effort in _EFFORTS:
        sampler = Sampler.build(model.design, model.prior, model.baseline, effort)
        with ChainPool(sampler, rng.spawn(chains), tune, draws, cores, progressbar) as pool:
            found = collect(pool)
        if not found.convergence.sluggish or 4 * effort * len(model.design.y) > _MAX_RETRY_ROWS:
            break
    return found


def refit(model: Model, sampling: Sampling, rng: np.random.Generator) -> Posterior:
    """Return the draws that `DGTM.fit` would, without PyMC's loop or a warning."""

    def collect(pool: ChainPool) -> Posterior:
        return Posterior(model, kept_draws(model.prior, pool, sampling, rng), sampling)

    return sample_posterior(model, sampling, rng, collect)


def kept_draws(
    prior: JointPrior, pool: ChainPool, sampling: Sampling, rng: np.random.Generator
) -> Parameters:
    """Run the pool's chains to their end, and return their draws after tuning."""
    while len(pool.taken) < sampling.chains:
        list(pool.next_chain())
    free, splits = (
        np.vstack(
            [
                np.vstack([getattr(block, part) for block in own])[sampling.tune :]
                for own in pool.taken
            ]
        )
        for part in ("free", "splits")
    )
    coefficients = constrain(free, *prior.extents[:2]) @ prior.centring.to_reported.T
    return prior.centring.design.splits.parameters(coefficients, splits, rng)
