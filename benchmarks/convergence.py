"""Default fits over many seeds, to see that all chains find the same delay and mix.

./run python -m benchmarks.convergence [--seeds 20]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

ROOT = Path(__file__).parents[1]
SIMULATED = ROOT / "tests" / "files"
GAMMA = {"family": "gamma", "dispersion": "~ lag(log(y), 1)", "delay": [1, 2, 3]}


def from_file(name, seed, **changes):
    return dg.read_model(ROOT / "models" / f"{name}.toml").replace(**changes)


def white_noise(seed):
    return dg.DGTM("y ~ lag(y, [1, 2])", {"y": np.random.default_rng(seed).normal(size=300)})


CASES = {
    "sim_setar_800.csv": lambda _: dg.DGTM(
        "y ~ lag(y, [1, 2])", pd.read_csv(SIMULATED / "sim_setar_800.csv"), delay=[1, 2, 3]
    ),
    "sim_gamma_800.csv": lambda _: dg.DGTM(
        "y ~ lag(log(y), [1, 2])", pd.read_csv(SIMULATED / "sim_gamma_800.csv"), **GAMMA
    ),
    **{name: partial(from_file, name) for name in ("lynx", "river", "airquality", "polio")},
    "sunspots, delays 1 to 8": partial(from_file, "sunspots", delay=range(1, 9)),
    "flow_vat, delays 1 to 4": lambda _: dg.DGTM(
        "flow_vat ~ lag(log(flow_vat), [1, 2])",
        dg.load_data("river"),
        family="gamma",
        delay=range(1, 5),
    ),
    "paper, 100 new rows": lambda seed: dg.paper_design(100, seed).model(),
    "white noise, 300 new rows": white_noise,
}


def diagnose(build, seed):
    fit = build(seed).fit(cores=1, random_seed=seed, progressbar=False)
    table, best = fit.coefficients(), fit.delay_probabilities().idxmax()
    shares = (fit.idata.posterior["delay"] == best).mean("draw").to_numpy()
    return best, np.ptp(shares), table["r_hat"].max(), table["ess_bulk"].min()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = range(parser.parse_args().seeds)
    for name, build in CASES.items():
        delays, spread, r_hat, ess = np.transpose(
            run_tasks(partial(diagnose, build), seeds, n_jobs=-1)
        )
        print(
            f"{name}: leading delays {np.unique(delays)}; chains differ on its probability by at most "
            f"{spread.max():.3f}; largest R-hat {r_hat.max():.4f}; smallest bulk ESS {ess.min():.0f}",
            flush=True,
        )
