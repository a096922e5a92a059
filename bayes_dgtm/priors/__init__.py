"""Priors: as users state them, and as they fall on each coefficient."""

from bayes_dgtm.priors.prior import Prior

__all__ = ["Prior"]
