"""The choice of each regime's autoregressive order by an information criterion."""

import ast
import itertools
import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from bayes_dgtm.errors import DGTMWarning, ModelError
from bayes_dgtm.formulas import Expression, syntax
from bayes_dgtm.formulas.algebra import Term, parse_terms
from bayes_dgtm.inference.estimates import MaximumLikelihood
from bayes_dgtm.inference.ml import find_maximum
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils.arguments import choice, whole

MAX_MODELS = 5000
_LAG = "\0"
_COLUMNS = ("log_likelihood", "parameters", "aic", "bic", "delay", "thresholds")


class LagSelection[M: Model](NamedTuple):
    """The criteria of all orders, the best first, and the best model on their common rows."""

    table: pd.DataFrame
    model: M


def select_lags[M: Model](
    model: M, max_lag: int, criterion: str, min_lag: int, progressbar: bool, n_jobs: int
) -> LagSelection[M]:
    """Choose each regime's order by maximum likelihood, on the rows that the longest order leaves."""
    from bayes_dgtm.utils.parallel import run_tasks

    max_lag, regimes = whole(max_lag, "max_lag", 1, 400), model.specification.regimes
    orders = range(whole(min_lag, "min_lag", 0, max_lag), max_lag + 1)
    choice(criterion, "`criterion`", ("aic", "bic"))
    if len(orders) ** regimes > MAX_MODELS:
        raise ModelError(
            f"{len(orders)} orders in {regimes} regimes make {len(orders) ** regimes:,} models; the "
            f"limit is {MAX_MODELS:,}. Narrow the range from `min_lag` to `max_lag`."
        )
    formulas = partial(_formulas, model.specification.response, *_parts(model))
    fixed: dict[str, Any] = {"priors": None}
    if model.delays:  # by default they would follow the longest lag
        fixed |= {"delay": model.delays, "delay_weights": model.specification.delay_weights}
    longest = rebuilt(model, formula=formulas([max_lag] * regimes), **fixed)
    common = rebuilt(longest, subset=longest.time)
    combinations = list(itertools.product(orders, repeat=regimes))
    rows = run_tasks(
        partial(_criteria, common),
        map(formulas, combinations),
        n_jobs=n_jobs,
        progressbar=progressbar,
        description="Lag orders",
    )
    index = pd.MultiIndex.from_tuples(
        combinations, names=[f"order_{j + 1}" for j in range(regimes)]
    )
    table = pd.DataFrame(rows, index, _COLUMNS).sort_values(criterion, kind="stable")
    if table[criterion].isna().all():
        raise ModelError("The likelihood has no maximum at any order. Raise `trim`.")
    chosen = rebuilt(common, formula=formulas(table.index[0]))
    try:
        chosen = rebuilt(chosen, priors=model.arguments["priors"])
    except ModelError as error:
        warnings.warn(
            f"The chosen model has the default priors: {error}", DGTMWarning, stacklevel=3
        )
    return LagSelection(table if regimes > 1 else table.iloc[:, :4], chosen)


def _parts(model: Model) -> tuple[str, list[list[str]]]:
    """Return the lagged term with `_LAG` for its lag, and each regime's other terms."""
    sides = [parse_terms(side) for side in model.specification.sides("mean")]
    patterns = {term: _pattern(term, model) for terms in sides for term in terms}
    plain = {text for text in patterns.values() if text and text.startswith("lag(")}
    # Beside plain lags, a term such as the square of one is an ordinary covariate.
    lagged = plain or set(filter(None, patterns.values()))
    if len(lagged) > 1:
        raise ModelError(
            f"The formula has {' and '.join(sorted(lagged)).replace(_LAG, 'k')}, so its order is "
            "ambiguous. Keep one."
        )
    shared = {c.term for c in model.design.coefficients if c[:2] == ("mean", "shared")}
    for term, pattern in patterns.items():
        if pattern in lagged and (name := syntax.spell(term.factors[0])) in shared:
            raise ModelError(f"{name} is shared, so its order cannot be chosen by regime.")
    others = [
        ["0"] * all(term.factors for term in terms)
        + list(dict.fromkeys(t.written for t in terms if t.factors and patterns[t] not in lagged))
        for terms in sides
    ]
    return lagged.pop() if lagged else f"lag({model.sample.response.name}, {_LAG})", others


def _pattern(term: Term, model: Model) -> str | None:
    """Return the term with `_LAG` for its lag, if it is a function of one lag of the response."""
    calls = [
        node for tree in term.factors for node in ast.walk(tree) if syntax.called(node) == "lag"
    ]
    if len(term.factors) != 1 or len(calls) != 1 or not isinstance(call := calls[0], ast.Call):
        return None
    inner, text = syntax.spell(syntax.arguments(call)["x"]), syntax.spell(term.factors[0])
    if _is_own(inner, model) and (
        call is term.factors[0] or _is_own(text.replace(syntax.spell(call), inner), model)
    ):
        return text.replace(syntax.spell(call), f"lag({inner}, {_LAG})")
    return None


def _is_own(text: str, model: Model) -> bool:
    """Return whether an expression is the response, or a transform of its current value alone."""
    response = model.sample.response
    try:
        return text == response.name or Expression(text, model.table).lags == {
            response.column: (0,)
        }
    except ValueError:  # categories and bases are not single numbers
        return False


def _formulas(response: str, lagged: str, others: list[list[str]], orders: Any) -> list[str]:
    formulas = []
    for kept, order in zip(others, map(int, orders), strict=True):
        steps: list = list(range(1, order + 1))
        together = order > 1 and lagged.startswith("lag(")
        lags = [lagged.replace(_LAG, str(step)) for step in ([steps] if together else steps)]
        formulas.append(f"{response} ~ {' + '.join(kept + lags) or '1'}")
    return formulas


def _criteria(common: Model, formulas: list[str]) -> tuple:

    try:
        model = rebuilt(common, formula=formulas)
        fit = MaximumLikelihood(model, find_maximum(model.design, model.baseline, margin=0.0))
    except ModelError:
        return (math.nan,) * len(_COLUMNS)
    rule = int(fit.parameters.delay[0]), tuple(fit.parameters.thresholds[0].tolist())
    return fit.log_likelihood, fit.parameter_count, fit.aic, fit.bic, *rule
