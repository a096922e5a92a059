"""The recursion in compiled code, for long series whose only feedback is plain lags."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numba
import numpy as np
import pandas as pd

from bayes_dgtm.design.rule import Ordering, Parameters
from bayes_dgtm.families import Family
from bayes_dgtm.families.compiled import compilable
from bayes_dgtm.families.links import CONVERSIONS, to_default_scale
from bayes_dgtm.forecasting.extrapolation import BoundedParameters
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import Paths, allocate, noise, recurse
from bayes_dgtm.forecasting.runaway import HUGE, TINY
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.jit import CACHE, OPTIONS, inlined, stamped

#: Shorter series do not repay the seconds that compiling a family takes.
COMPILED_FROM = 2000
_TRANSFORMS = ("{}", "log({})", "log1p({})", "sqrt({})")
_OUTSIDE = -1


def simulate_paths(
    process: Process,
    parameters: Parameters,
    source: Source,
    rows: Array,
    rng: np.random.Generator,
    with_column: bool = False,
) -> Paths:
    """Run `recurse` with the family's noise, in compiled code where that is possible and pays."""
    paths = None
    if len(rows) >= COMPILED_FROM and process.feeds_back(parameters.orderings, rows):
        paths = recurse_plain(process, parameters, source, rows, rng)
    return paths or recurse(process, parameters, source, rows, noise(rng), with_column)


@np.errstate(all="ignore")
def recurse_plain(
    process: Process, parameters: Parameters, source: Source, rows: Array, rng: np.random.Generator
) -> Paths | None:
    """Do what `recurse` does, or return None if the feedback is more than plain lags.

    A plain lag is one of the response, or of its log, log1p or square root.
    """
    response, threshold, own = process.response, process.threshold, process.column
    if response.lags != {own: (0,)} or not response.invertible or len(process.submodels) > 2:
        return None
    spellings = _spellings(response.name, process.lags([Ordering(0)])[own])
    outside = threshold is None or own not in threshold.lags
    switch = (_OUTSIDE, 0) if threshold is None or outside else spellings.get(threshold.name)
    # With the response hidden, whatever reads it is NaN.
    hidden = source.with_column(own, np.zeros(0))
    sizes, evaluated = process.sizes(hidden, rows), {t: t.at(hidden, rows) for t in process.terms}
    features = list(
        dict.fromkeys(spellings[n] for t in evaluated for n in t.names if n in spellings)
    )
    for terms, (matrix, offset) in evaluated.items():
        matrix[:, [name in spellings for name in terms.names]] = 0.0
        if np.isnan(matrix).any() or (offset is not None and np.isnan(offset).any()):
            return None
    if switch is None or np.isnan(sizes).any():
        return None

    family, paths = process.family, allocate(process, len(parameters), len(rows))
    start = rows[0] - process.lags(parameters.orderings)[own].max()
    observed = response.at(source, np.arange(start, rows[-1] + 1))
    observed = np.broadcast_to(observed, (len(parameters), observed.shape[-1]))
    link = CONVERSIONS[family.default_link][process.link.name], process.link.power
    lagged, limits, kind = np.array(features, int).reshape(-1, 2), _range(process), type(family)
    run = _compiled(kind)  # type: ignore[arg-type]
    pairs = np.stack([parameters.thresholds, parameters.dispersion_thresholds], axis=1)
    offsets = np.zeros((len(process.submodels["dispersion"]), len(rows)))
    for regime, predictor in enumerate(process.submodels["dispersion"]):
        if predictor.terms and (offset := evaluated[predictor.terms][1]) is not None:
            offsets[regime] = offset
    bounds = np.tile([-np.inf, np.inf], (len(parameters), len(offsets), 1))
    bounds = parameters.limits if isinstance(parameters, BoundedParameters) else bounds
    for path, (coefficients, delay) in enumerate(
        zip(parameters.coefficients, parameters.delay, strict=True)
    ):
        tau = threshold.at(source, rows - delay) if threshold and outside else np.zeros(len(rows))

        weights = _weights(process, coefficients, evaluated, spellings, features)
        rule = (
            switch[0],
            switch[1] + int(delay),
            np.array(tau),
            parameters.rule.with_ties(pairs[path]),
        )
        drawn = run(
            rng, observed[path].copy(), rows - start, sizes, link, limits, lagged, weights, rule,
            (bounds[path], offsets),
        )  # fmt: skip
        for stored, part in zip((paths.values, *paths.conditional.arrays), drawn, strict=True):
            stored[path] = part
    return replace(paths, column=response.invert(paths.values, source, rows))


def _spellings(response: str, lags: Array) -> dict[str, tuple[int, int]]:
    """Return the transform and the lag of every name that a plain lag can have."""
    found = {}
    for transform, pattern in enumerate(_TRANSFORMS):
        found[pattern.format(response)] = transform, 0
        for lag in lags.tolist():
            found[f"lag({pattern.format(response)}, {lag})"] = transform, lag
            found[pattern.format(f"lag({response}, {lag})")] = transform, lag
    return found


def _range(process: Process) -> tuple[float, float]:
    """Return the ends of the response's range, to which a negative square root is moved."""
    source, rows = Source(pd.RangeIndex(2), {}), np.arange(2)
    column = process.response.invert([-math.inf, math.inf], source, rows)
    lowest, highest = process.response.at(source.with_column(process.column, column), rows)
    return float(np.fmax(lowest, -math.inf)), float(np.fmin(highest, math.inf))


def _weights(
    process: Process, coefficients: Array, evaluated: dict, spellings: dict, features: list
) -> tuple[Array, Array]:
    """Return, by (submodel, regime), the predictor without feedback and the slopes of the rest.

    The last slope is that of eta.
    """
    shape, rows = (2, len(process.submodels["mean"])), len(next(iter(evaluated.values()))[0])
    fixed, slopes = np.zeros((*shape, rows)), np.zeros((*shape, len(features) + 1))
    for submodel, predictors in enumerate(process.submodels.values()):
        for regime, predictor in enumerate(predictors):
            if (terms := predictor.terms) is None:
                continue
            own = coefficients[predictor.index]
            fixed[submodel, regime] = predictor.combine(coefficients, 0.0, *evaluated[terms])
            slopes[submodel, regime, -1] = own[-1] if terms.has_eta else 0.0
            for name, value in zip(terms.names, own, strict=False):
                if name in spellings:
                    slopes[submodel, regime, features.index(spellings[name])] += value
    return fixed, slopes


@inlined
def _transformed(transform: int, value: float) -> float:
    if transform == 0:
        return value
    if transform == 1:
        return np.log(value)
    return np.log1p(value) if transform == 2 else np.sqrt(value)


@cache
def _compiled(family: type[Family]) -> Callable[..., Array]:
    """Return the loop over one path. It gives the values, then the fields of `Conditional`."""
    draw = compilable(family.draw)
    logged, logit = family.default_link == "log", family.default_link == "logit"
    lowest = TINY if family.support.open else -HUGE

    def run(
        rng: Any, past: Array, rows: Array, sizes: Array, link: tuple, limits: tuple,
        lagged: Array, weights: tuple, rule: tuple, bounds: tuple,
    ) -> Array:  # fmt: skip
        (fixed, slopes), (transform, delay, outside, cuts) = weights, rule
        out = np.zeros((7, len(rows)))
        for i in range(len(rows)):
            row = rows[i]
            tau = (
                outside[i] if transform == _OUTSIDE else _transformed(transform, past[row - delay])
            )
            eta = value = 0.0
            for submodel in range(2):
                regime = 0
                for k in range(cuts.shape[1]):
                    regime += tau > cuts[submodel, k]
                value = fixed[submodel, regime, i] + slopes[submodel, regime, -1] * eta
                for k in range(len(lagged)):
                    if slopes[submodel, regime, k] != 0.0:
                        term = _transformed(lagged[k, 0], past[row - lagged[k, 1]])
                        value += slopes[submodel, regime, k] * term
                if submodel == 0:
                    eta = value if tau == tau else math.nan
                else:
                    low, high = bounds[0][regime, 0], bounds[0][regime, 1]
                    own = value - bounds[1][regime, i]
                    if own < low or own > high:
                        value, out[6, i] = min(max(own, low), high) + bounds[1][regime, i], 1.0
                out[2 + submodel, i], out[4 + submodel, i] = value, regime
            out[2, i], mu = eta, to_default_scale(link[0], link[1], eta)[0]
            if logged:
                mu = np.maximum(np.exp(mu), TINY)
            elif logit:
                mu = 1.0 / (1.0 + np.exp(-mu))
            y = math.nan
            if math.isfinite(mu) and value == value:
                y = draw(rng, sizes[i], mu, math.exp(min(max(value, -700.0), 700.0)))
            out[0, i], out[1, i] = np.minimum(np.maximum(y, lowest), HUGE), sizes[i]
            past[row] = np.minimum(np.maximum(out[0, i], limits[0]), limits[1])
        return out

    # A user's family can change without our sources changing, so it is not cached on disk.
    on_disk = family.__module__.startswith("bayes_dgtm.")
    return numba.njit(cache=on_disk and CACHE, nogil=True, **OPTIONS)(stamped(run, family.__name__))
