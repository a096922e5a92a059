"""Small tools that know nothing of models."""

import numpy as np

type Array = np.ndarray
