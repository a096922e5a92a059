import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager

import bayes_dgtm as dg
from bayes_dgtm.utils import canvas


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


@pytest.fixture(scope="module")
def floods():
    """Fit 30,000 hours with 20 floods and 20 droughts of an hour each."""
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(2, 30_000))
    y[701::1500], y[1402::1500] = 10 + rng.random(20), -10 - rng.random(20)
    y[9000:9500] = np.nan
    data = pd.DataFrame({"y": y, "x": x}, pd.date_range("2001", periods=len(y), freq="h", tz="CET"))
    return dg.DGTM("y ~ 1", data, threshold="x", delay=0, thresholds=0).fit_ml(), data["y"]


def points(ax):
    return np.concatenate([drawn.get_ydata() for drawn in ax.lines if drawn.get_marker() == "o"])


def test_thinned_plots_keep_every_flood_and_drought(floods):
    fit, y = floods
    for ax in (fit.plot_regimes(), fit.plot_fitted().axes[0]):
        assert len(points(ax)) <= 5001
        assert np.isin(y[y.abs() > 9], points(ax)).all()
    assert (np.abs(points(fit.plot_residuals().axes[0])) > 7).sum() == 40


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_both_ends_and_the_extremes(seed):
    rng = np.random.default_rng(seed)
    values, most = rng.standard_cauchy(rng.integers(100, 3000)), int(rng.integers(16, 200))
    kept = canvas.thinned(values, most)
    assert len(kept) <= most
    assert {0, len(values) - 1, values.argmin(), values.argmax()} <= set(kept)


def test_a_window_shows_all_its_rows_and_no_others(floods):
    (fit, y), window = floods, {"start": "2002-03-01", "end": "2002-03-10"}
    inside = y["2002-03-01":"2002-03-10"]
    for ax in (fit.plot_regimes(**window), fit.plot_fitted(**window).axes[0]):
        np.testing.assert_array_equal(np.sort(points(ax)), np.sort(inside))
    assert len(points(fit.plot_residuals(**window).axes[0])) == 240
    for wrong in ({"start": "2050"}, {"end": "soon"}, {"start": "2002", "end": "2001"}):
        with pytest.raises(dg.DataError, match="times run from 2001"):
            fit.plot_fitted(**wrong)


def test_uncertain_rows_of_a_long_series_have_no_rings():
    y, x = np.random.default_rng(0).normal(size=(2, 600))
    model = dg.DGTM("y ~ 1", {"y": y, "x": x}, threshold="x", delay=0)
    fit = model.fit(random_seed=1, progressbar=False)
    assert line(fit.plot_regimes(end=300), "uncertain").get_fillstyle() == "none"
    np.testing.assert_array_equal(np.sort(points(fit.plot_regimes())), np.sort(y))


@pytest.mark.filterwarnings("error:Glyph")
def test_east_asian_names_use_an_installed_font(tmp_path, monkeypatch):
    from fontTools.ttLib import TTFont

    font = TTFont(font_manager.findfont("DejaVu Sans"))
    for table in font["cmap"].tables:
        if table.isUnicode():
            table.cmap |= {ord("流"): "A", ord("量"): "B"}
    for record in font["name"].names:
        record.string = "Test CJK"
    font.save(tmp_path / "font.ttf")
    entry = font_manager.FontEntry(str(tmp_path / "font.ttf"), name="Test CJK", size="scalable")
    monkeypatch.setattr(
        font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist, entry]
    )
    data = dg.load_data("lynx").rename(columns={"lynx": "流量"})
    fit = dg.DGTM("log(流量) ~ lag(log(流量))", data).fit_ml()
    for plot in ("regimes", "fitted", "threshold", "coefficients", "residuals"):
        getattr(fit, f"plot_{plot}")()
        plt.gcf().canvas.draw()
    assert "Test CJK" in fit.plot_regimes().yaxis.label.get_fontfamily()


def test_refusals(awkward_fit):
    linear = awkward_fit.model.replace(regimes=1).fit_ml()
    with pytest.raises(dg.ModelError, match="one regime"):
        linear.plot_threshold()
    with pytest.raises(dg.ModelError, match="another model"):
        awkward_fit.plot_coefficients(ml=linear)
