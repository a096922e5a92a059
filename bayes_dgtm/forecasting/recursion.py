"""The recursion: draw a row on every path, write it back, and go on to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.process import Conditional, Process
from bayes_dgtm.forecasting.scale import Scale
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import whole

MAX_CELLS = 25_000_000
MAX_PATHS = 1_000_000
DEFAULT_PATHS = 4000
_BLOCK_CELLS = 100_000

#: Gives the responses by (path, row), from the number of their first row and their distribution.
type Draw = Callable[[int, Distribution], Array]


@dataclass(frozen=True, eq=False)
class Paths:
    """Simulated rows, with arrays by (path, row).

    Attributes
    ----------
    values : numpy.ndarray
        On the response's scale.
    column : numpy.ndarray or None
        On the scale of the data's column, if that was worked out.
    conditional : Conditional
        The distribution that each value was drawn from.
    carried : dict
        The column at skipped axis positions, where a differenced response moved it.
    scale : Scale or None
        What else the response read, if the column was worked out.
    """

    values: Array
    column: Array | None
    conditional: Conditional
    carried: dict[int, Array] = field(default_factory=dict)
    scale: Scale | None = None

    def at(self, rows: Array) -> "Paths":
        """Return some rows of every path."""
        taken = slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
        column = None if self.column is None else self.column[:, taken]
        conditional = self.conditional.map(lambda part: part[:, taken])
        return Paths(
            self.values[:, taken], column, conditional, scale=self.scale and self.scale[taken]
        )


def check_size(paths: int, rows: int) -> None:
    """Refuse a simulation that would not fit in memory."""
    if paths * rows > MAX_CELLS:
        raise ModelError(
            f"{paths:,} paths of {rows:,} rows pass the limit of {MAX_CELLS:,} values. "
            "Ask for fewer, or for several batches."
        )


def spread(parameters: Parameters, paths: int | None) -> Parameters:
    """Return a draw for each path: evenly spaced ones, repeated if there are too few."""
    if paths is None:
        paths = len(parameters) if len(parameters) > 1 else DEFAULT_PATHS
    return parameters.spread(whole(paths, "paths", 1, MAX_PATHS))


def noise(rng: Any) -> Draw:
    """Return the rule that draws from the family."""
    return lambda _, given: given.draw(rng)


def blocks(paths: int, rows: int) -> list[slice]:
    """Divide the rows into runs that are small enough to evaluate for all paths at once."""
    width = max(_BLOCK_CELLS // paths, 1)
    return [slice(first, first + width) for first in range(0, rows, width)]


def one_step(
    process: Process,
    parameters: Parameters,
    source: Source,
    rows: Array,
    draw: Draw,
    with_column: bool = False,
) -> Paths:
    """Draw every row given the source's own past, so that no draw affects another."""
    paths = allocate(process, len(parameters), len(rows))
    for block in blocks(len(parameters), len(rows)):
        _record(paths, block, process.at(parameters, source, rows[block]), draw)
    if not with_column:
        return paths
    column = process.response.invert(paths.values, source, rows)
    return replace(paths, column=column, scale=Scale.of(process.response, source, rows))


def recurse(
    process: Process,
    parameters: Parameters,
    source: Source,
    rows: Array,
    draw: Draw,
    with_column: bool = False,
) -> Paths:
    """Simulate increasing axis positions, each given the path so far; the others stay as they are.

    A path that leaves the floats or the link's range turns NaN; see `runaway.settle`.
    """
    response, name = process.response, process.column
    feedback = process.feeds_back(parameters.orderings, rows)
    integrated = len(response.lags[name]) > 1
    if not feedback and not (with_column and integrated):
        return one_step(process, parameters, source, rows, draw, with_column)

    start = rows[0] - process.lags(parameters.orderings, inverting=True)[name].max()
    window = np.arange(start, rows[-1] + 1)
    check_size(len(parameters), len(window))
    # Column by column in memory, since each step reads and writes whole columns.
    column = np.empty((len(parameters), len(window)), order="F")
    column[:] = source.read(name, window)
    simulated = source.with_column(name, column, start)
    observed = response.at(source, window) if integrated else window
    paths = allocate(process, len(parameters), len(rows))
    for step, row in enumerate(rows):
        # A row that is skipped keeps its observed difference, so that the level does not jump.
        for skipped in range(rows[step - 1] + 1, row) if integrated and step else ():
            if not np.isnan(kept := observed[skipped - start]):
                column[:, skipped - start] = response.invert([kept], simulated, [skipped])[..., 0]
                paths.carried[skipped] = column[:, skipped - start]
        now = slice(step, step + 1)
        _record(paths, now, process.at(parameters, simulated, rows[now]), draw)
        column[:, row - start] = response.invert(paths.values[:, now], simulated, [row])[:, 0]
    scale = Scale.of(response, simulated, rows) if with_column else None
    return replace(paths, column=column[:, rows - start], scale=scale)


def allocate(process: Process, paths: int, rows: int) -> Paths:
    """Return paths that are yet to be filled."""
    check_size(paths, rows)
    empty = partial(np.empty, (paths, rows), order="F")
    predictors = [empty() for _ in process.submodels]
    distribution = Distribution(process.family, process.link, empty(), predictors)
    regimes = {name: empty(np.int8) for name in process.submodels}
    return Paths(empty(), None, Conditional(distribution, regimes, empty(bool)))


def _record(paths: Paths, block: slice, given: Conditional, draw: Draw) -> None:
    paths.values[:, block] = draw(block.start, given.distribution)
    for stored, part in zip(paths.conditional.arrays, given.arrays, strict=True):
        stored[:, block] = part
