"""Missing responses before a forecast's origin, drawn given the observations after them.

This is a bootstrap particle filter (Gordon, Salmond and Smith 1993). Each particle keeps its draw
of the parameters, so the rows that the fit could not use inform those too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_dgtm.design.recording import Recording
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_CELLS, check_size
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array

_PARTICLES, _PARTICLES_PER_PATH = 50_000, 4
_WORK = 10_000_000  # particles times rows


class Filled(NamedTuple):
    """A draw and a completed past for each path, and the fewest effective particles on the way."""

    parameters: Parameters
    source: Source
    effective: float


@np.errstate(all="ignore")
def fill(
    process: Process,
    parameters: Parameters,
    source: Source,
    missing: Array,
    sides: Array,
    rng: np.random.Generator,
) -> Filled:
    """Draw the ``missing`` rows on every path; ``sides`` says how each row so far is censored."""
    origin = len(sides)
    name, response, paths = process.column, process.response, len(parameters)
    lags = process.lags(parameters.orderings, inverting=True)[name]
    rows, observed = _linked_rows(source.read(name, np.arange(origin)), missing, lags)
    reach = int(lags.max())
    start = rows[0] - reach
    check_size(paths, origin - start)
    affordable = min(_WORK // len(rows), MAX_CELLS // (origin - start))
    wanted = max(_PARTICLES, _PARTICLES_PER_PATH * paths) if observed.any() else paths
    particles = parameters.spread(max(min(wanted, affordable), paths))
    column = np.empty((len(particles), origin - start), order="F")
    column[:] = source.read(name, np.arange(start, origin))
    simulated, effective = source.with_column(name, column, start), float(len(particles))
    for row, seen in zip(rows[:, None], observed, strict=True):
        given, place = process.at(particles, simulated, row).distribution, int(row[0] - start)
        if not seen:
            column[:, place] = response.invert(given.draw(rng), simulated, row)[:, 0]
            continue
        values = np.broadcast_to(response.at(simulated, row), given.eta.shape)[:, 0]
        recording = Recording.of(values, np.repeat(sides[row], len(values)), None)
        density = replace(given[:, 0], recording=recording).log_density(values)
        if response.lags[name][1:] and not recording.censored:
            density += response.log_jacobian(simulated, row)[..., 0]
        density[~np.isfinite(density) | ~process.family.support.contains(values)] = -np.inf
        if np.isfinite(density.max()):  # else the row lacks a covariate, and says nothing
            weights = np.exp(density - density.max())
            effective = min(effective, weights.sum() ** 2 / (weights @ weights))
            kept, recent = _systematic(weights, len(weights), rng), slice(place - reach, place)
            particles, column[:, recent] = particles[kept], column[kept, recent]
    kept = np.arange(paths) * len(particles) // paths
    past = source.with_column(name, column[kept, -reach:], origin - reach)
    return Filled(particles[kept], past, effective)


def _linked_rows(past: Array, missing: Array, lags: Array) -> tuple[Array, Array]:
    """Return the rows to pass through, and which of them are observed.

    They are the missing ones, those that read them, and the missing ones that those read in turn.
    """
    absent, linked = np.isnan(past), np.zeros(len(past) + lags.max(), bool)
    linked[missing] = True
    for row in missing[0] + np.flatnonzero(absent[missing[0] :]):
        linked[row + lags] |= linked[row]
    for row in range(len(past) - 1, -1, -1):
        if linked[row]:
            read = row - lags[lags <= row]
            linked[read[absent[read]]] = True
    rows = np.flatnonzero(linked[: len(past)])
    return rows, ~absent[rows]


def _systematic(weights: Array, count: int, rng: np.random.Generator) -> Array:
    shares = np.cumsum(weights) / weights.sum()
    return np.searchsorted(shares, (np.arange(count) + rng.random()) / count).clip(
        0, len(shares) - 1
    )
