"""The functions of this package that are methods of models and fits."""


class StorageMethods:
    """Inherited by the class that they serve."""
