"""Rolling-origin backtests: forecasts from the past alone, against each other and baselines."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_dgtm.checks.baselines import baseline_scores, skill
from bayes_dgtm.checks.past import first_origin, model_before, scoring_later_rows, warn_of_refits
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.covariates import Resample, after_origin, to_resample
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.moments import interval
from bayes_dgtm.forecasting.origins import Origins, origin_generator
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_PATHS, check_size
from bayes_dgtm.forecasting.result import Forecast, wants_column
from bayes_dgtm.forecasting.runaway import Bounds, unsound
from bayes_dgtm.inference.estimates import (
    Estimate,
    MaximumLikelihood,
    Posterior,
    Sampling,
    maximise_likelihood,
)
from bayes_dgtm.inference.model import Model
from bayes_dgtm.inference.posterior import refit
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, probability, whole

_CELLS_AT_ONCE = 2_000_000
_KEYS = ["horizon", "time"]


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The scores of forecasts that were made from the past alone.

    Attributes
    ----------
    scores : pandas.DataFrame
        A row for each ``method``, ``horizon`` and ``time`` forecast: ``observed``, ``log_score``
        (higher is better), ``crps`` (lower is better), ``pit``, the interval's ``lower`` and
        ``upper``, ``covered``, and the share of the paths that ``failed``.
    baselines : pandas.DataFrame
        The ``crps`` of persistence, the seasonal naive forecast and climatology, likewise.
    prob : float
        The probability of the intervals.
    name : str
        What was scored.
    notes : list of str
        What each method knew of the other columns.
    """

    scores: pd.DataFrame
    baselines: pd.DataFrame
    prob: float
    name: str
    notes: list[str]

    def summary(self) -> pd.DataFrame:
        """Average the scores over the origins.

        Returns
        -------
        pandas.DataFrame
            By horizon and method: ``log_score``, ``crps``, ``coverage``, the interval's ``width``,
            the share of paths that ``failed``, and ``forecasts``.
        """
        scores = self.scores.assign(width=self.scores["upper"] - self.scores["lower"])
        groups = scores.rename(columns={"covered": "coverage"}).groupby(["horizon", "method"])
        means = groups[["log_score", "crps", "coverage", "width", "failed"]].mean()
        return means.assign(forecasts=groups.size())

    def skill(self, against: str | None = None) -> pd.DataFrame:
        """Return the share by which each method's mean CRPS is below another's, on common times.

        Parameters
        ----------
        against : str, optional
            A baseline or one of the methods; by default each baseline.

        Returns
        -------
        pandas.DataFrame
            By horizon, method and what it is held ``against``: ``skill``, and its ``se``, which
            allows for autocorrelation and is NaN if there are too few forecasts for that.
        """
        both = pd.concat([self.scores, self.baselines])
        wide = both.pivot(index=_KEYS, columns="method", values="crps")
        others = self.baselines["method"].unique()
        others = others if against is None else [choice(against, "`against`", list(wide.columns))]
        found = {
            (horizon, method, other): skill(
                pair[method].to_numpy(), pair[other].to_numpy(), horizon
            )
            for horizon, own in wide.groupby("horizon")
            for method in self.scores["method"].unique()
            for other in others
            if other != method and len(pair := own[[method, other]].dropna())
        }
        index = pd.MultiIndex.from_tuples(found, names=["horizon", "method", "against"])
        return pd.DataFrame(list(found.values()), index, ["skill", "se"])

    def __repr__(self) -> str:
        title = f"Backtest of {self.name}, with {100 * self.prob:g}% intervals"
        skills = (
            self.skill()
            .unstack("against")
            .swaplevel(axis=1)
            .sort_index(axis=1, level=0, sort_remaining=False)
        )
        tables = self.summary().to_string(), "CRPS skill", skills.round(3).to_string()
        return "\n".join([title, *tables, *self.notes])


class _Settings(NamedTuple):
    horizon: int
    prob: float
    resample: Resample
    paths: int
    with_column: bool
    period: int | None
    entropy: int


class _Task(NamedTuple):
    """One refit, by sampling or else maximum likelihood, and the origins that it serves."""

    method: str
    model: Model
    sampling: Sampling | None
    origins: Array
    with_baselines: bool


def backtest(
    fits: Mapping[str, Estimate] | Estimate,
    horizon: int = 1,
    *,
    origins: int = 20,
    every_origin: bool = True,
    min_observations: int | None = None,
    resample: Resample = False,
    prob: float = 0.9,
    paths: int = 1000,
    scale: str | None = None,
    period: int | None = None,
    n_jobs: int = 1,
    progressbar: bool = False,
    random_seed: Seed = 0,
) -> Backtest:
    """Refit models now and then, and score their forecasts from every origin, on common times.

    Each refit builds its model anew from the data before it. A forecast stops at a row that a model
    does not use.

    Parameters
    ----------
    fits : dict of fits
        By name; each is refitted as it was fitted. A lone Bayesian fit is refitted both by sampling
        (``"bayes"``) and by maximum likelihood (``"ml"``).
    horizon : int
        The most steps ahead.
    origins : int
        How many refits, evenly spaced.
    every_origin : bool
        Forecast from each row between the refits too.
    min_observations : int, optional
        How many of the common rows precede the first origin; half by default.
    resample : bool or list of str
        Draw these other columns, or all, from the past at the same season. By default they are
        taken as observed, which a real forecast could not do.
    prob : float
        The probability of the intervals.
    paths : int
        For each forecast.
    scale : {"response", "data"}, optional
        By default the left-hand side if all models have the same, and else the data's column.
    period : int, optional
        Rows in a season, for the baselines; by default those of a year, or of a day if it has several.
    n_jobs : int
        Worker processes, or -1 for all cores. The scores do not depend on it.
    progressbar : bool
    random_seed : int or numpy.random.Generator

    Returns
    -------
    Backtest
    """
    from bayes_dgtm.utils.parallel import run_tasks

    methods = _methods(fits)
    models = [model for model, _ in methods.values()]
    alike = len({model.sample.response.name for model in models}) == 1
    with_column = wants_column(scale or ("response" if alike else "data"))
    common = _common_times(models, with_column)
    count, first = len(common), first_origin(min_observations, len(common))
    horizon = whole(horizon, "horizon", 1, count - first)
    check_size(whole(paths, "paths", 1, MAX_PATHS), horizon)
    refits = min(whole(origins, "origins", 1), count - horizon - first + 1)
    if every_origin:
        runs = np.array_split(np.arange(first, count), refits)
    else:
        runs = list(np.linspace(first, count - horizon, refits).round().astype(int)[:, None])
    settings = _Settings(
        horizon,
        probability(prob, "prob"),
        resample,
        paths,
        with_column,
        None if period is None else whole(period, "period", 2),
        int(generator(random_seed).integers(2**63)),
    )
    notes = [
        note for name, (model, _) in methods.items() for note in _inputs(name, model, settings)
    ]
    if len({model.design.family.support.discrete for model in models}) > 1:
        notes.append("Log scores of counts and of continuous values cannot be compared; CRPS can.")
    tasks = [
        _Task(name, model, sampling, model.table.time.get_indexer(common[run]), k == 0)
        for run in runs
        for k, (name, (model, sampling)) in enumerate(methods.items())
    ]
    task = partial(_score_refit, settings)
    results = run_tasks(task, tasks, n_jobs=n_jobs, progressbar=progressbar, description="Refits")
    tables, converged = [table for own, _ in results for table in own], [ok for _, ok in results]
    warn_of_refits([ok for ok in converged if ok is not None])
    scores = pd.concat([table for table in tables if "pit" in table], ignore_index=True)
    scores = scores[scores.groupby(_KEYS)["method"].transform("size") == len(methods)]
    baselines = pd.concat([table for table in tables if "pit" not in table]).dropna()
    baselines = baselines.merge(scores[_KEYS].drop_duplicates())
    name = Process.of(models[0]).column if with_column else models[0].sample.response.name
    return Backtest(scores.reset_index(drop=True), baselines, settings.prob, name, notes)


def _methods(fits: Mapping[str, Estimate] | Estimate) -> dict[str, tuple[Model, Sampling | None]]:
    if isinstance(fits, Estimate):
        sampled = {"bayes": (fits.model, fits.sampling)} if isinstance(fits, Posterior) else {}
        return {**sampled, "ml": (fits.model, None)}
    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(f, Estimate) for f in fits.values())
    ):
        raise ModelError("`fits` must be a dict of fits by name, as in {'linear': model.fit_ml()}.")
    if taken := set(fits) & {"persistence", "seasonal naive", "climatology"}:
        raise ModelError(f"{taken.pop()!r} is the name of a baseline. Give the fit another.")
    return {
        str(name): (fit.model, fit.sampling if isinstance(fit, Posterior) else None)
        for name, fit in fits.items()
    }


def _common_times(models: list[Model], with_column: bool) -> pd.Index:
    """Return the times that all models use, at which they must forecast the same values."""
    common = reduce(pd.Index.intersection, (model.time for model in models))
    if len(common) < 2:
        raise ModelError("The models have no rows in common.")
    seen = [
        (m.table.values(Process.of(m).column) if with_column else m.sample.response.values)[
            m.table.time.get_indexer(common)
        ]
        for m in models
    ]
    if not np.allclose(seen, seen[0], rtol=1e-9, atol=0):
        raise ModelError(
            "The models forecast different values, so their scores cannot be compared. Fit them to "
            "one column, and leave out `scale`."
        )
    return common


def _inputs(method: str, model: Model, settings: _Settings) -> list[str]:
    """Say what a method knows of the other columns after an origin."""
    process, orderings = Process.of(model), model.sample.orderings
    drawn = to_resample(process, orderings, settings.horizon, settings.resample)
    given = [
        name for name in after_origin(process, orderings, settings.horizon) if name not in drawn
    ]
    findings = {
        "resamples from the past at the same season": drawn,
        "takes as observed after each origin": given,
        "uses same-time information": [name for name in model.sample.same_time if name in given],
    }
    return [f"{method} {what}: {', '.join(names)}." for what, names in findings.items() if names]


def _score_refit(settings: _Settings, task: _Task) -> tuple[list[pd.DataFrame], bool | None]:
    """Return tables of scores, and whether any chains converged."""
    model, origins, horizon = task.model, task.origins, settings.horizon
    past = model_before(model, int(np.searchsorted(model.sample.rows, origins[0])))
    fit: Estimate
    if task.sampling is None:
        fit, converged = MaximumLikelihood(past, maximise_likelihood(past)), None
    else:
        fit = posterior = refit(
            past, task.sampling, origin_generator(settings.entropy + 1, origins[0])
        )
        converged = posterior.convergence.problem() is None
    process, parameters = Process.of(past), bounded(fit).spread(settings.paths)
    drawn = to_resample(process, model.sample.orderings, horizon, settings.resample)
    runner = Origins(
        process, parameters, model.table, horizon, drawn, settings.with_column, settings.entropy
    )
    used = np.isin(origins[:, None] + np.arange(horizon), model.sample.rows)
    reach = np.minimum(runner.reach(origins), used.cumprod(axis=1).sum(axis=1))
    bounds, tables = Bounds.of(process.family, past.design.y), []
    width = max(_CELLS_AT_ONCE // (settings.paths * horizon), 1)
    for block in (slice(k, k + width) for k in range(0, len(origins), width)):
        with scoring_later_rows(past):
            found = runner.run(origins[block], range(reach[block].max()))
        for step, paths in enumerate(found):
            kept = np.flatnonzero(reach[block] > step)
            own, paths = origins[block][kept], paths.at(kept)
            labels = {"horizon": step + 1, "time": (time := model.table.time[own + step])}
            ahead = Forecast(
                process, paths, bounds, time, model.table, settings.with_column, "prediction"
            )
            scores = ahead.score(random_seed=origin_generator(settings.entropy + 2 + step, own[0]))
            (lower, _, upper), y = (
                interval(ahead.values, settings.prob),
                ahead.observed.to_numpy()[own + step],
            )
            # A censored observation has no CRPS, and is covered if its randomised PIT is.
            by_pit = np.abs(scores["pit"] - 0.5) < settings.prob / 2
            covered = np.where(scores["crps"].isna(), by_pit, (lower <= y) & (y <= upper))
            columns = {"observed": y, **{name: scores[name].to_numpy() for name in scores}}
            columns |= {"lower": lower, "upper": upper, "covered": covered}
            columns["failed"] = unsound(paths, bounds).mean(axis=0)
            tables.append(pd.DataFrame({"method": task.method} | labels | columns))
            if task.with_baselines:
                simple = baseline_scores(ahead.observed, origins[0], own, step + 1, settings.period)
                tables += [
                    pd.DataFrame({"method": name} | labels | {"crps": x}) for name, x in simple
                ]
    return tables, converged
