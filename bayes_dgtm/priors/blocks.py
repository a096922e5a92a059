"""Blocks of coefficients that have one kind of prior. A new kind of prior is a new block."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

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
class NormalBlock:
    """Independent normal priors."""

    positions: Array
    mean: Array
    sd: Array

    def extents(self) -> Array:
        return np.array(np.broadcast_arrays(-math.inf, math.inf, self.mean))

    def draw(self, rng: np.random.Generator, centred: Array) -> None:
        centred[:, self.positions] = rng.normal(self.mean, self.sd, (len(centred), len(self.sd)))

    def entered(self, arrays: PriorArrays) -> PriorArrays:
        arrays.mean[self.positions], arrays.precision[self.positions] = self.mean, self.sd**-2.0
        arrays.constant[self.positions] = -np.log(self.sd * math.sqrt(2 * math.pi))
        return arrays
