"""The functions of this package that are methods of fits."""

from bayes_dgtm.io.storage.writing import save


class StorageMethods:
    """Saving, for any fit."""

    save = save
