"""Building a model: what it refuses, its priors, and what its summaries say."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_dgtm as dg
from tests import oracle

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    oracle.threshold_data("gamma", 100, RNG), pd.date_range("2020-01-01", periods=100)
)
NORMAL = dg.Prior("Normal", mu=1, sigma=2)


def changed(column, value, row=40):
    data = DATA.copy()
    data.iloc[row, data.columns.get_loc(column)] = value
    return data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": changed("y", 0), "family": "gamma"}, r"y is 0 at 2020-02-10.*positive.*Tweedie"),
        ({"family": "poisson"}, "must be a whole number"),
        ({"data": changed("x", np.inf)}, "2020-02-10"),
        ({"formula": "y ~ xx"}, "xx"),
        ({"formula": "y ~ x + z + I(x - 2 * z + 1)"}, r"collinear.*is a combination of x, z"),
        ({"formula": "y ~ x + k", "data": DATA.assign(k=0.1)}, "k is constant"),
        ({"dispersion": "~ x + eta"}, "eta is not identified"),
        ({"formula": "y ~ 1", "dispersion": "~ eta"}, "eta is not identified"),
        ({"dispersion": "~ x + eta", "shared": {"dispersion": ["x"]}}, "eta is not identified"),
        (
            {"threshold": "I(tau > 0.95)", "trim": 0.15},
            "No threshold on .* leaves the regimes 15 and 15",
        ),
        ({"thresholds": 1e6}, "No given threshold"),
        ({"formula": "y ~ x + log(y)"}, "among its own terms at lag 0"),
        ({"dispersion": "~ rolling_mean(y, 3)"}, "among its own terms at lag 0"),
        ({"delay": [0, 1]}, "At delay 0 .* the response itself"),
        (
            {"formula": "y ~ lag(y, [1, 2])", "data": DATA[:9]},
            "at least 10 usable rows.*7 of 9 used",
        ),
        ({"data": DATA.assign(y=2.0)}, "2 on every row"),
        ({"data": DATA.assign(y=np.nan)}, "99 with a missing response"),
        ({"delay": range(10**9)}, "from 1 to 400 values"),
        ({"delay": 1.5}, "whole number"),
        ({"delay": 500}, "usable rows"),
        ({"regimes": 7, "trim": 0.15}, "Lower `trim`"),
        ({"regimes": 9}, "from 1 to 8"),
        ({"trim": 15}, "from 0 to 0.5"),
        ({"link": "logit"}, "'identity', 'log', 'inverse'"),
        ({"family": "poisson", "dispersion": "~ x"}, "no dispersion submodel"),
        ({"family": "binomial"}, "needs `trials`"),
        ({"family": "binomial", "trials": 1, "data": DATA.round()}, "cannot exceed `trials`"),
        ({"formula": ["y ~ x", "z ~ x"]}, "same response"),
        ({"formula": ["y ~ x", "y ~ z"], "regimes": 3}, "2 formulas for 3 regimes"),
        ({"formula": ["y ~ x", "y ~ z"], "shared": {"mean": ["x"]}}, "regime 2 too"),
        ({"shared": {"mean": ["w"]}}, "The terms are: Intercept, x"),
        ({"shared": {"variance": ["Intercept"]}}, "'mean', 'dispersion'"),
        ({"dispersion_threshold": "own", "shared": {"dispersion": "1"}}, "nothing switches"),
        ({"threshold": 0.5}, "use `thresholds`"),
        ({"regimes": 3, "dispersion_threshold": "own"}, "two regimes"),
        ({"priors": {"mean": {"w": NORMAL}}}, "The terms are: Intercept, x"),
        ({"priors": {"mean": {3: NORMAL}}}, "matches none"),
        ({"priors": {"mean": dg.Prior("Poisson", mu=1)}}, "not a proper continuous"),
        ({"priors": {"mean": dg.Prior("Normal", sd=1)}}, "no parameter 'sd'"),
        ({"priors": {"mean": dg.Prior("Normal", sigma=-1)}}, "not valid"),
        ({"priors": {"mean": dg.Prior("Laplace", mu=0)}}, "not valid"),
        ({"subset": ["1999-01-01"]}, "not a time of the data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(dg.DGTMError, match=message):
        dg.DGTM(**{"formula": "y ~ x", "data": DATA} | arguments)


def test_a_copy_of_the_response_is_refused():
    with pytest.raises(dg.ModelError, match="reproduce the response exactly"):
        dg.DGTM("y ~ x + copy", DATA.assign(copy=2 * DATA["y"])).fit_ml()


def test_default_delays():
    assert dg.DGTM("y ~ lag(y, [1, 3])", DATA).delays == (1, 2, 3)
    assert dg.DGTM("y ~ lag(x, 2)", DATA, threshold="tau").delays == (1, 2)
    assert dg.DGTM("y ~ x", DATA).delays == (1,)


def test_a_missing_value_drops_the_rows_it_lags_into():
    model = dg.DGTM("y ~ lag(y, [1, 2])", changed("y", np.nan).drop(DATA.index[70]))
    assert DATA.index.difference(model.time).equals(DATA.index[[0, 1, 40, 41, 42, 70, 71, 72]])
    rows = model.facts()["Rows"]
    for part in (
        "92 of 99 used",
        "2 at the start",
        "1 with a missing response",
        "4 with a missing term",
        "1 absent",
    ):
        assert part in rows


def test_a_model_is_immutable_and_pickles():
    priors = {"mean": {"x": NORMAL}}
    model = dg.DGTM("y ~ x", DATA, priors=priors, family=dg.Tweedie(1.5))
    priors["mean"]["x"] = None
    with pytest.raises(AttributeError, match="replace"):
        model.trim = 0.2
    copy = pickle.loads(pickle.dumps(model.replace(trim=0.2)))
    assert copy.prior.priors[1] == NORMAL


def test_the_narrowest_prior_wins_and_applies_as_reported():
    tight = dg.Prior("Normal", mu=5, sigma=0.001)
    priors = {"mean": {"lag(x,[1,2])": NORMAL, 2: {"Intercept": tight}}, "dispersion": NORMAL}
    model = dg.DGTM("y ~ lag(x, [1, 2])", DATA.assign(x=DATA["x"] + 3), priors=priors)
    assert model.prior.priors[1:] == (NORMAL, NORMAL, tight, *[NORMAL] * 4)
    assert "at the means of the terms" in repr(model)
    table = model.fit(random_seed=1, progressbar=False).coefficients()
    assert_allclose(table.loc[("mean", 2, "Intercept"), ["mean", "sd"]], [5, 0.001], rtol=0.05)


@pytest.mark.parametrize(
    ("formula", "shared"), [("y ~ 0 + x", None), ("y ~ x", {"mean": ["Intercept"]})]
)
def test_centring_leaves_the_model_as_it_is(formula, shared):
    data = DATA.assign(x=DATA["x"] + 5)
    shared = (shared or {}) | {"dispersion": ["Intercept"]}
    model = dg.DGTM(formula, data, threshold="tau", delay=0, thresholds=0.5, shared=shared)
    columns = [data["x"] * (data["tau"] <= 0.5), data["x"] * (data["tau"] > 0.5)] + [
        np.ones(100)
    ] * ("mean" in shared)
    expected = np.linalg.lstsq(np.transpose(columns), data["y"])[0]
    assert_allclose(model.fit_ml().coefficients().loc["mean", "estimate"], expected)
    posterior = model.fit(random_seed=1, progressbar=False).coefficients().loc["mean"]
    assert (np.abs(posterior["mean"] - expected) < 0.2 * posterior["sd"]).all()


@pytest.mark.parametrize("formula", ["y ~ x + I(x**2)", "y ~ z * x", "y ~ 0 + C(tau > 0.5) + x"])
def test_default_priors_ignore_a_terms_origin_inside_other_terms(formula):
    data = DATA.assign(y=DATA["y"] + DATA["x"] ** 2 + DATA["x"] * DATA["z"])
    near, far = (
        dg.DGTM(formula, frame, regimes=1)
        .fit(random_seed=1, progressbar=False)
        .coefficients()
        .loc["mean"]
        .iloc[-1]
        for frame in (data, data.assign(x=data["x"] + 2000))
    )
    assert far["mean"] == pytest.approx(near["mean"], abs=0.1 * near["sd"])
    assert far["sd"] == pytest.approx(near["sd"], rel=0.1)


def test_the_default_prior_of_eta_is_weak_for_a_skewed_response():
    model = dg.DGTM(
        "flow_jok ~ lag(flow_jok, [1, 2]) + temp",
        dg.load_data("river"),
        family=dg.StudentT(3),
        dispersion="~ eta",
    )
    row = model.fit(random_seed=1, progressbar=False).versus_ml().loc[("dispersion", 1, "eta")]
    assert row["posterior", "estimate"] == pytest.approx(row["ml", "estimate"], abs=row["ml", "sd"])


def test_a_prior_on_a_term_beats_one_on_a_regime_in_either_order():
    other = dg.Prior("Normal", mu=0, sigma=9)
    for mean in ({"Intercept": NORMAL, 1: other}, {1: other, "Intercept": NORMAL}):
        assert dg.DGTM("y ~ x", DATA, priors={"mean": mean}).prior.priors[:3] == (
            NORMAL,
            other,
            NORMAL,
        )


def test_the_summary_says_when_a_prior_holds_a_coefficient_back():
    model = dg.DGTM(
        "y ~ x",
        DATA.assign(y=5 * DATA["x"] + DATA["z"]),
        regimes=1,
        priors={"mean": {"x": dg.Prior("Normal", sigma=1)}},
    )
    assert (
        model.fit(random_seed=1, progressbar=False)
        .summary()
        .notes[0]
        .endswith("fit_ml(): x (mean, regime 1).")
    )


def test_the_summary_prints_the_rule_in_full():
    model = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))
    assert "log10(lynx)[t-2] <= 3.31  (78 rows)" in str(model.fit_ml())
    assert "diff(log(lynx))[t-1] <= " in str(
        model.replace(threshold="diff(log(lynx))", delay=1).fit_ml()
    )


def test_several_modes_are_shown_and_not_averaged():
    tau = np.linspace(0, 1, 300)
    noise = np.random.default_rng(1).normal(size=150)
    y = 2.0 * ((tau > 0.25) * 1 + (tau > 0.75)) + 0.5 * np.concatenate([noise, -noise[::-1]])
    fit = dg.DGTM("y ~ 1", {"y": y, "tau": tau}, threshold="tau").fit(
        random_seed=1, progressbar=False
    )
    modes, summary = fit.threshold_modes(), fit.summary()
    assert_allclose(np.sort(modes["median"]), [0.25, 0.75], atol=0.02)
    assert_allclose(modes["probability"], 0.5, atol=0.04)
    assert "several modes" in str(summary)
    shown = summary.sections[-1].table.loc[("mean", 1, "Intercept")]
    assert shown["sd"] < 0.3 * fit.coefficients().loc[("mean", 1, "Intercept"), "sd"]
    assert_allclose(
        fit.regime_probabilities().iloc[[0, 150, -1]], [[1, 0], [0.5, 0.5], [0, 1]], atol=0.04
    )


def test_the_summary_names_coefficients_that_stay_at_their_prior():
    data = DATA.assign(late=np.where(DATA["tau"] > 0.6, DATA["z"], 0))
    notes = (
        dg.DGTM("y ~ x + late", data, threshold="tau", thresholds=0.5)
        .fit(random_seed=1, progressbar=False)
        .summary()
        .notes
    )
    assert (
        "The data barely move these coefficients from their prior: late (mean, regime 1)." in notes
    )


def test_a_clear_threshold_gets_no_notes_and_a_table_beside_the_baseline():
    data = oracle.threshold_data("gaussian", 300, np.random.default_rng(2))
    fit = dg.DGTM("y ~ x", data, threshold="tau", delay=[1, 2]).fit(
        random_seed=1, progressbar=False
    )
    assert fit.summary().notes == []
    table = fit.versus_ml()
    assert table.loc["rule"].index.get_level_values("term").tolist() == ["delay", "threshold"]
    assert_allclose(table["posterior", "estimate"], table["ml", "estimate"], atol=0.06)


def test_names_stay_text_in_html():
    name = "<script>$x$"
    fit = dg.DGTM(f"y ~ `{name}`", DATA.rename(columns={"x": name}), threshold=f"`{name}`").fit_ml()
    assert "<script>" not in fit._repr_html_() + fit.model._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()


def test_delay_weights_go_by_their_labels():
    lynx = dg.load_data("lynx")
    weights = pd.Series({2: 0, 1: 1})
    assert dg.DGTM("lynx ~ 1", lynx, delay=[1, 2], delay_weights=weights).fit_ml().delay == 1
    with pytest.raises(dg.ModelError, match="no weight for delay 3"):
        dg.DGTM("lynx ~ 1", lynx, delay=[1, 2, 3], delay_weights=weights)


def test_nothing_to_switch_and_masks_are_refused():
    lynx = dg.load_data("lynx")
    with pytest.raises(dg.ModelError, match="Every term is shared"):
        dg.DGTM("lynx ~ 1", lynx, shared={"mean": ["Intercept"], "dispersion": ["Intercept"]})
    with pytest.raises(dg.DataError, match="not a mask"):
        dg.DGTM("lynx ~ 1", lynx, subset=lynx["lynx"] > 100)


@pytest.mark.parametrize(
    ("formula", "threshold", "delays"),
    [
        ("diff(log(flow_jok), 4) ~ lag(diff(log(flow_jok), 4), [1, 2])", None, (1, 2)),
        ("flow_jok ~ rolling_sum(lag(prec), 30)", "temp", (1,)),
        ("flow_jok ~ lag(flow_jok)", "trend()", (0,)),
    ],
)
def test_default_delays_follow_the_lags_as_written(formula, threshold, delays):
    assert dg.DGTM(formula, dg.load_data("river"), threshold=threshold).delays == delays


def test_a_rare_category_gets_the_dispersion_prior_of_a_common_one():
    y = np.random.default_rng(0).normal(size=200)
    for count in (3, 100):
        data = {"y": y, "event": 7.0 * (np.arange(200) < count)}
        model = dg.DGTM("y ~ 1", data, dispersion="~ event", regimes=1)
        assert model.prior.priors[-1].student[:2] == pytest.approx((0, 4 / 7))
        assert model.replace(formula="y ~ event").prior.priors[-1].student[1] == pytest.approx(
            1.5 / 7
        )
