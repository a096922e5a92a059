"""Checks on single arguments, each with a message that names the argument."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayes_dgtm.errors import ModelError

type Seed = int | np.random.Generator | np.random.SeedSequence | None


def whole(
    value: Any, name: str, least: int, most: float = math.inf, error: type = ModelError
) -> int:
    """Return a whole number within limits."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        limits = f"from {least} to {most:,}" if most < math.inf else f"of {least} or more"
        raise error(f"`{name}` must be a whole number {limits}, not {value!r}.")
    return int(value)


def number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a number within closed limits."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        limits = f" from {low:g} to {high:g}" if high < math.inf else ""
        limits = f" of {low:g} or more" if low > -math.inf and not limits else limits
        raise ModelError(f"`{name}` must be a number{limits}, not {value!r}.")
    return float(value)


def positive(value: Any, name: str, most: float = math.inf, error: type = ModelError) -> float:
    """Return a finite number above 0."""
    if not (isinstance(value, Real) and 0 < float(value) <= most and math.isfinite(value)):
        limit = f" and at most {most:g}" if most < math.inf else ""
        raise error(f"`{name}` must be a number above 0{limit}, not {value!r}.")
    return float(value)


def probability(value: Any, name: str) -> float:
    """Return a number strictly between 0 and 1."""
    if not 0 < number(value, name) < 1:
        raise ModelError(f"`{name}` must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def listed(value: Any, name: str, most: int = 1_000_000) -> list:
    """Return a single value or a sequence as a list that is not empty."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return [value]
    items = [item for item, _ in zip(value, range(most + 1), strict=False)]
    if not 0 < len(items) <= most:
        raise ModelError(f"`{name}` must hold from 1 to {most:,} values.")
    return items


def choice[T](value: T, name: str, options: Iterable) -> T:
    """Return a value that is one of the options."""
    options = list(options)
    if not isinstance(value, str | Integral | tuple) or value not in options:
        near = get_close_matches(str(value), map(str, options), 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ModelError(
            f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.{hint}"
        )
    return value


def generator(random_seed: Seed) -> np.random.Generator:
    """Return the random generator that a seed stands for."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError):
        raise ModelError(
            f"`random_seed` must be a whole number of 0 or more, or a Generator, not {random_seed!r}."
        ) from None
