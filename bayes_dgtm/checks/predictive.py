"""Each row's distribution given its observed past, under some of a fit's draws."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.likelihood import Parameters, draw_responses, linear_predictors, row_terms
from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM


_BLOCK_CELLS = 200_000


def thinned(parameters: Parameters, most: int) -> Parameters:
    """Return at most so many draws, evenly spaced through the chains."""
    return parameters[np.linspace(0, len(parameters) - 1, min(most, len(parameters))).astype(int)]


def predictor_blocks(
    design: Design, parameters: Parameters
) -> Iterator[tuple[slice, Array, Array]]:
    """Yield some rows at a time, with their η and log φ by (draw, row)."""
    step = max(1, _BLOCK_CELLS // len(parameters))
    for start in range(0, len(design.y), step):
        rows = slice(start, start + step)
        yield rows, *linear_predictors(design, parameters, rows)


def conditional_log_likelihood(design: Design, parameters: Parameters) -> Array:
    """Return log densities by (draw, row), given each draw's own delay and thresholds."""
    out = np.empty((len(parameters), len(design.y)))
    for rows, eta, zeta in predictor_blocks(design, parameters):
        y, size = design.y[rows], design.size[rows]
        out[:, rows] = row_terms(design.family, design.link, y, size, eta, zeta)[0]
    return out


def one_step_draws(design: Design, parameters: Parameters, rng: np.random.Generator) -> Array:
    """Draw a response by (draw, row), with the lags as they were observed."""
    out = np.empty((len(parameters), len(design.y)))
    for rows, eta, zeta in predictor_blocks(design, parameters):
        out[:, rows] = draw_responses(
            design.family, design.link, design.size[rows], eta, zeta, rng
        )[0]
    return out


def point_masses(design: Design) -> Array:
    """Return which rows have a probability and not a density: counts, and exact zeros."""
    support = design.family.support
    return support.discrete | (design.y == support.lower)


def with_gaps(model: "DGTM", values: Array) -> Array:
    """Lay values by (..., row) on the time axis from the first row used, with NaN in the gaps."""
    steps = model.sample.rows - model.sample.rows[0]
    spread = np.full((*values.shape[:-1], steps[-1] + 1), np.nan)
    spread[..., steps] = values
    return spread
