"""Simulation on a model's own rows, from given parameters, the prior or a fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.design.likelihood import Parameters
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.compiled import simulate_paths
from bayes_dgtm.forecasting.given import read_parameters
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_PATHS, check_size, noise, one_step, spread
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds
from bayes_dgtm.formulas import Source
from bayes_dgtm.utils.arguments import Seed, generator, whole

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM
    from bayes_dgtm.results.fit import Fit


def simulate_model(
    model: "DGTM",
    parameters: Mapping[str, Any] | Parameters | None = None,
    paths: int = 1,
    random_seed: Seed = None,
    *,
    scale: str = "response",
) -> Forecast:
    """Simulate the rows used recursively, with the start, gaps and covariates as observed.

    Parameters
    ----------
    parameters : dict or Parameters, optional
        By default each path has its own draw from the prior. A dict holds ``"mean"`` and
        ``"dispersion"``, each with a list of coefficients or a dict by term for every regime;
        ``"delay"``; ``"thresholds"``; and any ``"dispersion_thresholds"`` of its own.
    paths : int
    random_seed : int or numpy.random.Generator, optional
    scale : {"response", "data"}
        Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.

    Returns
    -------
    Forecast
        Its ``data(path)`` is a data set to fit.
    """
    rng, paths = generator(random_seed), whole(paths, "paths", 1, MAX_PATHS)
    check_size(paths, len(model.time))
    if parameters is None:
        parameters = model.draw_prior(paths, rng)
    elif not isinstance(parameters, Parameters):
        parameters = read_parameters(Process.of(model), parameters)
    elif parameters.coefficients.shape[1] != len(model.design.coefficients):
        raise ModelError("`parameters` belong to a model with other coefficients.")
    bounds = Bounds.of(model.design.family)
    return _on_own_rows(model, spread(parameters, paths), rng, bounds, scale).warn_of_failures()


def simulate_fit(
    fit: "Fit", paths: int = 1, random_seed: Seed = None, *, scale: str = "response"
) -> Forecast:
    """Simulate the rows used recursively, from random posterior draws or from the estimates.

    Parameters
    ----------
    paths : int
    random_seed : int or numpy.random.Generator, optional
    scale : {"response", "data"}
        Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.

    Returns
    -------
    Forecast
        Its ``data(path)`` is a data set to fit.
    """
    model, rng, paths = fit.model, generator(random_seed), whole(paths, "paths", 1, MAX_PATHS)
    check_size(paths, len(model.time))
    parameters = fit.parameters[np.resize(rng.permutation(len(fit.parameters)), paths)]
    bounds = Bounds.of(model.design.family, model.design.y)
    return _on_own_rows(model, parameters, rng, bounds, scale).warn_of_failures()


def prior_predictive(model: "DGTM", draws: int = 500, random_seed: Seed = None) -> Forecast:
    """Draw every row used from the prior, one step ahead of the observed lags.

    Parameters
    ----------
    draws : int
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    Forecast
        Its ``floored`` counts the draws that underflowed or overflowed.
    """
    process, rng, rows = Process.of(model), generator(random_seed), model.sample.rows
    check_size(whole(draws, "draws", 1, MAX_PATHS), len(rows))
    parameters, source = model.draw_prior(draws, rng), Source.of(model.table)
    paths = one_step(process, parameters, source, rows, noise(process, rng))
    bounds = Bounds.of(process.family)
    return Forecast(process, paths, bounds, model.time, model.table, process.response.values)


def _on_own_rows(
    model: "DGTM", parameters: Parameters, rng: np.random.Generator, bounds: Bounds, scale: str
) -> Forecast:
    process, table, with_column = Process.of(model), model.table, wants_column(scale)
    source, rows = Source.of(table), model.sample.rows
    if process.threshold is not None and not np.isin(parameters.delay, model.delays).all():
        raise ModelError(f"`delay` must be one of the model's delays, {list(model.delays)}.")
    paths = simulate_paths(process, parameters, source, rows, rng, with_column)
    return Forecast(process, paths, bounds, model.time, table, process.response.values, with_column)
