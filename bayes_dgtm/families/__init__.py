"""Response distributions, and the parts from which to build one's own."""

import re

from bayes_dgtm.errors import ModelError
from bayes_dgtm.families.base import (
    COUNTS,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    UNIT_INTERVAL,
    Family,
    Submodel,
    Support,
)
from bayes_dgtm.families.continuous import Gamma, Gaussian, InverseGaussian, LogNormal
from bayes_dgtm.families.counts import Binomial, NegativeBinomial, Poisson
from bayes_dgtm.families.proportions import Beta, BetaBinomial
from bayes_dgtm.families.student import SkewT, StudentT
from bayes_dgtm.families.tweedie import Tweedie

__all__ = [
    "COUNTS",
    "NON_NEGATIVE",
    "POSITIVE",
    "REAL",
    "UNIT_INTERVAL",
    "Family",
    "SkewT",
    "StudentT",
    "Submodel",
    "Support",
    "Tweedie",
    "as_family",
]

_PLAIN = {
    family.name: family()
    for family in (
        Gaussian,
        Gamma,
        InverseGaussian,
        LogNormal,
        Poisson,
        NegativeBinomial,
        Binomial,
        Beta,
        BetaBinomial,
    )
}
_WITH_SHAPE = {"tweedie": Tweedie, "studentt": StudentT, "skewt": SkewT}


def as_family(family: str | Family) -> Family:
    """Return the family that a name, or a text such as ``"Tweedie(1.5)"``, stands for.

    Parameters
    ----------
    family : str or Family

    Returns
    -------
    Family
    """
    if isinstance(family, Family):
        return family
    if isinstance(family, str):
        text = family.lower().replace(" ", "")
        if text in _PLAIN:
            return _PLAIN[text]
        call = re.fullmatch(
            r"(tweedie|student_?t|skew_?t)(?:\((?:(?:power=|df=)?(\d+\.?\d*(?:e[-+]?\d+)?))?\))?",
            text,
        )
        if call:
            return _WITH_SHAPE[call[1].replace("_", "")](float(call[2]) if call[2] else None)
    raise ModelError(
        f"Unknown family {family!r}. Choose from {', '.join(_PLAIN)}, Tweedie(), StudentT() and "
        "SkewT(), each with or without a number, or pass an instance of your own Family."
    )
