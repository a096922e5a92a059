"""Terms that the data could never tell apart."""

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import SHARED
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.utils import Array


def check_informative(design: Design) -> None:
    """Refuse responses that say nothing about one of the family's parameters."""
    family, exact = design.family, design.recording.sides(design.y) == 0
    if family.base is not family and family.base.support.open:
        exact &= design.y > 0
    if not exact.any():
        raise DataError(
            "Every response that is used is censored or a structural zero, so the dispersion and "
            "the mean cannot be told apart. Model the side that each falls on as a binomial."
        )
    beyond_binomial = family.has_dispersion or family.base is not family
    if family.has_trials and beyond_binomial and (design.size <= 1).all():
        raise ModelError(
            f"With one trial a row, the {family} family cannot be told from the binomial. "
            "Use family='binomial', without `zeros`."
        )


def check_identified(design: Design) -> None:
    """Refuse terms that no split could tell apart."""
    rng = np.random.default_rng(0)
    # Any generic coefficients show whether eta lies in the span of the dispersion's terms.
    generic = np.zeros(len(design.coefficients))
    checked = set()
    for submodel, regime, predictor in design.predictors():
        if predictor.matrix.size and id(predictor.matrix) not in checked:
            checked.add(id(predictor.matrix))
            if group := _dependent(predictor.matrix, predictor.has_intercept):
                *others, last = (predictor.names[k] for k in group)
                fault = f"is a combination of {', '.join(others)}" if others else "is constant"
                where = f" of regime {regime + 1}" if regime else ""
                raise ModelError(
                    f"The {submodel} terms{where} are collinear: on the rows used, {last} {fault}. Drop one of them."
                )
    if not any(predictor.has_eta for predictor in design.dispersion):
        return
    for predictor in design.mean:
        spread = predictor.matrix.std(axis=0)
        generic[predictor.index] = rng.uniform(1, 2, len(spread)) / np.where(spread > 0, spread, 1)
    shared = any(label[:2] == ("dispersion", SHARED) for label in design.coefficients)
    blocks = []
    for mean, predictor in zip(design.mean, design.dispersion, strict=True):
        columns = np.column_stack([predictor.matrix, mean.evaluate(generic)])[
            :, : len(predictor.names)
        ]
        if shared:  # differences between the regimes may then identify it
            blocks.append(np.zeros((len(columns), len(generic))))
            blocks[-1][:, predictor.index] = columns
        elif predictor.has_eta and _dependent(columns, predictor.has_intercept):
            break
    else:
        if not shared or not _dependent(
            np.vstack(blocks)[:, design.positions("dispersion")], False, 1e-9
        ):
            return
    raise ModelError(
        "The coefficient of eta is not identified, because the other dispersion terms span all the "
        "mean's terms. Drop eta, or one of those terms, from the dispersion formula."
    )


def _dependent(matrix: Array, has_intercept: bool, tolerance: float = 2e-5) -> list[int]:
    """Return the first column that depends on earlier ones, after those; empty if there is none."""
    columns = matrix[:, 1:] - matrix[:, 1:].mean(axis=0) if has_intercept else matrix
    if not columns.size:
        return []
    triangle = np.linalg.qr(columns, mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    rounding = 1e-13 * np.sqrt(len(matrix)) * np.abs(matrix[0, has_intercept:])
    for k in np.flatnonzero(np.abs(np.diag(triangle)) <= tolerance * lengths + rounding)[:1]:
        weights = np.linalg.solve(triangle[:k, :k], triangle[:k, k]) * lengths[:k]
        involved = np.flatnonzero(np.abs(weights) > 1e-3 * lengths[k] + rounding[k])
        return [int(column) + has_intercept for column in (*involved, k)]
    return []
