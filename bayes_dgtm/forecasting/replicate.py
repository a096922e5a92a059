"""Series like the observed one, for bootstraps and predictive checks."""

from dataclasses import dataclass

import numpy as np

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.forecasting.compiled import simulate_paths
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import one_step, recurse
from bayes_dgtm.forecasting.runaway import TOLERATED, Bounds, settle
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.model import Model
from bayes_dgtm.utils import Array


@dataclass(frozen=True, eq=False)
class Replicates:
    """Replicated series on a model's own rows.

    Attributes
    ----------
    values : numpy.ndarray
        By (path, row used), on the response's scale.
    column : numpy.ndarray or None
        The data's column along the recursive paths, by (path, position on the whole time axis).
    recursive : numpy.ndarray
        Whether each path was drawn from its own lags, and not from the observed ones.
    failed : int
        How many recursive paths exploded or collapsed. They were drawn again from observed lags.
    conditioned : bool
        Whether all paths were drawn from the observed lags instead.
    note : str
        Says so for the user; empty if there is nothing to say.
    """

    values: Array
    column: Array | None
    recursive: Array
    failed: int
    conditioned: bool
    note: str


def replicate(model: Model, parameters: Parameters, rng: np.random.Generator) -> Replicates:
    """Simulate one full-length series for each draw, with gaps, covariates and limits as observed.

    If more than 1% of the paths run away, or the response cannot be turned back into the column
    that its lags read, every row is drawn given the observed lags instead.

    Parameters
    ----------
    model : DGTM
    parameters : Parameters
    rng : numpy.random.Generator

    Returns
    -------
    Replicates
    """
    process, source, rows = Process.of(model), Source.of(model.table), model.sample.rows
    bounds, feedback = (
        Bounds.of(process.family, model.design.y),
        process.feeds_back(parameters.orderings, rows),
    )

    recording = model.design.recording

    def as_recorded(first: int, given: Distribution) -> Array:
        values = given.draw(rng)
        return recording.at(slice(first, first + values.shape[1])).recorded(values)

    def given_observed(draws: Parameters) -> Array:
        drawn = one_step(process, draws, source, rows, as_recorded)
        return settle(process, drawn, bounds)[0].values

    count, reason = 0, f"{process.response.name} cannot be turned back into {process.column}"
    if process.response.invertible:
        if recording.censored:  # lags read the recorded value
            drawn = recurse(process, parameters, source, rows, as_recorded, with_column=True)
        else:
            drawn = simulate_paths(process, parameters, source, rows, rng, with_column=True)
        paths, failed = settle(process, drawn, bounds)
        failed &= feedback
        count = int(failed.sum())
        reason = f"{count:,} of {len(failed):,} recursive paths ran away"
        if count <= TOLERATED * len(failed):
            note = f"{reason}, and were drawn again given the observed lags." if count else ""
            if count:
                paths.values[failed] = given_observed(parameters[failed])
            column = np.tile(model.table.values(process.column), (len(failed), 1))
            column[:, rows] = paths.column
            for row, values in paths.carried.items():
                column[:, row] = values
            return Replicates(paths.values, column, ~failed, count, False, note)
    note = f"{reason}, so all replicates are conditioned on the observed lags." if feedback else ""
    none = np.zeros(len(parameters), bool)
    return Replicates(given_observed(parameters), None, none, count, feedback, note)
