"""A rolling-origin backtest of the posterior's forecasts against the maximum-likelihood ones."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.checks.past import (
    first_origin,
    model_before,
    origin_generator,
    scoring_later_rows,
    warn_of_refits,
)
from bayes_dgtm.checks.psis import log_sum
from bayes_dgtm.design.design import Design
from bayes_dgtm.errors import DGTMWarning
from bayes_dgtm.forecasting.forecast import forecast
from bayes_dgtm.forecasting.result import Forecast
from bayes_dgtm.inference.estimates import (
    MaximumLikelihood,
    Posterior,
    Sampling,
    maximise_likelihood,
)
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.posterior import refit
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, generator, probability, whole


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The scores of forecasts that were made from the past alone.

    Attributes
    ----------
    scores : pandas.DataFrame
        A row for each ``method``, ``horizon`` and ``time`` forecast: ``observed``, ``log_score``
        (higher is better), ``crps`` (lower is better), the interval's ``lower`` and ``upper``,
        ``covered``, and the share of the paths that ``failed``.
    prob : float
        The probability of the intervals.
    """

    scores: pd.DataFrame
    prob: float

    def summary(self) -> pd.DataFrame:
        """Average the scores over the origins.

        Returns
        -------
        pandas.DataFrame
            By horizon and method (``"bayes"``, ``"ml"``): ``log_score``, ``crps``, ``coverage``,
            the interval's ``width``, the share of paths that ``failed``, and ``forecasts``.
        """
        scores = self.scores.assign(width=self.scores["upper"] - self.scores["lower"])
        groups = scores.rename(columns={"covered": "coverage"}).groupby(["horizon", "method"])
        means = groups[["log_score", "crps", "coverage", "width", "failed"]].mean()
        return means.assign(forecasts=groups.size())

    def __repr__(self) -> str:
        return f"Backtest, with {100 * self.prob:g}% intervals\n{self.summary().to_string()}"


def backtest(
    fit: Posterior,
    horizon: int,
    origins: int,
    min_observations: int | None,
    prob: float,
    n_jobs: int,
    progressbar: bool,
    random_seed: Seed,
) -> Backtest:
    """Refit at several origins, by sampling and by maximum likelihood, and score both forecasts."""
    from bayes_dgtm.utils.parallel import run_tasks

    count, prob = len(fit.model.time), probability(prob, "prob")
    first = first_origin(min_observations, count)
    horizon = whole(horizon, "horizon", 1, count - first)
    origins = min(whole(origins, "origins", 1), count - horizon - first + 1)
    rows = np.linspace(first, count - horizon, origins).round().astype(int).tolist()
    entropy = int(generator(random_seed).integers(2**63))
    task = partial(_score_origin, fit.model, fit.sampling, horizon, prob, entropy)
    results = run_tasks(task, rows, n_jobs=n_jobs, progressbar=progressbar, description="Origins")
    warn_of_refits([converged for _, converged in results])
    return Backtest(pd.concat([scores for scores, _ in results], ignore_index=True), prob)


def _score_origin(
    model: Model, sampling: Sampling, horizon: int, prob: float, entropy: int, row: int
) -> tuple[pd.DataFrame, bool]:
    """Return both methods' scores from one origin, and whether the chains converged."""
    past, rng = model_before(model, row), origin_generator(entropy, row)
    positions = model.sample.rows[row : row + horizon]
    steps = int(np.count_nonzero(positions - positions[0] == np.arange(horizon)))
    rows, future = slice(row, row + steps), model.table.frame.iloc[positions[:steps]]
    posterior, tables = refit(past, sampling, rng), []
    maximum = MaximumLikelihood(past, maximise_likelihood(past))
    for method, fit in (("bayes", posterior), ("ml", maximum)):
        # Paths that run away are counted in the table.
        with (
            warnings.catch_warnings(action="ignore", category=DGTMWarning),
            scoring_later_rows(past),
        ):
            paths, own = len(posterior.parameters), rng.spawn(1)[0]
            ahead = forecast(fit, steps, future, own, paths, "response")
        labels = {"method": method, "horizon": np.arange(1, steps + 1), "time": model.time[rows]}
        tables.append(pd.DataFrame(labels | _scores(model.design, rows, ahead, prob)))
    return pd.concat(tables), posterior.convergence.problem() is None


def _scores(design: Design, rows: slice, forecast: Forecast, prob: float) -> dict[str, Any]:
    y, table = design.y[rows], forecast.summary(prob)
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()

    # Averaging each path's exact density needs no smoothing of the draws.
    densities = replace(forecast.distribution, size=design.size[rows]).log_density(y)
    return {
        "observed": y,
        "log_score": log_sum(densities.T) - math.log(len(densities)),
        "crps": crps(forecast.values, y),
        "lower": lower,
        "upper": upper,
        "covered": (lower <= y) & (y <= upper),
        "failed": forecast.failed_paths.mean(),
    }


@np.errstate(over="ignore")
def crps(draws: Array, y: Array) -> Array:
    """Return the continuous ranked probability score of draws by (path, time)."""
    excess, count = np.sort(draws, axis=0) - y, len(draws)
    levels = (np.arange(count)[:, None] + 0.5) / count
    # Twice the mean quantile loss: no term is negative, so huge draws cannot cancel.
    return (((excess > 0) - levels) * (2 / count) * excess).sum(axis=0)
