"""Our models and fits under PyMC's and ArviZ's own functions and settings."""

import logging
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal

import bayes_dgtm as dg

TAU, NOISE = np.random.default_rng(0).normal(size=(2, 60))
PRIORS = dict.fromkeys(("mean", "dispersion"), dg.Prior("Normal", mu=0, sigma=3))


def switching(delay):
    y = NOISE + 6 * (np.roll(TAU, delay) > 0)
    return dg.DGTM("y ~ 1", {"y": y, "tau": TAU}, threshold="tau", delay=[1, 2], priors=PRIORS)


def fit(model):
    return model.fit(300, random_seed=1, progressbar=False)


@pytest.fixture(scope="module")
def found():
    return fit(switching(1))


@pytest.fixture
def few(found):
    return found.idata.isel(draw=slice(5))


def test_draws_by_row_use_what_the_model_observes(found, few):
    other = switching(2)
    edited = pm.observe(found.model.to_pymc(), {"y": other.design.y})
    assert (dg.recover_thresholds(few, edited)["y_delay"] == 2).all()
    assert dg.pointwise_log_likelihood(few, edited).equals(
        dg.pointwise_log_likelihood(few, other.to_pymc())
    )
    assert dg.posterior_predictive(few, edited, 1).equals(
        dg.posterior_predictive(few, other.to_pymc(), 1)
    )
    observed, fixed = (
        dg.pointwise_log_likelihood(few, edit(other.to_pymc(), {"gamma": np.ones(2)}))
        for edit in (pm.observe, pm.do)
    )
    assert observed.equals(fixed)


@pytest.mark.parametrize(
    "mode", ["NUMBA", "FAST_COMPILE", "CVM", pytensor.compile.Mode("py", None)]
)
def test_no_mode_predicts_from_the_priors_split(found, few, mode):
    summed, options = found.model.to_pymc(), {"compile_kwargs": {"mode": mode}}
    with pytest.raises(ValueError, match="marginalize=False"):
        pm.sample_posterior_predictive(few, summed, progressbar=False, **options)
    assert pm.sample_prior_predictive(3, summed, **options).prior_predictive["y"].shape == (
        1,
        3,
        58,
    )


def test_pymcs_log_likelihood_is_by_row(found, few):
    summed = found.model.to_pymc()
    options = {"extend_inferencedata": False, "progressbar": False}
    by_row = pm.compute_log_likelihood(few, model=summed, **options)["y"]
    assert by_row.dims == ("chain", "draw", "time")
    assert_allclose(by_row, found.to_arviz("log_likelihood").log_likelihood["y"][:, :5])
    assert summed.logp([summed["y"]], sum=False)[0].ndim == 0


def test_single_precision_changes_nothing():
    model = dg.DGTM("y ~ 1", {"y": 1e6 + 0.05 * NOISE, "tau": TAU}, threshold="tau")
    expected = fit(model).idata
    with pytensor.config.change_flags(floatX="float32"):
        idata, edited = fit(model).idata, model.to_pymc()
        with edited:
            pm.Normal("apart")
        step = model.step(edited)
        again = pm.sample(
            200, tune=100, chains=1, model=edited, step=step, random_seed=1, quiet=True
        )
    for group in ("posterior", "observed_data"):
        assert idata[group].to_dataset().equals(expected[group].to_dataset())
    assert_allclose(again.posterior["beta"].std(), expected.posterior["beta"].std(), rtol=0.3)


def test_arvizs_index_origin_changes_nothing(found):
    expected = az.psense_summary(found.to_arviz(marginalize=False))
    with az.rc_context({"data.index_origin": 1}):
        tree = fit(found.model).to_arviz(marginalize=False)
        assert_array_equal(az.psense_summary(tree), expected)
    for group in ("posterior", "sample_stats", "log_likelihood", "log_prior"):
        assert tree[group]["chain"].to_numpy().tolist() == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore")
def test_a_certain_delay_serves_arviz_pymc_and_storage(found, few, tmp_path):
    assert (found.idata.posterior["delay"] == 1).all()
    for plot in (az.plot_rank, az.plot_dist):
        plt.close(plot(found.idata, backend="matplotlib").viz["figure"].item())
    explicit = found.model.to_pymc(marginalize=False)
    y = pm.sample_posterior_predictive(few, explicit, random_seed=1, progressbar=False)
    assert_allclose(
        y.posterior_predictive["y"].mean(("chain", "draw")), 6 * (TAU[1:-1] > 0), atol=1.5
    )
    found.save(tmp_path / "fit.nc")
    assert dg.load(tmp_path / "fit.nc").parameters.delay.dtype == int


def test_fits_in_threads_are_quiet_and_leave_pymcs_logger_alone(found, caplog):
    caplog.set_level(logging.INFO, "pymc")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit, [found.model] * 12))
    assert not caplog.records
    logging.getLogger("pymc.sampling.mcmc").info("heard")
    assert caplog.messages == ["heard"]
