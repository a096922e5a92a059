"""Parameters that the user writes down, checked against a process."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_dgtm.design.predictors import INTERCEPT
from bayes_dgtm.design.rule import Ordering, Parameters, Rule
from bayes_dgtm.design.specification import MAX_DELAY
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.formulas import normalise
from bayes_dgtm.utils.arguments import choice, listed, number, whole

_FINITE = (-1e300, 1e300)


def read_parameters(process: Process, given: Any, span: float = math.inf) -> Parameters:
    """Return a dict of parameters as a single draw; see `DGTM.simulate` for its form."""
    keys = (*process.submodels, "delay", "thresholds", "dispersion_thresholds")
    if not isinstance(given, Mapping):
        raise ModelError(f"`parameters` must be a dict with keys among {', '.join(keys)}.")
    for key in given:
        choice(key, "A key of `parameters`", keys)
    if "dispersion" in given and not process.family.has_dispersion:
        raise ModelError(f"The {process.family} family has no dispersion to give.")
    values, regimes = dict[int, float](), len(process.submodels["mean"])
    for submodel, predictors in process.submodels.items():
        written = by_regime(given.get(submodel, {}), submodel, regimes)
        for regime, (predictor, own) in enumerate(zip(predictors, written, strict=True), 1):
            named = _coefficients(predictor.names, own, f"the {submodel} in regime {regime}")
            for position, (name, value) in zip(
                predictor.index.tolist(), named.items(), strict=True
            ):
                if values.setdefault(position, value) != value:
                    raise ModelError(f"{name} is shared, so it needs one value for all regimes.")
    coefficients = np.array([[values[k] for k in range(len(values))]])
    listing = keys[-2:] if keys[-1] in given else ["thresholds"]
    thresholds = np.hstack([_thresholds(given.get(key), key, regimes) for key in listing])
    apart = "dispersion" if len(listing) > 1 else None
    rule = Rule((Ordering(_delay(process, given)),), regimes, apart, span)
    return Parameters(rule, coefficients, np.zeros(1, int), thresholds)


def by_regime(written: Any, submodel: str, regimes: int | None = None) -> list:
    """Return a submodel's coefficients regime by regime; a single set serves all."""
    if not isinstance(written, Mapping):
        written = listed(written, submodel)
    single = isinstance(written, Mapping) or all(np.isscalar(item) for item in written)
    sets = [written] * (regimes or 1) if single else written
    if regimes is not None and len(sets) != regimes:
        raise ModelError(f"`{submodel}` gives coefficients for {len(sets)} regimes, not {regimes}.")
    return sets


def _coefficients(names: tuple[str, ...], written: Any, where: str) -> dict[str, float]:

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
