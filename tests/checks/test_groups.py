import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayes_dgtm as dg
from bayes_dgtm.checks import groups


def test_conditional_terms_and_replicates_follow_each_draw(lynx):
    tree = lynx.to_arviz(marginalize=False, thin=5)
    y = np.log10(dg.load_data("lynx")["lynx"].to_numpy())
    drawn = {name: values.to_numpy() for name, values in tree["posterior"].data_vars.items()}
    lags = np.array([np.ones(112), y[1:-1], y[:-2]])
    upper = lags[drawn["delay"]] > drawn["threshold"][..., None]
    mean = np.where(upper, drawn["beta"][..., 3:] @ lags, drawn["beta"][..., :3] @ lags)
    sd = np.exp(np.where(upper, drawn["gamma"][..., 1:], drawn["gamma"][..., :1]) / 2)
    np.testing.assert_allclose(tree["log_likelihood"]["y"], stats.norm.logpdf(y[2:], mean, sd))
    noise = (tree["posterior_predictive"]["y"].to_numpy() - mean) / sd
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    assert tree["log_likelihood"]["draw"].equals(tree["posterior"]["draw"])


def test_the_fit_is_unchanged_and_a_seed_repeats(lynx):
    before = lynx.idata.copy(deep=True)
    tree = lynx.to_arviz()
    xr.testing.assert_equal(tree, lynx.to_arviz())
    tree["posterior"]["beta"].values[:] = 0
    xr.testing.assert_identical(lynx.idata, before)
    assert set(lynx.to_arviz("log_prior").children) == {*before.children, "log_prior"}


def test_log_prior_is_the_users(two_regimes, quick):
    priors = {
        "mean": dg.Prior("Normal", mu=1, sigma=3),
        "dispersion": dg.Prior("Laplace", mu=0, b=2),
    }
    fit = quick(dg.DGTM("y ~ x", two_regimes(), regimes=1, priors=priors), 30)
    tree = fit.to_arviz("log_prior")
    found, drawn = tree["log_prior"], tree["posterior"]
    np.testing.assert_allclose(found["beta"], stats.norm.logpdf(drawn["beta"], 1, 3))
    np.testing.assert_allclose(found["gamma"], stats.laplace.logpdf(drawn["gamma"], 0, 2))


def test_arviz_takes_the_groups(two_regimes, quick):
    model = dg.DGTM("y ~ x", two_regimes("poisson", 60), family="poisson", threshold="tau", delay=1)
    tree = quick(model, 100).to_arviz()
    assert np.isfinite(az.psense_summary(tree, var_names="beta")[["prior", "likelihood"]]).all(
        axis=None
    )
    for plot in (az.plot_ppc_rootogram, az.plot_ppc_interval, az.plot_loo_pit, az.plot_forest):
        figure = plot(tree, backend="matplotlib").viz["figure"].item()
        assert any(ax.has_data() for ax in figure.axes)
        plt.close(figure)


def test_loo_pit_exposes_a_wrong_dispersion(quick):
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    data = {"y": rng.normal(0, np.exp(0.8 * z)), "z": z}

    def p_value(dispersion):
        fit = quick(dg.DGTM("y ~ 1", data, dispersion=dispersion, regimes=1))
        tree = fit.to_arviz(["log_likelihood", "posterior_predictive"])
        return stats.kstest(az.loo_pit(tree)["y"], "uniform").pvalue

    assert p_value("~ z") > 0.01
    assert p_value("~ 1") < 1e-4


def test_refusals(lynx, monkeypatch):
    with pytest.raises(dg.ModelError, match="Did you mean 'log_prior'"):
        lynx.to_arviz("logprior")
    monkeypatch.setattr(groups, "_MAX_CELLS", 1000)
    with pytest.raises(dg.ModelError, match="`thin`"):
        lynx.to_arviz()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_plots_a_fit_whose_delay_is_certain(two_regimes, quick):
    model = dg.DGTM("y ~ 1", two_regimes(jump=3), threshold="tau", delay=[1, 2])
    tree = quick(model, 100).to_arviz("prior")
    assert (tree["posterior"]["delay"] == 1).all()
    for plot in (az.plot_rank, az.plot_trace_dist, az.plot_prior_posterior):
        assert set(plot(tree).data.data_vars) == {"beta", "gamma", "threshold"}
