import numpy as np
import pytest

import bayes_dgtm as dg
from bayes_dgtm.forecasting.compiled import recurse_plain
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import noise, recurse, spread
from bayes_dgtm.forecasting.replicate import replicate
from bayes_dgtm.formulas import Source

SETAR = {"mean": [[1, 0.5], [-1, 0.2]], "dispersion": [[0], [-1]], "delay": 2, "thresholds": 0}
MODELS = [
    ("sqrt(count) ~ lag(sqrt(count), [1, 3])", {"dispersion_threshold": "own"}),
    ("y ~ lag(log(y), 1) + group", {"family": "gamma", "dispersion": "~ eta", "threshold": "x"}),
    ("y ~ lag(y, 1)", {"family": "inverse_gaussian", "link": "identity", "regimes": 1}),
    ("y ~ log(lag(y, 1))", {"family": "lognormal", "regimes": 3}),
    ("y ~ lag(y, 1)", {"family": dg.StudentT(5), "threshold": "log1p(count)"}),
    ("count ~ lag(log1p(count), 1)", {"family": "poisson"}),
    ("count ~ lag(log1p(count), 1)", {"family": "negative_binomial"}),
    ("count ~ lag(log1p(count), 1)", {"family": dg.Tweedie(1.3)}),
    ("count ~ lag(log1p(count), 1)", {"family": "binomial", "trials": "n"}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_compiled_recursion_equals_the_general_one(series, formula, options):
    model = dg.DGTM(formula, series.drop(series.index[70]), delay=2, **options)
    process = Process.of(model)
    given = process, model.fit_ml().parameters, Source.of(model.table), model.sample.rows
    compiled = recurse_plain(*given, np.random.default_rng(0))
    general = recurse(*given, noise(np.random.default_rng(0)))
    np.testing.assert_allclose(compiled.values, general.values, rtol=1e-6)
    np.testing.assert_allclose(
        compiled.conditional.arrays, general.conditional.arrays, rtol=1e-6, atol=1e-9
    )


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_shocks_keep_their_order_in_every_family(series, formula, options):
    fit = dg.DGTM(formula, series, delay=2, **options).fit_ml()
    impact = fit.impulse_response(2, [-2, 2], histories=1, random_seed=0).values[..., 0]
    assert (impact[..., 0] < 0).all()
    assert (impact[..., 1] > 0).all()


def test_long_simulation_gives_back_its_parameters():
    data = dg.simulate("y ~ lag(y, 1)", SETAR, 20_000, random_seed=0)
    fit = dg.DGTM("y ~ lag(y, 1)", data, delay=[1, 2]).fit_ml()
    table = fit.coefficients()
    assert (fit.delay, *fit.thresholds) == pytest.approx((2, 0), abs=0.01)
    assert (abs(table["estimate"] - [1, 0.5, -1, 0.2, 0, -1]) < 4 * table["se"]).all()


def test_gamma_has_its_mean_and_variance():
    truth = {"mean": {"Intercept": np.log(10)}, "dispersion": [np.log(0.25)]}
    y = dg.simulate("y ~ 1", truth, 100, family="gamma", paths=1000, random_seed=0)["y"]
    assert (y.mean(), y.var()) == pytest.approx((10, 25), rel=0.03)


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ lag(y, [1, 2])", {}, r"each of Intercept, lag\(y, 1\), lag\(y, 2\)"),
        ("y ~ lag(y, 1)", {"delay": 0}, "`delay`"),
        ("y ~ lag(y, 1)", {"thresholds": None}, "1 increasing `thresholds`"),
        ("y ~ lag(scale(y), 1)", {}, "learns a scale"),
    ],
)
def test_bad_simulations_are_refused(formula, changes, message):
    with pytest.raises(dg.DGTMError, match=message):
        dg.simulate(formula, SETAR | changes, 50)


def test_runaway_paths_are_counted_and_finite(series):
    model = dg.DGTM("y ~ lag(log(y), 1)", series, family="gamma", regimes=1)
    with pytest.warns(dg.DGTMWarning, match="20 of 20 paths"):
        result = model.simulate({"mean": [0, 3], "dispersion": [0]}, 20, 0)
    assert (np.isfinite(result.values) & (result.values > 0)).all()


def test_prior_predictive_is_positive_and_counts_floors(series):
    result = dg.DGTM("y ~ lag(y, 1)", series, family="gamma").prior_predictive(random_seed=0)
    assert (np.isfinite(result.values) & (result.values > 0)).all()
    assert (
        result.floored == np.isin(result.values, [np.finfo(float).tiny, np.finfo(float).max]).sum()
    )


def test_replicates_fall_back_on_observed_lags_when_paths_explode_finitely(series):
    model = dg.DGTM("y ~ lag(y, 1)", series, regimes=1)
    parameters, rng = spread(model.fit_ml().parameters, 200), np.random.default_rng(0)
    parameters.coefficients[:2, 1] = 1.1
    few = replicate(model, parameters, rng)
    assert (few.failed, few.conditioned, few.values.shape) == (2, False, (200, 159))
    parameters.coefficients[2, 1] = 1.1
    many = replicate(model, parameters, rng)
    assert (many.failed, many.conditioned) == (3, True)
    assert max(few.values.max(), many.values.max()) < 100


def test_replicated_differences_keep_their_observed_step_across_a_skipped_row(series):
    model = dg.DGTM("diff(y) ~ x", series.assign(x=series["x"].drop(series.index[80])), regimes=1)
    drawn = replicate(model, spread(model.fit_ml().parameters, 3), np.random.default_rng(0))
    steps = np.diff(drawn.column)
    np.testing.assert_allclose(steps[:, model.sample.rows - 1], drawn.values)
    np.testing.assert_allclose(steps[:, 79], series["y"].diff().iloc[80])


def test_paper_design_has_its_rows_and_truth():
    design = dg.paper_design(5000, 0)
    fit = design.model().fit_ml()
    table = fit.coefficients()
    assert (len(fit.model.time), fit.delay) == (5000, design.delay)
    assert (abs(table["estimate"] - design.coefficients[table.index]) < 4 * table["se"]).all()
