"""The subcommands. Each takes the flags that were given, by the names of their Python arguments."""

import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import bayes_dgtm as dg
from bayes_dgtm.cli.output import print_json, print_table, records
from bayes_dgtm.data.table import OPTIONS, as_table
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.files import METHODS, ModelFile, fit_defaults
from bayes_dgtm.formulas import Expression
from bayes_dgtm.utils.arguments import probability

type Flags = dict[str, Any]

_ESTIMATORS = {
    "smoothed": ("smoothed_periodogram", ("kernel", "half_width")),
    "periodogram": ("periodogram", ()),
    "lag-window": ("lag_window", ("window", "max_lag")),
    "ar": ("ar_spectrum", ("order",)),
}


def fit(flags: Flags) -> None:
    """Fit a model file, or data with a formula."""
    source = flags["source"]
    described = (
        ModelFile.read(source) if source.lower().endswith(".toml") else ModelFile({"data": source})
    )
    described = described.overridden(flags)
    if "formula" not in described.arguments:
        raise ModelError(
            f'Give a model file (.toml), or --formula "y ~ lag(y, 1)" to fit {source}.'
        )
    probability(flags.get("prob", 0.5), "prob")  # before the wait, not after it
    if "save" in flags:
        _check_destination(flags["save"], [source, described.arguments["data"]])
    method = flags.get("method", described.fit.get("method", "bayes"))
    # A seed is harmless where nothing is random.
    known = {name: fit_defaults(name).keys() - {"random_seed"} for name in METHODS}
    _refuse_others(flags, known, method, "--{}")
    options = _pick(
        {"progressbar": sys.stderr.isatty()} | described.fit | flags, fit_defaults(method)
    )
    if "quiet" in flags and method == "bayes":
        options["progressbar"] = False
    result = METHODS[method](described.model(), **options)
    try:
        if "save" in flags:
            result.save(flags["save"])
    finally:  # a full disk should not cost the result as well
        _print_fit(result, flags)


def summary(flags: Flags) -> None:
    """Print a saved fit."""
    _print_fit(dg.load(flags["fit"]), flags)


def forecast(flags: Flags) -> None:
    """Print a saved fit's forecast."""
    options = _pick(flags, ["steps", "random_seed", "paths", "scale", "resample"])
    options |= {name: _later_rows(flags, name) for name in ("future", "history")}
    result = dg.load(flags["fit"]).forecast(**options)
    regimes = result.regime_probabilities().add_prefix("regime_")
    table = pd.concat([result.summary(**_pick(flags, ["prob"])), regimes], axis=1)
    if table[["mean", "sd"]].isna().any(axis=None):  # an empty cell needs its reason
        warnings.warn(" ".join(result.notes), dg.DGTMWarning, stacklevel=1)
    if "above" in flags:
        table["above"] = result.exceedance(flags["above"])
    print_table(table.rename_axis("time"), flags["format"])


def compare(flags: Flags) -> None:
    """Rank saved fits, each named by its file."""
    paths = flags["fits"]
    stems = [Path(path).stem for path in paths]
    names = stems if len(set(stems)) == len(paths) else paths
    fits: dict[str, Any] = {name: dg.load(path) for name, path in zip(names, paths, strict=True)}
    table = dg.compare(fits, **_pick(flags, ["criterion", "random_seed"]))
    print_table(table.rename_axis("model"), flags["format"])


def spectrum(flags: Flags) -> None:
    """Print a spectral estimate of a column or an expression."""
    own = {name: options for name, (_, options) in _ESTIMATORS.items()}
    _refuse_others(flags, own, flags["estimator"], "--estimator {}")
    arguments = ModelFile({}).overridden(flags).arguments_with_data()
    table = as_table(arguments["data"], **_pick(arguments, OPTIONS))
    table.require_order()
    if "column" not in flags and len(table.columns) != 1:
        raise DataError(f"Choose one of {', '.join(table.columns)} with --column.")
    chosen = Expression(flags.get("column") or table.columns[0], table)
    values = pd.Series(chosen.values, None if table.row_order else table.time, name=chosen.name)
    function, options = _ESTIMATORS[flags["estimator"]]
    settings = _pick(flags, [*options, "detrend", "taper", "gaps"])
    settings |= {"level": flags["prob"]} if "prob" in flags else {}
    estimate = getattr(dg.spectral, function)(values, **settings)
    columns = ["frequency", "period", "density", "lower", "upper"]
    print_table(estimate[columns].to_dataframe()[columns], flags["format"])


def report(flags: Flags) -> None:
    """Write a saved fit's report."""
    _check_destination(flags["output"], [*_pick(flags, ["fit", "future"]).values()])
    options = _pick(flags, ["title", "steps", "prob", "random_seed"])
    dg.load(flags["fit"]).report(flags["output"], future=_later_rows(flags, "future"), **options)


def _later_rows(flags: Flags, name: str) -> pd.DataFrame | None:
    if name not in flags:
        return None
    source = flags[name] if flags[name] == "-" else Path(flags[name])
    # A planned covariate may well fall in even steps.
    return ModelFile({"data": source, "row_order": True}).overridden(flags).data()


def _pick(flags: Flags, names: Iterable[str]) -> Flags:
    return {name: flags[name] for name in names if name in flags}


def _refuse_others(flags: Flags, options: dict[str, Any], chosen: str, spelling: str) -> None:
    """Refuse a flag that belongs to another method, which would silently do nothing."""
    for method, names in options.items():
        for name in _pick(flags, names) if method != chosen else ():
            raise ModelError(
                f"--{name.replace('_', '-')} belongs to {spelling.format(method)}, "
                f"not to {spelling.format(chosen)}."
            )


def _check_destination(path: str, inputs: list) -> None:
    """Fail before the work and not after it, and never write over what is being read."""
    target = Path(os.path.expanduser(path)).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: name a file in a folder that exists.")
    if target.exists() and target in [Path(os.path.expanduser(name)).resolve() for name in inputs]:
        raise DataError(f"{path} is an input of this command. Write to another file.")


def _print_fit(result: dg.BayesFit | dg.MLFit, flags: Flags) -> None:
    prob = _pick(flags, ["prob"])
    bayesian = isinstance(result, dg.BayesFit)
    tables = {
        "coefficients": lambda: result.coefficients(**prob),
        "thresholds": lambda: _thresholds(result, prob),
        "regimes": lambda: result.regime_probabilities().add_prefix("regime_").rename_axis("time"),
    }
    if "table" in flags or flags["format"] == "csv":
        print_table(tables[flags.get("table", "coefficients")](), flags["format"])
    elif flags["format"] == "table":
        print(result.summary(**prob))
    else:
        described = result.summary(**prob)
        document = {"method": "bayes" if bayesian else "ml", "model": described.facts}
        print_json(
            document
            | _single_values(result)
            | {"coefficients": records(tables["coefficients"]())}
            | {
                "thresholds": records(tables["thresholds"]())
                if result.model.design.splits.cuts
                else []
            }
            | {"notes": described.notes}
        )


def _thresholds(result: dg.BayesFit | dg.MLFit, prob: Flags) -> pd.DataFrame:
    if isinstance(result, dg.BayesFit):
        return result.threshold_modes(**prob)
    return result.threshold_set(**prob)


def _single_values(result: dg.BayesFit | dg.MLFit) -> dict[str, Any]:
    if isinstance(result, dg.BayesFit):
        several = result.model.design.splits.cuts
        return {"delay_probabilities": result.delay_probabilities().to_dict() if several else {}}
    estimate = result.parameters.all_thresholds[0].tolist()
    criteria = {name: getattr(result, name) for name in ("log_likelihood", "aic", "bic")}
    return {"delay": result.delay, "threshold_estimates": estimate} | criteria
