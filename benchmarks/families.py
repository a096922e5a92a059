"""Check and time estimated shapes, zeros, censoring and proportions.

./run python -m benchmarks.families [--data FOLDER] [--replicates 200] [STUDY ...]

The studies are reference, calibration, convergence, cost and gamlss. FOLDER holds the series that
SERIES names, which are not bundled; without it their cases are skipped. For R, see against_r.py.
"""

import argparse
import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayes_dgtm as dg
from bayes_dgtm.utils.parallel import run_tasks
from benchmarks.against_r import estimate, median_seconds
from benchmarks.calibration import DELAYS, Case, draw_thresholds, uniformity

PAST = "~ log1p(lag(y))"
HURDLE = {"formula": f"y {PAST}", "dispersion": PAST, "zeros": PAST, "family": "gamma"}
RETURNS = {"formula": "y ~ lag(y)", "dispersion": "~ abs(lag(y))", "family": "student_t"}
LOG_FLOW = {"formula": "log_p ~ log_q", "censored": "side"}
# The file, its response, the model, and the maximum that R's gamlss, survreg or VGAM finds.
SERIES = {
    "censored": ("phosphorus", "log_p", LOG_FLOW, -141.6154677),
    "censored, dispersion": ("phosphorus", "log_p", LOG_FLOW | {"dispersion": "~ log_q"}, -141.5692342),
    "student": ("dem2gbp", "ret", RETURNS, -1086.46567),
    "hurdle": ("ice_river", "prec", HURDLE, -2185.228762),
    "inflation": ("syphilis_maryland", "cases", HURDLE | {"family": "negative_binomial"}, -456.6063046),
}  # fmt: skip
# The mean and standard deviation of each prior, on an intercept and any slope.
PRIORS = {
    "mean": ((1.0, 0.5), (0.0, 0.4)),
    "dispersion": ((-1.0, 0.5),),
    "log_df": ((1.5, 0.6),),
    "zeros": ((-0.7, 0.6), (0.0, 0.5)),
}
CALIBRATED = {
    "estimated df": {"family": "student_t"},
    "hurdle": {"family": "gamma", "zeros": "~ x"},
    "inflation": {"family": "negative_binomial", "zeros": "~ x"},
    "censoring": {"family": "gaussian", "censored": "side"},
}
# Each model with the plain family that its cost is compared with.
COSTED = {name: (own, own["family"]) for name, own in CALIBRATED.items()} | {
    "estimated df": ({"family": "student_t"}, "StudentT(4)"),
    "skew and df": ({"family": "skew_t"}, "StudentT(4)"),
    "estimated power": ({"family": "tweedie"}, "Tweedie(1.5)"),
    "censored t": ({"family": "StudentT(4)", "censored": "side"}, "StudentT(4)"),
    "censored gamma": ({"family": "gamma", "censored": "side"}, "gamma"),
    "censored counts": ({"family": "negative_binomial", "censored": "side"}, "negative_binomial"),
    "beta-binomial": ({"family": "beta_binomial", "trials": 20}, "binomial"),
}


def real_model(folder, name):
    file, response, arguments, _ = SERIES[name]
    frame = pd.read_csv(folder / f"{file}.csv").select_dtypes("number")
    frame = frame.assign(y=frame[response], side=-frame.get("censored", 0))
    return dg.DGTM(
        data=frame.drop(columns=["t", "year", "week"], errors="ignore"), regimes=1, **arguments
    )


def reference(options):
    for name, (*_, expected) in SERIES.items() if options.data else ():
        found = real_model(options.data, name).fit_ml().log_likelihood
        print(f"{name}: log likelihood {found:.7f}, which is {found - expected:+.0e} from R's")


def law(family, eta, zeta, log_df):
    phi = np.exp(zeta)
    if family == "gamma":
        return stats.gamma(1 / phi, scale=np.exp(eta) * phi)
    if family == "negative_binomial":
        return stats.nbinom(1 / phi, 1 / (1 + phi * np.exp(eta)))
    return (
        stats.norm(eta, np.sqrt(phi))
        if family == "gaussian"
        else stats.t(np.exp(log_df), eta, np.sqrt(phi))
    )


def ranks(arguments, seed, rows=150):
    """Return the rank of the truth, drawn from the priors, among the draws for each quantity."""
    rng, (family, zeros) = np.random.default_rng(seed), map(arguments.get, ("family", "zeros"))
    used = ["mean", "dispersion", *["log_df"] * (family == "student_t"), *["zeros"] * bool(zeros)]
    truth = {name: rng.normal(*np.transpose(own), (2, len(own))) for name, own in PRIORS.items()}
    truth["log_df"][1] = truth["log_df"][0]
    delay, (x, tau) = rng.choice(DELAYS), rng.normal(size=(2, rows + 2))
    threshold = draw_thresholds(Case(), np.roll(tau, delay)[2:], rng)
    regime = np.searchsorted(threshold, np.roll(tau, delay))
    at = {name: own[regime, 0] + own[regime, 1:].sum(axis=1) * x for name, own in truth.items()}
    y = law(family, at["mean"], at["dispersion"], at["log_df"]).rvs(random_state=rng)
    y = np.where(bool(zeros) & (rng.random(len(y)) < special.expit(at["zeros"])), 0.0, y)
    # Limits that vary by row, and on average censor 28% from below and 9% from above.
    low, high = rng.normal([[0.5], [2.2]], 0.1, (2, len(y)))
    side = 1 * (y >= high) - (y <= low)
    data = {
        "y": np.clip(y, low, high) if "censored" in arguments else y,
        "x": x,
        "tau": tau,
        "side": side,
    }
    terms = "Intercept", "x"
    priors = {
        name: {term: dg.Prior("Normal", mu=mu, sigma=sd) for term, (mu, sd) in zip(terms, PRIORS[name], strict=False)}
        for name in used
    }  # fmt: skip
    model = dg.DGTM(
        "y ~ x", data, threshold="tau", delay=DELAYS, trim=0.15, priors=priors, **arguments
    )
    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        drawn = model.fit(250, chains=2, cores=1, random_seed=rng, progressbar=False).parameters[
            ::5
        ]
    pairs = {"delay": (delay, drawn.delay), "threshold": (threshold, drawn.thresholds)}
    for label, column in zip(model.design.coefficients, drawn.coefficients.T, strict=True):
        pairs[str(label)] = (
            truth[label.submodel][int(label.regime == 2), terms.index(label.term)],
            column,
        )
    return {
        name: ((draws < true).sum() + rng.random() * (1 + (draws == true).sum())) / (len(draws) + 1)
        for name, (true, draws) in pairs.items()
    }


def calibration(options):
    for number, (name, arguments) in enumerate(CALIBRATED.items()):
        seeds = [(number, k) for k in range(options.replicates)]
        found = uniformity(
            run_tasks(partial(ranks, arguments), seeds, n_jobs=options.jobs, progressbar=False)
        )
        print(
            f"{name}: {found['inside'].sum()} of {len(found)} inside the band; smallest "
            f"Kolmogorov-Smirnov p {found['p'].min():.3f}", *found.index[~found["inside"]], flush=True,
        )  # fmt: skip


def simulated(arguments, rows=1000, seed=0):
    """Return two-regime data for these arguments, of which 40% are censored if they say so."""
    rng, family = np.random.default_rng(seed), dg.families.as_family(arguments["family"])
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "tau"])
    truth = {"mean": [[1.0, 0.4], [1.6, -0.2]], "delay": 1, "thresholds": 0.3}
    truth |= {"dispersion": [[-1.0, 0.3], [-0.5, 0.0]]} if family.has_dispersion else {}
    truth |= {own.name: [{"log_df": 1.4}.get(own.name, 0.3)] for own in family.submodels[2:]}
    truth |= {"zeros": [[-1.0, 0.5], [0.0, 0.0]]} if "zeros" in arguments else {}
    given = {key: value for key, value in arguments.items() if key != "censored"}
    given |= {"dispersion": "~ z"} if family.has_dispersion else {}
    frame = dg.simulate("y ~ x", truth, data=frame, threshold="tau", random_seed=rng, **given)
    if "censored" in arguments:
        limit = frame["y"].quantile(0.4, interpolation="lower")
        frame = frame.assign(side=-1 * (frame["y"] <= limit), y=frame["y"].clip(limit))
    return frame


def model_of(frame, arguments, **more):
    has_dispersion = dg.families.as_family(arguments["family"]).has_dispersion
    dispersion = "~ z" if has_dispersion else "~ 1"
    return dg.DGTM(
        "y ~ x",
        frame,
        dispersion=dispersion,
        **{"threshold": "tau", "delay": [1, 2, 3]} | arguments | more,
    )


def convergence(options):
    boundaries = {
        "Gaussian data under StudentT()": ({"family": "gaussian"}, {"family": "student_t"}),
        "Gaussian data under SkewT()": ({"family": "gaussian"}, {"family": "skew_t"}),
        "Poisson counts under inflation": (
            {"family": "poisson"},
            {"family": "poisson", "zeros": "~ 1"},
        ),
        "no inflation, with a slope": ({"family": "negative_binomial"}, CALIBRATED["inflation"]),
        "gamma data under Tweedie()": ({"family": "gamma"}, {"family": "tweedie"}),
    }
    models = {
        name: model_of(simulated(source, 500), fitted)
        for name, (source, fitted) in (
            {k: (v, v) for k, v in CALIBRATED.items()} | boundaries
        ).items()
    }
    for name in SERIES if options.data else ():
        one = real_model(options.data, name)
        models |= {f"real {name}, {count} regimes": one.replace(regimes=count) for count in (1, 2)}
    for name, model in models.items():
        table = model.fit(random_seed=1, progressbar=False).convergence.table
        least = table[["ess_bulk", "ess_tail"]].min(axis=None)
        print(f"{name}: R-hat {table['r_hat'].max():.4f}, least ESS {least:.0f}", flush=True)


def cost(options):
    for name, (arguments, plain) in COSTED.items():
        other = {"family": plain} | {key: arguments[key] for key in arguments.keys() & {"trials"}}
        seconds = []
        for own in (arguments, other):
            build = partial(model_of, simulated(own), own)
            runs = (
                (lambda build=build: build().fit(random_seed=1, cores=1, progressbar=False)),
                partial(estimate, build),
            )
            seconds.append([(run(), median_seconds(run, 3))[1] for run in runs])
        (bayes, ml), ratios = seconds[0], np.divide(*seconds)
        print(
            f"{name}: fit {bayes:.2f} s ({ratios[0]:.1f}× {plain}), ML {ml:.3f} s ({ratios[1]:.1f}×)",
            flush=True,
        )


def maximum(frame, arguments):
    """Do what a call of gamlss does: build and fit, and leave the standard errors for later."""
    return model_of(frame, arguments).fit_ml()


def gamlss(options):
    if not shutil.which("Rscript"):
        print("skipped gamlss: Rscript is not on the PATH")
        return
    for name, peer in {"estimated df": "TF", "hurdle": "ZAGA", "inflation": "ZINBI"}.items():
        for rows in (1000, 10_000):
            frame, one = (
                simulated(CALIBRATED[name], rows),
                {"regimes": 1, "threshold": None, "delay": None},
            )
            run = partial(maximum, frame, CALIBRATED[name] | one)
            fit, seconds = run(), median_seconds(run, 9)
            with tempfile.TemporaryDirectory() as folder:
                frame.to_csv(path := Path(folder) / "data.csv")
                printed = subprocess.check_output(
                    ["Rscript", Path(__file__).with_suffix(".R"), peer, path]
                )
            theirs, reached = map(float, printed.split()[-2:])
            print(
                f"{name}, {rows:,} rows: ours {seconds:.4f} s, gamlss {theirs:.3f} s ({theirs / seconds:.1f}×); "
                f"our log likelihood is {fit.log_likelihood - reached:+.3f} from its", flush=True,
            )  # fmt: skip


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (reference, calibration, convergence, cost, gamlss)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1)
    chosen = parser.parse_args()
    if chosen.data is None:
        print("Without --data, the real series are skipped.")
    for study in chosen.studies:
        studies[study](chosen)
