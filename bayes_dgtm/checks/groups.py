"""The groups that ArviZ's checks need, made on request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bayes_dgtm.checks.pointwise import integrated_chunks
from bayes_dgtm.checks.predictive import conditional_log_likelihood, one_step_draws
from bayes_dgtm.design.labels import RESPONSE, from_dataset, plain_times, to_dataset, variables
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.estimates import Posterior
from bayes_dgtm.inference.model import Model, draw_prior
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, listed, whole

if TYPE_CHECKING:
    import xarray as xr


GROUPS = ("log_likelihood", "posterior_predictive", "log_prior", "prior", "prior_predictive")
_MAX_CELLS = 250_000_000
_PRIOR_DRAWS = 500


def to_arviz(
    fit: Posterior,
    idata: "xr.DataTree",
    groups: str | Sequence[str],
    marginalize: bool,
    thin: int,
    random_seed: Seed,
) -> "xr.DataTree":
    """Return a copy of ``idata`` with the groups that ArviZ's checks need."""
    wanted = {choice(group, "A group", GROUPS) for group in listed(groups, "groups")}
    thin = whole(thin, "thin", 1, fit.sampling.draws)
    model, chains = fit.model, fit.sampling.chains
    tree = idata.isel(draw=slice(None, None, thin), missing_dims="ignore").copy(deep=True)
    design, parameters = model.design, from_dataset(model.design, tree["posterior"])
    if wanted & {"log_likelihood", "posterior_predictive"}:
        check_cells(len(parameters), len(design.y), "Raise `thin`; fit.loo() has no such limit.")
    for_posterior, for_prior = generator(random_seed).spawn(2)

    def add(group: str, values: Array) -> None:
        tree[group] = by_row(model, values, chains).assign_coords(draw=tree["posterior"]["draw"])

    if "log_likelihood" in wanted and marginalize:
        add("log_likelihood", np.vstack(list(integrated_chunks(design, parameters.coefficients))))
    elif "log_likelihood" in wanted:
        add("log_likelihood", conditional_log_likelihood(design, parameters))
    if "posterior_predictive" in wanted:
        add("posterior_predictive", _responses(model, parameters, for_posterior))
    if "log_prior" in wanted:
        densities = replace(
            parameters, coefficients=model.prior.log_densities(parameters.coefficients)[0]
        )
        labelled = to_dataset(design, densities, chains).assign_coords(
            draw=tree["posterior"]["draw"]
        )
        tree["log_prior"] = labelled[[name for name, *_ in variables(design)]]
    if wanted & {"prior", "prior_predictive"}:
        drawn = draw_prior(model, min(_PRIOR_DRAWS, len(parameters)), for_prior)
        tree["prior"] = to_dataset(design, drawn)
        if "prior_predictive" in wanted:
            check_cells(len(drawn), len(design.y), "Raise `thin`, or leave out prior_predictive.")
            tree["prior_predictive"] = by_row(model, _responses(model, drawn, for_prior), 1)
    # ArviZ's rank and density plots fail on a constant variable, and pass over coordinates.
    posterior = tree["posterior"].to_dataset()
    same = (posterior == posterior.isel(chain=0, draw=0)).all(("chain", "draw"))
    certain = [name for name in same if same[name].any()]
    for group in {"posterior", "prior"} & tree.children.keys():
        tree[group] = tree[group].to_dataset().set_coords(certain)
    return tree


def check_cells(draws: int, rows: int, advice: str) -> None:
    """Refuse an array by draw and row that would take more than 2 GB."""
    if draws * rows > _MAX_CELLS:
        raise ModelError(
            f"{draws:,} draws of {rows:,} rows would take {8e-9 * draws * rows:.1f} GB for each "
            f"array, and the limit is {8e-9 * _MAX_CELLS:g} GB. {advice}"
        )


def by_row(model: Model, values: Array, chains: int) -> "xr.Dataset":
    """Label values by (draw, row), for the last rows that the model uses."""
    import xarray as xr

    values = values.reshape(chains, -1, values.shape[1])
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(values.shape[1]),
        "time": plain_times(model.time)[-values.shape[2] :],
    }
    return xr.Dataset({RESPONSE: (tuple(coords), values)}, coords)


def _responses(model: Model, parameters: Parameters, rng: np.random.Generator) -> Array:
    """Draw responses, as integers for counts if they fit, since rootograms take nothing else."""
    values = one_step_draws(model.design, parameters, rng)
    countable = model.design.family.support.discrete and (values < 2.0**63).all()
    return values.astype(np.int64) if countable else values
