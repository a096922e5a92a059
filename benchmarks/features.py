"""Time every feature at every size, through Python and through the command line.

./run python -m benchmarks.features [--rows 100 1000 10000 100000] [--only TEXT] [--csv FILE:COLUMN]
./run python -m benchmarks.features --start-up

Data are freshly seeded unless --seed is given. Peak memory is that of the whole process during
the call, read from Linux's /proc.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayes_dgtm as dg
from bayes_dgtm.families import as_family
from benchmarks.sweep import FAMILIES

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("bayes-dgtm"))
QUIET = {"random_seed": 1, "progressbar": False}
SERIES = {"formula": "y ~ lag(log(y), [1, 2, 3, 4])", "family": "gamma", "dispersion": "~ eta"}


def self_exciting(rows, rng):
    """Return a gamma series that switches on its own value two steps back."""
    log_y, noise = np.zeros(rows + 4), np.log([rng.gamma(k, 1 / k, rows + 4) for k in (8, 3)])
    for t in range(2, len(log_y)):
        upper = int(log_y[t - 2] > 0.2)
        level, first, second = ((0.4, 0.5, -0.2), (0.1, -0.3, 0.3))[upper]
        log_y[t] = level + first * log_y[t - 1] + second * log_y[t - 2] + noise[upper, t]
    return pd.DataFrame({"y": np.exp(log_y)})


def regression(rows, rng, family="gamma", terms=5, delays=4, regimes=2, **arguments):
    """Return a function that builds a model on data with an outside threshold variable."""
    kind, x, tau = (
        as_family(family),
        rng.normal(size=(terms - 1, rows + delays)),
        rng.random(rows + delays),
    )
    sign = (-1) ** (np.roll(tau, 2) * regimes).astype(int)
    eta = 0.8 + 0.4 * sign + (0.3 + 0.2 * sign) * x[0]
    size = np.full(len(tau), 10.0 if kind.has_trials else kind.constant)
    y = kind.draw(rng, size, kind.links[kind.default_link].inverse(eta), np.exp(-1.2 + 0.4 * sign))
    data = {"y": y, "tau": tau} | {f"x{k}": column for k, column in enumerate(x)}
    arguments |= {"trials": 10} if kind.has_trials else {}
    formula = "y ~ " + " + ".join(f"x{k}" for k in range(terms - 1))
    return partial(
        dg.DGTM,
        formula,
        data,
        family=family,
        threshold="tau",
        delay=range(1, delays + 1),
        regimes=regimes,
        **arguments,
    )


def afresh(fit, method, **arguments):
    """Call a method of a fit that has not yet made its maximum-likelihood baseline."""
    vars(fit).pop("_ml", None)
    return getattr(fit, method)(**arguments)


def drawn(fit, method):
    figure = afresh(fit, method)
    getattr(figure, "figure", figure).savefig(io.BytesIO(), format="png")
    plt.close("all")


def command(*arguments):
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


def features(data, rng, folder):
    """Yield each feature's name and a function that prepares a call of it."""
    rows, build = len(data) - 4, partial(dg.DGTM, data=data, **SERIES)
    variants = {name: {"family": name} for name in FAMILIES} | {
        "1 regime": {"regimes": 1},
        "3 regimes": {"regimes": 3},
        "shared terms": {"shared": {"mean": ["x1"], "dispersion": ["Intercept"]}},
        "24 delays": {"delays": 24},
        "40 terms": {"terms": 40},
    }
    yield "build", lambda: build
    yield "fit", lambda: lambda: build().fit(**QUIET)
    yield "fit_ml", lambda: lambda: build().fit_ml()
    for name, arguments in variants.items():
        variant = cache(partial(regression, rows, rng, **arguments))
        yield (
            f"fit: {name}",
            lambda variant=variant: partial(lambda make: make().fit(**QUIET), variant()),
        )
        yield (
            f"fit_ml: {name}",
            lambda variant=variant: partial(lambda make: make().fit_ml(), variant()),
        )
    yield "dispersion_test", lambda: build().dispersion_test
    yield "linearity_test", lambda: partial(build().linearity_test, **QUIET)
    yield "select_lags(2)", lambda: partial(build().select_lags, 2)

    fit, saved, csv = cache(lambda: build().fit(**QUIET)), folder / "fit.nc", folder / "data.csv"
    methods = {
        "summary": {}, "regime_probabilities": {}, "fitted": {}, "residuals": {}, "ljung_box": {},
        "residual_spectrum": {}, "predictive_spectrum": {}, "forecast": {"steps": 50}, "skeleton": {},
        "impulse_response": {}, "loo": {}, "lfo": {"min_observations": rows - 10}, "backtest": {"origins": 2},
        "report": {"path": folder / "report.html"}, "save": {"path": saved},
    }  # fmt: skip
    for name, arguments in methods.items():
        yield (
            name,
            lambda name=name, arguments=arguments: partial(afresh, fit(), name, **arguments),
        )
    for name in ("regimes", "threshold", "fitted", "coefficients", "residuals"):
        yield f"plot_{name}", lambda name=name: partial(drawn, fit(), f"plot_{name}")
    for name in ("smoothed_periodogram", "ar_spectrum"):
        yield name, lambda name=name: partial(getattr(dg.spectral, name), data["y"])

    def on_disk(call):
        data.to_csv(csv, index=False)
        fit().save(saved)
        return call

    flags = [text for key, value in SERIES.items() for text in (f"--{key}", value)]
    yield "load", partial(on_disk, partial(dg.load, saved))
    for name, arguments in {
        "fit": ("fit", csv, *flags),
        "fit --ml": ("fit", csv, *flags, "--ml"),
        "summary": ("summary", saved),
        "forecast": ("forecast", saved, "--steps", 50),
        "spectrum": ("spectrum", csv),
    }.items():
        yield f"command: {name}", partial(on_disk, partial(command, *arguments))


def measure(prepare):
    """Return the seconds and the peak megabytes of a call; a quick one is the best of three."""
    try:
        call, times = prepare(), []
        Path("/proc/self/clear_refs").write_text("5")
        while len(times) < 3 and sum(times) < 1:
            begun = time.perf_counter()
            call()
            times.append(time.perf_counter() - begun)
    except dg.DGTMError:  # too few rows for this many terms
        return np.nan, np.nan
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return min(times), int(peak[1]) / 1024


def run(data, rng, only):
    with tempfile.TemporaryDirectory() as folder:
        chosen = (
            (name, prepare)
            for name, prepare in features(data, rng, Path(folder))
            if re.search(only, name)
        )
        return pd.DataFrame({name: measure(prepare) for name, prepare in chosen}, ["s", "MB"]).T


def start_up():
    """Time first calls in new processes, with empty caches and with warm ones."""
    textbook = (
        "from benchmarks import sampling, textbook; model = sampling.CASES['river']()();"
        "textbook.sample(model, model.fit_ml().parameters.coefficients[0], 1)"
    )
    river = [COMMAND, "fit", "models/river.toml"]
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            "NUMBA_CACHE_DIR": f"{folder}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor",
        }
        for name, arguments, repeats in [
            ("river fit, empty cache", river, 1),
            ("river fit, warm cache", river, 5),
            ("river fit --ml, warm cache", [*river, "--ml"], 3),
            ("import pymc, arviz", [sys.executable, "-c", "import pymc, arviz"], 5),
            ("--help", [COMMAND, "--help"], 3),
            ("textbook river fit, empty cache", [sys.executable, "-c", textbook], 1),
        ]:
            times = []
            for _ in range(repeats):
                begun = time.perf_counter()
                subprocess.run(
                    arguments, cwd=ROOT, env=os.environ | caches, check=True, capture_output=True
                )
                times.append(time.perf_counter() - begun)
            print(f"{name}: {np.median(times):.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[100, 1000, 10_000, 100_000])
    parser.add_argument("--only", default="", help="a regular expression for the features' names")
    parser.add_argument(
        "--csv", nargs="*", default=[], help="positive series of your own, as FILE:COLUMN"
    )
    parser.add_argument("--seed", type=int)
    parser.add_argument("--start-up", action="store_true")
    options = parser.parse_args()
    if options.start_up:
        return start_up()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", dg.DGTMWarning)
    rng, tables = np.random.default_rng(options.seed), {}
    print("Seed", rng.bit_generator.seed_seq.entropy)
    run(self_exciting(150, rng), rng, f"^(?!command).*(?:{options.only})")  # compiles and imports
    for rows in options.rows:
        tables[f"{rows:,}"] = run(self_exciting(rows, rng), rng, options.only)
    for source in options.csv:
        path, column = source.rsplit(":", 1)
        data = pd.DataFrame({"y": pd.read_csv(path)[column]})
        tables[f"{column} ({len(data):,})"] = run(data, rng, f"^(?!fit.*:).*(?:{options.only})")
    table = pd.concat(tables, axis=1)
    print(table.xs("s", axis=1, level=1).round(3).to_string(), end="\n\nPeak MB\n")
    print(table.xs("MB", axis=1, level=1).round().to_string())


if __name__ == "__main__":
    main()
