import numpy as np
import pytest

import bayes_dgtm as dg


def test_one_regime_criteria_are_least_squares_on_common_rows():
    data = dg.load_data("lynx")
    table, _ = dg.DGTM("log(lynx) ~ 1", data, regimes=1).select_lags(4, "bic")
    windows = np.lib.stride_tricks.sliding_window_view(np.log(data["lynx"].to_numpy()), 5)[:, ::-1]
    y, n = windows[:, 0], len(windows)
    for order in range(5):
        x = np.column_stack([np.ones(n), windows[:, 1 : order + 1]])
        variance = np.mean((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)
        expected = n * (np.log(2 * np.pi * variance) + 1) + (order + 2) * np.log(n)
        assert table["bic"].loc[(order,)] == pytest.approx(expected)


def test_true_orders_are_found_by_regime():
    formulas = ["y ~ lag(y, [1, 2])", "y ~ lag(y, 1)"]
    truth = {"mean": [[1, 0.3, -0.5], [-1, 0.5]], "dispersion": [0], "delay": 1, "thresholds": 0}
    data = dg.simulate(formulas, truth, 1000, random_seed=0)
    table, model = dg.DGTM("y ~ lag(y, 1)", data).select_lags(3, "bic")
    assert (table.index[0], model.specification.formula) == ((2, 1), tuple(formulas))
    assert model.fit_ml().bic == pytest.approx(table["bic"].iloc[0])


def test_other_terms_and_the_lagged_transform_stay():
    formula = "flow_jok ~ lag(log(flow_jok), 1) + lag(prec, [1, 2]) * temp + I(temp**2)"
    model = dg.DGTM(formula, dg.load_data("river"), family="gamma", threshold="temp", delay=0)
    chosen = model.select_lags(1, min_lag=1).model
    assert set(chosen.design.coefficients) == set(model.design.coefficients)


def test_shared_lags_and_huge_searches_are_refused():
    model = dg.DGTM("lynx ~ lag(lynx, 1)", dg.load_data("lynx"), shared={"mean": ["lag(lynx, 1)"]})
    with pytest.raises(dg.ModelError, match="is shared"):
        model.select_lags(2)
    with pytest.raises(dg.ModelError, match="limit is 5,000"):
        model.select_lags(100)


@pytest.mark.parametrize("term", ["log(lag(lynx, {}))", "scale(lag(lynx, {}))"])
def test_a_transform_may_stand_outside_the_lag(term):
    data = dg.load_data("lynx")
    table, chosen = dg.DGTM(f"log(lynx) ~ {term.format(1)}", data, regimes=1).select_lags(2)
    assert table.index[0] == (2,)
    assert chosen.design.mean[0].names == ("Intercept", term.format(1), term.format(2))
