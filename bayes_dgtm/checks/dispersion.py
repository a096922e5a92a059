"""The score test of constant dispersion."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_dgtm.design.centring import Centring
from bayes_dgtm.errors import ModelError
from bayes_dgtm.inference.baseline import fit_baseline, project
from bayes_dgtm.inference.information import RowScores, aliased, inverse, score_and_information
from bayes_dgtm.inference.ml import find_maximum
from bayes_dgtm.inference.model import Model, rebuilt


@dataclass(frozen=True)
class ScoreTest:
    """A score statistic with its χ² degrees of freedom and p-value."""

    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        return f"Score test of constant dispersion: χ² = {self.statistic:.4g} on {self.df} df, p = {self.p_value:.3g}"


def dispersion_test(model: Model, robust: bool) -> ScoreTest:
    """Test one constant dispersion against the model's dispersion submodel."""
    if not model.design.family.has_dispersion:
        raise ModelError(f"The {model.design.family} family has no dispersion to test.")
    if model.design.rule.apart:
        fixed = model.specification.thresholds
        model = rebuilt(model, dispersion_threshold="shared", thresholds=fixed and fixed[:1])
    design, null = model.design, model.design.with_constant_dispersion()
    found, centring = find_maximum(null, fit_baseline(null), margin=0.0), Centring(design)
    own, constant = design.positions("dispersion"), null.positions("dispersion")
    level = found.coefficients[constant].item()
    coefficients = centring.to_reported @ project(centring, "dispersion", level, offsets=False)
    coefficients[np.delete(np.arange(len(coefficients)), own)] = np.delete(
        found.coefficients, constant
    )
    wanted = null.at_split(found.coefficients, found.split).zeta
    if not np.allclose(design.at_split(coefficients, found.split).zeta, wanted, atol=1e-6):
        raise ModelError(
            "The dispersion formula cannot express a constant dispersion. Give it an intercept."
        )
    score, information = score_and_information(centring, coefficients, found.split, expected=True)
    df = int((~aliased(information))[own].sum()) - 1
    if df < 1:
        raise ModelError(
            "The model's dispersion is constant already. Add terms to `dispersion`, or a regime."
        )
    # The null's own score is zero too, except where counts put its dispersion on the boundary.
    own, known = score_and_information(
        Centring(null), found.coefficients, found.split, expected=True
    )
    statistic = max(float(score @ inverse(information) @ score - own @ inverse(known) @ own), 0.0)
    if robust:
        rows = RowScores(Centring(null), found.coefficients, found.split)
        expected, seen = rows.expected[:, 1, 1].sum(), (rows.scores[:, 1] ** 2).sum()
        statistic *= float(expected / seen) if min(expected, seen) > 0 else 1.0
    return ScoreTest(statistic, df, float(special.chdtrc(df, statistic)))
