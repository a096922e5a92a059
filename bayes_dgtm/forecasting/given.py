"""Parameters that the user writes down, checked against a process."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_dgtm.design.layout import ETA, INTERCEPT
from bayes_dgtm.design.likelihood import Parameters
from bayes_dgtm.design.specification import MAX_DELAY, SUBMODELS
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import Terms, normalise
from bayes_dgtm.utils.arguments import choice, listed, number, whole

_KEYS = (*SUBMODELS, "delay", "thresholds", "dispersion_thresholds")
_FINITE = (-1e300, 1e300)


def read_parameters(process: Process, given: Any) -> Parameters:
    """Return a dict of parameters as a single draw; see `DGTM.simulate` for its form."""
    if not isinstance(given, Mapping):
        raise ModelError(f"`parameters` must be a dict with keys among {', '.join(_KEYS)}.")
    for key in given:
        choice(key, "A key of `parameters`", _KEYS)
    if "dispersion" in given and not process.dispersion:
        raise ModelError(f"The {process.family} family has no dispersion to give.")
    values: dict[int, float] = {}
    for submodel in SUBMODELS:
        equations = getattr(process, submodel)
        written = by_regime(given.get(submodel, {}), submodel, len(process.mean))
        for regime, ((terms, positions), own) in enumerate(
            zip(equations, written, strict=False), 1
        ):
            named = _coefficients(terms, own, f"the {submodel} in regime {regime}")
            for position, (name, value) in zip(positions.tolist(), named.items(), strict=True):
                if values.setdefault(position, value) != value:
                    raise ModelError(f"{name} is shared, so it needs one value for all regimes.")
    coefficients = np.array([[values[k] for k in range(len(values))]])
    thresholds = _thresholds(given.get("thresholds"), "thresholds", len(process.mean))
    own = given.get("dispersion_thresholds", given.get("thresholds"))
    dispersion = _thresholds(own, "dispersion_thresholds", len(process.mean))
    return Parameters(coefficients, np.array([_delay(process, given)]), thresholds, dispersion)


def by_regime(written: Any, submodel: str, regimes: int | None = None) -> list:
    """Return a submodel's coefficients regime by regime; a single set serves all."""
    if not isinstance(written, Mapping):
        written = listed(written, submodel)
    single = isinstance(written, Mapping) or all(np.isscalar(item) for item in written)
    sets = [written] * (regimes or 1) if single else written
    if regimes is not None and len(sets) != regimes:
        raise ModelError(f"`{submodel}` gives coefficients for {len(sets)} regimes, not {regimes}.")
    return sets


def _coefficients(terms: Terms, written: Any, where: str) -> dict[str, float]:
    names = terms.names + ((ETA,) if terms.has_eta else ())
    if isinstance(written, Mapping):
        pairs = [
            (k if k in (*names, INTERCEPT) else normalise(str(k)), v) for k, v in written.items()
        ]
        complete = sorted(name for name, _ in pairs) == sorted(names)
    else:
        values = listed(written, "coefficients")
        pairs, complete = list(zip(names, values, strict=False)), len(values) == len(names)
    if not complete:
        raise ModelError(
            f"`parameters` needs one coefficient of {where} for each of {', '.join(names)}; "
            f"got {written!r}."
        )
    return {name: number(dict(pairs)[name], name, *_FINITE) for name in names}


def _thresholds(written: Any, name: str, regimes: int) -> np.ndarray:
    values = [] if written is None else [number(x, name, *_FINITE) for x in listed(written, name)]
    if len(values) != regimes - 1 or values != sorted(values):
        raise ModelError(
            f"`parameters` needs {regimes - 1} increasing `{name}` for {regimes} regimes."
        )
    return np.array([values], float)


def _delay(process: Process, given: Mapping) -> int:
    if process.threshold is None:
        return 0
    least = int(0 in process.threshold.lags.get(process.column, ()))
    return whole(given.get("delay"), "delay", least, MAX_DELAY)
