"""Comparison of models on the same rows and on one scale."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.checks.lfo import lfo
from bayes_dgtm.checks.loo import MAX_REFITS, loo, totals
from bayes_dgtm.checks.past import first_origin
from bayes_dgtm.checks.predictive import point_masses
from bayes_dgtm.errors import DataError, DGTMError, DGTMWarning, ModelError
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood, Posterior
from bayes_dgtm.inference.ml import find_maximum
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice

_WEIGHTS = ("stacking", "bb-pseudo-bma", "pseudo-bma")


def compare(
    fits: Mapping[str, Estimate],
    criterion: str | None = None,
    *,
    method: str = "stacking",
    reference: str | None = None,
    max_refits: int = MAX_REFITS,
    min_observations: int | None = None,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Rank Bayesian fits by how well they predict, or maximum-likelihood fits by AIC or BIC.

    Every model is scored on the rows that all of them use; a maximum-likelihood fit that has others
    too is made again without them. Different left-hand sides, such as ``y`` and ``log(y)``, are put
    on the scale of the column itself, with the Jacobian.

    Parameters
    ----------
    fits : dict of str to BayesFit, or of str to MLFit
    criterion : {"loo", "lfo", "bic", "aic"}, optional
        For Bayesian fits, leave one out (the default), or leave the future out and forecast one
        step. For maximum-likelihood fits, "bic" (the default) or "aic".
    method : {"stacking", "bb-pseudo-bma", "pseudo-bma"}
        How the weights of Bayesian fits are found.
    reference : str, optional
        The model that differences are taken from; by default the best.
    max_refits : int
        As in `BayesFit.loo`.
    min_observations : int, optional
        For ``"lfo"``, how many of the common rows precede the first one scored; half by default.
    random_seed : int or numpy.random.Generator
        For the refits.

    Returns
    -------
    pandas.DataFrame
        Best first. For Bayesian fits it is the table of `arviz.compare`, unrounded. For the others it
        has ``rank``, ``bic_diff`` or ``aic_diff``, ``log_likelihood``, ``parameters``, ``aic``,
        ``bic`` and ``weight``. The column ``same_time`` names what each model reads at the time of
        the response, which a forecast would not know. ``attrs`` hold the ``criterion``, the number
        of ``rows`` scored and the ``scale`` of the densities.

    Raises
    ------
    DataError, ModelError
        If the fits are of different data, or one gives a density where another gives a probability.

    Warns
    -----
    DGTMWarning
        If Bayesian models were fitted to different rows.
    """
    bayesian = _all_bayesian(fits)
    criteria = ("loo", "lfo") if bayesian else ("bic", "aic")
    kind = "Bayesian" if bayesian else "maximum-likelihood"
    criterion = criteria[0] if criterion is None else criterion
    choice(criterion, f"The `criterion` of {kind} fits", criteria)
    choice(method, "`method`", _WEIGHTS)
    if reference is not None:
        choice(reference, "`reference`", fits)
    if criterion != "lfo" and min_observations is not None:
        raise ModelError("`min_observations` applies only to criterion='lfo'.")
    models = {name: fit.model for name, fit in fits.items()}
    shared = _shared_rows(models, warn=bayesian)
    scale, jacobians = _one_scale(models, shared)
    count = len(next(iter(shared.values())))
    first = first_origin(min_observations, count) if criterion == "lfo" else 0
    if bayesian:
        results = _predictive_scores(
            fits, criterion, shared, jacobians, first, max_refits, random_seed
        )
        table = _predictive_table(results, method, reference)
    else:
        table = _criteria_table(fits, criterion, shared, jacobians, reference)
    table["same_time"] = [", ".join(models[name].sample.same_time) for name in table.index]
    table.attrs.update(criterion=criterion, rows=count - first, scale=scale)
    return table


def _criteria_table(
    fits: Mapping[str, Any], criterion: str, shared: dict[str, Array], jacobians: dict[str, Array],
    reference: str | None,
) -> pd.DataFrame:  # fmt: skip
    rows = []
    for name, fit in fits.items():
        if len(shared[name]) < len(fit.model.time):
            try:
                model = rebuilt(fit.model, subset=fit.model.time[shared[name]], priors=None)
                fit = MaximumLikelihood(model, find_maximum(model.design, model.baseline, 0.0))
            except DGTMError as error:
                raise type(error)(
                    f"{name!r} cannot be fitted to the common rows. {error}"
                ) from None
        change = jacobians[name].sum()
        rows.append(
            (
                fit.log_likelihood + change,
                fit.parameter_count,
                fit.aic - 2 * change,
                fit.bic - 2 * change,
            )
        )
    names = pd.Index(list(fits), tupleize_cols=False)
    table = pd.DataFrame(rows, names, ["log_likelihood", "parameters", "aic", "bic"])
    values = table[criterion].to_numpy()
    base = values.min() if reference is None else values[list(fits).index(reference)]
    table.insert(0, f"{criterion}_diff", values - base)
    table = table.assign(weight=special.softmax(-values / 2)).sort_values(criterion, kind="stable")
    table.insert(0, "rank", np.arange(len(table)))
    return table


def _predictive_scores(
    fits: Mapping[str, Any], criterion: str, shared: dict[str, Array], jacobians: dict[str, Array],
    first: int, max_refits: int, random_seed: Seed,
) -> dict[str, Any]:  # fmt: skip
    results = {}
    for name, fit in fits.items():
        rows, jacobian = shared[name][first:], jacobians[name][first:]
        if criterion == "loo":
            with warnings.catch_warnings(record=True, action="always") as caught:
                result = loo(fit, max_refits, random_seed)
            for warning in caught:
                warnings.warn(f"{name!r}: {warning.message}", warning.category, stacklevel=3)
            results[name] = _restricted(result, "p_loo_i", rows, jacobian)
        else:
            ahead = replace(
                lfo(fit, int(rows[0]), 1, "approx", random_seed), min_observations=first
            )
            results[name] = _restricted(ahead, "p_lfo_i", rows - rows[0], jacobian)
        if not np.isfinite(results[name].elpd):
            time = fit.model.time[rows[np.isfinite(results[name].elpd_i.values).argmin()]]
            raise ModelError(
                f"{name!r} gives the value at {time} no probability, so it has no finite score. "
                "Use the family's default link, or leave the model out."
            )
    return results


def _predictive_table(results: dict[str, Any], method: str, reference: str | None) -> pd.DataFrame:
    from arviz_stats import compare as arviz_compare

    # ArviZ would read a tuple as a row and a column.
    table = arviz_compare(
        {repr(name): result for name, result in results.items()},
        method="pseudo-bma" if method == "stacking" else method,
        reference=None if reference is None else repr(reference), round_to="none",
    )  # fmt: skip
    names = {repr(name): name for name in results}
    table.index = pd.Index([names[label] for label in table.index], tupleize_cols=False)
    if method == "stacking":
        table["weight"] = stacking_weights(
            np.column_stack([results[name].elpd_i for name in table.index])
        )
    return table


def stacking_weights(scores: Array) -> Array:
    """Return the mixture with the best sum of log scores, given by (row, model) (Yao et al. 2018).

    ArviZ's own weights stay equal once a row's densities underflow.
    """
    from scipy import optimize

    densities, count = special.softmax(scores, axis=1), scores.shape[1]

    def loss(weights: Array) -> tuple[float, Array]:  # its minimum has weights that sum to one
        mixed = densities @ weights
        return weights.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ densities / len(mixed)

    # A trace of each row's best model keeps the loss finite.
    least = np.where(np.isin(np.arange(count), scores.argmax(axis=1)), 1e-6 / len(scores), 0.0)
    weights = optimize.minimize(
        loss, np.full(count, 1 / count), jac=True, method="SLSQP",
        bounds=optimize.Bounds(least, 1.0), tol=1e-14, options={"maxiter": 1000},
    ).x  # fmt: skip
    return weights / weights.sum()


def _all_bayesian(fits: Any) -> bool:
    """Return whether the fits are Bayesian, which all or none must be."""
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ModelError(
            "compare takes a dict of two or more fits, such as {'a': fit_a, 'b': fit_b}."
        )
    for name, fit in fits.items():
        if not isinstance(fit, Estimate):
            raise ModelError(
                f"{name!r} is of type {type(fit).__name__}, but compare needs fits, from model.fit() "
                "or model.fit_ml()."
            )
    kinds = {isinstance(fit, Posterior): name for name, fit in fits.items()}
    if len(kinds) > 1:
        raise ModelError(
            f"{kinds[True]!r} is a Bayesian fit and {kinds[False]!r} a maximum-likelihood one, and "
            "they have no criterion in common. Fit all in the same way."
        )
    return True in kinds


def _shared_rows(models: dict[str, Model], warn: bool) -> dict[str, Array]:
    """Return where the times that all models use stand among each one's rows."""
    times = [model.time for model in models.values()]
    common = reduce(lambda kept, other: kept[kept.isin(other)], times)
    spans = "; ".join(
        f"{name!r} uses {len(m.time):,} from {m.table.label(m.sample.rows[0])} to "
        f"{m.table.label(m.sample.rows[-1])}"
        for name, m in models.items()
    )
    if len(common) < 2:
        raise DataError(
            f"The models have no rows in common to be scored on: {spans}. Build them from the "
            "same data, with the same `time`."
        )
    if warn and any(len(time) > len(common) for time in times):
        warnings.warn(
            f"The models were fitted to different rows ({spans}), so all are scored on the "
            f"{len(common):,} that they share. To fit them to the same rows too, use "
            "model.replace(subset=a.time.intersection(b.time)) for models a and b.",
            DGTMWarning,
            stacklevel=3,
        )
    return {name: model.time.get_indexer(common) for name, model in models.items()}


def _one_scale(models: dict[str, Model], shared: dict[str, Array]) -> tuple[str, dict[str, Array]]:
    """Return the name of the common scale, and what takes each model's log densities to it."""
    (lead, leader), *_ = models.items()
    responses = {name: model.design.y[shared[name]] for name, model in models.items()}
    as_written = all(_same(values, responses[lead]).all() for values in responses.values())
    positions = {name: model.sample.rows[shared[name]] for name, model in models.items()}
    masses = {name: point_masses(model.design)[shared[name]] for name, model in models.items()}
    columns = (
        {} if as_written else {name: _column(models[name])[positions[name]] for name in models}
    )
    jacobians = {}
    for name, model in models.items():
        response = model.sample.response
        if columns and not (agree := _same(columns[name], columns[lead])).all():
            row = agree.argmin()
            raise DataError(
                f"{lead!r} and {name!r} model different data: at {model.table.label(positions[name][row])}, "
                f"{leader.sample.response.column} is {columns[lead][row]:g} in one and {response.column} "
                f"is {columns[name][row]:g} in the other. Fit both to the same column, and write any "
                "transform in the formula, as in 'log(y) ~ ...'."
            )
        _check_recording(lead, name, models, positions)
        if (masses[name] != masses[lead]).any():
            raise ModelError(
                f"{lead!r} ({leader.design.family}) and {name!r} ({model.design.family}) cannot be "
                "compared: one gives a probability where the other gives a density. Compare counts "
                "under count families, and exact zeros under Tweedie families or with `zeros`."
            )
        jacobian = 0.0 if as_written else response.log_jacobian()[positions[name]]
        jacobians[name] = np.where(masses[name], 0.0, jacobian)
        if (weights := model.design.recording.weights) is not None:
            jacobians[name] *= weights[shared[name]]
        if not (finite := np.isfinite(jacobians[name])).all():
            raise DataError(
                f"{response.name} in {name!r} has no finite density on the scale of {response.column} at "
                f"{model.table.label(positions[name][finite.argmin()])}. Use a transform with a "
                "finite slope there, such as log1p."
            )
    return leader.sample.response.name if as_written else str(
        leader.sample.response.column
    ), jacobians


def _check_recording(
    lead: str, name: str, models: dict[str, Model], positions: dict[str, Array]
) -> None:
    """Refuse two models whose scores are of different events, or differently weighted."""
    sides, weights = [], []
    for key in (lead, name):
        sample, rows = models[key].sample, positions[key]
        sides.append(0.0 if sample.sides is None else sample.sides[rows])
        weights.append(1.0 if sample.weights is None else sample.weights.values[rows])
    for (one, other), fault in (
        (sides, "censor different rows"),
        (weights, "have different weights"),
    ):
        if not np.allclose(one, other, atol=0):
            raise ModelError(
                f"{lead!r} and {name!r} {fault}, so their scores cannot be compared. Give both "
                "the same `censored` and `weights`."
            )


def _column(model: Model) -> Array:
    column = model.sample.response.column
    values = None if column is None else model.table.values(column)
    if values is None or values.dtype == object:
        raise ModelError(
            f"{model.sample.response.name} cannot be put on the scale of a numeric column. Give "
            "all the models the same left-hand side."
        )
    return values


def _same(a: Array, b: Array) -> Array:
    return np.abs(a - b) <= 1e-9 * np.ptp(b)


def _restricted(result: Any, penalty: str, rows: Array, jacobian: Array) -> Any:
    """Return one of ArviZ's results for some of its rows, on another scale."""
    elpd = result.elpd_i[rows] + jacobian
    sums = totals(elpd.to_numpy(), getattr(result, penalty)[rows].to_numpy())
    return replace(result, elpd_i=elpd, pareto_k=result.pareto_k[rows], **sums)
