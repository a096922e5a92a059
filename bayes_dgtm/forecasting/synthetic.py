"""Simulation from formulas and parameters, without a series to start from."""

import ast
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table, as_table
from bayes_dgtm.data.timing import Time
from bayes_dgtm.design.building import lay_out
from bayes_dgtm.design.rows import read_terms
from bayes_dgtm.design.specification import KEYS, Specification, specify
from bayes_dgtm.errors import DGTMWarning, FormulaError, ModelError
from bayes_dgtm.families import Family, as_family
from bayes_dgtm.forecasting.compiled import simulate_paths
from bayes_dgtm.forecasting.given import by_regime, read_parameters
from bayes_dgtm.forecasting.inputs import plan
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import MAX_PATHS, check_size, spread
from bayes_dgtm.forecasting.runaway import Bounds, floored, settle
from bayes_dgtm.formulas import Expression, Source, syntax
from bayes_dgtm.utils.arguments import Seed, generator, number, whole

MAX_ROWS = 5_000_000


def simulate(
    formula: str | Sequence[str],
    parameters: Mapping[str, Any],
    rows: int | None = None,
    *,
    data: Any = None,
    family: str | Family = "gaussian",
    link: str | None = None,
    dispersion: str | Sequence[str] = "~ 1",
    threshold: str | None = None,
    trials: str | int | None = None,
    zeros: str | Sequence[str] | None = None,
    time: Time = None,
    time_zone: str | None = None,
    row_order: bool = False,
    missing: Any = None,
    initial: float = 1.0,
    burn_in: int = 200,
    paths: int | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """Simulate a series from formulas and parameters.

    Parameters
    ----------
    formula, family, link, dispersion, threshold, trials, zeros, time, time_zone, row_order, missing
        As for `DGTM`.
    parameters : dict
        ``"mean"`` and ``"dispersion"`` (of log φ), each with a list of coefficients or a dict by
        term for every regime; ``"delay"``; ``"thresholds"``; and any ``"dispersion_thresholds"``.
        Further submodels, such as ``"zeros"`` and ``"log_df"``, take the same form as the mean.
    rows : int, optional
        The length of the series, if there is no ``data``.
    data : DataFrame or dict of arrays, optional
        The times and the covariates, without the response.
    initial : float
        The value of the response's column before the first row that is simulated.
    burn_in : int
        The first rows, whose lags do not exist, take the last values of a trial run over this
        many rows. Use 0 with a trend; they then hold ``initial``.
    paths : int, optional
        Stack this many series, under a first index level ``path``.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    pandas.DataFrame
        The covariates and the response's column. Its ``attrs`` count ``failed`` paths and
        ``floored`` draws.

    Warns
    -----
    DGTMWarning
        If any path explodes or collapses.

    Examples
    --------
    >>> import bayes_dgtm as dg
    >>> truth = {"mean": [[1, 0.5], [-1, 0.2]], "dispersion": [0], "delay": 1, "thresholds": 0}
    >>> dg.simulate("y ~ lag(y, 1)", truth, 500, random_seed=1).shape
    (500, 1)
    """
    given = {key: value for key, value in locals().items() if key in KEYS}
    means = parameters.get("mean", {}) if isinstance(parameters, Mapping) else {}
    cuts = parameters.get("thresholds") if isinstance(parameters, Mapping) else None
    regimes = len(by_regime(means, "mean")) if cuts is None else np.size(cuts) + 1
    defaults = {"regimes": regimes, "default_priors": "robust", "dispersion_threshold": "shared"}
    unshared: dict = {own.name: [] for own in as_family(family).submodels}
    spec = specify(dict.fromkeys(KEYS) | defaults | given | {"shared": unshared})
    if (rows is None) == (data is None):
        raise ModelError("Give either the number of `rows`, or the covariates as `data`.")
    if data is None:
        rows = whole(rows, "rows", 1, MAX_ROWS)
        table = as_table({"": np.zeros(rows)}).select([])
    else:
        table = as_table(data, time, row_order, time_zone, missing)
    rng, count = generator(random_seed), whole(1 if paths is None else paths, "paths", 1, MAX_PATHS)
    check_size(count, len(table))
    process = _process(spec, table)
    drawn, name = spread(read_parameters(process, parameters), count), process.column
    lags = process.lags(drawn.orderings, inverting=True)
    first = max(int(steps.max(initial=0)) for steps in lags.values())
    if first >= len(table):
        raise ModelError(f"The lags reach back {first:,} rows, so the series must be longer.")
    start = np.full(first, number(initial, "initial", -1e300, 1e300))
    source, wanted = Source.of(table).with_column(name, start), np.arange(first, len(table))
    plan(process, drawn.orderings, source, wanted, table.label, with_column=True)

    column, failed = np.tile(start, (count, 1)), np.zeros(count, bool)
    trial = wanted[: whole(burn_in, "burn_in", 0) if first else 0]
    for run in (trial, wanted) if len(trial) else (wanted,):
        source = source.with_column(name, column[:, column.shape[1] - first :])
        raw = simulate_paths(process, drawn, source, run, rng, with_column=True)
        settled, lost = settle(process, raw, Bounds.of(process.family))
        column = np.hstack([source.read(name, np.arange(first)), np.asarray(settled.column)])
        failed |= lost
    if failed.any():
        message = f"{failed.sum():,} of {count:,} paths exploded or collapsed."
        warnings.warn(message, DGTMWarning, stacklevel=2)
    frame = table.frame
    if paths is not None:
        frame = frame.iloc[np.tile(np.arange(len(table)), count)]
        frame.index = pd.MultiIndex.from_product([pd.RangeIndex(count, name="path"), table.time])
    frame[name] = column.ravel()
    frame.attrs = {"failed": int(failed.sum()), "floored": floored(process.family, raw.values)}
    return frame


def _process(spec: Specification, covariates: Table) -> Process:
    """Bind the formulas to a stand-in for the response, from which they must learn nothing."""
    name, rng = _unknown_column(spec.response, covariates), np.random.default_rng(0)
    tables = [covariates.with_column(name, rng.uniform(0.1, 0.9, len(covariates))) for _ in "ab"]
    process, other = (_bound(spec, table) for table in tables)
    if process.response.column != name:
        raise FormulaError(f"The response {process.response.name} must read {name!r} at lag 0.")
    if any(0 in part.lags.get(name, ()) for part in (*process.terms, process.trials) if part):
        raise ModelError(
            f"The response {name!r} is among its own terms at lag 0. Use lag({name}, 1)."
        )
    source, rows = Source.of(tables[1]), np.arange(len(covariates))[-50:]
    pairs = [
        (a.at(source, rows)[0], b.matrix[rows])
        for a, b in zip(process.terms, other.terms, strict=True)
    ]
    for a, b in ((process.response, other.response), (process.threshold, other.threshold)):
        pairs += [(a.at(source, rows), b.values[rows])] if a and b else []
    if not all(a.shape == b.shape and np.allclose(a, b, equal_nan=True) for a, b in pairs):
        raise FormulaError(
            f"A term learns a scale, knots or levels from {name!r}, which has no data yet. "
            "Build a DGTM on an observed series, and use its simulate()."
        )
    return process


def _unknown_column(response: str, covariates: Table) -> str:
    tree = syntax.parse(response)
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = {
        syntax.column_name(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and node not in functions
    } - set(covariates.columns)
    if len(names) != 1:
        raise FormulaError(
            f"The response {response} must read exactly one column that `data` lacks: the one to "
            f"simulate. It reads {sorted(names) or 'none'}."
        )
    return names.pop()


def _bound(spec: Specification, table: Table) -> Process:
    return Process(
        spec.full_family,
        spec.family.links[spec.link],
        Expression(spec.response, table),
        lay_out(spec, read_terms(spec, table), np.arange(0), []),
        Expression(spec.threshold or spec.response, table) if spec.regimes > 1 else None,
        Expression(spec.trials, table) if isinstance(spec.trials, str) else None,
        spec.size,
    )
