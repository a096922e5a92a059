"""The functions of this package that are methods of fits."""

from bayes_dgtm.plots.estimates import plot_coefficients, plot_threshold
from bayes_dgtm.plots.report import report
from bayes_dgtm.plots.residuals import plot_residuals
from bayes_dgtm.plots.series import plot_fitted, plot_regimes


class PlotMethods:
    """The plots and the report of any fit."""

    plot_regimes = plot_regimes
    plot_threshold = plot_threshold
    plot_fitted = plot_fitted
    plot_coefficients = plot_coefficients
    plot_residuals = plot_residuals
    report = report
