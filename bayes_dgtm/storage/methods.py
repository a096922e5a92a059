"""The functions of this package that are methods of models and fits."""

from bayes_dgtm.storage.writing import save


class StorageMethods:
    """Inherited by the class that they serve."""

    save = save
