"""The names under which parameters stand in PyMC and ArviZ, and conversion to and from them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.likelihood import Parameters

if TYPE_CHECKING:
    import xarray as xr

RESPONSE = "y"
#: The variable and the dimension of each submodel's coefficients.
COEFFICIENTS = {"mean": ("beta", "mean_term"), "dispersion": ("gamma", "dispersion_term")}


def coordinates(design: Design) -> dict[str, list]:
    """Return the labels of the coefficients, such as ``"2: temp"``, and of several thresholds."""
    labels: dict[str, list] = {}
    for submodel, regime, term in design.coefficients:
        label = f"{regime}: {term}" if design.splits.cuts else term
        labels.setdefault(COEFFICIENTS[submodel][1], []).append(label)
    if design.splits.cuts > 1:
        labels["cut"] = threshold_labels(design)
    return labels


def threshold_labels(design: Design) -> list:
    """Return the thresholds' labels: numbers from 1, or the submodels if each has its own."""
    return [*COEFFICIENTS] if design.splits.own_dispersion else [*range(1, design.splits.cuts + 1)]


def plain_times(time: pd.Index) -> np.ndarray:
    """Return times that NetCDF and ArviZ's plots accept: periods by their start, zones as UTC."""
    if isinstance(time, pd.PeriodIndex):
        return time.to_timestamp().to_numpy()
    if isinstance(time, pd.DatetimeIndex) and time.tz is not None:
        return time.tz_convert(None).to_numpy()
    return time.to_numpy()


def to_variables(design: Design, parameters: Parameters, chains: int = 1) -> dict[str, Any]:
    """Return each variable's dimensions and values, as xarray takes them."""
    variables: dict[str, tuple] = {
        name: ((dim,), parameters.coefficients[:, positions])
        for submodel, (name, dim) in COEFFICIENTS.items()
        if len(positions := design.positions(submodel))
    }
    thresholds = parameters.all_thresholds(design)
    if design.splits.cuts:
        variables["delay"] = (), parameters.delay
        variables["threshold"] = (
            (("cut",), thresholds) if design.splits.cuts > 1 else ((), thresholds[:, 0])
        )
    return {
        name: (("chain", "draw", *dims), values.reshape(chains, -1, *values.shape[1:]))
        for name, (dims, values) in variables.items()
    }


def to_dataset(design: Design, parameters: Parameters, chains: int = 1) -> "xr.Dataset":
    """Return labelled draws; each chain's are consecutive in ``parameters``."""
    import xarray as xr

    counts = {"chain": np.arange(chains), "draw": np.arange(len(parameters) // chains)}
    return xr.Dataset(to_variables(design, parameters, chains), counts | coordinates(design))


def from_dataset(design: Design, posterior: Any) -> Parameters:
    """Invert `to_dataset`."""
    count = posterior.sizes["chain"] * posterior.sizes["draw"]

    def flat(name: str) -> np.ndarray:
        return (
            posterior[name].to_numpy().reshape(count, -1)
            if name in posterior
            else np.zeros((count, 0))
        )

    delay = flat("delay")[:, 0] if design.splits.cuts else np.zeros(count, int)
    coefficients = np.hstack([flat(name) for name, _ in COEFFICIENTS.values()])
    return Parameters.of(design, coefficients, delay, flat("threshold"))
