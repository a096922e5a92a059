"""Size and power of the score test of constant dispersion, on two-regime series of 400 rows.

./run python -m benchmarks.score_test [--replicates 2000]
"""

import argparse
from functools import partial

import numpy as np

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

ROWS = 400


def p_value(noise, slope, robust, seed):
    """Test a series in which log φ rises by ``slope`` for each standard deviation of z."""
    rng = np.random.default_rng(seed)
    tau, x, z = rng.normal(size=(3, ROWS + 2))
    eta, phi = (
        np.where(np.roll(tau, 1) <= 0, 0.5 + 0.4 * x, -0.3 + 0.1 * x),
        np.exp(-1.2 + slope * z),
    )
    y = {
        "normal": lambda: rng.normal(eta, np.sqrt(phi)),
        "t(5)": lambda: eta + np.sqrt(phi) * rng.standard_t(5, len(eta)),
        "gamma": lambda: rng.gamma(1 / phi, phi * np.exp(eta)),
    }[noise]()
    family = "gamma" if noise == "gamma" else "gaussian"
    data = {"y": y, "x": x, "z": z, "tau": tau}
    model = dg.DGTM(
        "y ~ x", data, family=family, dispersion="~ z + eta", threshold="tau", delay=[1, 2]
    )
    return model.dispersion_test(robust=robust).p_value


def rejection_rate(noise, slope, replicates, n_jobs=1, robust=True):
    return np.mean(
        np.array(
            run_tasks(partial(p_value, noise, slope, robust), range(replicates), n_jobs=n_jobs)
        )
        < 0.05
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    for noise in ("normal", "t(5)", "gamma"):
        for slope, robust in ((0, False), (0, True), (0.15, True), (0.3, True)):
            count = options.replicates // (4 if slope else 1)
            rate = rejection_rate(noise, slope, count, options.jobs, robust)
            print(
                f"{noise}, slope {slope}, robust={robust}: {rate:.1%} of {count} at 5%", flush=True
            )
