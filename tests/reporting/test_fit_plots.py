import numpy as np
import pandas as pd
import pytest

import bayes_dgtm as dg


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label().startswith(label))


def test_regimes_follow_the_rule_and_the_line_breaks_at_the_gap(awkward_model, awkward_name):
    fit, y = awkward_model.fit_ml(), awkward_model.table.frame[awkward_name]
    ax = fit.plot_regimes()
    lower = (y.shift(fit.delay) <= fit.thresholds[0]).loc[awkward_model.time]
    np.testing.assert_array_equal(line(ax, "regime 1").get_ydata(), y.loc[lower.index[lower]])
    assert np.isnan(ax.lines[0].get_ydata()).sum() == 1
    assert awkward_name in ax.get_ylabel()


def test_threshold_bars_hold_the_delays_probability(awkward_fit):
    bars, profile = awkward_fit.plot_threshold().axes[:2]
    heights, edges, _ = bars.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(awkward_fit.delay_probabilities()[1])
    at, height = profile.lines[0].get_data()
    assert at[height.argmax()] == awkward_fit.model.fit_ml().thresholds[0]


def test_coefficients_are_the_tables(awkward_fit):
    ax = awkward_fit.plot_coefficients().axes[0]
    posterior, ml = awkward_fit.coefficients(), awkward_fit.model.fit_ml().coefficients()
    np.testing.assert_allclose(line(ax, "posterior").get_xdata(), posterior.loc["mean", "mean"])
    np.testing.assert_allclose(line(ax, "maximum").get_xdata(), ml.loc["mean", "estimate"])


def test_fitted_curves_are_the_mean_and_the_dispersion():
    y = np.random.default_rng(0).lognormal(1, 0.5, 50)
    mean, dispersion = (
        dg.DGTM("y ~ 1", {"y": y}, family="lognormal", regimes=1).fit_ml().plot_fitted().axes
    )
    logs = np.log(y)
    np.testing.assert_allclose(
        mean.lines[0].get_ydata(), np.exp(logs.mean() + logs.var() / 2), 1e-4
    )
    np.testing.assert_allclose(dispersion.lines[0].get_ydata(), logs.var(), 1e-4)


def test_a_long_series_is_thinned_but_keeps_its_outlier():
    y = np.random.default_rng(0).normal(size=20_000)
    y[1] = 7
    fit = dg.DGTM("y ~ 1", {"y": y}, regimes=1).fit_ml()
    shown = fit.plot_residuals().axes[0].lines[0].get_ydata()
    assert len(shown) < 5100
    assert shown.max() == fit.residuals().max()


@pytest.mark.filterwarnings("ignore::bayes_dgtm.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"regimes": 3, "family": "poisson", "threshold": "y"}, 2),
        ({"dispersion_threshold": "own", "shared": {"mean": ["x"]}, "row_order": True}, 2),
        ({"thresholds": 0.1, "family": "binomial", "trials": 30}, 1),
    ],
)
def test_other_layouts(options, columns):
    rng = np.random.default_rng(0)
    index = pd.date_range("2020-03-01", periods=150, freq="D", tz="Europe/Paris")
    data = pd.DataFrame({"y": rng.poisson(5, 150), "x": rng.normal(size=150)}, index)
    model = dg.DGTM("y ~ x", data, **{"threshold": "x", "delay": [1, 2]} | options)
    for fit in (model.fit(50, chains=2, random_seed=1, progressbar=False), model.fit_ml()):
        assert fit.plot_threshold().axes[0].get_gridspec().ncols == columns
        regimes = [drawn for drawn in fit.plot_regimes().lines if "regime" in drawn.get_label()]
        assert sum(len(drawn.get_xdata()) for drawn in regimes) == 148
        assert len(fit.plot_fitted().axes) == 1 + model.design.family.has_dispersion
        assert len(fit.plot_coefficients().axes) == 1 + model.design.family.has_dispersion


def test_refusals(awkward_fit):
    linear = awkward_fit.model.replace(regimes=1).fit_ml()
    with pytest.raises(dg.ModelError, match="one regime"):
        linear.plot_threshold()
    with pytest.raises(dg.ModelError, match="another model"):
        awkward_fit.plot_coefficients(ml=linear)
