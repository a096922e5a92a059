"""Models and fits that know only the past."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bayes_dgtm.errors import ConvergenceWarning, DataError, DGTMError, ModelError
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils.arguments import whole


def model_before(model: Model, row: int) -> Model:
    """Build the model anew from the data before one of the rows that it uses.

    Candidates, default priors, scales, knots and levels are all learnt again.
    """
    position = int(model.sample.rows[row])
    try:
        past = rebuilt(model, model.table.head(position), subset=model.time[:row])
    except DGTMError as error:
        raise type(error)(
            f"The {row:,} rows before {model.table.label(position)} are not enough to fit the model; "
            f"raise `min_observations`. {error}"
        ) from None
    if not np.array_equal(past.design.y, model.design.y[:row]):
        raise ModelError(
            f"The response {model.sample.response.name} depends on the whole series, so each refit "
            "would score it on another scale. Write fixed numbers in it, as in (y - 10) / 2."
        )
    return past


@contextmanager
def scoring_later_rows(past: Model) -> Iterator[None]:
    """Explain an error, such as a new category, that the model of all the rows would not raise."""
    try:
        yield
    except DataError as error:
        raise DataError(
            f"The refit on the first {len(past.time):,} rows cannot score a later one: {error} "
            "Raise `min_observations` past that row, or merge rare categories."
        ) from None


def warn_of_refits(converged: list[bool]) -> None:
    """Warn once if any refit may not have converged."""
    if not all(converged):
        warnings.warn(
            f"{converged.count(False)} of the {len(converged)} refits may not have converged. "
            "Start from a fit with more `draws`, or raise `min_observations`.",
            ConvergenceWarning,
            stacklevel=4,
        )


def first_origin(min_observations: int | None, rows: int) -> int:
    """Return how many of the rows precede the first one scored: by default, half."""
    given = rows // 2 if min_observations is None else min_observations
    return whole(given, "min_observations", 1, rows - 1)
