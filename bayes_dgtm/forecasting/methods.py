"""The functions of this package that are methods of models and fits."""


class SimulationMethods:
    """Inherited by the class that they serve."""


class ForecastMethods:
    """Inherited by the class that they serve."""
