"""The functions of this package that are methods of fits."""

from bayes_dgtm.reporting.estimate_plots import plot_coefficients, plot_threshold
from bayes_dgtm.reporting.report import report
from bayes_dgtm.reporting.residual_plots import plot_residuals
from bayes_dgtm.reporting.series_plots import plot_fitted, plot_regimes


class PlotMethods:
    """The plots and the report of any fit."""

    plot_regimes = plot_regimes
    plot_threshold = plot_threshold
    plot_fitted = plot_fitted
    plot_coefficients = plot_coefficients
    plot_residuals = plot_residuals
    report = report
