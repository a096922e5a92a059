"""Size and power of the score test of constant dispersion, on two-regime series of 400 rows.

./run python -m benchmarks.score_test [--replicates 2000]
"""

import argparse
from functools import partial

import numpy as np

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

ROWS = 400


def p_value(family, slope, seed):
    """Test a series in which log φ rises by ``slope`` for each standard deviation of z."""
    rng = np.random.default_rng(seed)
    tau, x, z = rng.normal(size=(3, ROWS + 2))
    eta, phi = (
        np.where(np.roll(tau, 1) <= 0, 0.5 + 0.4 * x, -0.3 + 0.1 * x),
        np.exp(-1.2 + slope * z),
    )
    y = (
        rng.gamma(1 / phi, phi * np.exp(eta))
        if family == "gamma"
        else rng.normal(eta, np.sqrt(phi))
    )
    data = {"y": y, "x": x, "z": z, "tau": tau}
    model = dg.DGTM(
        "y ~ x", data, family=family, dispersion="~ z + eta", threshold="tau", delay=[1, 2]
    )
    return model.dispersion_test().p_value


def rejection_rate(family, slope, replicates, n_jobs=1):
    return np.mean(
        np.array(run_tasks(partial(p_value, family, slope), range(replicates), n_jobs=n_jobs))
        < 0.05
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for family in ("gaussian", "gamma"):
        for slope in (0, 0.15, 0.3):
            count = options.replicates // (4 if slope else 1)
            rate = rejection_rate(family, slope, count, options.jobs)
            print(f"{family}, slope {slope}: {rate:.1%} of {count} rejected at 5%", flush=True)
