"""Bring the files of earlier formats up to the current one, so that they keep their meaning."""

import json
from collections.abc import Callable

import xarray as xr

from bayes_dgtm.data.table import Reading
from bayes_dgtm.design.delays import is_clock
from bayes_dgtm.formulas import Expression
from bayes_dgtm.formulas.algebra import longest_written_lag, split_formula
from bayes_dgtm.io.storage.models import DATA
from bayes_dgtm.io.storage.tables import table_from_dataset
from bayes_dgtm.io.storage.values import from_json, to_json


def migrate(tree: xr.DataTree, version: int) -> None:
    """Change a file's contents, in place, to what the current format would hold."""
    for first, step in _STEPS:
        if version < first:
            step(tree)


def _record_reading(tree: xr.DataTree) -> None:
    """Format 1 took every value as data, and under `row_order` had no axis for seasons to follow."""
    attrs = tree[DATA].attrs
    attrs["reading"] = to_json(vars(Reading(row_order=not from_json(attrs["axis"]), missing=[])))


def _resolve_defaults(tree: xr.DataTree) -> None:
    """Format 1 left the delays and the priors to its defaults: from delay 0, and normal."""
    arguments = json.loads(tree[DATA].attrs["arguments"]) | {"default_priors": "normal"}
    if arguments["delay"] is None and (arguments["regimes"] > 1 or arguments["threshold"]):
        table = table_from_dataset(tree[DATA].to_dataset())
        response = Expression(str(split_formula(arguments["formula"][0])[0]), table)
        threshold = (
            Expression(arguments["threshold"], table) if arguments["threshold"] else response
        )
        sides = (split_formula(text)[1] for text in arguments["formula"] + arguments["dispersion"])
        first = int(response.column in threshold.lags)
        last = first if is_clock(threshold) else max(first, *map(longest_written_lag, sides))
        arguments["delay"] = list(range(first, last + 1))
    tree[DATA].attrs["arguments"] = json.dumps(arguments)


def _record_responses(tree: xr.DataTree) -> None:
    """Format 1 had no structural zeros, censoring or weights."""
    attrs = tree[DATA].attrs
    absent = dict.fromkeys(("zeros", "censored", "weights"))
    attrs["arguments"] = json.dumps(json.loads(attrs["arguments"]) | absent)


#: Each step, with the first format that does not need it.
_STEPS: list[tuple[int, Callable[[xr.DataTree], None]]] = [
    (2, _record_reading),
    (2, _resolve_defaults),
    (2, _record_responses),
]
