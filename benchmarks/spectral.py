"""Time the spectral estimators, and measure the size of the white-noise checks.

./run python benchmarks/spectral.py [speed | size]
"""

import argparse
import io
import time
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from scipy import fft, signal

from bayes_dgtm import spectral
from bayes_dgtm.io.datasets import load_data

POINTS = 1_000_000
REPLICATES = 4000
PERMUTATIONS = 199


def seconds(function):
    """Return the CPU and wall-clock time of one call."""
    cpu, wall = time.process_time(), time.perf_counter()
    function()
    return time.process_time() - cpu, time.perf_counter() - wall


def speed():
    rng = np.random.default_rng(1)
    x = signal.lfilter([1], [1, -1.35, 0.72], rng.normal(size=POINTS))
    cases = [
        (spectral.periodogram, {}),
        (spectral.periodogram, {"taper": 0.1, "detrend": "linear"}),
        *[(spectral.smoothed_periodogram, {"half_width": h}) for h in (None, 32, 5000, 499_999)],
        (spectral.smoothed_periodogram, {"kernel": "modified_daniell"}),
        (spectral.smoothed_periodogram, {"taper": 0.1}),
        *[(spectral.lag_window, {"max_lag": q}) for q in (None, 10, 10_000, POINTS - 1)],
        (spectral.lag_window, {"window": "bartlett"}),
        (spectral.lag_window, {"window": "tukey_hanning", "max_lag": POINTS - 1}),
        (spectral.lag_window, {"window": "daniell"}),
        (spectral.lag_window, {"window": "daniell", "nu": 1e-6}),
        *[(spectral.ar_spectrum, {"order": p}) for p in (None, 1000)],
        *[(spectral.long_run_variance, {"max_lag": q}) for q in (None, POINTS - 1)],
        *[(spectral.autocovariance, {"max_lag": q}) for q in (None, POINTS - 1)],
        (fft.rfft, {}),
    ]
    print(f"{POINTS:,} points; best of 5, alternating with scipy.signal.periodogram\n")
    print(f"{'':62}{'CPU ms':>8}{'wall ms':>9}{'SciPy CPU ms':>14}{'ratio':>7}")
    for function, options in cases:
        pair = partial(function, x, **options), partial(signal.periodogram, x)
        (cpu, wall), (base, _) = np.min([[seconds(f) for f in pair] for _ in range(5)], axis=0)
        call = f"{function.__name__}({', '.join(f'{k}={v!r}' for k, v in options.items())})"
        print(f"{call:62}{1e3 * cpu:8.0f}{1e3 * wall:9.0f}{1e3 * base:14.0f}{cpu / base:7.2f}")

    plt.switch_backend("agg")
    cpu, wall = seconds(lambda: spectral.lag_plot(x[:100_000]).savefig(io.BytesIO()))
    print(f"{'lag_plot, 100,000 rows, 4 lags, saved as PNG':62}{1e3 * cpu:8.0f}{1e3 * wall:9.0f}\n")


def size():
    rng = np.random.default_rng(1)
    patterns = {
        "30, complete": np.zeros(30, dtype=bool),
        "153, complete": np.zeros(153, dtype=bool),
        "153, ozone's 37 gaps": load_data("airquality")["ozone"].isna().to_numpy(),
        "200, gap of 80": abs(np.arange(200) - 99.5) < 40,
        "210, no weekends": np.arange(210) % 7 >= 5,
    }
    noises = {
        "normal": lambda shape: rng.normal(size=shape),
        "squared normal": lambda shape: rng.normal(size=shape) ** 2,
        "Poisson(1)": lambda shape: rng.poisson(1, size=shape),
    }
    error = np.sqrt(0.05 * 0.95 / REPLICATES)
    print(f"Nominal 5%; {REPLICATES:,} series each (standard error {error:.2%})")
    print("Rejections by white_noise_test; then, for normal noise, ordinates outside the band\n")
    print(f"{'steps':22}" + "".join(f"{name:>16}" for name in [*noises, "band, h = 4"]))
    test = partial(spectral.white_noise_test, gaps="zero", permutations=PERMUTATIONS)
    for name, missing in patterns.items():
        samples = {
            noise: np.where(missing, np.nan, draw((REPLICATES, missing.size)))
            for noise, draw in noises.items()
        }
        rates = [
            np.mean([test(x, random_seed=rng).p_value <= 0.05 for x in sample])
            for sample in samples.values()
        ]
        spectrum = spectral.smoothed_periodogram(samples["normal"], half_width=4, gaps="zero")
        band = spectral.white_noise_band(spectrum)
        outside = (spectrum.density < band.lower) | (spectrum.density > band.upper)
        print(f"{name:22}" + "".join(f"{rate:16.1%}" for rate in [*rates, float(outside.mean())]))


if __name__ == "__main__":
    parts = {"speed": speed, "size": size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="by default, both")
    chosen = parser.parse_args().part
    for part in [chosen] if chosen else parts:
        parts[part]()
