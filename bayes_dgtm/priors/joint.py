"""The prior of all coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.predictors import INTERCEPT
from bayes_dgtm.kernels.prior import flat_prior, log_densities
from bayes_dgtm.kernels.structures import PriorArrays
from bayes_dgtm.priors.blocks import PriorBlock, StudentBlock
from bayes_dgtm.priors.prior import Prior
from bayes_dgtm.utils import Array


@dataclass(frozen=True, eq=False)
class JointPrior:
    """Independent priors on the coefficients of the centred terms.

    The terms are also orthogonal, so the defaults depend only on the space that they span.
    A coefficient with a prior of the user's stays as it is reported.

    Attributes
    ----------
    centring : Centring
    priors : tuple of Prior
        One for each coefficient.
    default_sd : numpy.ndarray
        The standard deviation of each default prior, whether or not it is used.
    """

    centring: Centring
    priors: tuple[Prior, ...]
    default_sd: Array

    @cached_property
    def blocks(self) -> list[PriorBlock]:
        """All the normal and t priors as one block, and then a block for each other prior."""
        native = {k: prior.student for k, prior in enumerate(self.priors) if prior.student}
        moments = np.reshape([*native.values()], (-1, 3)).T
        blocks: list[PriorBlock] = [StudentBlock(np.array([*native], int), *moments)]
        for other in dict.fromkeys(prior for prior in self.priors if prior.student is None):
            from bayes_dgtm.priors.distributions import PymcBlock

            blocks.append(PymcBlock(np.flatnonzero([p == other for p in self.priors]), other))
        return blocks

    @cached_property
    def extents(self) -> Array:
        """Each prior's lower limit, upper limit and a point inside, as three rows."""
        extents = np.empty((3, len(self.priors)))
        for block in self.blocks:
            extents[:, block.positions] = block.extents()
        return extents

    def inside(self, coefficients: Array) -> Array:
        """Return the coefficients, with any outside their prior's support moved into it."""
        lower, upper, inside = self.extents
        return np.where((lower < coefficients) & (coefficients < upper), coefficients, inside)

    def arrays(self) -> PriorArrays:
        """Return the form that the kernels use, compiling any density that is not normal."""
        lower, upper, _ = self.extents
        floor = np.where(np.isfinite(lower) | np.isfinite(upper), 0.1, 0.01 / self.default_sd**2)
        arrays = flat_prior(len(floor))._replace(precision=floor, lower=lower, upper=upper)
        for block in self.blocks:
            arrays = block.entered(arrays)
        return arrays

    def log_densities(self, coefficients: Array) -> tuple[Array, Array]:
        """Return each coefficient's term of the log prior by draw, and the gradient of their sum."""
        to_centred = self.centring.to_centred  # its determinant is one
        densities, scores = log_densities(self.arrays(), coefficients @ to_centred.T)
        return densities, scores @ to_centred

    def draw(self, rng: np.random.Generator, draws: int) -> Array:
        """Return reported coefficients by (draw, coefficient)."""
        centred = np.empty((draws, len(self.priors)))
        for block in self.blocks:
            block.draw(rng, centred)
        return centred @ self.centring.to_reported.T

    def describe(self) -> list[str]:
        """Return each coefficient's prior in words."""
        moved = np.count_nonzero(self.centring.to_centred, axis=1) > 1
        return [
            f"{prior!r} {'at the means of the terms' if label.term == INTERCEPT else 'with later terms orthogonal'}"
            if is_moved
            else repr(prior)
            for prior, label, is_moved in zip(
                self.priors, self.centring.design.coefficients, moved, strict=True
            )
        ]
