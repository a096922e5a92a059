"""The functions of this package that are methods of models and fits."""

from bayes_dgtm.forecasting.forecast import forecast


class SimulationMethods:
    """Inherited by the class that they serve."""


class ForecastMethods:
    """Inherited by the class that they serve."""

    forecast = forecast
