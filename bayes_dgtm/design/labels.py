"""The names under which parameters stand in PyMC and ArviZ, and conversion to and from them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.rule import Ordering, Parameters
from bayes_dgtm.utils import Array

if TYPE_CHECKING:
    import xarray as xr

RESPONSE = "y"


def variables(design: Design) -> list[tuple[str, str, Array]]:
    """Return the name, the dimension and the coefficients' positions of each submodel with any."""
    return [
        (submodel.variable, f"{submodel.name}_term", positions)
        for submodel in design.family.submodels
        if len(positions := design.positions(submodel.name))
    ]


def coordinates(design: Design) -> dict[str, list]:
    """Return the labels of the coefficients, such as ``"2: temp"``, and of several thresholds."""
    labels: dict[str, list] = {}
    for submodel, regime, term in design.coefficients:
        label = f"{regime}: {term}" if design.splits.cuts else term
        labels.setdefault(f"{submodel}_term", []).append(label)
    if design.splits.cuts > 1:
        labels["cut"] = design.rule.labels
    return labels


def to_variables(design: Design, parameters: Parameters, chains: int = 1) -> dict[str, Any]:
    """Return each variable's dimensions and values, as xarray takes them."""
    found: dict[str, tuple] = {
        name: ((dim,), parameters.coefficients[:, positions])
        for name, dim, positions in variables(design)
    }
    if cuts := design.splits.cuts:
        found |= {name: ((), x) for name, x in design.rule.labels_of(parameters.ordering).items()}
        thresholds = parameters.all_thresholds
        found["threshold"] = (("cut",), thresholds) if cuts > 1 else ((), thresholds[:, 0])
    return {
        name: (("chain", "draw", *dims), values.reshape(chains, -1, *values.shape[1:]))
        for name, (dims, values) in found.items()
    }


def to_dataset(design: Design, parameters: Parameters, chains: int = 1) -> "xr.Dataset":
    """Return labelled draws; each chain's are consecutive in ``parameters``."""
    import xarray as xr

    counts = {"chain": np.arange(chains), "draw": np.arange(len(parameters) // chains)}
    return xr.Dataset(to_variables(design, parameters, chains), counts | coordinates(design))


def from_dataset(design: Design, posterior: Any) -> Parameters:
    """Invert `to_dataset`."""
    count = posterior.sizes["chain"] * posterior.sizes["draw"]

    def flat(name: str) -> Array:
        return posterior[name].to_numpy().reshape(count, -1)

    ordering, thresholds = np.zeros(count, int), np.zeros((count, 0))
    if design.splits.cuts:
        ordering = design.rule.find({name: flat(name) for name in Ordering._fields})
        thresholds = flat("threshold")
    coefficients = np.hstack([flat(name) for name, *_ in variables(design)])
    return Parameters(design.rule, coefficients, ordering, thresholds)


def plain_times(time: pd.Index) -> np.ndarray:
    """Return times that NetCDF and ArviZ's plots accept: periods by their start, zones as UTC."""
    if isinstance(time, pd.PeriodIndex):
        return time.to_timestamp().to_numpy()
    if isinstance(time, pd.DatetimeIndex) and time.tz is not None:
        return time.tz_convert(None).to_numpy()
    return time.to_numpy()
