"""Shapes, proportions, zeros, censoring and weights, in whole models."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayes_dgtm as dg
from bayes_dgtm.cli import main
from bayes_dgtm.families import as_family
from bayes_dgtm.forecasting.replicate import replicate
from tests import oracle
from tests.families.references import log_likelihood, ours

QUIET = {"random_seed": 1, "progressbar": False}
FORMS = {
    "df": {"family": "StudentT()"},
    "skew": {"family": "SkewT()"},
    "power": {"family": "Tweedie()"},
    "beta": {"family": "beta"},
    "beta-binomial": {"family": "beta_binomial", "trials": oracle.TRIALS},
    "hurdle": {"family": "lognormal", "zeros": "~ x"},
    "inflation": {"family": "poisson", "zeros": "~ 1"},
    "censored": {"family": "gaussian", "censored": "side"},
    "weighted": {"family": "gamma", "weights": "w"},
    "together": {"family": "negative_binomial", "zeros": "~ 1", "censored": "side", "weights": "w"},
}
STRUCTURES = {
    "one": {"regimes": 1},
    "two": {},
    "three": {"regimes": 3},
    "own": {"dispersion_threshold": "own"},
    "shared mean": {"shared": {"mean": "all"}},
}


def series(arguments, rows=300, seed=0):
    rng, name, zeros = np.random.default_rng(seed), arguments["family"], "zeros" in arguments
    (x, tau), family = rng.normal(size=(2, rows)), as_family(name)
    upper, counts = np.roll(tau, 1) > 0, family.support.discrete and not family.has_trials
    eta = np.where(upper, 1 - 0.3 * x, -0.2 + 0.3 * x) + 1.5 * counts
    others = [{"log_df": 1.3}.get(own.name, 0.3) + 0 * x for own in family.submodels[2:]]
    zeta = np.where(upper, -2.0, -1.2) * family.has_dispersion
    y = ours(name, [eta, zeta, *others, *[upper * 0.5 - 1.2] * zeros], zeros).draw(rng)
    frame = pd.DataFrame({"y": y, "x": x, "tau": tau, "w": rng.uniform(0.5, 1.5, rows), "side": 0})
    if "censored" in arguments:
        low, high = np.quantile(y, [0.3, 0.92], method="lower")
        low = np.where(
            np.arange(rows) < rows / 2, low, low + (high - low) // 6 + 0.2 * (not counts)
        )
        frame = frame.assign(y=np.clip(y, low, high), side=1 * (y >= high) - (y <= low))
    return frame


def build(arguments, frame, **more):
    return dg.DGTM("y ~ x", frame, threshold="tau", delay=[1, 2], trim=0.15, **arguments | more)


def by_scipy(model, frame, coefficients, parameters):
    """Return each row's log likelihood at the delay and thresholds of one draw."""
    spec, design, rows = model.specification, model.design, frame.loc[model.time]
    tau, predictors = frame["tau"].shift(parameters.delay[0])[model.time], []
    for name in design.submodels:
        cuts = parameters.dispersion_thresholds if name == "dispersion" else parameters.thresholds
        regime, total = np.searchsorted(cuts[0], tau) + 1, np.zeros(len(rows))
        for label, value in zip(design.coefficients, coefficients, strict=True):
            if label.submodel == name:
                inside = True if label.regime == "shared" else regime == label.regime
                total += value * inside * np.asarray(rows.get(label.term, 1.0))
        predictors.append(total)
    y, sides = rows["y"].to_numpy(), rows["side"].to_numpy()
    densities = log_likelihood(str(spec.family), y, predictors, sides, bool(spec.zeros))
    return densities * (rows["w"].to_numpy() if spec.weights else 1)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("form", FORMS)
def test_both_fits_in_every_structure(form, structure):
    frame = series(FORMS[form])
    if (form, structure) == ("inflation", "own"):
        with pytest.raises(dg.ModelError, match="a family with a dispersion"):
            build(FORMS[form], frame, **STRUCTURES[structure])
        return
    model = build(FORMS[form], frame, **STRUCTURES[structure])
    ml = model.fit_ml()
    best, sd = ml.parameters.coefficients[0], ml.coefficients()["se"].fillna(1).clip(upper=1)

    def total(coefficients):
        return by_scipy(model, frame, coefficients, ml.parameters).sum()

    assert ml.log_likelihood == pytest.approx(total(best), abs=1e-5)
    for step in 0.05 * np.random.default_rng(0).normal(size=(2, len(best))) * sd.to_numpy():
        assert max(total(best + step), total(best - step)) < ml.log_likelihood + 1e-5

    with warnings.catch_warnings(action="ignore", category=dg.ConvergenceWarning):
        fit = model.fit(100, chains=1, tune=40, **QUIET)
    drawn = fit.to_arviz("log_likelihood", marginalize=False, thin=10)["log_likelihood"]["y"]
    expected = by_scipy(model, frame, fit.parameters.coefficients[0], fit.parameters[:1])
    assert_allclose(drawn[0, 0], expected, atol=1e-6)
    assert ml.log_likelihood - 3 * len(best) < drawn.sum("time").mean() < ml.log_likelihood
    assert str(model.design.family) in repr(fit.summary())


@pytest.mark.parametrize("form", FORMS)
def test_everything_that_a_fit_does(form, tmp_path, capsys):
    arguments, frame = FORMS[form], series(FORMS[form])
    past, later = frame[:-4], frame[-4:]
    model = build(arguments, past)
    ml, fit = model.fit_ml(), model.fit(500, **QUIET)
    assert ml.delay == 1
    assert (
        abs(fit.coefficients()["mean"] - ml.coefficients()["estimate"])
        < 1.5 * ml.coefficients()["se"]
    ).all()

    table = dg.compare({"one": model.replace(regimes=1).fit(500, **QUIET), "two": fit})
    assert table.index[0] == "two"
    assert table.loc["two", "elpd"] == pytest.approx(ml.log_likelihood - ml.parameter_count, abs=6)
    assert model.linearity_test(19, **QUIET).p_value == 0.05
    if model.design.family.has_dispersion:
        assert model.dispersion_test().p_value < 0.9

    for own in (ml, fit):
        assert stats.kstest(own.residuals(), "norm").pvalue > 0.01
        ahead = own.forecast(4, later[["x", "tau"]], random_seed=1).values
        assert model.design.family.support.contains(ahead).all()
        assert own.predict(later, random_seed=1).values.shape[1] == 4
        own.save(tmp_path / "fit.nc")
        pd.testing.assert_frame_equal(dg.load(tmp_path / "fit.nc").fitted(), own.fitted())
    assert ml.plot_fitted().axes[0].lines
    assert ml.plot_regimes().lines

    past.to_csv(tmp_path / "data.csv", index=False)
    written = {
        "formula": "y ~ x",
        "data": "data.csv",
        "threshold": "tau",
        "delay": [1, 2],
        "trim": 0.15,
    }
    lines = [f"{key} = {value!r}" for key, value in (written | arguments).items()]
    (tmp_path / "model.toml").write_text("\n".join(lines))
    assert dg.read_model(tmp_path / "model.toml").fit_ml().log_likelihood == pytest.approx(
        ml.log_likelihood
    )
    flags = [f"--{key}={value}" for key, value in arguments.items()]
    flags += ["--formula=y ~ x", "--threshold=tau", "--delay", "1", "2", "--trim=0.15", "--ml"]
    assert main(["fit", str(tmp_path / "data.csv"), *flags]) == 0
    assert f"log likelihood {ml.log_likelihood:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["skew", "together"])
def test_the_pymc_model(form):
    frame = series(FORMS[form], 80)
    model = build(FORMS[form], frame, thresholds=0.0).replace(delay=1)
    drawn = model.draw_prior(1, 0)
    expected = by_scipy(model, frame, drawn.coefficients[0], drawn).sum()
    point = {
        own.variable: drawn.coefficients[0, model.design.positions(own.name)]
        for own in model.design.family.submodels
    }
    for marginalize, split in ((True, {}), (False, {"delay": 1, "threshold": 0.0})):
        built = model.to_pymc(marginalize)
        density = built.compile_logp(built.observed_RVs)
        assert density(point | split) == pytest.approx(expected, rel=1e-7)


def test_the_beta_against_statsmodels():
    from statsmodels.othermod.betareg import BetaModel

    frame = series(FORMS["beta"])
    columns = np.column_stack([np.ones(len(frame)), frame["x"]])
    theirs = BetaModel(frame["y"].to_numpy(), columns, columns).fit(gtol=1e-7, disp=False)
    fit = dg.DGTM("y ~ x", frame, family="beta", dispersion="~ x", regimes=1).fit_ml()
    assert fit.log_likelihood == pytest.approx(theirs.llf, abs=1e-7)
    assert_allclose(fit.coefficients()["estimate"], theirs.params * [1, 1, -1, -1], atol=1e-5)
    expected = np.linalg.inv(-theirs.model.hessian(theirs.params, observed=False))
    assert_allclose(fit.coefficients()["se"], np.sqrt(np.diag(expected)), rtol=1e-4)


def test_the_rivers_rain_against_gamlss():
    past = "~ log1p(lag(prec))"
    arguments = {"family": "gamma", "dispersion": past, "zeros": past, "regimes": 1}
    fit = dg.DGTM(f"prec {past}", dg.load_data("river"), **arguments).fit_ml()
    assert fit.log_likelihood == pytest.approx(-2185.228762, abs=1e-5)
    expected = [0.8065766, 0.4144331, 2 * 0.3042610, 2 * -0.0180333, -0.2980466, -1.1836545]
    assert_allclose(fit.coefficients()["estimate"], expected, atol=1e-5)
    table = fit.fitted()
    assert table["zeros"].mean() == pytest.approx((table["observed"] == 0).mean())


@pytest.mark.parametrize("form", ["censored", "beta-binomial", "together"])
def test_observed_information_gives_the_standard_errors(form):
    frame = series(FORMS[form])
    model = build(FORMS[form], frame, regimes=1)
    fit = model.fit_ml()
    best, steps = fit.parameters.coefficients[0], 1e-3 * np.eye(len(model.design.coefficients))

    def total(step):
        return by_scipy(model, frame, best + step, fit.parameters).sum()

    curvature = [
        [total(a - b) + total(b - a) - total(a + b) - total(-a - b) for a in steps] for b in steps
    ]
    assert_allclose(fit.covariance, np.linalg.inv(curvature) * 4e-6, rtol=1e-2, atol=1e-6)


def test_shapes_are_shared_unless_asked_and_take_priors():
    frame = series(FORMS["df"], 600)
    model = build(FORMS["df"], frame)
    fit = model.fit_ml()
    profile = optimize.minimize_scalar(
        lambda df: -model.replace(family=dg.StudentT(df)).fit_ml().log_likelihood, bounds=(2, 9)
    )
    assert fit.shapes().loc[("df", "shared"), "estimate"] == pytest.approx(profile.x, rel=1e-3)
    assert "Shapes" in repr(fit.summary())
    apart = model.replace(shared={"log_df": []})
    assert apart.fit_ml().shapes().index.tolist() == [("df", 1), ("df", 2)]
    tight = model.replace(priors={"log_df": dg.Prior("Normal", mu=np.log(10), sigma=0.001)})
    assert_allclose(tight.fit(500, **QUIET).shapes(), 10, rtol=0.01)
    assert model.replace(family="gaussian").fit_ml().shapes().empty


@pytest.mark.parametrize(
    ("data", "arguments", "plain", "submodel"),
    [
        (stats.uniform.ppf, {"family": "StudentT()"}, "gaussian", "log_df"),
        (stats.binom(6, 0.3).ppf, {"family": "poisson", "zeros": "~ 1"}, "poisson", "zeros"),
    ],
)
def test_a_boundary_is_flagged_and_gives_the_plain_family(data, arguments, plain, submodel):
    frame = {"y": np.random.default_rng(0).permutation(data(np.arange(0.5, 200) / 200))}
    fit, other = (
        dg.DGTM("y ~ 1", frame, regimes=1, **own).fit_ml() for own in (arguments, {"family": plain})
    )
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-4)
    assert fit.coefficients().loc[submodel, "flag"].tolist() == ["boundary"]
    assert_allclose(
        fit.coefficients().loc["mean", "se"], other.coefficients().loc["mean", "se"], rtol=1e-2
    )


def test_ties_of_rounded_data_do_not_stop_a_fit_with_heavy_tails():
    model = dg.DGTM("flow_jok ~ lag(flow_jok, [1, 2])", dg.load_data("river"), family="student_t")
    ml, fit = model.fit_ml(), model.fit(**QUIET)
    assert ml.excluded
    assert np.median(fit.parameters.thresholds) == pytest.approx(ml.thresholds[0], abs=1)
    assert_allclose(fit.shapes()["estimate"], ml.shapes()["estimate"], rtol=0.05)


def test_whole_weights_are_repeated_rows():
    frame = series(FORMS["weighted"]).assign(w=np.random.default_rng(1).integers(0, 4, 300))
    repeated = frame.loc[frame.index.repeat(frame["w"])].reset_index(drop=True)
    arguments = {"family": "gamma", "threshold": "tau", "delay": 0, "thresholds": 0.0}
    weighted = dg.DGTM("y ~ x", frame, weights="w", **arguments).fit_ml()
    plain = dg.DGTM("y ~ x", repeated, **arguments).fit_ml()
    assert weighted.log_likelihood == pytest.approx(plain.log_likelihood)
    assert_allclose(weighted.covariance, plain.covariance, atol=1e-8)
    assert len(weighted.model.time) == np.count_nonzero(frame["w"])


def test_flags_follow_the_column_through_a_transform():
    frame = series(FORMS["censored"]).eval("y = exp(y)")
    frame["word"] = frame["side"].map({-1: "Left ", 0: "none", 1: "right"})

    def model(left, **more):
        return dg.DGTM(
            f"{left} ~ x", frame, regimes=1, **{"censored": "word", "weights": "w"} | more
        )

    rising, falling = model("log(y)", censored="side").fit_ml(), model("log(1 / y)").fit_ml()
    assert rising.log_likelihood == pytest.approx(falling.log_likelihood)
    fits = {"log": model("log(1 / y)"), "lognormal": model("y", family="lognormal")}
    table = dg.compare({name: own.fit(**QUIET) for name, own in fits.items()})
    assert abs(table["elpd_diff"]).max() < 0.5


def test_replicates_are_censored_and_forecasts_are_not():
    frame = series(FORMS["censored"])
    model = dg.DGTM("y ~ lag(y) + x", frame, censored="side", regimes=1)
    fit, recording = model.fit(500, **QUIET), model.design.recording
    checked = fit.to_arviz("posterior_predictive", thin=10)["posterior_predictive"]["y"][0]
    for values in (
        replicate(model, fit.parameters[:50], np.random.default_rng(0)).values,
        checked.values,
    ):
        assert (recording.recorded(values) == values).all()
        assert np.mean(recording.sides(values) < 0) == pytest.approx(
            np.mean(frame["side"] < 0), abs=0.05
        )
    assert fit.forecast(1, {"x": [0.0]}, random_seed=1).values.min() < frame["y"].min() - 0.5


def test_a_censored_value_after_a_gap_counts_as_censored():
    truth = {"mean": [0, 0.1, 0.8], "dispersion": [0]}
    frame = dg.simulate("y ~ lag(y, [1, 2])", truth, 2000, random_seed=1).assign(side=0)
    frame.loc[1996:, "y"], frame.loc[1999, "side"] = [0.0, 0.0, np.nan, 0.0], -1
    fit = dg.DGTM("y ~ lag(y, [1, 2])", frame, censored="side", regimes=1).fit_ml()
    level, first, second, log_phi = fit.coefficients()["estimate"]
    gap, noise = np.random.default_rng(0).normal(level, np.exp(log_phi / 2), (2, 400_000))
    expected = level + second * gap[first * gap + noise <= 0].mean()
    ahead = fit.forecast(1, paths=100_000, random_seed=1).values
    assert ahead.mean() == pytest.approx(expected, abs=0.02)


def test_compare_knows_which_measures_match():
    frame = series(FORMS["power"], 150)
    frame.loc[::7, "y"] = 0.0
    frame["side"] = 1 * (frame["y"] > 3)

    def fit(**arguments):
        return dg.DGTM("y ~ x", frame, regimes=1, **arguments).fit(**QUIET)

    tweedie = fit(family="tweedie")
    assert len(dg.compare({"a": tweedie, "b": fit(family="gamma", zeros="~ x")})) == 2
    for arguments, message in (
        ({"family": "gaussian"}, "a probability where"),
        ({"family": "tweedie", "weights": "w"}, "weights"),
        ({"family": "gamma", "zeros": "~ 1", "censored": "side"}, "censor"),
    ):
        with pytest.raises(dg.ModelError, match=message):
            dg.compare({"a": tweedie, "b": fit(**arguments)})


def test_simulation_takes_zeros_and_shapes():
    truth = {"mean": [1.0], "dispersion": [0.0], "zeros": [special.logit(0.3)]}
    y = dg.simulate("y ~ 1", truth, 5000, family="gamma", zeros="~ 1", random_seed=1)["y"]
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.025)
    truth = {"mean": [0.0], "dispersion": [0.0], "log_df": [np.log(3)]}
    y = dg.simulate("y ~ 1", truth, 5000, family="student_t", random_seed=1)["y"]
    assert stats.kstest(y, stats.t(3).cdf).pvalue > 0.01


class Narrow(type(as_family("gaussian"))):
    @staticmethod
    def log_density(y, cached, size, theta, zeta):
        return -((y - theta) ** 4)


@pytest.mark.parametrize(
    ("arguments", "columns", "message"),
    [
        ({"family": "beta"}, {"y": [0, 0.5]}, "zeros='~ 1'.*beta_binomial.*censored"),
        ({"family": "beta", "zeros": "~ 1"}, {"y": [1, 0.5]}, "y is 1 at row 0.*beta_binomial"),
        ({"family": "gamma"}, {"y": [0, 0.5]}, "zeros='~ 1'"),
        ({"family": "beta_binomial", "trials": 1}, {"y": [0, 1]}, "one trial"),
        ({"zeros": "~ 1"}, {}, "positive values or for counts"),
        ({"family": "tweedie", "zeros": "~ 1"}, {}, "allows zero as it is"),
        ({"family": "gamma", "zeros": "y ~ 1"}, {}, "without a left-hand side"),
        ({"family": "gamma", "zeros": True}, {}, "without a left-hand side"),
        ({"family": "gamma", "zeros": "~ eta"}, {}, "eta"),
        ({"censored": "c"}, {"c": [True, False]}, "which side"),
        ({"censored": "c"}, {"c": ["<", "none"]}, "c is < at row 0"),
        ({"censored": "c"}, {"c": [np.nan, 1]}, "c is missing at row 0"),
        ({"censored": "c"}, {"c": [-1, 1]}, "Every response"),
        ({"censored": "absent"}, {}, "not a column"),
        ({"censored": "c", "family": Narrow()}, {"c": [0, 1]}, "log_tail"),
        ({"weights": "w"}, {"w": [1, -1]}, "w is -1 at row 1"),
        ({"weights": [1, 2]}, {}, "names a column"),
    ],
)
def test_refusals(arguments, columns, message):
    data = {name: values * 10 for name, values in ({"y": [0.2, 0.5]} | columns).items()}
    with pytest.raises(dg.DGTMError, match=message):
        dg.DGTM("y ~ 1", data, regimes=1, **arguments)
