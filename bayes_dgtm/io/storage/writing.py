"""Write a fit to one NetCDF file."""

import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_dgtm import __version__
from bayes_dgtm.errors import DataError
from bayes_dgtm.inference.estimates import Estimate, Posterior
from bayes_dgtm.io.storage.models import model_groups

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2


def save(fit: Estimate, groups: dict[str, "xr.Dataset"], path: str | os.PathLike) -> None:
    """Write the fit to one NetCDF file, which `bayes_dgtm.load` and ArviZ open."""
    import xarray as xr

    groups |= model_groups(fit.model)
    tree = xr.DataTree.from_dict({name: _storable(group) for name, group in groups.items()})
    tree.attrs |= {
        "bayes_dgtm_format": FORMAT_VERSION,
        "bayes_dgtm_version": __version__,
        "bayes_dgtm_method": "bayes" if isinstance(fit, Posterior) else "ml",
    }
    # Through a symbolic link, the file that it names is the one to replace.
    target = Path(path).expanduser().resolve()
    try:
        _replace(target, tree)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error


def _storable(group: "xr.Dataset") -> "xr.Dataset":
    group = group.drop_encoding()
    if "time" in group.coords and group["time"].dtype == object:
        group = group.assign_coords(time=[str(time) for time in group["time"].to_numpy()])
    for variable in group.variables.values():
        if variable.ndim and variable.dtype.kind in "biuf":
            # With a checksum, damaged numbers fail to load and are not taken for estimates.
            variable.encoding = {"zlib": True, "complevel": 1, "fletcher32": True}
    return group


def _replace(target: Path, tree: "xr.DataTree") -> None:
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        partial.touch()  # says why it cannot be written more plainly than HDF5 would
        tree.to_netcdf(partial, engine="h5netcdf")
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
