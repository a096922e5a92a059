import itertools

import arviz as az
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayes_dgtm as dg
from bayes_dgtm.checks import pointwise
from bayes_dgtm.checks.loo import exact_score
from bayes_dgtm.checks.psis import smoothed_scores


def enumerated(design, coefficients):
    """Return log p(y[t] | other rows) of a Gaussian model, by listing every split."""
    splits, rows = design.splits, np.arange(len(design.y))
    densities = []
    for mean, dispersion in design.states:
        sd = np.exp(dispersion.evaluate(coefficients) / 2)
        densities.append(stats.norm.logpdf(design.y, mean.evaluate(coefficients), sd))
    terms, priors = [], []
    for track in range(len(splits.tracks.ordering)):
        for cuts in itertools.combinations_with_replacement(rows[1:], splits.cuts):
            split = np.array([track, *cuts])
            if np.isfinite(prior := splits.log_prior(split)):
                terms.append(np.array(densities)[splits.row_states(split), rows])
                priors.append(prior)
    terms = np.array(terms)
    others = [special.logsumexp(np.delete(terms, t, 1).sum(1) + priors) for t in rows]
    return special.logsumexp(terms.sum(1) + priors) - np.array(others)


@settings(max_examples=16, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10_000),
    layout=st.sampled_from([{"regimes": 1}, {}, {"regimes": 3}, {"dispersion_threshold": "own"}]),
    log_dispersion=st.sampled_from([0.0, -3.0, -7.0]),
)
def test_pointwise_terms_equal_enumeration(two_regimes, seed, layout, log_dispersion):
    """Small dispersions make whole delays negligible, until the row that sinks them is left out."""
    data, rng = two_regimes(rows=26, seed=seed, jump=4), np.random.default_rng(seed)
    design = dg.DGTM("y ~ 1", data, threshold="tau", delay=[0, 1, 2], **layout).design
    values = rng.normal(log_dispersion, 0.3, (4, len(design.coefficients)))
    values[:, design.positions("mean")] = rng.choice([0.3, 4.3], (4, len(design.mean)))
    found = np.vstack(list(pointwise.integrated_chunks(design, values)))
    np.testing.assert_allclose(found, [enumerated(design, v) for v in values], rtol=1e-8, atol=1e-8)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10_000),
    draws=st.integers(60, 1500),
    chunks=st.integers(1, 30),
    efficiency=st.floats(0.3, 1.3),
    spread=st.sampled_from([0.01, 0.5, 3.0]),
)
def test_streamed_smoothing_equals_arviz(seed, draws, chunks, efficiency, spread):
    terms = -spread * np.random.default_rng(seed).normal(size=(draws, 5)) ** 2 - 900
    weights, k = array_stats.psislw(terms.T, r_eff=efficiency)
    found = smoothed_scores(np.array_split(terms, chunks), draws, efficiency)
    np.testing.assert_allclose(found.pareto_k, k, atol=1e-7)
    np.testing.assert_allclose(found.elpd, special.logsumexp(weights + terms.T, axis=1), atol=1e-8)
    np.testing.assert_allclose(found.lpd, special.logsumexp(terms, axis=0, b=1 / draws))


def test_a_row_that_no_draw_changes_is_not_flagged():
    found = smoothed_scores([np.full((400, 1), -2.0)], 400, 1.0)
    assert found.elpd == pytest.approx(-2.0)
    assert found.pareto_k == 0


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_loo_in_chunks_equals_arviz(lynx, monkeypatch):
    expected = az.loo(lynx.to_arviz("log_likelihood"), pointwise=True)
    monkeypatch.setattr(pointwise, "_CHUNK_CELLS", 10_000)
    found = lynx.loo(max_refits=0)
    np.testing.assert_allclose(found.elpd_i, expected.elpd_i, atol=1e-9)
    np.testing.assert_allclose(found.pareto_k, expected.pareto_k, atol=1e-7)
    assert (found.se, found.p) == pytest.approx((expected.se, expected.p))


@pytest.fixture(scope="module")
def small_model(quick):
    """Fit a Poisson threshold model with an outlier, and find its exact LOO by quadrature."""
    rng = np.random.default_rng(3)
    tau = np.arange(30.0)
    y = rng.poisson(np.where(tau < 14, 3.0, 7.0))
    y[25] = 45
    priors = {"mean": dg.Prior("Normal", mu=1, sigma=2)}
    data = pd.DataFrame({"y": y, "tau": tau})
    model = dg.DGTM("y ~ 1", data, family="poisson", threshold="tau", delay=0, priors=priors)
    grid = np.linspace(-4, 6, 2001)
    terms, prior = stats.poisson.logpmf(y[:, None], np.exp(grid)), stats.norm.logpdf(grid, 1, 2)

    def evidence(kept):
        sides = [(terms[kept & (tau < cut)], terms[kept & (tau >= cut)]) for cut in range(5, 26)]
        return special.logsumexp(
            [sum(special.logsumexp(side.sum(0) + prior) for side in pair) for pair in sides]
        )

    return quick(model, 1000, 4), np.array([evidence(tau >= 0) - evidence(tau != t) for t in tau])


def test_loo_agrees_with_quadrature(small_model):
    fit, exact = small_model
    found = fit.loo()
    ratios = np.exp(-fit.to_arviz("log_likelihood")["log_likelihood"]["y"].to_numpy())
    error = array_stats.mcse(np.moveaxis(ratios, -1, 0), method="mean") / ratios.mean(axis=(0, 1))
    smoothed = (found.pareto_k == found.influence_pareto_k).to_numpy()
    assert smoothed.mean() > 0.5
    assert (np.abs(found.elpd_i.to_numpy() - exact) < 4 * error)[smoothed].all()
    assert not smoothed[25]
    assert not found.warning


def test_refits_agree_with_quadrature(small_model):
    fit, exact = small_model
    rng = np.random.default_rng(0)
    for row in (3, 14):
        scores = [exact_score(fit, row, rng) for _ in range(8)]
        assert abs(np.mean(scores) - exact[row]) < 5 * stats.sem(scores)


def test_rows_left_without_a_refit_are_reported(small_model):
    with pytest.warns(dg.DGTMWarning, match="max_refits="):
        assert small_model[0].loo(max_refits=0).warning


def test_too_few_draws_are_refused(lynx, quick):
    with pytest.raises(dg.ModelError, match="at least 25 draws"):
        quick(lynx.model, 5).loo()
