"""Coverage of forecast intervals, and the speed of forecasting and simulation.

python benchmarks/forecast.py coverage [--series 1000]
python benchmarks/forecast.py bound [--series 1000]
python benchmarks/forecast.py rivers --data FOLDER [--catchments 19]
python benchmarks/forecast.py origins
python benchmarks/forecast.py speed
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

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


FLOW = "log(Q) ~ lag(log(Q), [1, 2, 3]) + sqrt(P) + lag(sqrt(P), [1, 2]) + fourier(365.25, 1)"
FLOW_SPREAD = "~ sqrt(P) + lag(sqrt(P)) + lag(log(Q))"


def rivers(folder: Path | None, count: int) -> None:
    """Fit catchments of CAMELS-FR to 2012, and score every later day with resampled rain."""
    if folder is None or not (path := folder / "camels_fr_19.csv").exists():
        print("Skipped: give --data, the folder that holds camels_fr_19.csv.")
        return
    flows, found = pd.read_csv(path, parse_dates=["date"], index_col="date"), {}
    for station, own in list(flows.groupby("station"))[:count]:
        data = own[["P"]].assign(Q=own["Q"].where(own["Q"] > 0))
        model = dg.DGTM(FLOW, data[:"2012"], dispersion=FLOW_SPREAD)
        try:
            fit = model.fit(500, chains=2, random_seed=0, progressbar=False)
        except dg.ModelError as error:
            print(f"{station} was refused: {error}")
            continue
        ahead = fit.predict(data["2013":], 0, horizon=[1, 5], resample=True, scale="data")
        scores = {h: ahead[h].score(prob=0.9) for h in ahead}
        found[station] = {f"covered, {h} days": scores[h]["covered"].mean() for h in ahead}
        found[station] |= {
            "crps, 5 days": scores[5]["crps"].mean(),
            "days": scores[5]["crps"].count(),
        }
    print(pd.DataFrame(found).T.round(3).to_string())


def origins() -> None:
    """Time 2,000 origins of 5 steps and 1,000 paths, scored, against the fit of 5,000 rows."""
    data = dg.simulate(FORMULA, TRUTH, 7000, random_seed=0)
    model = dg.DGTM(FORMULA, data.iloc[:-2000], delay=[1, 2])
    fit = model.fit(random_seed=0, progressbar=False)

    def scored() -> list[pd.DataFrame]:
        ahead = fit.predict(data.iloc[-2000:], 0, horizon=range(1, 6), paths=1000)
        return [own.score() for own in ahead.values()]

    timed("fit", lambda: model.fit(random_seed=0, progressbar=False))
    timed("forecasts and scores", scored)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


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
    parser.add_argument("study", choices=["coverage", "bound", "rivers", "origins", "speed"])
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--catchments", type=int, default=19)
    options = parser.parse_args()
    if options.study == "speed":
        speed()
    elif options.study == "origins":
        origins()
    elif options.study == "rivers":
        rivers(options.data, options.catchments)
    else:
        {"coverage": coverage, "bound": bound}[options.study](options.series, options.jobs)
