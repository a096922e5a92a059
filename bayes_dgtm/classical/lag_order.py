"""The choice of each regime's autoregressive order by an information criterion."""

import ast
import itertools
import math
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from bayes_dgtm.arguments import choice, whole
from bayes_dgtm.errors import DGTMWarning, ModelError
from bayes_dgtm.formulas import Expression, syntax
from bayes_dgtm.formulas.algebra import parse_terms
from bayes_dgtm.inference.ml import find_maximum

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM

MAX_MODELS = 5000
_COLUMNS = ("log_likelihood", "parameters", "aic", "bic", "delay", "thresholds")


class LagSelection(NamedTuple):
    """The criteria of all orders, the best first, and the best model on their common rows."""

    table: pd.DataFrame
    model: "DGTM"


def select_lags(
    model: "DGTM",
    max_lag: int,
    criterion: str = "aic",
    *,
    min_lag: int = 0,
    progressbar: bool = False,
    n_jobs: int = 1,
) -> LagSelection:
    """Choose each regime's order by maximum likelihood, on the rows that the longest order leaves.

    The mean's lags of the response, or of a transform such as ``lag(log(y), 1)``, are replaced by
    lags 1 to p. The other terms and the model's delays stay.

    Parameters
    ----------
    max_lag, min_lag : int
        The range of orders. All combinations are fitted, up to 5,000.
    criterion : {"aic", "bic"}
    progressbar : bool
    n_jobs : int
        Worker processes, or -1 for all cores.

    Returns
    -------
    LagSelection
        ``table`` has a row for each combination, with NaN where it cannot be fitted.
        ``model.replace(subset=None)`` frees the chosen ``model`` from the common rows.
    """
    from bayes_dgtm.parallel import run_tasks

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
    longest = model.replace(formula=formulas([max_lag] * regimes), **fixed)
    common = longest.replace(subset=longest.time)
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
    chosen = common.replace(formula=formulas(table.index[0]))
    try:
        chosen = chosen.replace(priors=model.arguments["priors"])
    except ModelError as error:
        warnings.warn(
            f"The chosen model has the default priors: {error}", DGTMWarning, stacklevel=2
        )
    return LagSelection(table if regimes > 1 else table.iloc[:, :4], chosen)


def _parts(model: "DGTM") -> tuple[str, list[list[str]]]:
    """Return the expression that is lagged, and each regime's other terms."""
    response, lagged, others = model.sample.response, set(), []
    shared = {c.term for c in model.design.coefficients if c[:2] == ("mean", "shared")}
    for side in model.specification.sides("mean"):
        terms = parse_terms(side)
        kept = [] if any(not term.factors for term in terms) else ["0"]
        for term in terms:
            match term.factors:
                case ():
                    continue
                case (ast.Call(ast.Name("lag")) as call,):
                    inner = syntax.arguments(call)["x"]
                    if _is_own(syntax.spell(inner), model):
                        lagged.add(syntax.spell(inner))
                        if syntax.spell(call) in shared:
                            raise ModelError(
                                f"{syntax.spell(call)} is shared, so its order cannot be chosen by regime."
                            )
                        continue
            kept.append(term.written)
        others.append(list(dict.fromkeys(kept)))
    if len(lagged) > 1:
        raise ModelError(
            f"The formula lags {' and '.join(sorted(lagged))}, so its order is ambiguous. Keep one."
        )
    return lagged.pop() if lagged else response.name, others


def _is_own(text: str, model: "DGTM") -> bool:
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
        lags = (
            [f"lag({lagged}, {list(range(1, order + 1)) if order > 1 else 1})"] if order > 0 else []
        )
        formulas.append(f"{response} ~ {' + '.join(kept + lags) or '1'}")
    return formulas


def _criteria(common: "DGTM", formulas: list[str]) -> tuple:
    from bayes_dgtm.results.ml import MLFit

    try:
        model = common.replace(formula=formulas)
        fit = MLFit(model, find_maximum(model.design, model.baseline, margin=0.0))
    except ModelError:
        return (math.nan,) * len(_COLUMNS)
    return fit.log_likelihood, fit.parameter_count, fit.aic, fit.bic, fit.delay, fit.thresholds
