"""Link functions, and the map from any link's scale to a family's default one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import inlined


@dataclass(frozen=True)
class Link:
    """A link g with its inverse; ``power`` is p where g(μ) = μ^p."""

    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    power: float = math.nan

    def __reduce__(self) -> tuple:
        return _by_name, (self.name,)


def _by_name(name: str) -> Link:
    return LINKS[name]


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mu: mu, lambda eta: eta, 1.0),
        Link("log", np.log, np.exp),
        Link("inverse", lambda mu: 1 / mu, lambda eta: 1 / eta, -1.0),
        Link("sqrt", np.sqrt, lambda eta: np.sqrt(eta) ** 4, 0.5),  # NaN below zero
        Link("inverse_squared", lambda mu: mu**-2.0, lambda eta: eta**-0.5, -2.0),
        Link("logit", special.logit, special.expit),
        Link("probit", special.ndtri, special.ndtr),
        Link("cloglog", lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta))),
    )
}

SAME, EXPONENTIAL, RECIPROCAL, LOG_OF_POWER, PROBIT, CLOGLOG = range(6)

#: For each default link, the links that can stand in for it and how their scale is converted.
CONVERSIONS = {
    "identity": {"identity": SAME, "log": EXPONENTIAL, "inverse": RECIPROCAL},
    "log": {"log": SAME}
    | dict.fromkeys(("identity", "inverse", "sqrt", "inverse_squared"), LOG_OF_POWER),
    "logit": {"logit": SAME, "probit": PROBIT, "cloglog": CLOGLOG},
}


@inlined
def to_default_scale(conversion: int, power: float, eta: float) -> tuple[float, float]:
    """Return θ, the predictor on the default link's scale, and dθ/dη."""
    if conversion == EXPONENTIAL:
        return math.exp(eta), math.exp(eta)
    if conversion == RECIPROCAL:
        return 1.0 / eta, -1.0 / (eta * eta)
    if conversion == LOG_OF_POWER:
        return (math.log(eta) / power if eta > 0.0 else math.nan), 1.0 / (power * eta)
    if conversion == PROBIT:
        size = min(abs(eta), 37.0)  # the tail probability underflows beyond
        tail = 0.5 * math.erfc(size / math.sqrt(2.0))
        slope = math.exp(-0.5 * size * size) / (math.sqrt(2.0 * math.pi) * tail * (1.0 - tail))
        theta = math.log1p(-tail) - math.log(tail) + 0.5 * (eta * eta - size * size)
        return math.copysign(theta, eta), max(slope, abs(eta))
    if conversion == CLOGLOG:
        rate = math.exp(min(max(eta, -700.0), 700.0))
        probability = -math.expm1(-rate)
        return math.log(probability) + rate, rate / probability
    return eta, 1.0
