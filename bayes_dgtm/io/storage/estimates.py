"""Estimates as NetCDF groups: by label and by the thresholds' values, never by internal position."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.labels import coordinates, from_dataset, to_dataset, variables
from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.inference.estimates import MaximumLikelihood
from bayes_dgtm.inference.ml import Maximum, single_point

if TYPE_CHECKING:
    import xarray as xr


ESTIMATE, PROFILE = "maximum_likelihood", "profile"


def maximum_groups(fit: MaximumLikelihood) -> dict[str, "xr.Dataset"]:
    """Return the estimate and the profile likelihood."""
    import xarray as xr

    design, found = fit.model.design, fit.maximum
    estimate = to_dataset(design, fit.parameters).isel(chain=0, draw=0, drop=True)
    estimate = estimate.assign(log_likelihood=found.log_likelihood, search_complete=found.complete)
    if not design.splits.cuts:
        return {ESTIMATE: estimate}
    cuts = {"cut": design.rule.labels}
    estimate = estimate.assign_coords(cuts).assign(_gaps(design, found.split, ("cut",)))
    profile = {
        **{
            name: ("point", x)
            for name, x in design.rule.labels_of(
                design.splits.tracks.ordering[found.splits[:, 0]]
            ).items()
        },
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
        split, (splits, which, values, exact) = np.zeros(1, int), single_point(value)
    coefficients = from_dataset(design, as_draw).coefficients[0]
    complete = bool(estimate["search_complete"])
    return Maximum(split, coefficients, value, complete, splits, which, values, exact)


def in_design_order(estimates: "xr.Dataset", design: Design) -> "xr.Dataset":
    """Pick the coefficients by their labels, which must be exactly the design's."""
    labels = coordinates(design)
    for name, dim, _ in variables(design):
        stored = estimates[name][dim].to_numpy().tolist() if dim in estimates.dims else []
        if sorted(stored) != sorted(labels[dim]):
            raise ValueError(f"the labels of {name} are not the model's")
        # Selecting changes the layout in memory, and with it the last digit of sums.
        if stored != labels[dim]:
            estimates = estimates.sel({dim: labels[dim]})
    return estimates


def _gaps(design: Design, splits: np.ndarray, dims: tuple[str, ...]) -> dict[str, Any]:
    below, above = design.splits.gaps(splits)
    return {"gap_lower": (dims, below), "gap_upper": (dims, above)}


def _locate(design: Design, points: "xr.Dataset") -> np.ndarray:
    # A gap's middle gives the same rows even if this machine rounds the variable differently.
    middle = (points["gap_lower"] + points["gap_upper"]).to_numpy() / 2
    ordering = design.rule.find(
        {name: points[name].to_numpy().ravel() for name in Ordering._fields}
    )
    return design.splits.locate(ordering, middle.reshape(len(ordering), -1))
