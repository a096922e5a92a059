import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg


@pytest.fixture(scope="session")
def awkward_name():
    """Broken as mathtext, and markup in HTML."""
    return "<b>$a_^{$ & co"


@pytest.fixture(scope="session")
def awkward_model(awkward_name):
    """Model a monthly series with a gap, a covariate, and an awkward name on every axis."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 120))
    for t in range(1, 120):
        y[t] = 0.4 * y[t] + 0.3 * x[t - 1] + (0.8 if y[t - 1] <= 0 else -0.8)
    y[60] = np.nan
    index = pd.period_range("2001-01", periods=120, freq="M", name=f"{awkward_name} time")
    data = pd.DataFrame({awkward_name: y, "x": x}, index)
    return dg.DGTM(f"`{awkward_name}` ~ lag(`{awkward_name}`, 1) + lag(x, 1)", data, delay=[1, 2])


@pytest.fixture(scope="session")
def awkward_fit(awkward_model):
    return awkward_model.fit(500, random_seed=1, progressbar=False)
