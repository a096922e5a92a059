"""Many fits at once, with failures reported by name and finished fits kept."""

import hashlib
import os
import warnings
from collections.abc import Hashable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from bayes_dgtm.errors import ConvergenceWarning, DataError, DGTMError, DGTMWarning, ModelError
from bayes_dgtm.files import METHODS, fit_defaults, load_fit
from bayes_dgtm.fit import BayesFit, MLFit
from bayes_dgtm.io.storage.models import model_data
from bayes_dgtm.model import DGTM
from bayes_dgtm.utils.arguments import Seed, choice, generator
from bayes_dgtm.utils.parallel import finished_tasks
from bayes_dgtm.utils.progress import progress_bar

_SET_BY_THE_BATCH = ("cores", "random_seed", "progressbar")


class Fits(dict[Hashable, BayesFit | MLFit]):
    """The fits that succeeded, by name, in the order of the models.

    Attributes
    ----------
    failures : dict
        The error message of each model that has no fit, by name.
    """

    failures: dict[Hashable, str]

    def __repr__(self) -> str:
        return f"Fits({len(self):,} fitted, {len(self.failures):,} failed)"


@dataclass(frozen=True)
class _Task:
    model: DGTM
    method: str
    options: dict[str, Any]
    path: Path | None


@dataclass
class _Outcome:
    fit: BayesFit | MLFit | None = None
    failure: str = ""
    warned: list[tuple[type[Warning], str]] = field(default_factory=list)


def fit_many(
    models: Mapping[Any, DGTM],
    *,
    method: str = "bayes",
    n_jobs: int = -1,
    folder: str | os.PathLike | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    **options: Any,
) -> Fits:
    """Fit many models in worker processes, each on one core.

    Inside ``with joblib.parallel_config(backend="dask")`` the same call runs on a Dask cluster.

    Parameters
    ----------
    models : dict of DGTM
        By name. For many series, use ``model.replace(data=...)``.
    method : {"bayes", "ml"}
    n_jobs : int
        The number of workers: -1 for one on each core, 1 to stay in this process.
    folder : str or path, optional
        Each fit is saved here as it finishes. A later call loads it instead of fitting, provided
        that the model's arguments, its data, the options and the seed are the same.
    random_seed : int or numpy.random.Generator, optional
        A fit's draws depend on this and on its name, not on the workers or the other models.
    progressbar : bool
    **options
        For `DGTM.fit` or `DGTM.fit_ml`, such as ``draws``.

    Returns
    -------
    Fits
        A dict of the fits by name. Models that failed are in its ``failures`` instead.

    Warns
    -----
    DGTMWarning
        For each failure. The fits' own warnings are passed on, each with the fit's name.
    """
    if not isinstance(models, Mapping) or not all(isinstance(m, DGTM) for m in models.values()):
        raise ModelError("`models` must be a dict of models by name, as in {'a': dg.DGTM(...)}.")
    options = _with_defaults(choice(method, "`method`", METHODS), options)
    entropy = int(generator(random_seed).integers(2**63))
    directory = None if folder is None else _make_folder(folder)
    outcomes: dict[Hashable, _Outcome] = {}
    tasks: dict[Hashable, _Task] = {}
    with progress_bar("Fitting", len(models), progressbar) as bar:
        for name, model in models.items():
            own = options
            key: list[Any] = [method, options]
            if method == "bayes":
                seed = np.random.SeedSequence([entropy, int(_digest(str(name)), 16)])
                own = options | {"random_seed": seed, "cores": 1, "progressbar": False}
                key += [str(name), None if random_seed is None else entropy]
            path = directory and directory / f"{_fingerprint(model, key)}.nc"
            tasks[name] = _Task(model, method, own, path)
        for name, outcome in _outcomes(tasks, n_jobs):
            outcomes[name] = outcome
            bar.update()
    fits = Fits()
    fits.failures = {}
    for name in models:
        outcome = outcomes[name]
        if outcome.fit is None:
            fits.failures[name] = outcome.failure
            outcome.warned.append((DGTMWarning, f"The fit failed. {outcome.failure}"))
        else:
            fits[name] = outcome.fit
        for category, message in outcome.warned:
            warnings.warn(f"{name}: {message}", category, stacklevel=2)
    return fits


def _with_defaults(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """Fill in the defaults, so that stating one does not make a saved fit look different."""
    defaults = {k: v for k, v in fit_defaults(method).items() if k not in _SET_BY_THE_BATCH}
    for key in options:
        choice(key, f"An option of method={method!r}", defaults)
    return defaults | options


def _make_folder(folder: str | os.PathLike) -> Path:
    directory = Path(folder).expanduser().resolve()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    return directory


def _digest(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()[:32]


def _fingerprint(model: DGTM, key: list) -> str:
    """Digest all that a saved file says of the model, with how it is to be fitted."""
    data = model_data(model)
    parts: list[str | bytes] = [repr(key), repr(data.attrs)]
    for variable in data.variables.values():
        parts += [repr(variable.attrs), variable.to_numpy().tobytes()]
    return _digest(*parts)


def _outcomes(tasks: dict[Hashable, _Task], n_jobs: int) -> Iterator[tuple[Hashable, _Outcome]]:
    """Yield each task's outcome, from the folder or from a worker, even if workers die."""
    pending = {}
    for name, task in tasks.items():
        if outcome := _saved_outcome(task):
            yield name, outcome
        else:
            pending[name] = task
    suspects = 0
    while pending:
        names = [next(iter(pending))] if suspects else list(pending)
        suspects = max(suspects - 1, 0)
        try:
            running = finished_tasks(_fit, [pending[name] for name in names], n_jobs, False, "")
            for position, outcome in running:
                task = pending.pop(names[position])
                if outcome.fit is not None:
                    outcome.fit.model = task.model  # and not the worker's copy of it
                    if task.path and not task.path.exists():  # the worker did not see the folder
                        _keep(outcome, task.path)
                yield names[position], outcome
        except DGTMError:
            raise
        except Exception as error:  # each backend has its own error for a lost worker
            if len(names) > 1:
                # Those that were running go again one at a time, to find which, if any, did it.
                suspects = joblib.effective_n_jobs(n_jobs)
            else:
                del pending[names[0]]
                yield names[0], _Outcome(failure=_describe(error))


def _saved_outcome(task: _Task) -> _Outcome | None:
    if task.path is None or not task.path.exists():
        return None

    try:
        fit = load_fit(task.path, lambda _: task.model)
    except DataError:  # a damaged file is only a fit still to do
        task.path.unlink()
        return None
    problem = fit.convergence.problem() if isinstance(fit, BayesFit) else None
    return _Outcome(fit, warned=[(ConvergenceWarning, problem)] if problem else [])


def _fit(task: _Task) -> _Outcome:
    outcome = _Outcome()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DGTMWarning)
        try:
            fit = task.model.fit if task.method == "bayes" else task.model.fit_ml
            outcome.fit = fit(**deepcopy(task.options))  # spawning chains changes a seed
        except Exception as error:
            outcome.failure = _describe(error)
    outcome.warned = [(warning.category, str(warning.message)) for warning in caught]
    if task.path and task.path.parent.is_dir():
        _keep(outcome, task.path)
    return outcome


def _keep(outcome: _Outcome, path: Path) -> None:
    try:
        if outcome.fit is not None:
            outcome.fit.save(path)
    except Exception as error:  # whatever stops the saving, the fit itself is still good
        outcome.warned.append((DGTMWarning, f"The fit was not kept. {_describe(error)}"))


def _describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
