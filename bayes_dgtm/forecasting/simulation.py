"""Simulation on a model's own rows, from given parameters, the prior or a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.compiled import simulate_paths
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.given import read_parameters
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_PATHS, check_size, noise, one_step, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.inference.model import Model, draw_prior
from bayes_dgtm.utils.arguments import Seed, generator, whole


def simulate_model(
    model: Model,
    parameters: Mapping[str, Any] | Parameters | None,
    paths: int,
    random_seed: Seed,
    scale: str,
) -> Forecast:
    """Simulate the rows used recursively, with the start, gaps and covariates as observed."""
    rng, paths = generator(random_seed), whole(paths, "paths", 1, MAX_PATHS)
    check_size(paths, len(model.time))
    if parameters is None:
        parameters = draw_prior(model, paths, rng)
    elif not isinstance(parameters, Parameters):
        parameters = read_parameters(Process.of(model), parameters, model.design.rule.span)
    elif parameters.coefficients.shape[1] != len(model.design.coefficients):
        raise ModelError("`parameters` belong to a model with other coefficients.")
    bounds = Bounds.of(model.design.family)
    return _on_own_rows(model, spread(parameters, paths), rng, bounds, scale).warn_of_failures()


def simulate_fit(fit: Estimate, paths: int, random_seed: Seed, scale: str, bound: bool) -> Forecast:
    """Simulate the rows used recursively, from random posterior draws or from the estimates."""
    model, rng, paths = fit.model, generator(random_seed), whole(paths, "paths", 1, MAX_PATHS)
    check_size(paths, len(model.time))
    parameters = bounded(fit, bound)[np.resize(rng.permutation(len(fit.parameters)), paths)]
    bounds = Bounds.of(model.design.family, model.design.y)
    return _on_own_rows(model, parameters, rng, bounds, scale).warn_of_failures()


def prior_predictive(model: Model, draws: int, random_seed: Seed) -> Forecast:
    """Draw every row used from the prior, one step ahead of the observed lags."""
    process, rng, rows = Process.of(model), generator(random_seed), model.sample.rows
    check_size(whole(draws, "draws", 1, MAX_PATHS), len(rows))
    parameters, source = draw_prior(model, draws, rng), Source.of(model.table)
    paths = one_step(process, parameters, source, rows, noise(rng))
    bounds = Bounds.of(process.family)
    return Forecast(process, paths, bounds, model.time, model.table)


def _on_own_rows(
    model: Model, parameters: Parameters, rng: np.random.Generator, bounds: Bounds, scale: str
) -> Forecast:
    process, table, with_column = Process.of(model), model.table, wants_column(scale)
    source, rows = Source.of(table), model.sample.rows
    if process.threshold is not None and not np.isin(parameters.delay, model.delays).all():
        raise ModelError(f"`delay` must be one of the model's delays, {list(model.delays)}.")
    paths = simulate_paths(process, parameters, source, rows, rng, with_column)
    return Forecast(process, paths, bounds, model.time, table, with_column)
