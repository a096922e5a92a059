"""The response's distribution, row by row, for given linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_dgtm.design.recording import Recording
from bayes_dgtm.families import Family
from bayes_dgtm.families.censoring import tail_function
from bayes_dgtm.families.compiled import block_function
from bayes_dgtm.families.links import CONVERSIONS, Link
from bayes_dgtm.families.zeros import zeros_function
from bayes_dgtm.kernels.rows import EXPECTED, GRADIENT, OBSERVED, VALUE, evaluate_rows, pair
from bayes_dgtm.kernels.structures import Law
from bayes_dgtm.utils import Array

_ROWS_AT_ONCE = 2000  # of a quadrature
_SIMULATED = 200  # responses of each row, for an expected information without a formula


def law_of(family: Family, link: Link, censored: bool = False) -> Law:
    """Return how the kernels call a family with a link, compiling the family if need be."""
    base, conversion = family.base, CONVERSIONS[family.default_link][link.name]
    kind: Any = type(base)
    count = len(base.submodels)
    return Law(
        block_function(kind, count).address,
        len(family.submodels),
        conversion,
        link.power,
        base.table(),
        tail_function(kind, count).address if censored else 0,
        0 if base is family else zeros_function(count, base.support.open, censored).address,
    )


def first_channels(family: Family, y: Array, size: Array, recording: Recording) -> list[Array]:
    """Return the data that the kernels hand to the family."""
    y = recording.recorded(y)
    return [y, family.precompute(y, size), size] + [recording.sides(y)] * recording.censored


@dataclass(frozen=True, eq=False)
class Distribution:
    """A family at some rows. All arrays are by (..., row).

    Attributes
    ----------
    family : Family
    link : Link
    size : numpy.ndarray
        The trials, or else the family's constant.
    predictors : sequence of numpy.ndarray
        One for each of the family's submodels: η, log φ and any others.
    recording : Recording
        Densities and draws are of the recorded value; `cdf` and `moments` of the uncensored one.
    """

    family: Family
    link: Link
    size: Array
    predictors: Sequence[Array] | Array
    recording: Recording = Recording()  # noqa: RUF009 (it is immutable)

    @property
    def eta(self) -> Array:
        """The mean's linear predictor."""
        return self.predictors[0]

    @property
    def zeta(self) -> Array:
        """The dispersion's, log φ."""
        return self.predictors[1]

    def __getitem__(self, cells: Any) -> "Distribution":
        whole = np.broadcast_arrays(self.size, *self.predictors)
        size, *predictors = (x[cells] for x in whole)
        recording = Recording(
            *(x if x is None else np.broadcast_to(x, whole[0].shape) for x in self.recording)
        )
        return Distribution(self.family, self.link, size, predictors, recording.at(cells))

    @cached_property
    @np.errstate(all="ignore")
    def parameters(self) -> tuple[Array, ...]:
        """What the family's methods take: the size, μ, φ and any others."""
        _, *others = zip(self.family.submodels, self.predictors, strict=True)
        return self.size, self.link.inverse(self.eta), *(own.inverse(x) for own, x in others)

    def terms(self, y: Array, level: int) -> Array:
        """Return the log density and, by level, its derivatives, laid out as by `evaluate_rows`."""
        data = np.array(first_channels(self.family, y, self.size, self.recording), float)
        predictors = np.array(np.broadcast_arrays(y, *self.predictors)[1:], float, order="C")
        flat = predictors.reshape(len(predictors), -1, len(y))
        law = law_of(self.family, self.link, self.recording.censored)
        found = evaluate_rows(law, data, flat, level)
        if self.recording.weights is not None:
            found *= self.recording.weights
        return found.reshape(-1, *predictors.shape[1:])

    def log_density(self, y: Array) -> Array:
        """Return the log density, or log probability, of one value for each row."""
        return self.terms(y, VALUE)[0]

    def cdf(self, y: Array) -> Array:
        """Return P(Y ≤ y)."""
        return self.family.cdf(y, *self.parameters)

    @np.errstate(all="ignore")
    def moments(self) -> tuple[Array, Array]:
        """Return the mean and the variance."""
        return self.family.moments(*self.parameters)

    @np.errstate(all="ignore")
    def level(self) -> Array:
        """Return the response without noise."""
        size, mu, _, *others = self.parameters
        return self.family.moments(size, mu, np.zeros(1), *others)[0]

    @np.errstate(all="ignore")
    def draw(self, rng: Any) -> Array:
        """Draw responses that floats can hold; NaN where a predictor is outside its range."""
        tiny, huge, family = np.finfo(float).tiny, np.finfo(float).max, self.family
        size, mu, *others = np.broadcast_arrays(*self.parameters)
        valid = np.isfinite(sum(others, mu)) & ((mu >= 0) | (family.default_link == "identity"))
        mu = np.maximum(mu, tiny) if family.default_link == "log" else mu
        raw = family.draw(
            rng, np.nan_to_num(size), *(np.where(valid, x, 0.5) for x in (mu, *others))
        )
        held = np.clip(raw, tiny if family.support.open else -huge, huge)
        return self.recording.recorded(np.where(valid, held, np.nan))

    def expected_information(self, y: Array) -> Array:
        """Return `information`, but always the expected one, which score tests need.

        Where it has no formula it is simulated, and is the same at every call.
        """
        if self.family.has_information and not self.recording.censored:
            return self.information(y)
        rng, weights = np.random.default_rng(0), self.recording.weights
        scores = (self.terms(self.draw(rng), GRADIENT)[1:] for _ in range(_SIMULATED))
        total = sum((own[:, None] * own for own in scores), np.zeros(len(y)))
        return total / (_SIMULATED * (1.0 if weights is None else weights))

    def information(self, y: Array) -> Array:
        """Return the information by (submodel, submodel, row), for predictors by row.

        It is the expected one, unless the family lacks that or there are censored rows.
        """
        count, family, link = len(self.predictors), self.family, self.link
        places = [[pair(a, b, count) for b in range(count)] for a in range(count)]
        if self.recording.censored or not family.has_information:
            return self.terms(y, OBSERVED)[1 + count :][places]
        if self.recording.weights is not None:
            return replace(self, recording=Recording()).information(y) * self.recording.weights
        information = self.terms(y, EXPECTED)[1 + count :][places]
        with np.errstate(all="ignore"):  # an estimate on a boundary can be beyond any real value
            most_mu, most_zeta = (1e12, 12) if family.support.discrete else (1e100, 200)
            eta = link.forward(np.clip(link.inverse(self.eta), 1e-100, most_mu))
        tame = replace(
            self, predictors=[eta, self.zeta.clip(-200, most_zeta), *self.predictors[2:]]
        )
        for start in range(0, len(y), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(y)))
            if (rule := family.quadrature(*tame[rows].parameters[1:])) is None:
                break
            points, widths = rule
            terms = tame[np.tile(rows, len(points))].terms(points.ravel(), GRADIENT)
            density, _, *scores = terms.reshape(-1, *points.shape)
            weights = widths * np.exp(density)
            information[1:, 1:, rows] = np.einsum("pr,apr,bpr->abr", weights, scores, scores)
        return information
