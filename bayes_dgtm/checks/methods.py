"""The functions of this package that are methods of fits."""

from bayes_dgtm.checks.backtest import backtest
from bayes_dgtm.checks.groups import to_arviz
from bayes_dgtm.checks.lfo import lfo
from bayes_dgtm.checks.loo import loo
from bayes_dgtm.checks.residuals import ljung_box, residuals
from bayes_dgtm.checks.spectra import predictive_spectrum, residual_spectrum


class CheckMethods:
    """The checks of any fit."""

    residuals = residuals
    ljung_box = ljung_box
    residual_spectrum = residual_spectrum
    predictive_spectrum = predictive_spectrum


class PosteriorCheckMethods:
    """The checks of a Bayesian fit."""

    to_arviz = to_arviz
    loo = loo
    lfo = lfo
    backtest = backtest
