import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg


@pytest.fixture(scope="session")
def series():
    """Return a positive monthly series with a threshold in x two months earlier."""
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=160), np.ones(160)
    for t in range(2, 160):
        level[t] = (0.2 if x[t - 2] <= 0 else 0.9) + 0.5 * level[t - 1] + 0.2 * rng.normal()
    columns = {"y": np.exp(level), "x": x, "group": rng.choice(["a", "b"], 160), "n": 40}
    columns["count"] = np.minimum(rng.poisson(columns["y"]), 40)
    return pd.DataFrame(columns, pd.period_range("2000-01", periods=160, freq="M"))


@pytest.fixture(scope="session")
def lynx():
    return dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))


@pytest.fixture(scope="session")
def posterior(lynx):
    return lynx.fit(1000, chains=2, cores=1, random_seed=0, progressbar=False)
