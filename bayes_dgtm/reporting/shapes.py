"""A family's estimated shapes, on their own scale."""

import numpy as np
import pandas as pd

from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood
from bayes_dgtm.reporting.ml_tables import ml_coefficients
from bayes_dgtm.reporting.summary import Section
from bayes_dgtm.utils.arguments import probability


def shape_table(fit: Estimate, prob: float) -> pd.DataFrame:
    """Return each shape's estimate or posterior median, with an interval."""
    design, tail = fit.model.design, (1 - probability(prob, "prob")) / 2
    shapes, rows = [own for own in design.family.submodels if own.shape], {}
    if isinstance(fit, MaximumLikelihood):
        found = ml_coefficients(fit, prob)[["estimate", "lower", "upper"]].to_numpy()
    else:
        found = np.quantile(fit.parameters.coefficients, [0.5, tail, 1 - tail], axis=0).T
    for own in shapes:
        for k in design.positions(own.name):
            rows[own.shape, design.coefficients[k].regime] = own.inverse(found[k])
    labels = pd.MultiIndex.from_tuples(list(rows), names=["shape", "regime"])
    return pd.DataFrame(list(rows.values()), labels, ["estimate", "lower", "upper"])


def shape_sections(fit: Estimate, prob: float) -> list[Section]:
    """Return a summary's section on the shapes, if the family has any."""
    if not any(own.shape for own in fit.model.design.family.submodels):
        return []
    return [Section("Shapes", table=shape_table(fit, prob))]
