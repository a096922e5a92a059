"""Fit varied, awkward but legal problems, and count how each one ends.

./run python -m benchmarks.sweep [--problems 500] [--first 0] [--covered 180]

Then, for each of the kinds that defaults find hard, fit true models and count how often the 90%
intervals of the slopes and the threshold cover.
"""

import argparse
import itertools
import time
import traceback
import warnings

import numpy as np
import pandas as pd
from scipy import signal

import bayes_dgtm as dg
from bayes_dgtm.families import as_family
from bayes_dgtm.utils.parallel import run_tasks

FAMILIES = (
    "gaussian", "gamma", "inverse_gaussian", "lognormal", "poisson", "negative_binomial",
    "binomial", "Tweedie(1.5)", "StudentT(3)",
)  # fmt: skip
QUIRKS = (
    "tiny scale", "huge scale", "far origin", "tied threshold", "gaps", "outliers",
    "near collinear", "near unit root", "tiny dispersion", "huge dispersion", "no threshold",
    "other link", "eta", "three regimes", "shared", "own threshold", "rare category",
    "no intercept", "self exciting",
)  # fmt: skip


KINDS = ("skewed term", "rare regime", "whole-number threshold")


def make_problem(seed, kinds=(), alone=False):
    """Return a model's arguments, its quirks and its truth; ``kinds`` join the quirks, or stand alone."""
    rng = np.random.default_rng(seed)
    name, rows = FAMILIES[seed % len(FAMILIES)], int(np.exp(rng.uniform(np.log(50), np.log(700))))
    family, quirks = as_family(name), {str(q) for q in rng.choice(QUIRKS, rng.integers(1, 5))}
    quirks, rows = ({*kinds}, 500) if alone else (quirks | {*kinds}, rows)
    tau, noise, other, z = rng.normal(size=(4, rows))
    x = signal.lfilter([1], [1, -0.995], noise) if "near unit root" in quirks else noise
    x = (x - x.mean()) / x.std()
    tau = np.round(tau) if "tied threshold" in quirks else tau
    threshold, step = 0.3, 0.4
    if "rare regime" in quirks:  # 3% of the rows, at a higher level
        threshold, step = rng.uniform(*np.sort(tau)[-round(0.03 * rows) - 1 :][:2]), -1.2
    if "whole-number threshold" in quirks:
        tau, threshold = 10 * np.round(tau), 10 * np.floor(threshold) + rng.integers(10)
    upper = np.roll(tau, 1) > threshold
    sign, slopes = np.where(upper, -1, 1) * ("no threshold" not in quirks), np.array([0.6, 0.2])
    if "skewed term" in quirks:
        x, slopes = (
            np.where(upper, np.exp(2 * x), 0.3 * np.abs(x)),
            np.array([2.0 * sign.any(), 0.0]),
        )
    eta = 0.7 + step * sign + (slopes.mean() - 0.5 * np.diff(slopes) * sign) * x
    zeta = (
        -1.5
        + 0.5 * sign
        + 0.3 * z
        - 9 * ("tiny dispersion" in quirks)
        + 4 * ("huge dispersion" in quirks)
    )
    size = np.full(rows, float(rng.choice([1, 5, 200])) if family.has_trials else family.constant)
    y = family.draw(rng, size, family.links[family.default_link].inverse(eta), np.exp(zeta))
    if "outliers" in quirks and not family.has_trials:
        y[rng.choice(rows, 2)] = np.ceil(np.abs(y).max() * rng.choice([5, 100]))
    if not family.support.discrete:
        y = y * 1e-9 ** ("tiny scale" in quirks) * 1e9 ** ("huge scale" in quirks)
    y = np.maximum(y, 1e-300) if family.support.open else y
    data = pd.DataFrame(
        {"y": y, "x": x + 1e6 * ("far origin" in quirks), "tau": tau, "z": z, "n": size}
    )
    data["w"] = x + 1e-3 * other
    data["g"] = rng.choice(["a", "b", "c"], rows, p=[0.6, 0.36, 0.04])
    if "gaps" in quirks:
        data.loc[rng.random(rows) < 0.08, "y"] = np.nan
        data = data[rng.random(rows) > 0.05]

    past = (
        "log(y)"
        if family.support.open
        else "y"
        if family.default_link == "identity"
        else "log1p(y)"
    )
    extra = {
        "near collinear": "w",
        "rare category": "g",
        "no intercept": "0",
        "near unit root": f"lag({past}, 1)",
    }
    terms = ["x", *(term for quirk, term in extra.items() if quirk in quirks)]
    arguments = {
        "formula": "y ~ " + " + ".join(terms),
        "data": data,
        "family": name,
        "delay": [1, 2, 3],
    }
    arguments["threshold"] = "y" if "self exciting" in quirks else "tau"
    arguments["regimes"] = 3 if "three regimes" in quirks else 2
    if family.has_trials:
        arguments["trials"] = "n"
    if "other link" in quirks:
        arguments["link"] = str(rng.choice(list(family.links)[1:]))
    if "shared" in quirks:
        arguments["shared"] = (
            {"mean": ["x"]} | {"dispersion": ["Intercept"]}
            if family.has_dispersion
            else {"mean": ["x"]}
        )
    if family.has_dispersion:
        arguments["dispersion"] = (
            "~ z + eta" if "eta" in quirks else "~ z" if alone else str(rng.choice(["~ 1", "~ z"]))
        )
        if "own threshold" in quirks and arguments["regimes"] == 2:
            arguments["dispersion_threshold"] = "own"
    return arguments, sorted(quirks), (slopes, threshold)


def ending(estimate):
    """Run a fit and its summary; return "fitted", "warned", "refused" or "FAULT", with the message."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = estimate()
            str(fit.summary())
        except dg.DGTMError as error:
            return "refused", str(error)
        except Exception:
            return "FAULT", traceback.format_exc()[-600:]
    if not np.isfinite(fit.parameters.coefficients).all():
        return "FAULT", "estimates are not finite"
    for warning in caught:
        if issubclass(warning.category, RuntimeWarning):
            return "FAULT", f"{warning.filename}:{warning.lineno} {warning.message}"
    ours = [str(w.message) for w in caught if issubclass(w.category, dg.DGTMWarning)]
    return ("warned", ours[0]) if ours else ("fitted", "")


def run(seed):
    kinds = itertools.compress(KINDS, np.random.default_rng([seed, 1]).random(3) < 0.12)
    arguments, quirks, _ = make_problem(seed, kinds)
    label = {
        "seed": seed,
        "family": arguments["family"],
        "link": arguments.get("link", ""),
        "rows": len(arguments["data"]),
        "quirks": ", ".join(quirks),
    }
    methods = {
        "Bayesian": lambda: dg.DGTM(**arguments).fit(cores=1, random_seed=seed, progressbar=False),
        "ML": lambda: dg.DGTM(**arguments).fit_ml(),
    }
    results = []
    for method, estimate in methods.items():
        start = time.process_time()
        outcome, message = ending(estimate)
        results.append(
            label
            | {
                "method": method,
                "outcome": outcome,
                "message": message,
                "seconds": time.process_time() - start,
            }
        )
    return results


def sweep(seeds, n_jobs=1, progressbar=False):
    results = run_tasks(run, seeds, n_jobs=n_jobs, progressbar=progressbar, description="Problems")
    return pd.DataFrame([row for rows in results for row in rows])


def covered(kind, seed):
    """Return whether each fit of a true model converged, and which of its intervals cover."""
    arguments, _, (slopes, threshold) = make_problem(seed, [kind], alone=True)
    model = dg.DGTM(**arguments)
    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        posterior, maximum = model.fit(cores=1, random_seed=seed, progressbar=False), model.fit_ml()
    drawn, pieces = posterior.parameters.thresholds[:, 0], maximum.threshold_set()
    # A whole-number threshold ties with its draws.
    rank = np.mean(drawn < threshold) + np.random.default_rng(seed).random() * np.mean(
        drawn == threshold
    )
    found = {
        "Bayesian": (posterior, posterior.convergence.problem() is None, 0.05 <= rank <= 0.95),
        "ML": (
            maximum,
            True,
            ((pieces["lower"] <= threshold) & (threshold < pieces["upper"])).any(),
        ),
    }
    rows = []
    for method, (fit, converged, located) in found.items():
        table = fit.coefficients().loc["mean", :, "x"]
        lower, upper = (table["lower"] <= slopes) & (slopes <= table["upper"])
        figures = {
            "converged": converged,
            "lower slope": lower,
            "upper slope": upper,
            "threshold": located,
        }
        rows.append({"kind": kind, "method": method} | figures)
    return rows


def coverage(seeds, n_jobs=1):
    results = run_tasks(lambda case: covered(*case), itertools.product(KINDS, seeds), n_jobs=n_jobs)
    return (
        pd.DataFrame([row for rows in results for row in rows]).groupby(["kind", "method"]).mean()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--covered", type=int, default=180)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    table = sweep(
        range(options.first, options.first + options.problems), options.jobs, progressbar=True
    )
    for row in table[(table["outcome"] != "fitted") | (table["seconds"] > 8)].itertuples():
        print(
            row.seed,
            row.method,
            row.family,
            row.link,
            row.rows,
            f"[{row.quirks}] {row.seconds:.1f} s",
            row.outcome,
            row.message,
        )
    print(pd.crosstab(table["method"], table["outcome"]))
    print(table.groupby("method")["seconds"].describe(percentiles=[0.5, 0.95]).round(2))
    print(coverage(range(options.covered), options.jobs).round(3))
