"""Read a saved fit."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xarray as xr

from bayes_dgtm.design.labels import from_dataset, plain_times
from bayes_dgtm.errors import DataError, DGTMError
from bayes_dgtm.inference.ml import Maximum
from bayes_dgtm.inference.model import Model
from bayes_dgtm.io.storage.estimates import in_design_order, read_maximum
from bayes_dgtm.io.storage.migrations import migrate
from bayes_dgtm.io.storage.models import DATA, DESIGN, check_design
from bayes_dgtm.io.storage.writing import FORMAT_VERSION


def read_fit[M: Model](
    path: str | os.PathLike, model_of: Callable[[xr.DataTree], M]
) -> tuple[M, Maximum | xr.DataTree]:
    """Return the model that ``model_of`` supplies, and a file's estimates of it."""
    try:
        tree = _open(Path(path).expanduser())
        model = model_of(tree)
        check_design(tree, model)
        if tree.attrs["bayes_dgtm_method"] == "ml":
            return model, read_maximum(tree, model.design)
        return model, _inference_data(tree, model)
    except DGTMError as error:
        raise type(error)(f"Cannot load {path}. {error}") from None
    except Exception as error:  # damage surfaces as almost any error of h5py, xarray or json
        raise DataError(
            f"Cannot load {path}. It is damaged, or is not a file that fit.save() wrote "
            f"({type(error).__name__}: {error})."
        ) from error


def _open(path: Path) -> xr.DataTree:
    try:
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"{error.strerror}.") from None
    with file:
        # Nanoseconds, the default, reach back only to 1677.
        times = xr.coders.CFDatetimeCoder(time_unit="us")
        tree = xr.load_datatree(file, engine="h5netcdf", decode_times=times, phony_dims="sort")
    version = tree.attrs.get("bayes_dgtm_format")
    if version is None:
        raise DataError("It is a NetCDF file, but not one that fit.save() wrote.")
    if version > FORMAT_VERSION:
        raise DataError(
            f"It has format {version}, from bayes_dgtm {tree.attrs.get('bayes_dgtm_version')}, and "
            f"this release reads formats up to {FORMAT_VERSION}. Upgrade bayes_dgtm."
        )
    migrate(tree, version)
    return tree


def _inference_data(tree: xr.DataTree, model: Model) -> xr.DataTree:
    idata = tree.drop_nodes([DATA, DESIGN])
    idata.attrs = {
        key: value for key, value in tree.attrs.items() if not str(key).startswith("bayes_dgtm_")
    }
    idata["posterior"] = in_design_order(idata["posterior"].to_dataset(), model.design)
    drawn = from_dataset(model.design, idata["posterior"])
    if not (np.isfinite(drawn.coefficients).all() and np.isfinite(drawn.all_thresholds).all()):
        raise ValueError("a draw is not a finite number")
    if (times := plain_times(model.time)).dtype.kind == "M":
        idata["observed_data"] = idata["observed_data"].to_dataset().assign_coords(time=times)
    for group in idata.children.values():
        if "sample_dims" in group.attrs:  # NetCDF returns a list as an array, or as its one item
            group.attrs["sample_dims"] = np.atleast_1d(group.attrs["sample_dims"]).tolist()
    return idata
