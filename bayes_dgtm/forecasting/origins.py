"""Forecasts from many origins of one table, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.forecasting.covariates import with_futures
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths, allocate, blocks, noise, one_step, recurse
from bayes_dgtm.forecasting.scale import Scale
from bayes_dgtm.forecasting.seasons import Donors
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array


def origin_generator(entropy: int, row: int) -> np.random.Generator:
    """Return a generator for one origin, so that its draws do not depend on the other origins."""
    return np.random.default_rng([entropy, row])


class _ByOrigin:
    """Stands in for a generator, and gives each equal run of cells to its origin's own."""

    def __init__(self, generators: list[np.random.Generator]) -> None:
        self._generators = generators

    def __getattr__(self, name: str) -> Any:
        def call(*parameters: Any, **options: Any) -> Any:
            if options or not any(map(np.ndim, parameters)):
                return getattr(self._generators[0], name)(*parameters, **options)
            arrays = np.broadcast_arrays(*parameters)
            runs = zip(
                self._generators,
                *(x.reshape(len(self._generators), -1) for x in arrays),
                strict=True,
            )
            return np.reshape([getattr(rng, name)(*own) for rng, *own in runs], arrays[0].shape)

        return call


@dataclass(frozen=True, eq=False)
class Origins:
    """A fit that is run from rows of a table. An origin is the first row that it does not see.

    Attributes
    ----------
    resampled : sequence of str
        The columns that are drawn from the past; the others are taken as observed.
    """

    process: Process
    parameters: Parameters
    table: Table
    steps: int
    resampled: Sequence[str]
    with_column: bool
    entropy: int

    @cached_property
    def _lags(self) -> dict[str, Array]:
        orderings = self.parameters.orderings
        inverting = self.with_column or self.process.feeds_back(orderings, np.arange(self.steps))
        return self.process.lags(orderings, inverting)

    @cached_property
    def _donors(self) -> Donors:
        return Donors(self.table, self.resampled, self.steps)

    def reach(self, origins: Array) -> Array:
        """Return how many steps from each origin have all their inputs, and a row in the table."""
        source, steps = Source.of(self.table), np.arange(self.steps)
        reach = np.minimum(len(self.table) - origins, self.steps)
        for name, lags in self._lags.items():
            simulated = name == self.process.column or name in self.resampled
            offsets = np.unique(steps[:, None] - lags)
            for offset in offsets[offsets < 0] if simulated else offsets:
                first = (offset + lags)[offset + lags >= 0].min()
                reach = np.where(
                    pd.isna(source.read(name, origins + offset)), reach.clip(0, first), reach
                )
        return reach

    def run(self, origins: Array, kept: Sequence[int]) -> list[Paths]:
        """Return paths by (path, origin) for each of the ``kept`` steps, counted from 0."""
        process, count = self.process, len(self.parameters)
        if self.steps == 1 and not self.resampled:
            return [self._one_step(origins)]
        found = [allocate(process, count, len(origins)) for _ in kept]
        columns = [np.empty_like(own.values) if self.with_column else None for own in found]
        others: list[dict] = [{} for _ in kept]
        for block in blocks(2 * count, len(origins)):
            paths = self._side_by_side(origins[block])
            for step, own, column, read in zip(kept, found, columns, others, strict=True):
                pairs = [(own.values, paths.values)]
                pairs += zip(own.conditional.arrays, paths.conditional.arrays, strict=True)
                if column is not None and paths.column is not None and paths.scale is not None:
                    pairs.append((column, paths.column))
                    for key, values in paths.scale.others.items():
                        pairs.append((read.setdefault(key, np.empty_like(column)), values))
                for stored, part in pairs:
                    stored[:, block] = part[:, step].reshape(-1, count).T
        return [
            replace(
                own,
                column=column,
                scale=Scale(process.response, self.table.time, origins[None] + step, read),
            )
            for step, own, column, read in zip(kept, found, columns, others, strict=True)
        ]

    def _one_step(self, origins: Array) -> Paths:
        """Draw one step, for which all paths share their terms."""

        def draw(first: int, given: Distribution) -> Array:
            own = origins[first : first + given.eta.shape[1]]
            turned = replace(given, size=given.size.T, predictors=[x.T for x in given.predictors])
            return turned.draw(_ByOrigin([origin_generator(self.entropy, row) for row in own])).T

        source = Source.of(self.table)
        return one_step(self.process, self.parameters, source, origins, draw, self.with_column)

    def _side_by_side(self, origins: Array) -> Paths:
        """Return paths by (origin and path, step)."""
        count, table = len(self.parameters), self.table
        generators = [origin_generator(self.entropy, origin) for origin in origins]
        source = Source(table.time, {}, table=table, origins=origins.repeat(count))
        if self.resampled:
            starts = [
                self._donors.draw(o, count, rng) for o, rng in zip(origins, generators, strict=True)
            ]
            futures = {
                name: self._donors.values(name, np.hstack(starts)) for name in self.resampled
            }
            source = with_futures(
                source, futures, 0, self.process.lags(self.parameters.orderings, True)
            )

        draw = noise(_ByOrigin(generators))
        tiled = self.parameters[np.tile(np.arange(count), len(origins))]
        return recurse(self.process, tiled, source, np.arange(self.steps), draw, self.with_column)
