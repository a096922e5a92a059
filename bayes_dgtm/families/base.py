"""What a response distribution must state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from bayes_dgtm.families.links import CONVERSIONS, LINKS, Link
from bayes_dgtm.utils import Array


@dataclass(frozen=True)
class Support:
    """The values that a response can take.

    Parameters
    ----------
    description : str
        For error messages, such as ``"positive"``.
    lower : float
        The lower limit.
    open : bool
        Whether the limit itself is excluded.
    discrete : bool
        Whether only whole numbers occur.
    upper : float
        The upper limit, which is excluded.
    """

    description: str
    lower: float = -np.inf
    open: bool = False
    discrete: bool = False
    upper: float = np.inf

    def contains(self, y: Array) -> Array:
        """Return which values are possible."""
        inside = (y > self.lower if self.open else y >= self.lower) & (y < self.upper)
        return inside & (y == np.round(y)) if self.discrete else inside


REAL = Support("finite")
POSITIVE = Support("positive", 0.0, open=True)
NON_NEGATIVE = Support("zero or positive", 0.0)
UNIT_INTERVAL = Support("strictly between 0 and 1", 0.0, open=True, upper=1.0)
COUNTS = Support("a whole number, zero or more", 0.0, discrete=True)


class Submodel(NamedTuple):
    """A parameter of a family, which has a linear predictor of its own."""

    name: str
    #: The name of its coefficients in PyMC and ArviZ.
    variable: str
    #: From the predictor to the parameter; for the mean, the model's link does this.
    inverse: Callable[[Array], Array] = np.positive
    #: The parameter's own name if it is a shape, which by default is one value for all regimes.
    shape: str | None = None
    #: The centre and the scale of its intercept's default prior; searches start at the centre.
    #: The mean's and the dispersion's come from the data.
    prior: tuple[float, float] = (0.0, 3.0)


def bounded_exp(x: Array) -> Array:
    """Return an exponential that is positive and finite."""
    return np.exp(np.clip(x, -700, 700))


@dataclass(frozen=True)
class Family:
    """A response distribution with a location μ and a dispersion φ.

    Subclass it to add a family. The static methods work on single numbers and are
    compiled by numba. In them ``theta`` is μ on the scale of the default link, ``zeta`` is
    log φ, ``cached`` is the row's value of `precompute`, and ``size`` is its number of trials
    or else the family's `constant`.

    Attributes
    ----------
    name : str
    support : Support
    default_link : {"identity", "log", "logit"}
    has_dispersion : bool
    has_trials : bool
    has_information : bool
        False if `information` is only rough; standard errors then use the observed information.
    submodels : tuple of Submodel
        The mean and the dispersion. Each further one adds a last argument to the methods that
        take ``zeta`` or ``phi``, and a derivative to `score`.
    """

    name: ClassVar[str]
    support: ClassVar[Support] = REAL
    default_link: ClassVar[str] = "identity"
    has_dispersion: ClassVar[bool] = True
    has_trials: ClassVar[bool] = False
    has_information: ClassVar[bool] = True
    submodels: ClassVar[tuple[Submodel, ...]] = (
        Submodel("mean", "beta"),
        Submodel("dispersion", "gamma", bounded_exp),
    )

    @staticmethod
    def log_density(y: float, cached: float, size: float, theta: float, zeta: float) -> float:
        """Return the log density or log probability of y, with all constants."""
        raise NotImplementedError

    @staticmethod
    def score(y: float, cached: float, size: float, theta: float, zeta: float) -> tuple:
        """Return the derivatives of `log_density` by ``theta`` and by ``zeta``.

        The log density itself may follow them, which spares a call if it is costly.
        """
        raise NotImplementedError

    @staticmethod
    def information(size: float, theta: float, zeta: float) -> tuple:
        """Return the scores' variances, then any covariances, row by row below the diagonal.

        Those that do not involve the mean may be rough if the family has a `quadrature`.
        """
        raise NotImplementedError

    @staticmethod
    def log_tail(y: float, upper: bool, size: float, theta: float, zeta: float) -> float:
        """Return log P(Y > y) if ``upper``, else log P(Y ≤ y). Only censoring needs it."""
        raise NotImplementedError

    @staticmethod
    def tail_score(y: float, hazard: float, size: float, theta: float, zeta: float) -> tuple:
        """Return the first derivatives of a censored row's log probability; differences give the rest.

        ``hazard`` is the density at the recorded y over that probability, negated if the value
        is at most y.
        """
        raise NotImplementedError

    @staticmethod
    def draw(rng: np.random.Generator, size: Array, mu: Array, phi: Array) -> Array:
        """Draw y. It is also called by NumPy on whole arrays, so it must not branch."""
        raise NotImplementedError

    def cdf(self, y: Array, size: Array, mu: Array, phi: Array) -> Array:
        """Return P(Y ≤ y)."""
        raise NotImplementedError

    def moments(self, size: Array, mu: Array, phi: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of y."""
        raise NotImplementedError

    def quadrature(self, mu: Array, phi: Array, *others: Array) -> tuple[Array, Array] | None:
        """Return points y and their widths, a column for each row, to take expectations over."""
        return None

    def precompute(self, y: Array, size: Array) -> Array:
        """Return a function of the data alone that the density should not work out each time."""
        return np.zeros_like(y)

    def rough_location(self, y: Array, size: Array) -> Array:
        """Return the μ that each observation suggests, inside the range of the default link."""
        return y

    def exact_location(self, y: Array, size: Array) -> Array:
        """Return the μ under which each observation is most likely."""
        return y

    @property
    def constant(self) -> float:
        """A fixed parameter, which the static methods receive as ``size``."""
        return 1.0

    @property
    def base(self) -> "Family":
        """The family without any structural zeros."""
        return self

    def table(self) -> Array:
        """Return constants that the three compiled formulas receive as ``size``, if overridden."""
        return np.zeros(0)

    @property
    def links(self) -> dict[str, Link]:
        """The links that the family accepts, by name."""
        return {name: LINKS[name] for name in CONVERSIONS[self.default_link]}

    def __str__(self) -> str:
        return repr(self) if vars(self) else self.name
