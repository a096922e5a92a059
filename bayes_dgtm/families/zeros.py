"""Structural zeros around another family: a hurdle if it is positive, inflation if it counts."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
from scipy import special

from bayes_dgtm.families.base import Family, Submodel, Support
from bayes_dgtm.families.compiled import BLOCK, INFORMATION, SCORES, SIGNATURE
from bayes_dgtm.families.special import exp, log1p
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import CACHE, OPTIONS, inlined, on_stack, stamped

ZEROS = Submodel("zeros", "alpha", special.expit, prior=(0.0, 2.0))


@dataclass(frozen=True)
class WithZeros(Family):
    """Zero with the probability that the last submodel gives, and otherwise as ``inner``.

    It has no compiled formulas of its own: `zeros_function` amends the results of the inner ones.
    """

    inner: Family

    def __post_init__(self) -> None:
        inner, own = self.inner, self.inner.support
        taken = ("name", "default_link", "has_dispersion", "has_trials")
        vars(self).update(
            {name: getattr(inner, name) for name in taken},
            submodels=(*inner.submodels, ZEROS),
            has_information=inner.has_information and own.open,
            support=Support(f"zero or {own.description}", 0.0, False, own.discrete, own.upper)
            if own.open
            else own,
        )

    @property
    def base(self) -> Family:
        return self.inner

    def draw(self, rng: np.random.Generator, *parameters: Array) -> Array:  # type: ignore[override]
        *own, zero = parameters
        values = self.inner.draw(rng, *own)
        values = np.maximum(values, np.finfo(float).tiny) if self.inner.support.open else values
        return np.where(rng.uniform(0.0 * zero, 1.0) < zero, 0.0, values)

    def cdf(self, y: Array, *parameters: Array) -> Array:
        *own, zero = parameters
        with np.errstate(all="ignore"):
            rest = self.inner.cdf(y, *own)
        return zero + (1 - zero) * np.where(self.inner.support.open & (y == 0), 0.0, rest)

    def moments(self, *parameters: Array) -> tuple[Array, Array]:
        *own, zero = parameters
        mean, variance = self.inner.moments(*own)
        return (1 - zero) * mean, (1 - zero) * (variance + zero * mean**2)

    def quadrature(self, mu: Array, phi: Array, *others: Array) -> tuple[Array, Array] | None:
        if (rule := self.inner.quadrature(mu, phi, *others[:-1])) is None:
            return None
        return np.vstack([0 * mu, rule[0]]), np.vstack([np.ones_like(mu), rule[1]])

    def precompute(self, y: Array, size: Array) -> Array:
        return self.inner.precompute(self._possible(y), size)

    def rough_location(self, y: Array, size: Array) -> Array:
        return self.inner.rough_location(self._possible(y), size)

    def exact_location(self, y: Array, size: Array) -> Array:
        return self.inner.exact_location(self._possible(y), size)

    def _possible(self, y: Array) -> Array:
        """Replace a hurdle's zeros, which say nothing of μ, by the positive values in turn."""
        if not self.inner.support.open:
            return y
        return np.where(y == 0, np.resize(y[y > 0] if (y > 0).any() else 0.5, y.shape), y)

    @property
    def constant(self) -> float:
        return self.inner.constant

    def __str__(self) -> str:
        return f"{'hurdle' if self.inner.support.open else 'zero-inflated'} {self.inner}"


@inlined
def _logistic(x: float) -> tuple[float, float]:
    """Return expit(x) and softplus(x)."""
    odds = exp(-abs(x))
    return (1.0 if x > 0.0 else odds) / (1.0 + odds), (x if x > 0.0 else 0.0) + log1p(odds)


@cache
def zeros_function(inner: int, hurdle: bool, censored: bool) -> Any:
    """Return the function that amends a block's results, for a family of ``inner`` submodels.

    The information is that of data in which the structural zeros are marked, as a hurdle's are.
    """
    covariances = inner * (inner - 1) // 2

    def amend(
        task: int, constant: int, rows: int, y: Any, cached: Any, sizes: Any, sides: Any,
        table: Any, theta: Any, rest: Any, out: Any,
    ) -> None:  # fmt: skip
        first, zero, kept = (inner - 1) * BLOCK, on_stack(BLOCK), on_stack(BLOCK)
        if task == INFORMATION:
            for i in range(rows):
                zero[i] = _logistic(rest[first + i])[0]
            for field in range(inner + covariances - 1, -1, -1):
                target = field + (field >= inner)
                for i in range(rows):
                    out[target * BLOCK + i] = (1.0 - zero[i]) * out[field * BLOCK + i]
            for i in range(rows):
                out[inner * BLOCK + i] = zero[i] * (1.0 - zero[i])
            for i in range(
                (inner + covariances + 1) * BLOCK, (2 * inner + covariances + 1) * BLOCK
            ):
                out[i] = 0.0
            return
        for i in range(rows):
            logit, below = rest[first + i], censored and sides[i] < 0.0
            zero[i], normaliser = _logistic(logit)
            if hurdle and not censored:
                kept[i], mixed = 0.0, logit
            else:
                absent = hurdle and y[i] == 0.0 and not (censored and sides[i] > 0.0)
                kept[i], gain = _logistic(-np.inf if absent else out[i] - logit)
                mixed = logit + gain
            may_be_zero = (y[i] == 0.0) | below
            kept[i] = kept[i] if may_be_zero else 1.0
            out[i] = (mixed if may_be_zero else out[i]) - normaliser
        if task == SCORES:
            for field in range(1, inner + 1):
                for i in range(rows):
                    score = kept[i] * out[field * BLOCK + i]
                    out[field * BLOCK + i] = score if kept[i] else 0.0
            for i in range(rows):
                out[(inner + 1) * BLOCK + i] = 1.0 - kept[i] - zero[i]

    tag = f"{inner}{hurdle:d}{censored:d}_"
    return numba.cfunc(SIGNATURE, cache=CACHE, **OPTIONS)(stamped(amend, tag))
