"""Write a fit to one NetCDF file."""

import io
import os
from typing import TYPE_CHECKING

import numpy as np

from bayes_dgtm import __version__
from bayes_dgtm.inference.estimates import Estimate, Posterior
from bayes_dgtm.io.storage.models import DATA, DESIGN, model_data, model_design
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.files import replace_file

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2


def save(fit: Estimate, groups: dict[str, "xr.Dataset"], path: str | os.PathLike) -> None:
    """Write the fit to one NetCDF file, which `bayes_dgtm.load` and ArviZ open."""
    import h5netcdf
    import xarray as xr

    groups |= {DATA: model_data(fit.model), DESIGN: model_design(fit.model)}
    marks = {
        "bayes_dgtm_format": FORMAT_VERSION,
        "bayes_dgtm_version": __version__,
        "bayes_dgtm_method": "bayes" if isinstance(fit, Posterior) else "ml",
    }
    groups["/"] = groups.get("/", xr.Dataset()).assign_attrs(marks)
    # In memory, because HDF5 crashes the interpreter when a disk fills up under it; and group by
    # group, because `to_netcdf` cannot write to memory while a Dask client is open.
    with h5netcdf.File(buffer := io.BytesIO(), "w") as file:
        for name, group in groups.items():
            _storable(group).dump_to_store(xr.backends.H5NetCDFStore(file, name, "w"))
    replace_file(path, buffer.getbuffer())


def _storable(group: "xr.Dataset") -> "xr.Dataset":
    group = group.drop_encoding()
    if "time" in group.coords and _needs_text(group["time"].to_numpy()):
        group = group.assign_coords(time=[str(time) for time in group["time"].to_numpy()])
    for variable in group.variables.values():
        if variable.ndim and variable.dtype.kind in "biuf":
            # With a checksum, damaged numbers fail to load and are not taken for estimates.
            variable.encoding = {"zlib": True, "complevel": 1, "fletcher32": True}
    return group


def _needs_text(times: Array) -> bool:
    """Tell whether times are labels, or dates that ArviZ's reader could not hold as nanoseconds."""
    if times.dtype.kind != "M":
        return times.dtype == object
    return bool(times.min() < np.datetime64("1678") or times.max() >= np.datetime64("2262"))
