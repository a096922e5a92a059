"""The refits that ArviZ's leave-future-out asks for. Importing this module imports ArviZ."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from arviz_stats import SamplingWrapper

from bayes_dgtm.checks.groups import by_row
from bayes_dgtm.checks.past import model_before, origin_generator, quiet_fit, scoring_later_rows
from bayes_dgtm.design.labels import RESPONSE, from_dataset
from bayes_dgtm.design.likelihood import row_terms
from bayes_dgtm.forecasting.process import Evaluator, Process
from bayes_dgtm.formulas import Source

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM

_ROWS_AT_ONCE = 100


class PastOnly(SamplingWrapper):
    """Fits the rows before an origin, and scores those from it on."""

    def __init__(self, model: "DGTM", sampling: dict[str, Any], entropy: int) -> None:
        super().__init__(model)
        self._sampling, self._entropy = sampling, entropy
        self.converged: list[bool] = []

    def sel_observations(self, idx: np.ndarray) -> tuple["DGTM", "DGTM"]:
        """Return the model of the rows before ``idx``; it also says which rows are left."""
        past = model_before(self.model, int(idx[0]))
        return past, past

    def sample(self, modified_observed_data: "DGTM") -> xr.DataTree:
        """Fit the model of the past."""
        rng = origin_generator(self._entropy, len(modified_observed_data.time))
        fit = quiet_fit(modified_observed_data, self._sampling, rng)
        self.converged.append(fit.convergence.problem() is None)
        return fit.idata

    def get_inference_data(self, fitted_model: xr.DataTree) -> xr.DataTree:
        """Return what `sample` did."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: "DGTM", idata__i: xr.DataTree) -> xr.DataArray:
        """Return the log density of each later row, by chain, draw and time."""
        past, model, design = excluded_obs, self.model, self.model.design
        evaluator = Evaluator(Process.of(past), from_dataset(past.design, idata__i["posterior"]))
        source, parts = Source.of(model.table), []
        for start in range(len(past.time), len(model.time), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with scoring_later_rows(past):
                given = evaluator.at(source, model.sample.rows[rows])
            y, size = design.y[rows], design.size[rows]
            parts.append(row_terms(design.family, design.link, y, size, given.eta, given.zeta)[0])
        return by_row(model, np.hstack(parts), self._sampling["chains"])[RESPONSE]
