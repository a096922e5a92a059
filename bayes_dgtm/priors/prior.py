"""A prior as plain data."""

import math
from dataclasses import dataclass
from typing import Any

from bayes_dgtm.errors import ModelError
from bayes_dgtm.utils.arguments import number


@dataclass(frozen=True, init=False)
class Prior:
    """A continuous PyMC distribution, by name, with numbers for its parameters.

    Parameters
    ----------
    distribution : str
        Such as ``"Normal"``, ``"Laplace"``, ``"HalfNormal"`` or ``"Uniform"``.
    **parameters : float
        As PyMC spells them.

    Examples
    --------
    >>> Prior("Laplace", mu=0, b=0.5)
    Laplace(b=0.5, mu=0)
    """

    distribution: str
    parameters: tuple[tuple[str, float], ...]

    def __init__(self, distribution: str, **parameters: float) -> None:
        if not isinstance(distribution, str):
            raise ModelError(
                f"Name a prior's distribution as text, such as 'Normal', not {distribution!r}."
            )
        values = tuple((key, number(value, key)) for key, value in sorted(parameters.items()))
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "parameters", values)

    @property
    def student(self) -> tuple[float, float, float] | None:
        """The location, scale and degrees of freedom of a normal or a t that is stated by them."""
        given = {"mu": 0.0, "sigma": 1.0} | dict(self.parameters)
        df = given.pop("nu", 0.0) if self.distribution == "StudentT" else math.inf
        valid = len(given) == 2 and math.isfinite(given["mu"]) and 0 < given["sigma"] < math.inf
        known = self.distribution == "Normal" or 0 < df < 1e6
        return (given["mu"], given["sigma"], df) if known and valid else None

    def to_dict(self) -> dict[str, Any]:
        """Return the form that a model file uses."""
        return {"distribution": self.distribution, **dict(self.parameters)}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value:.4g}" for key, value in self.parameters)
        return f"{self.distribution}({arguments})"
