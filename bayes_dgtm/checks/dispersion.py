"""The score test of constant dispersion."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import fit_baseline, project
from bayes_dgtm.inference.information import aliased, inverse, predictors_at, score_and_information
from bayes_dgtm.inference.ml import find_maximum
from bayes_dgtm.inference.problem import Centring

if TYPE_CHECKING:
    from bayes_dgtm.model import DGTM


@dataclass(frozen=True)
class ScoreTest:
    """A score statistic with its χ² degrees of freedom and p-value."""

    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        return f"Score test of constant dispersion: χ² = {self.statistic:.4g} on {self.df} df, p = {self.p_value:.3g}"


def dispersion_test(model: "DGTM") -> ScoreTest:
    """Test one constant dispersion against the model's dispersion submodel.

    The mean, the delay and the thresholds are estimated under the null. The statistic is U'I⁻¹U
    with the expected information; for a Gaussian response in one regime it is Breusch and
    Pagan's. A dispersion with a threshold of its own is tested at the mean's.

    Returns
    -------
    ScoreTest
        With ``statistic``, ``df`` and ``p_value``.
    """
    if not model.design.family.has_dispersion:
        raise ModelError(f"The {model.design.family} family has no dispersion to test.")
    if model.design.splits.own_dispersion:
        fixed = model.specification.thresholds
        model = model.replace(dispersion_threshold="shared", thresholds=fixed and fixed[:1])
    design, null = model.design, model.design.with_constant_dispersion()
    found, centring = find_maximum(null, fit_baseline(null), margin=0.0), Centring(design)
    coefficients = centring.to_reported @ project(
        centring, "dispersion", found.coefficients[-1], offsets=False
    )
    coefficients[design.positions("mean")] = found.coefficients[:-1]
    reached, wanted = (
        predictors_at(design, coefficients, found.split),
        predictors_at(null, found.coefficients, found.split),
    )
    if not np.allclose(reached[1], wanted[1], atol=1e-6):
        raise ModelError(
            "The dispersion formula cannot express a constant dispersion. Give it an intercept."
        )
    score, information = score_and_information(centring, coefficients, found.split)
    df = int((~aliased(information))[design.positions("dispersion")].sum()) - 1
    if df < 1:
        raise ModelError(
            "The model's dispersion is constant already. Add terms to `dispersion`, or a regime."
        )
    # The null's own score is zero too, except where counts put its dispersion on the boundary.
    own, known = score_and_information(Centring(null), found.coefficients, found.split)
    statistic = max(float(score @ inverse(information) @ score - own @ inverse(known) @ own), 0.0)
    return ScoreTest(statistic, df, float(special.chdtrc(df, statistic)))
