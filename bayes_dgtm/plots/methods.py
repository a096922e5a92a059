"""The functions of this package that are methods of models and fits."""


class PlotMethods:
    """Inherited by the class that they serve."""
