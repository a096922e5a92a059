"""A mixture fitted to the modes of any smooth density, and moves between those modes."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy import optimize

from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.proposal import defended
from bayes_dgtm.utils import Array

#: Returns the log density and its gradient.
type LogDensity = Callable[[Array], tuple[float, Array]]

_DF = 12  # tails heavier than the normal's let a chain leave a start far from every mode
_MOVES = 4
_NUDGE = 1e-3  # standard deviations


class Mixture:
    """Student's t densities at the modes reached from starts, each a point with a rough root."""

    def __init__(self, density: LogDensity, starts: Iterable[tuple[Array, Array]]) -> None:
        found: list[tuple[float, Array, Array]] = []
        for start in starts:
            if np.isfinite(density(start[0])[0]):
                value, mode, root = _climb(density, *start)
                if all(np.linalg.norm(np.linalg.solve(r, mode - m)) > 1 for _, m, r in found):
                    found.append((value, mode, root))
        if not found:
            raise ModelError("The model's density is zero at its initial point and at every mode.")
        values, self.modes, self.roots = map(np.array, zip(*found, strict=True))
        self.inverses, volumes = np.linalg.inv(self.roots), np.linalg.slogdet(self.roots)[1]
        self.weights = defended(values + volumes, np.ones(len(found)))
        self.log_heights = np.log(self.weights) - volumes

    def move(self, density: LogDensity, x: Array, rng: np.random.Generator) -> tuple[Array, float]:
        """Return a point after some moves, and their mean probability of acceptance.

        Independence proposals take turns with Warp-U moves (Wang, Jones and Meng, 2022), which
        keep z and change the component. Both are reversible with respect to the mixture.
        """
        value, total = density(x)[0], 0.0
        if not np.isfinite(value):  # an edit can rule out the model's initial point
            return self.modes[self.weights.argmax()].copy(), total
        z, terms = self._place(x)
        for move in range(_MOVES):
            log_q = np.logaddexp.reduce(terms)
            if move % 2:
                kept = z[rng.choice(len(z), p=np.exp(terms - log_q))]
            else:
                kept = rng.standard_normal(len(x)) * math.sqrt(_DF / rng.chisquare(_DF))
            component = rng.choice(len(z), p=self.weights)
            trial = self.modes[component] + self.roots[component] @ kept
            (new_z, new_terms), reached = self._place(trial), density(trial)[0]
            log_ratio = (reached - np.logaddexp.reduce(new_terms)) - (value - log_q)
            chance = 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))
            total += chance
            if rng.random() < chance:
                x, z, terms, value = trial, new_z, new_terms, reached
        return x, total / _MOVES

    def _place(self, x: Array) -> tuple[Array, Array]:
        """Return z and the weighted log density, less a constant, for each component."""
        z = np.einsum("kab,kb->ka", self.inverses, x - self.modes)
        return z, self.log_heights - (_DF + len(x)) / 2 * np.log1p((z * z).sum(axis=1) / _DF)


def _climb(density: LogDensity, start: Array, root: Array) -> tuple[float, Array, Array]:
    """Return the nearest maximum, its place, and a root of the covariance there."""
    # In these units the first step is Newton's, which stays with this mode where an edit moves it.
    root = _whitened(density, start, root)

    def loss(z: Array) -> tuple[float, Array]:
        value, gradient = density(start + root @ z)
        return (-value, -gradient @ root) if np.isfinite(value) else (math.inf, 0 * z)

    with np.errstate(all="ignore"):
        best = optimize.minimize(loss, 0 * start, jac=True, tol=0.01, options={"maxiter": 200})
    mode = start + root @ best.x
    return -best.fun, mode, _whitened(density, mode, root)


def _whitened(density: LogDensity, x: Array, root: Array) -> Array:
    """Correct a root by the curvature at a point, from differences of the gradient."""
    moved = np.array([density(x + _NUDGE * column)[1] for column in root.T])
    curvature = (density(x)[1] - moved) @ root / _NUDGE
    if not np.isfinite(curvature).all():
        return root
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return root @ vectors / np.sqrt(np.maximum(np.abs(values), _NUDGE**2))
