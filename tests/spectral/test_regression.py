import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.nonparametric.kernel_regression import KernelReg

from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.spectral import kernel_regression

METHODS = {"constant": "lc", "linear": "ll"}


def sample(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, size)
    return x, np.sin(2 * x) + 0.3 * rng.normal(size=size)


def leave_one_out_error(x, y, method, bandwidth):
    ordered, tail = np.sort(x), int(0.025 * x.size)
    central = (x >= ordered[tail]) & (x <= ordered[-1 - tail])
    offsets = x - x[:, None]
    weights = np.exp(-((offsets / bandwidth) ** 2) / 2) * ~np.eye(x.size, dtype=bool)
    if method == "linear":
        first, second = ((weights * offsets**k).sum(axis=1, keepdims=True) for k in (1, 2))
        weights = weights * (second - offsets * first)
    return np.sum((y - weights @ y / weights.sum(axis=1))[central] ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_matches_statsmodels(method):
    x, y = sample(150)
    result = kernel_regression(x, y, method, 0.25)
    expected, _ = KernelReg(y, x, "c", METHODS[method], bw=[0.25], rng=0).fit(result.x.to_numpy())
    assert_allclose(result.estimate, expected, rtol=1e-8)
    assert_allclose(result.weight[0], np.exp(-(((x - x.min()) / 0.25) ** 2) / 2).sum())


@pytest.mark.parametrize("method", METHODS)
def test_bandwidth_matches_statsmodels_when_no_tail_is_trimmed(method):
    x, y = sample(39)
    expected = KernelReg(y, x, "c", METHODS[method], bw="cv_ls", rng=0).bw[0]
    assert kernel_regression(x, y, method).bandwidth == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("size", "decimals", "binning_loss"), [(120, 1, 0), (500, 9, 1e-3)], ids=["ties", "binned"]
)
def test_bandwidth_minimises_the_leave_one_out_error(method, size, decimals, binning_loss):
    x, y = sample(size)
    x = x.round(decimals)
    chosen = kernel_regression(x, y, method).bandwidth
    errors = [leave_one_out_error(x, y, method, chosen * k) for k in (1, 0.5, 0.9, 1.1, 2)]
    assert errors[0] <= min(errors) * (1 + binning_loss)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.floats(-5, 5), st.floats(0.1, 100), st.sampled_from([0, 1e6]))
def test_local_line_reproduces_a_line(slope, bandwidth, origin):
    x = sample(60)[0] + origin
    result = kernel_regression(x, slope * (x - origin) + 1, bandwidth=bandwidth)
    assert_allclose(result.estimate, slope * (result.x - origin) + 1, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_far_from_all_data_the_nearest_value_is_used(method):
    result = kernel_regression([0, 0, 1, 1], [1, 3, 5, 7], method, 0.001, at=[-50, 0.2, 50])
    assert_allclose(result.estimate, [2, 2, 6])
    assert (result.weight == 0).all()


def test_incomplete_pairs_are_left_out():
    x, y = sample(60)
    result = kernel_regression([*x, np.nan, 0], [*y, 0, np.nan])
    assert result.identical(kernel_regression(x, y))


def test_many_rows_need_no_square_matrix():
    x, y = sample(100_000)
    tracemalloc.start()
    try:
        result = kernel_regression(x, y, at=[-1, 0, 1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50 * x.nbytes
    assert_allclose(result.estimate, np.sin(2 * result.x), atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1, 1, 1], [1, 2, 3, 4]), "'x' is constant"),
        (([1, 2, 3, 4], [1, 2, 3]), "of one length"),
        (([1, 2, 3, np.nan], [1, 2, 3, 4]), "3 complete pairs"),
        ((*sample(9), "linear", 0), "above 0"),
        ((*sample(9), "cubic"), "one of 'linear', 'constant'"),
        ((pd.Series(range(5)), pd.Series(range(5), range(1, 6))), "different indexes"),
    ],
)
def test_unusable_input(arguments, message):
    with pytest.raises(ModelError if "one of" in message else DataError, match=message):
        kernel_regression(*arguments)
