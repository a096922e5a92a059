"""Bring the files of earlier formats up to the current one, so that they keep their meaning."""

from collections.abc import Callable

import xarray as xr

from bayes_dgtm.data.table import Reading
from bayes_dgtm.io.storage.models import DATA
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


#: Each step, with the first format that does not need it.
_STEPS: list[tuple[int, Callable[[xr.DataTree], None]]] = [(2, _record_reading)]
