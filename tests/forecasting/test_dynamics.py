import numpy as np
import pytest

import bayes_dgtm as dg
from bayes_dgtm.data.table import as_table
from bayes_dgtm.formulas import Source


def test_linear_skeleton_reaches_its_fixed_point(series):
    fit = dg.DGTM("y ~ lag(y, 1) + x", series, regimes=1).fit_ml()
    a, b, c, _ = fit.coefficients()["estimate"]
    outcome = fit.skeleton(90, at={"x": 2}).outcomes.iloc[0]
    assert (outcome["kind"], outcome["low"]) == (
        "fixed point",
        pytest.approx((a + 2 * c) / (1 - b)),
    )


def test_skeleton_finds_a_two_cycle():
    truth = {"mean": [[1], [-1]], "dispersion": [-2], "delay": 1, "thresholds": 0}
    data = dg.simulate("y ~ 1", truth, 200, random_seed=0)
    table = dg.DGTM("y ~ 1", data).fit_ml().skeleton(60).summary()
    assert table.loc["limit cycle", 2].tolist() == pytest.approx([1, -1, 1], abs=0.15)


def test_linear_impulse_response_is_geometric(series):
    fit = dg.DGTM("y ~ lag(y, 1)", series, regimes=1).fit_ml()
    _, slope, zeta = fit.coefficients()["estimate"]
    response = fit.impulse_response(5, [-1, 2], histories=2, random_seed=0)
    expected = np.outer([-1, 2], np.exp(zeta / 2) * slope ** np.arange(6))
    np.testing.assert_allclose(response.draws[0, 0], expected, atol=1e-8)


def test_histories_side_by_side_read_their_own_calendar(series):
    formula = "y ~ lag(y):(I(month() > 6) + trend() + fourier(12, 1) + group)"
    fit = dg.DGTM(formula, series[:30], regimes=1).fit_ml()
    ones = series[:30].assign(y=1.0)
    # With y fixed at one, each row's terms add up to the slope on its lag.
    terms = fit.model.design.mean[0].terms.at(Source.of(as_table(ones)), np.arange(2, 30))[0]
    estimates = fit.parameters.coefficients[0]
    expected = np.exp(estimates[-1] / 2) * (terms[:, 1:] @ estimates[1:-1]).mean()
    response = fit.impulse_response(1, 1, histories=200, random_seed=0)
    assert response.values[0, 0, 0, 1] == pytest.approx(expected, rel=0.02)


def test_posterior_dynamics_have_spread_and_plots(posterior):
    skeleton = posterior.skeleton(300, draws=100)
    response = posterior.impulse_response(4, draws=50, histories=20, random_seed=0)
    assert skeleton.summary()["probability"].sum() == pytest.approx(1)
    assert (response.summary()["lower"] < response.summary()["upper"]).all()
    assert len(response.plot().axes) == 2
    assert skeleton.plot().get_ylabel() == "log10(lynx)"
