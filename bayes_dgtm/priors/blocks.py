"""Blocks of coefficients that have one kind of prior. A new kind of prior is a new block."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from bayes_dgtm.kernels.structures import PriorArrays
from bayes_dgtm.utils import Array


class PriorBlock(Protocol):
    """The prior of the centred coefficients at some positions."""

    @property
    def positions(self) -> Array:
        """Where they stand among all."""

    def extents(self) -> Array:
        """Return their lower limits, their upper limits and points inside, as three rows."""

    def draw(self, rng: np.random.Generator, centred: Array) -> None:
        """Fill in their columns of draws by (draw, coefficient), after all earlier blocks have."""

    def entered(self, arrays: PriorArrays) -> PriorArrays:
        """Return the kernels' form of the prior, with this block's density in it."""


@dataclass(frozen=True, eq=False)
class StudentBlock:
    """Independent Student-t priors, which with infinite degrees of freedom are normal."""

    positions: Array
    location: Array
    scale: Array
    df: Array

    def extents(self) -> Array:
        return np.array(np.broadcast_arrays(-math.inf, math.inf, self.location))

    def draw(self, rng: np.random.Generator, centred: Array) -> None:
        standard, heavy = rng.standard_normal((len(centred), len(self.df))), np.isfinite(self.df)
        standard[:, heavy] = rng.standard_t(self.df[heavy], (len(centred), heavy.sum()))
        centred[:, self.positions] = self.location + self.scale * standard

    def entered(self, arrays: PriorArrays) -> PriorArrays:
        own, heavy = self.positions, np.isfinite(self.df)
        arrays.mean[own], arrays.precision[own], arrays.tail[own] = (
            self.location,
            self.scale**-2.0,
            1 / self.df,
        )
        area = np.full(len(own), math.sqrt(2 * math.pi))
        area[heavy] = special.beta(self.df[heavy] / 2, 0.5) * np.sqrt(self.df[heavy])
        arrays.constant[own] = -np.log(self.scale * area)
        return arrays
