"""The change of origin under which coefficients are searched, sampled and given priors."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import SHARED, Predictor
from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils import Array

_SQUARABLE = 1e150


def on_link_scale(design: Design) -> Array:
    """Return g(y), with y moved inside the link's range."""
    with np.errstate(all="ignore"):
        location = design.family.rough_location(design.y, design.size)
        if design.link.name != "identity" and location.min() <= 0:
            location = np.maximum(location, 0.01 * np.abs(location).mean())
        values = design.link.forward(location)
    worst = np.abs(values).argmax()
    if abs(values[worst]) > _SQUARABLE:
        raise ModelError(
            f"The response's value {design.y[worst]:.3g} is {values[worst]:.3g} under the "
            f"{design.link.name} link, which is too large to compute with. Change the response's "
            "units, or the link."
        )
    return values


@dataclass(frozen=True, eq=False)
class Centring:
    """A change of origin of the terms that leaves the model as it is.

    A term is centred only where an intercept can take up the shift: not without one, not for a
    regime's own term when the intercept is shared, and not for the intercepts in ``raw``.
    If ``orthogonal``, each term also loses what the earlier terms explain, by the same rule.
    """

    design: Design
    raw: Collection[int] = ()
    orthogonal: bool = False

    @cached_property
    def eta(self) -> tuple[float, float]:
        """The centre and the scale of eta."""
        values = on_link_scale(self.design)
        return float(values.mean()), float(values.std()) or 1.0

    def moments(self, predictor: Predictor) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each term."""
        key = id(predictor.matrix), predictor.has_eta
        if key not in self._moments:
            centre, scale = (([value] if predictor.has_eta else []) for value in self.eta)
            matrix = predictor.matrix
            self._moments[key] = np.append(matrix.mean(0), centre), np.append(matrix.std(0), scale)
        return self._moments[key]

    @cached_property
    def _moments(self) -> dict:
        return {}

    def shifts(self, predictor: Predictor) -> Array:
        """Return what is subtracted from each term."""
        if not predictor.has_intercept or predictor.index[0] in self.raw:
            return np.zeros(len(predictor.names))
        shared = np.array([self.design.coefficients[k].regime == SHARED for k in predictor.index])
        centred = shared | ~shared[0]
        centred[0] = False
        return self.moments(predictor)[0] * centred

    @cached_property
    def _added(self) -> Array:
        added = np.zeros((len(self.design.coefficients),) * 2)
        for *_, predictor in self.design.predictors():
            if predictor.has_intercept:
                added[predictor.index[0], predictor.index] = self.shifts(predictor)
        return added

    @cached_property
    def _mixing(self) -> Array:
        """The new terms as combinations of the centred ones."""
        labels = self.design.coefficients
        mixing = np.eye(len(labels))
        for submodel, _, predictor in self.design.predictors() if self.orthogonal else ():
            first, index = (
                int(predictor.has_intercept),
                predictor.index[: predictor.matrix.shape[1]],
            )
            columns = predictor.matrix - first * self.moments(predictor)[0][: len(index)]
            gram = columns.T @ columns
            alike = all(
                other.matrix is predictor.matrix for other in self.design.submodels[submodel]
            )
            for k in range(first + 1, len(index)):
                may_use_shared = alike and labels[index[k]].regime == SHARED
                earlier = [
                    a for a in range(first, k)
                    if index[a] not in self.raw and (may_use_shared or labels[index[a]].regime != SHARED)
                ]  # fmt: skip
                mixing[index[earlier], index[k]] = -np.linalg.solve(
                    gram[np.ix_(earlier, earlier)], gram[earlier, k]
                )
        return mixing

    def columns(self, predictor: Predictor) -> Array:
        """Return the terms as the kernels see them, without eta."""
        index = predictor.index[: predictor.matrix.shape[1]]
        centred = predictor.matrix - self.shifts(predictor)[: len(index)]
        return centred @ self._mixing[np.ix_(index, index)] if self.orthogonal else centred

    @cached_property
    def to_centred(self) -> Array:
        """The matrix that takes reported coefficients to those of the centred terms."""
        identity = np.eye(len(self._added))
        # As a finite series, the inverse keeps exact zeros, and so the user's coefficients.
        step = power = identity - self._mixing
        inverse = identity + step
        while (power := power @ power).any():
            inverse = inverse + inverse @ power
        return inverse @ (identity + self._added)

    @cached_property
    def to_reported(self) -> Array:
        """Its inverse."""
        return (np.eye(len(self._added)) - self._added) @ self._mixing
