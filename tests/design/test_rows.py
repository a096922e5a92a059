"""What is settled, or refused, as the formulas are read."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_dgtm as dg

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ lag(y, range(1, 200))", {"regimes": 1}),
        ("y ~ lag(y, range(1, 100))", {}),
        ("y ~ 1", {"subset": range(10**10)}),
    ],
)
def test_limits_are_checked_before_the_work(formula, options):
    data = {"y": RNG.normal(size=3_000_000)}
    tracemalloc.start()
    try:
        with pytest.raises(dg.DGTMError, match="limit"):
            dg.DGTM(formula, data, **options)
        assert tracemalloc.get_traced_memory()[1] < 20 * data["y"].nbytes
    finally:
        tracemalloc.stop()


def test_a_boolean_response_needs_no_trials():
    wet = RNG.random(200) < 0.3
    fit = dg.DGTM("wet ~ 1", {"wet": wet}, family="binomial", regimes=1).fit_ml()
    assert_allclose(fit.coefficients()["estimate"], np.log(wet.mean() / (1 - wet.mean())), 1e-6)


def test_patsys_quotes():
    data = {"flow (m³/s)": RNG.normal(size=50), "Q": RNG.normal(size=50)}
    model = dg.DGTM("Q('flow (m³/s)') ~ Q + lag(Q(\"flow (m³/s)\"))", data, regimes=1)
    assert [label.term for label in model.design.coefficients][1:3] == [
        "Q",
        "lag(`flow (m³/s)`, 1)",
    ]


def test_a_term_of_one_regime_is_told_how_to_exist_in_the_other():
    flow = np.maximum(RNG.normal(1, 1, 200), 0)
    data, options = (
        {"Q": flow, "y": RNG.normal(size=200)},
        {"threshold": "Q", "delay": 0, "trim": 0.05},
    )
    with pytest.raises(dg.DataError, match=r"log\(Q\) is infinite.*where\(x > 0, log\(x\), 0\)"):
        dg.DGTM(["y ~ 1", "y ~ log(Q)"], data, **options)
    fit = dg.DGTM(["y ~ 1", "y ~ where(Q > 0, log(Q), 0)"], data, thresholds=0, **options).fit_ml()
    slope, intercept = np.polyfit(np.log(flow[flow > 0]), data["y"][flow > 0], 1)
    assert_allclose(fit.coefficients()["estimate"].iloc[1:3], [intercept, slope], 1e-5)


def test_an_exposure_without_its_log():
    hours = RNG.uniform(400, 1400, 40)
    data = {"hours": hours, "events": RNG.poisson(hours / 100)}
    with pytest.raises(dg.ModelError, match=r"offset\(log\(x\)\)"):
        dg.DGTM("events ~ offset(hours)", data, family="poisson", regimes=1).fit_ml()
