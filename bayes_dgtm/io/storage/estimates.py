"""Estimates as NetCDF groups: by label and by the thresholds' values, never by internal position."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.design.labels import (
    COEFFICIENTS,
    coordinates,
    from_dataset,
    threshold_labels,
    to_dataset,
)
from bayes_dgtm.design.layout import Design
from bayes_dgtm.inference.ml import Maximum

if TYPE_CHECKING:
    import xarray as xr

    from bayes_dgtm.results.ml import MLFit

ESTIMATE, PROFILE = "maximum_likelihood", "profile"


def maximum_groups(fit: "MLFit") -> dict[str, "xr.Dataset"]:
    """Return the estimate and the profile likelihood."""
    import xarray as xr

    design, found = fit.model.design, fit.maximum
    estimate = to_dataset(design, fit.parameters).isel(chain=0, draw=0, drop=True)
    estimate = estimate.assign(log_likelihood=found.log_likelihood, search_complete=found.complete)
    if not design.splits.cuts:
        return {ESTIMATE: estimate}
    cuts = {"cut": threshold_labels(design)}
    estimate = estimate.assign_coords(cuts).assign(_gaps(design, found.split, ("cut",)))
    profile = {
        "delay": ("point", design.splits.delay_of(found.splits)),
        **_gaps(design, found.splits, ("point", "cut")),
        "varied": (("point", "cut"), found.which[:, None] == np.arange(design.splits.cuts)),
        "log_likelihood": ("point", found.profile),
        "exact": ("point", found.exact),
    }
    return {ESTIMATE: estimate, PROFILE: xr.Dataset(profile, cuts)}


def read_maximum(tree: "xr.DataTree", design: Design) -> Maximum:
    """Invert `maximum_groups`."""
    estimate = in_design_order(tree[ESTIMATE].to_dataset(), design)
    as_draw = estimate.expand_dims(["chain", "draw"])
    value = float(estimate["log_likelihood"])
    if design.splits.cuts:
        profile = tree[PROFILE].to_dataset()
        split, splits = _locate(design, as_draw)[0], _locate(design, profile)
        which = profile["varied"].to_numpy().argmax(axis=1)
        values, exact = profile["log_likelihood"].to_numpy(), profile["exact"].to_numpy()
    else:
        split, splits, which = np.zeros(1, int), np.zeros((1, 1), int), np.zeros(1, int)
        values, exact = np.array([value]), np.ones(1, bool)
    coefficients = from_dataset(design, as_draw).coefficients[0]
    complete = bool(estimate["search_complete"])
    return Maximum(split, coefficients, value, splits, which, values, exact, complete)


def in_design_order(estimates: "xr.Dataset", design: Design) -> "xr.Dataset":
    """Pick the coefficients by their labels, which must be exactly the design's."""
    labels = coordinates(design)
    for name, dim in COEFFICIENTS.values():
        stored = estimates[name][dim].to_numpy().tolist() if dim in estimates.dims else []
        if sorted(stored) != sorted(labels.get(dim, [])):
            raise ValueError(f"the labels of {name} are not the model's")
        # Selecting changes the layout in memory, and with it the last digit of sums.
        if stored != labels.get(dim, []):
            estimates = estimates.sel({dim: labels[dim]})
    return estimates


def _gaps(design: Design, splits: np.ndarray, dims: tuple[str, ...]) -> dict[str, Any]:
    below, above = design.splits.gaps(splits)
    return {"gap_lower": (dims, below), "gap_upper": (dims, above)}


def _locate(design: Design, points: "xr.Dataset") -> np.ndarray:
    # A gap's middle gives the same rows even if this machine rounds the variable differently.
    middle = (points["gap_lower"] + points["gap_upper"]).to_numpy() / 2
    delay = points["delay"].to_numpy().ravel()
    return design.splits.locate(delay, middle.reshape(len(delay), -1))
