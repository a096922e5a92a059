"""The refits that ArviZ's leave-future-out asks for. Importing this module imports ArviZ."""

import numpy as np
import xarray as xr
from arviz_stats import SamplingWrapper

from bayes_dgtm.checks.groups import by_row
from bayes_dgtm.checks.past import model_before, scoring_later_rows
from bayes_dgtm.design.labels import RESPONSE, from_dataset, to_dataset
from bayes_dgtm.forecasting.origins import origin_generator
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Posterior, Sampling
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.posterior import refit

_ROWS_AT_ONCE = 100


class PastOnly(SamplingWrapper):
    """Fits the rows before an origin, and scores those from it on."""

    def __init__(self, model: Model, sampling: Sampling, entropy: int) -> None:
        super().__init__(model)
        self._sampling, self._entropy = sampling, entropy
        self.converged: list[bool] = []

    def sel_observations(self, idx: np.ndarray) -> tuple[Model, Model]:
        """Return the model of the rows before ``idx``; it also says which rows are left."""
        past = model_before(self.model, int(idx[0]))
        return past, past

    def sample(self, modified_observed_data: Model) -> xr.DataTree:
        """Fit the model of the past."""
        rng = origin_generator(self._entropy, len(modified_observed_data.time))
        fit = refit(modified_observed_data, self._sampling, rng)
        self.converged.append(fit.convergence.problem() is None)
        return posterior_tree(fit)

    def get_inference_data(self, fitted_model: xr.DataTree) -> xr.DataTree:
        """Return what `sample` did."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: Model, idata__i: xr.DataTree) -> xr.DataArray:
        """Return the log density of each later row, by chain, draw and time."""
        past, model, design = excluded_obs, self.model, self.model.design
        process, drawn = Process.of(past), from_dataset(past.design, idata__i["posterior"])
        source, parts = Source.of(model.table), []
        for start in range(len(past.time), len(model.time), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with scoring_later_rows(past):
                given = process.at(drawn, source, model.sample.rows[rows]).distribution
            parts.append(design.observing(given, rows).log_density(design.y[rows]))
        return by_row(model, np.hstack(parts), self._sampling.chains)[RESPONSE]


def posterior_tree(fit: Posterior) -> xr.DataTree:
    """Return the draws as ArviZ takes them."""
    posterior = to_dataset(fit.model.design, fit.parameters, fit.sampling.chains)
    return xr.DataTree.from_dict({"posterior": posterior})
