"""The functions of this package that are methods of models and fits."""


class CheckMethods:
    """Inherited by the class that they serve."""


class PosteriorCheckMethods:
    """Inherited by the class that they serve."""
