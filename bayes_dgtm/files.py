"""Models and fits from files. A model file holds the arguments of `DGTM` in TOML."""

import inspect
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_dgtm.errors import DataError, DGTMError, ModelError
from bayes_dgtm.families import Family
from bayes_dgtm.fit import BayesFit, MLFit
from bayes_dgtm.inference.ml import Maximum
from bayes_dgtm.io import readers
from bayes_dgtm.io.datasets import NAMES, load_data
from bayes_dgtm.io.storage.models import rebuild_model
from bayes_dgtm.model import DGTM
from bayes_dgtm.utils.arguments import choice

METHODS: dict[str, Callable] = {"bayes": DGTM.fit, "ml": DGTM.fit_ml}
MODEL_KEYS = tuple(inspect.signature(DGTM).parameters)
CSV_KEYS = tuple(key for key in readers.OPTIONS if key not in MODEL_KEYS)
_MAX_DEPTH = 10


def fit_defaults(method: str) -> dict[str, Any]:
    """Return the options of a way of fitting, with their defaults."""
    _, *parameters = inspect.signature(METHODS[method]).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


@dataclass(frozen=True)
class ModelFile:
    """What a model file says.

    Attributes
    ----------
    arguments : dict
        For `DGTM`, with ``data`` as the name of a bundled series or the path of a data file.
    csv, fit : dict
        The file's tables of these names.
    """

    arguments: dict[str, Any]
    csv: dict[str, Any] = field(default_factory=dict)
    fit: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str | os.PathLike) -> "ModelFile":
        """Read a file and check its keys; `DGTM` checks their values."""
        try:
            content = tomllib.loads(Path(os.path.expanduser(path)).read_text("utf-8-sig"))
        except OSError as error:
            raise DataError(f"Cannot read {path}. {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            reason = "its brackets nest too deeply" if isinstance(error, RecursionError) else error
            raise ModelError(f"{path} is not a TOML model file: {reason}.") from None
        _check_values(content, f"A value in {path}")
        _check_keys(content, f"A key of {path}", [*MODEL_KEYS, "csv", "fit"])
        for key in ("formula", "data"):
            if key not in content:
                raise ModelError(f'{path} needs a line {key} = "...", above any [table].')
        csv, fit = content.pop("csv", {}), content.pop("fit", {})
        fit_keys = ["method", *(key for method in METHODS for key in fit_defaults(method))]
        _check_keys(csv, f"A key of [csv] in {path}", CSV_KEYS)
        _check_keys(fit, f"A key of [fit] in {path}", fit_keys)
        choice(fit.get("method", "bayes"), f"`method` in {path}", METHODS)
        if not isinstance(content["data"], str):
            raise ModelError(
                f"`data` in {path} must name a data file or one of {', '.join(NAMES)}."
            )
        if content["data"] not in (*NAMES, "-"):
            content["data"] = Path(path).parent / os.path.expanduser(content["data"])
        return cls(content, csv, fit)

    def overridden(self, given: Mapping[str, Any]) -> "ModelFile":
        """Return this with some arguments and CSV options replaced."""
        return replace(
            self,
            arguments=self.arguments | {key: given[key] for key in MODEL_KEYS if key in given},
            csv=self.csv | {key: given[key] for key in CSV_KEYS if key in given},
        )

    def data(self) -> pd.DataFrame:
        """Read the data."""
        source = self.arguments["data"]
        if source in NAMES:
            return load_data(source)
        shared = {key: self.arguments[key] for key in readers.OPTIONS if key in self.arguments}
        return readers.read_table(source, **shared, **self.csv)

    def arguments_with_data(self) -> dict[str, Any]:
        """Read the data, and return the arguments of `DGTM`."""
        data = self.data()
        if self.arguments["data"] in NAMES or not self.arguments.get("time"):
            return self.arguments | {"data": data}
        # The reader has made one index of the columns that `time` names.
        time = data.index.name if data.index.dtype.kind in "if" else None
        return self.arguments | {"data": data, "time": time}

    def model(self) -> DGTM:
        """Read the data and build the model."""
        return DGTM(**self.arguments_with_data())


def read_model(path: str | os.PathLike) -> DGTM:
    """Build the model that a TOML file describes.

    Parameters
    ----------
    path : str or path
        The file's keys are the arguments of `DGTM`. ``data`` is the name of a bundled series, or
        the path of a data file relative to this one. The table ``[csv]`` holds options of
        `read_table`, and ``[fit]`` options for the ``bayes-dgtm fit`` command.

    Returns
    -------
    DGTM

    Raises
    ------
    ModelError
        If a key is unknown; and whatever `DGTM` raises for the same arguments.
    """
    description = ModelFile.read(path)
    try:
        return description.model()
    except DGTMError as error:
        raise type(error)(f"{path}: {error}") from None


def _check_keys(table: Any, name: str, known: Iterable[str]) -> None:
    if not isinstance(table, dict):
        raise ModelError(f"{name} must stand in a table with that heading, not {table!r}.")
    for key in table:
        choice(key, name, known)


def load(path: str | os.PathLike, family: Family | None = None) -> BayesFit | MLFit:
    """Read a fit that its ``save`` method wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    family : Family, optional
        Needed only if the model has a family of your own: an instance of it.

    Returns
    -------
    BayesFit or MLFit
        Its model's data are the columns that the formulas read.

    Raises
    ------
    DataError
        If the file is missing, damaged, not a saved fit, or of a newer format.
    ModelError
        If ``family`` is needed and absent, or is not the one that was fitted.
    """
    return load_fit(path, partial(rebuild_model, DGTM, family))


def load_fit(path: str | os.PathLike, model_of: Callable[..., DGTM]) -> BayesFit | MLFit:
    """Return a file's estimates as a fit of the model that ``model_of`` makes of its contents."""
    from bayes_dgtm.io.storage.reading import read_fit

    model, found = read_fit(path, model_of)
    return MLFit(model, found) if isinstance(found, Maximum) else BayesFit(model, found)


def _check_values(value: Any, name: str, depth: int = 0) -> None:
    """Refuse what Python's TOML reader allows and nothing after it can take."""
    if depth > _MAX_DEPTH:
        raise ModelError(f"{name} is nested more than {_MAX_DEPTH} deep.")
    if isinstance(value, str) and "\0" in value:
        raise ModelError(f"{name} holds a NUL character: {value[:60]!r}.")
    if isinstance(value, int) and abs(value) >= 2**128:
        raise ModelError(f"{name} is a whole number beyond the limit of 2**128.")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(item, name, depth + 1)
