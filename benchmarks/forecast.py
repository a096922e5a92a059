"""Coverage of forecast intervals, and the speed of forecasting and simulation.

python benchmarks/forecast.py coverage [--series 1000]
python benchmarks/forecast.py bound [--series 1000]
python benchmarks/forecast.py speed
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks

FORMULA = "y ~ lag(y, 1)"
TRUTH = {
    "mean": [[0.6, 0.5], [-0.6, 0.3]],
    "dispersion": [[-1.0], [0.0]],
    "delay": 2,
    "thresholds": 0.0,
}
ROWS, HORIZONS, PROBS = 150, (1, 5, 20), (0.5, 0.9)


def covered(task: tuple[np.ndarray, int]) -> np.ndarray:
    """Return whether each interval holds the outcome, by (method, probability, horizon)."""
    y, seed = task
    model, rng = dg.DGTM(FORMULA, {"y": y[:ROWS]}, delay=[1, 2]), np.random.default_rng([1, seed])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.DGTMWarning)  # short chains, and the odd runaway path
        posterior = model.fit(250, chains=2, cores=1, random_seed=rng, progressbar=False)
        forecasts = [
            fit.forecast(max(HORIZONS), random_seed=rng, paths=1000)
            for fit in (posterior, model.fit_ml())
        ]
    tables = [[forecast.summary(prob) for prob in PROBS] for forecast in forecasts]
    inside = [[(t["lower"] <= y[ROWS:]) & (y[ROWS:] <= t["upper"]) for t in row] for row in tables]
    return np.array(inside)[..., np.array(HORIZONS) - 1]


def coverage(series: int, n_jobs: int) -> None:
    data = dg.simulate(FORMULA, TRUTH, ROWS + max(HORIZONS), paths=series, random_seed=0)
    tasks = [(y, seed) for seed, y in enumerate(data["y"].to_numpy().reshape(series, -1))]
    shares = np.mean(run_tasks(covered, tasks, n_jobs=n_jobs), axis=0).reshape(2, -1)
    index = pd.MultiIndex.from_product([PROBS, HORIZONS], names=["prob", "steps"])
    table = pd.DataFrame(shares.T, index, ["posterior", "ml_plug_in"])
    # Bonferroni's correction makes the band hold for all cells at once.
    band = stats.binom.interval(1 - 0.01 / len(index), series, index.get_level_values("prob"))
    table["band_lower"], table["band_upper"] = np.array(band) / series
    table["inside"] = table["posterior"].between(table["band_lower"], table["band_upper"])
    print(f"{series:,} series of {ROWS} rows\n{table}")


SPREAD_TRUTHS = {
    "gaussian": {"mean": [[0.6, 0.5], [-0.6, 0.3]], "dispersion": [[-2.0, 0.8], [-1.0, 0.5]]},
    "gamma": {"mean": [[0.3, 0.5], [-0.3, 0.3]], "dispersion": [[-3.5, 0.8], [-3.0, 0.5]]},
}


def covered_with_bound(task: tuple[str, int]) -> np.ndarray:
    """Return the coverage of 20 steps, with the bound and without, and the share that it held."""
    family, seed = task
    rng = np.random.default_rng([2, seed])
    covariates = pd.DataFrame(
        {"x": rng.exponential(size=ROWS + 20), "z": rng.normal(size=ROWS + 20)}
    )
    formula = FORMULA if family == "gaussian" else "y ~ lag(log(y), 1)"
    options = {"family": family, "dispersion": "~ x", "threshold": "z"}
    truth = SPREAD_TRUTHS[family] | {"delay": 1, "thresholds": 0.8}
    with warnings.catch_warnings(action="ignore", category=dg.DGTMWarning):
        data = dg.simulate(formula, truth, data=covariates, random_seed=rng, **options)
        past, later = data.iloc[:-20], data.iloc[-20:]
        model = dg.DGTM(formula, past, delay=1, **options)
        fit = model.fit(250, chains=2, cores=1, random_seed=rng, progressbar=False)
        both = [fit.forecast(20, later, seed, bound_dispersion=on) for on in (True, False)]
    tables = [forecast.summary(prob) for prob in (0.5, 0.9, 0.99) for forecast in both]
    inside = [later["y"].between(t["lower"], t["upper"]).mean() for t in tables]
    return np.array([*inside, both[0].bounded / both[0].values.size])


def bound(series: int, n_jobs: int) -> None:
    names = [f"{p}% {kind}" for p in (50, 90, 99) for kind in ("bounded", "free")] + ["held"]
    for family in SPREAD_TRUTHS:
        tasks = [(family, seed) for seed in range(series)]
        table = pd.DataFrame(run_tasks(covered_with_bound, tasks, n_jobs=n_jobs), columns=names)
        print(f"{family}, {series:,} series\n{table.agg(['mean', 'sem']).round(4).to_string()}")


def timed(label: str, function) -> None:
    function()
    times = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    print("{}: {:.3f} s, {:.3f} s of CPU".format(label, *np.min(times, axis=0)))


def speed() -> None:
    lynx = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))
    setar = dg.DGTM(FORMULA, dg.simulate(FORMULA, TRUTH, 800, random_seed=0), delay=[1, 2])
    for name, model in {"lynx": lynx, "800 rows": setar}.items():
        fit = model.fit(random_seed=0, progressbar=False)
        timed(f"{name}, fit", lambda model=model: model.fit(random_seed=0, progressbar=False))
        timed(f"{name}, 4,000 paths of 50 steps", lambda fit=fit: fit.forecast(50, random_seed=0))
    timed("one series of 100,000 rows", lambda: dg.simulate(FORMULA, TRUTH, 100_000, random_seed=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "bound", "speed"])
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.study == "speed":
        speed()
    else:
        {"coverage": coverage, "bound": bound}[options.study](options.series, options.jobs)
