"""The default delays, trim and priors on data that used to mislead them."""

import numpy as np
import pytest
from scipy import stats

import bayes_dgtm as dg
from benchmarks import defaults
from tests import oracle

FIT = {"random_seed": 1, "progressbar": False}
POLIO = dg.load_data("polio")
LYNX = dg.load_data("lynx").assign(noise=np.random.default_rng(0).normal(size=114))


@pytest.mark.parametrize(
    ("formula", "threshold", "delays", "same_time"),
    [
        ("lynx ~ lag(lynx, [1, 2])", "noise", (1, 2), ()),
        ("lynx ~ lag(lynx) + noise", "noise", (1,), ("noise",)),
        ("lynx ~ 1", "noise", (0,), ("noise",)),
        ("lynx ~ lag(lynx)", "lag(noise)", (0, 1), ()),
        ("lynx ~ lag(lynx, [1, 2])", "trend()", (0,), ()),
        ("lynx ~ lag(lynx)", "pelts", (1,), ()),
    ],
)
def test_default_delays_and_what_is_read_at_the_same_time(formula, threshold, delays, same_time):
    model = dg.DGTM(formula, LYNX.assign(pelts=LYNX["lynx"] / 7), threshold=threshold)
    assert (model.delays, model.sample.same_time) == (delays, same_time)


@pytest.mark.parametrize("response", ["lynx", "log(lynx)", "diff(lynx)"])
@pytest.mark.parametrize(
    "made",
    [lambda y: y / 178, lambda y: -np.log(y), lambda y: (y / 100).round(), lambda y: abs(y - 900)],
)
def test_delay_zero_is_refused_for_a_function_of_the_response(response, made):
    model = dg.DGTM(
        f"{response} ~ lag(lynx)", LYNX.assign(made=made(LYNX["lynx"])), threshold="made"
    )
    with pytest.raises(dg.ModelError, match="exact functions"):
        model.replace(delay=[0, 1])


def test_delay_zero_is_refused_for_counts_and_allowed_for_precise_experiments():
    with pytest.raises(dg.ModelError, match="exact functions"):
        dg.DGTM(
            "cases ~ 1",
            POLIO.assign(rate=POLIO["cases"].clip(upper=4) / 3, cases=POLIO["cases"].clip(upper=4)),
            threshold="rate",
            delay=0,
        )
    rng = np.random.default_rng(0)
    x, noise = rng.permutation(50), rng.normal(0, 0.01, 50)
    data = {"x": x, "y": x + np.maximum(x - 30, 0) + noise, "wet": 1.0 * (x > 20)}
    assert dg.DGTM("y ~ x", data, threshold="x", delay=0).fit_ml().thresholds[0] in (29, 30)
    assert dg.DGTM("y ~ 1", data, threshold="wet", delay=0).delays == (0,)


@pytest.mark.parametrize("name", ["skewed term", "outlier in a term", "rare regime"])
def test_intervals_cover_where_fixed_limits_and_normal_priors_never_do(name):
    table = defaults.study(name, range(10))["covered"]
    assert table["default", "Bayesian"] >= 0.7
    assert table["15% and normal", "Bayesian"] <= 0.1


def test_a_few_outliers_make_no_regime():
    table = defaults.study("no threshold, 3 outliers", range(10))
    assert (table["small regime"] == 0).all()


@pytest.mark.parametrize("regimes", [2, 3])
@pytest.mark.parametrize("name", oracle.FAMILIES)
def test_every_family_finds_a_regime_of_three_percent(name, regimes):
    cuts = (0.5, 0.97)[3 - regimes :]
    data = oracle.threshold_data(name, 500, np.random.default_rng(0), cuts, gap=2.0)
    model = dg.DGTM(
        "y ~ x", data, threshold="tau", delay=1, regimes=regimes, **oracle.family_arguments(name)
    )
    assert model.fit_ml().thresholds == pytest.approx(cuts, abs=0.02)


def test_a_given_trim_is_a_plain_limit():
    data, arguments, *_ = defaults.regression(np.random.default_rng(0), outliers=3)
    weights = dg.DGTM(data=data, **arguments, trim=0.02).design.splits.tracks.cut_weight.ravel()
    np.testing.assert_array_equal(weights, np.where(abs(np.arange(501) - 250) <= 240, 0, -np.inf))


def test_a_series_that_is_mostly_zero_fits():
    rng = np.random.default_rng(0)
    cases = np.where(np.arange(400) % 50 < 4, rng.poisson(20, 400), 0)
    model = dg.DGTM("y ~ lag(log1p(y))", {"y": cases}, family="negative_binomial")
    assert model.fit_ml().thresholds[0] < 25
    assert model.fit(**FIT).convergence.problem() is None


@pytest.mark.parametrize("unit", [1, 100])
def test_thresholds_spread_over_the_gap_in_any_units(unit):
    rng = np.random.default_rng(0)
    z = rng.choice([0.0, 10, 20, 30, 40], 200)
    fit = dg.DGTM(
        "y ~ 1", {"y": 10 * (z > 25) + rng.normal(size=200), "z": z / unit}, threshold="z"
    ).fit(**FIT)
    upper = fit.forecast(1, {"z": [21 / unit]}, random_seed=1).regime_probabilities().iloc[0, 1]
    assert upper == pytest.approx(0.1, abs=0.02)
    if unit == 1:
        assert set(fit.parameters.thresholds.ravel()) == set(range(20, 30))


@pytest.mark.parametrize(("response", "family"), [("ozone", "gamma"), ("log(ozone)", "gaussian")])
def test_rare_categories_in_both_submodels_mix(response, family):
    model = dg.DGTM(
        f"{response} ~ temp + month()", dg.load_data("airquality"), family=family,
        dispersion="~ month()", threshold="temp",
    )  # fmt: skip
    assert model.fit(**FIT).convergence.problem() is None


def test_default_priors_have_their_stated_density():
    prior = dg.DGTM("lynx ~ lag(lynx) + noise", LYNX, dispersion="~ noise").prior
    drawn = prior.draw(np.random.default_rng(0), 20_000)
    centred, (location, scale, df) = (
        drawn @ prior.centring.to_centred.T,
        np.transpose([p.student for p in prior.priors]),
    )
    assert set(df) == {7, np.inf}
    np.testing.assert_allclose(
        prior.log_densities(drawn)[0], stats.t.logpdf(centred, df, location, scale)
    )
    assert stats.kstest(stats.t.cdf(centred, df, location, scale).ravel(), "uniform").pvalue > 0.001


def test_close_thresholds_are_written_apart():
    rng = np.random.default_rng(0)
    z = rng.normal(1.36, 0.5, 20_000)
    model = dg.DGTM("y ~ 1", {"y": 3 * (z > 1.36) + rng.normal(size=len(z)), "z": z}, threshold="z")
    shown = model.fit(250, **FIT).summary().sections[1].table.iloc[0].astype(float)
    assert shown["lower"] < shown["median"] < shown["upper"]
    low, high = model.fit_ml().summary().sections[1].lines[0].split("[")[1].split(")")[0].split(",")
    assert float(low) < float(high)


def test_a_flat_stretch_at_an_end_gets_no_regime_of_its_own():
    tau, y = np.arange(300.0), np.random.default_rng(0).normal(size=300)
    model = dg.DGTM(
        "y ~ 1", {"y": np.where(tau < 20, -1, y + 2 * (tau > 150)), "tau": tau}, threshold="tau"
    )
    assert np.median(model.fit(**FIT).parameters.thresholds) == pytest.approx(150, abs=3)


def test_a_handful_of_rows_gets_a_note():
    model = dg.DGTM("y ~ lag(y)", {"y": np.random.default_rng(0).normal(size=9)})
    for fit in (model.fit_ml(), model.fit(**FIT)):
        assert any("about 4 rows for its 3 coefficients" in note for note in fit.summary().notes)


def test_a_few_rows_that_can_be_fitted_exactly_do_not_stop_the_fit():
    x, z, tau, y = np.random.default_rng(0).normal(size=(4, 1000))
    y += 2 * (tau > 0)
    lowest = tau.argsort()[:40]  # recorded so coarsely that half are equal, as low flows are
    y[lowest], z[lowest] = np.where(z[lowest] > 0, 0.0, y[lowest]), 4.0 * (z[lowest] > 0)
    model = dg.DGTM(
        "y ~ x", {"y": y, "x": x, "z": z, "tau": tau}, dispersion="~ z", threshold="tau"
    )
    assert np.median(model.fit(**FIT).parameters.thresholds) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("name", "column", "level"), [("river", "flow_jok", 60), ("polio", "cases", 0)]
)
def test_a_flag_cut_from_the_response_is_refused(name, column, level):
    data = dg.load_data(name)
    with pytest.raises(dg.ModelError, match="exact functions"):
        dg.DGTM(f"{column} ~ 1", data.assign(flag=1.0 * (data[column] > level)), threshold="flag")


@pytest.mark.parametrize("seed", range(5))
def test_rating_curves_and_separate_clusters_are_not_taken_for_leaks(seed):
    rng = np.random.default_rng(seed)
    stage = rng.uniform(0.5, 3, 100)
    data = {"h": stage, "Q": stage**2 * rng.lognormal(0, 1e-4, 100), "open": 1.0 * (stage > 1.7)}
    data["y"] = 6 * data["open"] + rng.normal(size=100)
    assert dg.DGTM("log(Q) ~ log(h)", data, threshold="h").delays == (0,)
    assert dg.DGTM("y ~ 1", data, threshold="open").delays == (0,)


@pytest.mark.parametrize(
    "options",
    [{"family": "gamma", "zeros": "~ 1"}, {"family": "Tweedie(1.5)"}, {"censored": "flag"}],
)
def test_zeros_and_censored_rows_do_not_fill_a_small_regime(options):
    rng = np.random.default_rng(0)
    x, z, wet = *rng.normal(size=(2, 300)), rng.random(300) < 0.3
    data = {"y": rng.gamma(2, size=300) * wet, "x": x, "z": z, "flag": wet - 1}
    weights = dg.DGTM("y ~ x", data, threshold="z", **options).design.splits.tracks.cut_weight
    smallest = np.isfinite(weights).argmax()
    assert smallest == 45 or wet[z.argsort()[:smallest]].sum() >= 8


def test_a_small_regimes_dispersion_is_covered():
    def covered(seed):
        x, e = np.random.default_rng(seed).normal(size=(2, 100))
        model = dg.DGTM(
            "y ~ x", {"y": x + e, "x": x, "z": np.arange(100)}, threshold="z", thresholds=9
        )
        row = model.fit_ml().coefficients().loc["dispersion", 1, "Intercept"]
        return row["lower"] <= 0 <= row["upper"]

    assert np.mean([covered(seed) for seed in range(200)]) >= 0.85


@pytest.mark.parametrize("method", ["fit", "fit_ml"])
def test_a_response_that_overflows_its_link_is_refused(method):
    y = np.append(np.random.default_rng(0).gamma(2, size=99), 1e-95)
    model = dg.DGTM("y ~ 1", {"y": y}, family="gamma", link="inverse_squared", regimes=1)
    with pytest.raises(dg.ModelError, match=r"1e-95 is 1e\+190 under the inverse_squared link"):
        getattr(model, method)()
