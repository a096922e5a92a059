"""The errors and warnings that the package raises."""


class DGTMError(ValueError):
    """Input that the user can mend; the message names the cause and what to do."""


class DataError(DGTMError):
    """The data cannot be used as given."""


class FormulaError(DGTMError):
    """A formula or expression cannot be read or evaluated."""


class ModelError(DGTMError):
    """The arguments do not describe a model that can be fitted."""


class DGTMWarning(UserWarning):
    """A result that needs a second look."""


class ConvergenceWarning(DGTMWarning):
    """The draws may not represent the posterior."""
