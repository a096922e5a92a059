import numpy as np
import pytest

import bayes_dgtm as dg
from bayes_dgtm.checks.comparison import stacking_weights


def test_a_transformed_response_scores_as_its_family(lynx, quick):
    model = lynx.model.replace(formula="lynx ~ lag(log10(lynx), [1, 2])", family="lognormal")
    table = dg.compare({"log10": lynx, "lognormal": quick(model, 500)})
    jacobian = -np.log(dg.load_data("lynx")["lynx"][2:] * np.log(10)).sum()
    assert table.loc["log10", "elpd"] == pytest.approx(lynx.loo().elpd + jacobian)
    assert table["elpd_diff"].min() > -1  # one model written twice; the Jacobian alone is -838
    assert table.attrs == {"criterion": "loo", "rows": 112, "scale": "lynx"}


@pytest.mark.filterwarnings("ignore::bayes_dgtm.ConvergenceWarning")
@pytest.mark.parametrize("criterion", ["loo", "lfo"])
def test_shifted_rows_of_equal_count_are_aligned(lynx, quick, criterion):
    model = lynx.model.replace(regimes=1)
    early, late = (quick(model.replace(subset=t)) for t in (model.time[:-3], model.time[3:]))
    options = {"min_observations": 96} if criterion == "lfo" else {}
    with pytest.warns(dg.DGTMWarning, match="106 that they share"):
        table = dg.compare({"early": early, "late": late}, criterion, **options)
    own = late.loo().elpd_i[:-3] if criterion == "loo" else late.lfo(96).elpd_i[:-3]
    assert table.loc["late", "elpd"] == pytest.approx(float(own.sum()))
    assert table.attrs["rows"] == len(own)
    assert table["dse"].max() < 1


@pytest.mark.parametrize(("jump", "gains"), [(1.0, True), (0.0, False)])
def test_a_threshold_gains_only_where_there_is_one(two_regimes, quick, jump, gains):
    model = dg.DGTM("y ~ x", two_regimes(jump=jump), threshold="tau", delay=[0, 1])
    fits = {"two": quick(model), "one": quick(model.replace(regimes=1))}
    row = dg.compare(fits, reference="one").loc["two"]
    assert (row["elpd_diff"] > max(2 * row["dse"], 4)) == gains


def test_a_density_is_never_compared_with_a_probability(two_regimes, quick):
    model = dg.DGTM("y ~ x", two_regimes("poisson", 60), regimes=1)
    families = {"normal": "gaussian", "counts": "poisson", "zeros": dg.Tweedie(1.5)}
    fits = {name: quick(model.replace(family=family), 30) for name, family in families.items()}
    for left_out in fits:
        with pytest.raises(dg.ModelError, match="probability where the other gives a density"):
            dg.compare({name: fit for name, fit in fits.items() if name != left_out})


def test_maximum_likelihood_fits_are_refitted_to_common_rows_on_one_scale():
    data = dg.load_data("lynx")
    short = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", data, regimes=1)
    same = short.replace(formula="lynx ~ lag(log10(lynx), [1, 2])", family="lognormal")
    long = short.replace(regimes=2, delay=[2, 12])
    fits = {"short": short.fit_ml(), "same": same.fit_ml(), "long": long.fit_ml()}
    table = dg.compare(fits)
    expected = same.replace(subset=long.time).fit_ml()
    np.testing.assert_allclose(table.loc[["short", "same"], "bic"], expected.bic)
    assert table.attrs == {"criterion": "bic", "rows": 102, "scale": "lynx"}
    assert table["bic"].is_monotonic_increasing
    np.testing.assert_allclose(
        table["weight"] / table["weight"].iloc[0], np.exp(-table["bic_diff"] / 2)
    )
    gain = fits["long"].aic - short.replace(subset=long.time).fit_ml().aic
    assert dg.compare(fits, "aic", reference="short").loc["long", "aic_diff"] == pytest.approx(gain)
    with pytest.raises(dg.ModelError, match="'bic', 'aic'"):
        dg.compare(fits, "loo")


def test_same_time_information_is_named(two_regimes, quick):
    now = dg.DGTM("y ~ x", two_regimes(), threshold="tau", delay=0)
    models = {"now": now, "past": now.replace(formula="y ~ lag(x)", delay=1)}
    for fit in (lambda model: model.fit_ml(), lambda model: quick(model, 100)):
        fits = {name: fit(m.replace(subset=range(1, 200))) for name, m in models.items()}
        assert dg.compare(fits)["same_time"].to_dict() == {"now": "x, tau", "past": ""}


@pytest.mark.parametrize("seed", range(5))
def test_stacking_weights_are_optimal_whatever_a_rows_level(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(300, 4)) * [1, 2, 0.1, 1] - [0, 1, 0, 3]
    scores[0] = [-1e6, -2e6, -3e6, -9e5]
    densities, weights = np.exp(scores - scores.max(axis=1, keepdims=True)), np.full(4, 0.25)
    for _ in range(2000):  # EM
        weights *= (densities / (densities @ weights)[:, None]).mean(axis=0)
    np.testing.assert_allclose(stacking_weights(scores), weights, atol=1e-4)


def test_stacking_survives_an_outlier(quick):
    x, e = np.random.default_rng(0).normal(size=(2, 600))
    y = 2 * np.abs(x) + 0.3 * e + 1234 * (np.arange(600) == 300)
    model = dg.DGTM(
        "y ~ x", {"y": y, "x": x}, threshold="x", delay=0, shared={"dispersion": ["Intercept"]}
    )
    fits = {
        "threshold": quick(model, 300),
        "linear": quick(model.replace(regimes=1, shared=None), 300),
    }
    assert dg.compare(fits)["weight"].max() > 0.95


def test_refusals(lynx, quick):
    data, model = dg.load_data("lynx"), lynx.model.replace(regimes=1)
    with pytest.raises(dg.ModelError, match="two or more"):
        dg.compare({"a": lynx})
    with pytest.raises(dg.ModelError, match="Bayesian"):
        dg.compare({"a": lynx, "b": model.fit_ml()})
    with pytest.raises(dg.DataError, match="different data: at 1823"):
        dg.compare({"a": lynx, "b": quick(model.replace(data=data * 2), 30)})
    with pytest.raises(dg.DataError, match="no rows in common"):
        dg.compare({"a": lynx, "b": quick(model.replace(data=data.reset_index(drop=True)), 30)})


def test_the_papers_design_prefers_its_own_model(quick):
    model = dg.paper_design(400, 0).model()
    constant = model.replace(dispersion="~ 1", shared={"dispersion": ["Intercept"]})
    models = {"DGTM": model, "GTM": constant, "one regime": model.replace(regimes=1)}
    table = dg.compare({name: quick(one) for name, one in models.items()})
    assert table.index.tolist() == list(models)
    assert (table["elpd_diff"] < -2 * table["dse"])[1:].all()


def test_a_warning_about_loo_names_its_model(lynx, quick):
    data = dg.load_data("lynx").astype(float)
    data.iloc[60] = 1e12
    wild = quick(lynx.model.replace(data=data, regimes=1), 500)
    with pytest.warns(dg.DGTMWarning, match="'(first|second)': LOO is unreliable"):
        dg.compare({"first": wild, "second": wild}, max_refits=0)


def test_names_may_be_any_keys(lynx, quick):
    fits = {("linear", 1): quick(lynx.model.replace(regimes=1)), ("threshold", 2): lynx}
    table = dg.compare(fits, reference=("linear", 1))
    assert table.index.tolist() == [("threshold", 2), ("linear", 1)]
    assert table["elpd_diff"].iloc[1] == 0


def test_a_baseline_must_be_of_the_same_model(lynx):
    assert lynx.ml_baseline() is lynx.ml_baseline()
    other = lynx.model.replace(formula="sqrt(lynx) ~ lag(log10(lynx), [1, 2])").fit_ml()
    for wrong, cause in (
        (other, "another model"),
        (lynx.model.replace(trim=0.3).fit_ml(), "another model"),
        (0.95, "not a float"),
    ):
        with pytest.raises(dg.ModelError, match=cause):
            lynx.versus_ml(wrong)
