"""The simulation design of Wu and Li (2015), completed by a mean submodel of our own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.families import as_family
from bayes_dgtm.families.links import LINKS
from bayes_dgtm.model import DGTM
from bayes_dgtm.utils.arguments import Seed, generator, whole

_DELAYS = (1, 2, 3, 4)
_TRUTH = {
    "mean": (("Intercept", "x1", "x2"), ((0.5, 0.4, -0.3), (-1.2, 0.2, 0.3))),
    "dispersion": (("Intercept", "z1", "z2", "eta"), ((-1.5, -0.6, -0.3, -1), (1, -0.2, 0.8, 2))),
}


@dataclass(frozen=True, eq=False)
class PaperDesign:
    """A simulated data set with its truth.

    Attributes
    ----------
    data : pandas.DataFrame
        Columns ``y``, ``x1``, ``x2``, ``z1``, ``z2`` and ``tau``.
    delay : int
    threshold : float
    """

    data: pd.DataFrame
    delay: int = 2
    threshold: float = 0.5

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of `DGTM` for the true model, apart from the data."""
        formulas = {"formula": "y ~ x1 + x2", "dispersion": "~ z1 + z2 + eta"}
        return formulas | {"family": "gamma", "threshold": "tau", "delay": list(_DELAYS)}

    @property
    def coefficients(self) -> pd.Series:
        """The true coefficients, indexed like a fit's."""
        values = {
            (submodel, regime, term): float(value)
            for submodel, (terms, regimes) in _TRUTH.items()
            for regime, own in enumerate(regimes, 1)
            for term, value in zip(terms, own, strict=True)
        }
        return pd.Series(values, name="truth").rename_axis(["submodel", "regime", "term"])

    def model(self, **changes: Any) -> DGTM:
        """Return the true model on the data, or with some arguments changed."""
        return DGTM(data=self.data, **self.arguments | changes)


def paper_design(rows: int = 400, random_seed: Seed = None) -> PaperDesign:
    """Simulate the paper's two-regime gamma design.

    The dispersion submodel, the delay 2 and the threshold 0.5 are the paper's. The mean
    submodel, the covariates' distributions and the delays 1 to 4 are our choices.

    Parameters
    ----------
    rows : int
        The rows that the model uses; the data have four more, for the delays.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    PaperDesign
        With ``data``, ``model()``, ``arguments`` and the true ``coefficients``.
    """
    lead, rng = max(_DELAYS), generator(random_seed)
    length = whole(rows, "rows", 1, 4_000_000) + lead
    x, z = rng.standard_normal((2, length)), rng.random((2, length))
    tau = rng.random(length + PaperDesign.delay)
    regime = (tau[:length] > PaperDesign.threshold).astype(int)
    beta, gamma = (np.array(values)[regime].T for _, values in _TRUTH.values())
    eta = beta[0] + (beta[1:] * x).sum(axis=0)
    zeta = gamma[0] + (gamma[1:3] * z).sum(axis=0) + gamma[3] * eta
    y = Distribution(as_family("gamma"), LINKS["log"], np.ones(1), [eta, zeta]).draw(rng)
    columns = np.column_stack([y, *x, *z, tau[PaperDesign.delay :]])
    return PaperDesign(pd.DataFrame(columns, columns=["y", "x1", "x2", "z1", "z2", "tau"]))
