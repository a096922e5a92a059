import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from bayes_dgtm import spectral
from bayes_dgtm.errors import DataError
from bayes_dgtm.io.datasets import load_data

LYNX = np.log10(load_data("lynx")["lynx"])


def test_spectrum_is_drawn_by_period_with_its_bands():
    spectrum = spectral.lag_window(LYNX, omega=np.linspace(0, np.pi, 50))
    ax = spectral.plot_spectrum(spectrum, axis="period", white_noise=True)
    estimate, flat, _, upper = ax.lines
    assert_allclose(estimate.get_xdata(), spectrum.period[:0:-1])
    assert_allclose(estimate.get_ydata(), spectrum.density[:0:-1])
    assert_allclose(flat.get_ydata(), LYNX.var(ddof=0) / (2 * np.pi))
    assert_allclose(upper.get_ydata(), spectral.white_noise_band(spectrum).upper[:0:-1])
    assert estimate.get_label() == f"parzen, max lag {spectrum.max_lag}"


def test_several_series_are_drawn_as_their_median():
    spectrum = spectral.periodogram(np.random.default_rng(0).normal(size=(2, 5, 30)))
    (line,) = spectral.plot_spectrum(spectrum).lines
    assert_allclose(line.get_ydata(), spectrum.density.median(["dim_0", "dim_1"]))


def test_a_long_band_keeps_its_envelope():
    spectrum = spectral.periodogram(np.random.default_rng(0).normal(size=20_000))
    outline = spectral.plot_spectrum(spectrum).collections[0].get_paths()[0].vertices[:, 1]
    assert outline.size < 5000
    assert (outline.min(), outline.max()) == (spectrum.lower.min(), spectrum.upper.max())


def test_cumulative_periodogram_runs_from_zero_to_one():
    test = spectral.white_noise_test(LYNX)
    (line,) = spectral.plot_cumulative_periodogram(test).lines
    assert_allclose(line.get_xydata()[[0, -1]], [[0, 0], [0.5, 1]])
    assert_allclose(line.get_ydata()[1:], test.cumulative)


def test_lag_plot_never_pairs_across_a_gap():
    air = load_data("airquality")
    figure = spectral.lag_plot(air["ozone"].dropna(), [0, 2], against=air["temp"], bandwidth=4)
    for ax, lag in zip(figure.axes, [0, 2], strict=True):
        pairs = pd.concat([air["temp"].shift(lag), air["ozone"]], axis=1).dropna()
        points, _, curve = ax.lines
        assert_allclose(points.get_xydata(), pairs)
        expected = spectral.kernel_regression(pairs["temp"], pairs["ozone"], bandwidth=4)
        drawn = ~np.isnan(curve.get_ydata())
        assert drawn.mean() > 0.9
        assert_allclose(curve.get_ydata()[drawn], expected.estimate[drawn])
    assert [ax.get_xlabel() for ax in figure.axes] == ["temp[t]", "temp[t−2]"]


def test_names_are_literal_text():
    name = r"cost $\nonsense_$"
    x = LYNX.rename(name)
    for figure in (
        spectral.lag_plot(x, 1, bandwidth=0.3),
        spectral.plot_spectrum(spectral.periodogram(x), log=False).figure,
        spectral.plot_cumulative_periodogram(spectral.white_noise_test(x)).figure,
    ):
        figure.draw_without_rendering()
        named = [text for text in figure.findobj(Text) if name in text.get_text()]
        assert named
        assert not any(text.get_parse_math() for text in named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": 0}, "from 1 to 110"),
        ({"lags": []}, "at least one lag"),
        ({"against": np.arange(50)}, "different times"),
        ({"against": LYNX.shift(1, freq="Y")}, "different times"),
        ({"against": np.ones(114)}, "is constant"),
    ],
)
def test_a_refused_lag_plot_leaves_no_figure(options, message):
    with pytest.raises(DataError, match=message):
        spectral.lag_plot(LYNX, **options)
    assert not plt.get_fignums()


def test_a_series_is_not_a_result():
    with pytest.raises(DataError, match="must be the Dataset"):
        spectral.plot_spectrum(LYNX)
    with pytest.raises(DataError, match="result of white_noise_test"):
        spectral.plot_cumulative_periodogram(LYNX)
