"""Run `pymc.sample` with our step, and label what comes back."""

import logging
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.ndarray import NDArray

from bayes_dgtm.design.labels import RESPONSE, to_variables
from bayes_dgtm.errors import DGTMError
from bayes_dgtm.inference.estimates import Sampling
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.pool import ChainPool
from bayes_dgtm.inference.posterior import kept_draws
from bayes_dgtm.kernels.moves import Block
from bayes_dgtm.pymc_backend.pymc_model import build_model
from bayes_dgtm.pymc_backend.step import ThresholdStep

_IN_A_FIT = ContextVar("in_a_fit", default=False)


def _outside_a_fit(_: logging.LogRecord) -> bool:
    # PyMC's `quiet` saves and restores its loggers' levels, which goes wrong between threads.
    return not _IN_A_FIT.get()


def sample(
    source: Model, pool: ChainPool, sampling: Sampling, rng: np.random.Generator
) -> xr.DataTree:
    """Return the draws of the pool's chains, with the delay and thresholds among them."""
    design, prior, (draws, chains, tune) = source.design, source.prior, sampling
    model = build_model(source)

    def next_chain(*_: object) -> Iterator[Block]:
        if step.owed:  # after Ctrl-C, PyMC would go on to the next chain
            raise KeyboardInterrupt
        return pool.next_chain()

    step = ThresholdStep(runner=next_chain, prior=prior, model=model)
    logging.getLogger("pymc.sampling.mcmc").addFilter(_outside_a_fit)
    token = _IN_A_FIT.set(True)
    try:
        idata = pm.sample(
            draws, tune=tune, chains=chains, cores=1, step=step, model=model, random_seed=0,
            trace=None if any(model.rvs_to_transforms.values()) else _plain_trace(model), progressbar=False,
            compute_convergence_checks=False, blas_cores=None,
        )  # fmt: skip
    except ValueError as error:
        if not step.owed or isinstance(error, DGTMError):
            raise
    finally:
        _IN_A_FIT.reset(token)
    # PyMC swallows Ctrl-C, and returns what it has or finds too little. Neither is a fit.
    if step.owed:
        raise KeyboardInterrupt

    for group in ("posterior", "sample_stats"):  # as in our other groups, whatever ArviZ's origin
        idata[group] = (
            idata[group].to_dataset().assign_coords(chain=range(chains), draw=range(draws))
        )
    posterior = idata["posterior"].to_dataset()
    parameters = kept_draws(prior, pool, sampling, rng)
    added = {
        name: value
        for name, value in to_variables(design, parameters, chains).items()
        if name not in posterior
    }
    posterior = posterior.assign(added)
    if "delay" in posterior and np.ptp(posterior["delay"].to_numpy()) == 0:
        posterior["delay"] = posterior["delay"].astype(float)  # ArviZ cannot plot one integer
    idata["posterior"] = posterior.assign_coords(
        {"cut": list(model.coords["cut"])} if "cut" in model.coords else {}
    )
    if design.family.support.discrete and design.y.max() < 2.0**63:
        idata["observed_data"][RESPONSE] = idata["observed_data"][RESPONSE].astype(int)
    return idata


class _Trace(NDArray):
    def __copy__(self) -> "_Trace":
        # PyMC copies the trace for each chain, and a shallow copy would make them all one.
        return _plain_trace(self.model)


def _plain_trace(model: pm.Model) -> _Trace:
    """Return a trace that stores points as they are, to spare compiling a function that copies them."""
    variables = model.value_vars
    return _Trace(
        model=model,
        vars=variables,
        fn=lambda *values: values,
        var_shapes={v.name: v.type.shape for v in variables},
        var_dtypes={v.name: v.dtype for v in variables},
    )
