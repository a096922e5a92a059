"""Time the maximum-likelihood fit beside R's gamlss and tsDyn, and as the rows grow.

./run python -m benchmarks.against_r

R comes from conda-forge: micromamba create -p DIR -c conda-forge r-gamlss r-tsdyn, with DIR/bin
on the PATH. Without it, only our side is timed.
"""

import shutil
import subprocess
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_dgtm as dg

HERE = Path(__file__).parent
PEERS = {
    "gamlss": (
        "sim_gamma_800.csv",
        "y ~ lag(log(y), [1, 2])",
        {"family": "gamma", "dispersion": "~ lag(log(y), 1)"},
    ),
    "tsDyn": (
        "sim_setar_8000.csv",
        "y ~ lag(y, [1, 2])",
        {"shared": {"dispersion": ["Intercept"]}},
    ),
}


def median_seconds(function, repeats):
    return np.median(timeit.repeat(function, number=1, repeat=repeats))


def estimate(build):
    fit = build().fit_ml()
    fit.coefficients()
    return fit


def against(peer):
    name, formula, arguments = PEERS[peer]
    path = HERE.parent / "tests" / "files" / name
    run = partial(
        estimate, partial(dg.DGTM, formula, pd.read_csv(path), delay=[1, 2, 3], **arguments)
    )
    fit, seconds = run(), median_seconds(run, 9)
    print(f"{name}: ours {seconds:.4f} s, delay {fit.delay}, threshold {fit.thresholds[0]:.5f}")
    result = shutil.which("Rscript") and subprocess.run(
        ["Rscript", HERE / "peers.R", peer, path], capture_output=True, text=True
    )
    if not result or result.returncode:
        print(
            f"  skipped {peer}: {result.stderr.strip() if result else 'Rscript is not on the PATH'}"
        )
        return
    theirs, delay, threshold = map(float, result.stdout.split()[-3:])
    print(
        f"  {peer} {theirs:.1f} s, delay {delay:.0f}, threshold {threshold:.5f}; ours is {theirs / seconds:.0f}×",
        flush=True,
    )


def growth(label, model_of):
    times = {}
    for rows in (1000, 10_000, 100_000, 1_000_000):
        times[rows] = median_seconds(partial(estimate, model_of(rows)), 3 if rows < 10**6 else 1)
        ratio = f" ({times[rows] / times[rows // 10]:.1f}×)" if rows > 1000 else ""
        print(f"{label}, {rows:,} rows: {times[rows]:.3f} s{ratio}", flush=True)


def without_threshold(rows):
    return partial(
        dg.DGTM, "y ~ lag(y, [1, 2])", {"y": np.random.default_rng(rows).normal(size=rows)}
    )


if __name__ == "__main__":
    for peer in PEERS:
        against(peer)
    growth("The paper's design", lambda rows: dg.paper_design(rows, rows).model)
    growth("White noise", without_threshold)
