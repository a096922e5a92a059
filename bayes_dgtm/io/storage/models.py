"""A model as NetCDF groups: its arguments, the data that it reads, and a check on its design."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_dgtm import families
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import Link
from bayes_dgtm.inference.model import Model, from_arguments
from bayes_dgtm.io.storage.tables import table_from_dataset, table_to_dataset
from bayes_dgtm.priors.prior import Prior

if TYPE_CHECKING:
    import xarray as xr


DATA, DESIGN = "model_data", "model_design"
# Far above what another processor or BLAS changes, and far below any change of meaning.
_TOLERANCE = 1e-8
_DENSITY_ROWS = 10


def model_data(model: Model) -> "xr.Dataset":
    """Return the group from which `rebuild_model` makes the model again."""
    arguments = model.arguments | {"family": _family_record(model), "delay": model.delays or None}
    arguments["subset"] = arguments["subset"] is not None
    data = table_to_dataset(model.table.select(_columns_read(model)))
    data["used"] = "row", np.isin(np.arange(len(model.table)), model.sample.rows)
    data.attrs["arguments"] = json.dumps(_plain(arguments))
    return data


def model_design(model: Model) -> "xr.Dataset":
    """Return what the arguments and their defaults came to, for `check_design`."""
    import xarray as xr

    moments = _design_moments(model)
    resolved = _resolved(model) | {"priors": [prior.to_dict() for prior in model.prior.priors]}
    return xr.Dataset(
        {"moments": (("column", "moment"), np.array(list(moments.values())))},
        {"column": list(moments), "moment": ["root mean square", "mean", "trend"]},
        {"resolved": json.dumps(resolved)},
    )


def rebuild_model[M: Model](kind: type[M], family: Family | None, tree: "xr.DataTree") -> M:
    """Build the stored model through the constructor, which checks all that it is given."""
    data = tree[DATA].to_dataset()
    table, arguments = table_from_dataset(data), json.loads(data.attrs["arguments"])
    stored = arguments["family"]
    if isinstance(stored, dict) and family is None:
        raise ModelError(
            f"It was fitted with a family of your own, {stored['name']!r}. A file holds no code, "
            "so pass an instance: load(path, family=...)."
        )
    subset = table.time[data["used"].to_numpy()] if arguments["subset"] else None
    model = from_arguments(kind, arguments | {"family": family or stored, "subset": subset}, table)
    if not _same_family(_family_record(model), stored):
        name = stored["name"] if isinstance(stored, dict) else stored
        raise ModelError(f"`family` does not have the density of {name!r}, which was fitted.")
    _keep_priors(tree, model)
    return model


def check_design(tree: "xr.DataTree", model: Model) -> None:
    """Refuse a model whose rows or terms are not those that the stored estimates belong to."""
    stored, found = tree[DESIGN]["moments"].to_pandas(), _design_moments(model)
    differences = sorted(set(stored.index) ^ set(found)) or [
        name
        for name, moments in found.items()
        if not np.allclose(moments, stored.loc[name], rtol=0, atol=_TOLERANCE * moments[0])
    ]
    resolved = json.loads(tree[DESIGN].attrs.get("resolved", "{}"))
    differences += [
        f"the {name}"
        for name, values in _resolved(model).items()
        if not _same_numbers(values, resolved.get(name, values))
    ]
    if not np.array_equal(np.flatnonzero(tree[DATA]["used"]), model.sample.rows):
        differences = ["the rows used"]
    if differences:
        raise DataError(
            f"Its formulas and data no longer give the model that was fitted; see {differences[0]}. "
            "It was altered, or needs the release that wrote it. Fit the model again."
        )


def _keep_priors(tree: "xr.DataTree", model: Model) -> None:
    """Give a rebuilt model the priors that were used, whatever the defaults are now."""
    if stored := json.loads(tree[DESIGN].attrs.get("resolved", "{}")).get("priors"):
        vars(model)["_saved_priors"] = tuple(Prior(**prior) for prior in stored)


def _resolved(model: Model) -> dict[str, list[float]]:
    """Return what the family and the limits on regimes came to, in numbers."""
    splits = model.design.splits
    candidates = np.isfinite(splits.tracks.cut_weight)
    ends = [candidates.argmax(axis=2), candidates[..., ::-1].argmax(axis=2)]
    return {
        "family's density": _densities(model.design, model.design.link),
        "fewest rows below and above each threshold": np.ravel(ends).tolist(),
        "splits' prior": splits.tracks.log_prior.tolist(),
    }


def _columns_read(model: Model) -> list[str]:
    read = model.sample.columns
    return [name for name in model.table.columns if name in read]


def _plain(value: Any) -> Any:
    """Return arguments as a model file states them."""
    if isinstance(value, Prior):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _family_record(model: Model) -> str | dict[str, Any]:
    """Name one of our families; know any other by some values of its density."""
    design = model.design
    family = design.family.base
    if type(family).__module__.startswith(families.__name__):
        return str(family)
    return {
        "name": family.name,
        "log_density": _densities(design, family.links[family.default_link]),
    }


def _densities(design: Design, link: Link) -> list[float]:
    y, size = design.y[:_DENSITY_ROWS], design.size[:_DENSITY_ROWS]
    predictors = np.resize([0.3, -0.2], (len(design.submodels), 1))
    return Distribution(design.family, link, size, predictors).log_density(y).tolist()


def _same_numbers(given: list[float], stored: list[float]) -> bool:
    return len(given) == len(stored) and np.allclose(given, stored, _TOLERANCE, equal_nan=True)


def _same_family(given: Any, stored: Any) -> bool:
    if isinstance(given, dict) and isinstance(stored, dict):
        return _same_numbers(given["log_density"], stored["log_density"])
    return given == stored


def _design_moments(model: Model) -> dict[str, np.ndarray]:
    """Return three averages of each column that the likelihood reads, by its description."""
    design = model.design
    columns = {"the response": design.y, "the trials or family constant": design.size}
    if design.recording.censored:
        columns["the censored rows"] = design.recording.sides(design.y)
    if design.recording.weights is not None:
        columns["the weights"] = design.recording.weights
    for delay, tau in zip(design.splits.delays, design.splits.tau, strict=True):
        columns[f"the threshold variable at delay {delay}"] = tau
    for submodel, regime, predictor in design.predictors():
        where = f"({submodel}, regime {regime + 1})"
        for name, values in zip(predictor.names, predictor.matrix.T, strict=False):
            columns[f"the term {name} {where}"] = values
        if predictor.offset is not None:
            columns[f"the offset {where}"] = predictor.offset
    ramp = np.linspace(-1, 1, len(design.y))
    return {
        name: np.array([np.sqrt(np.mean(x**2)), np.mean(x), np.mean(x * ramp)])
        for name, x in columns.items()
    }
