"""Each row's distribution given its observed past, under some of a fit's draws."""

from collections.abc import Iterator

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.forecasting.recursion import blocks
from bayes_dgtm.inference.model import Model
from bayes_dgtm.utils import Array


def predictor_blocks(
    design: Design, parameters: Parameters
) -> Iterator[tuple[slice, Distribution]]:
    """Yield some rows at a time, with their distribution by (draw, row)."""
    for rows in blocks(len(parameters), len(design.y)):
        yield rows, design.given(parameters, rows)


def conditional_log_likelihood(design: Design, parameters: Parameters) -> Array:
    """Return log densities by (draw, row), given each draw's own delay and thresholds."""
    parts = predictor_blocks(design, parameters)
    return np.hstack([given.log_density(design.y[rows]) for rows, given in parts])


def one_step_draws(design: Design, parameters: Parameters, rng: np.random.Generator) -> Array:
    """Draw a response by (draw, row), with the lags as they were observed."""
    return np.hstack([given.draw(rng) for _, given in predictor_blocks(design, parameters)])


def point_masses(design: Design) -> Array:
    """Return which rows have a probability and not a density: counts, zeros and censored rows."""
    support = design.family.support
    return support.discrete | (design.y == support.lower) | (design.recording.sides(design.y) != 0)


def with_gaps(model: Model, values: Array) -> Array:
    """Lay values by (..., row) on the time axis from the first row used, with NaN in the gaps."""
    steps = model.sample.rows - model.sample.rows[0]
    spread = np.full((*values.shape[:-1], steps[-1] + 1), np.nan)
    spread[..., steps] = values
    return spread
