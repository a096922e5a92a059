"""The linear-time sums over splits, against enumeration."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.design.splits import find_splits
from bayes_dgtm.design.summed import draw_splits
from bayes_dgtm.kernels.sums import leave_one_out, scratch_space
from tests.oracle import enumerate_splits


def problem(seed, regimes, own, rows, levels):
    rng = np.random.default_rng(seed)
    tau, least = rng.integers(levels, size=(2, rows)).astype(float), rng.integers(1, 4, regimes)
    every = list(enumerate_splits(tau, least, own))
    assume(every)
    splits = find_splits(
        {Ordering(1): tau[0], Ordering(2): tau[1]},
        least.tolist(),
        apart="dispersion" if own else None,
    )
    states = np.array(
        [
            [splits.rule.states.index(pair[: 1 + own]) for pair in zip(m, d, strict=True)]
            for *_, m, d, _ in every
        ]
    )
    return rng, splits, every, states, np.array([split[-1] for split in every])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from([(2, False), (3, False), (4, False), (5, False), (2, True)]),
    rows=st.integers(8, 16),
    levels=st.sampled_from([4, 7, 100]),
    wild=st.sampled_from([-3.0, -1e18, -np.inf]),
)
def test_sums_equal_enumeration(seed, kind, rows, levels, wild):
    rng, splits, every, states, log_prior = problem(seed, *kind, rows, levels)
    densities = rng.normal(0, 2, (len(splits.rule.states), rows))
    # Rows that are all but impossible in a state that one split does not put them in.
    spared = states[rng.integers(len(every))]
    for row in rng.choice(rows, 3):
        densities[(spared[row] + 1) % len(densities), row] = wild
    terms = densities[states, np.arange(rows)]

    total, others = leave_one_out(splits.tracks, densities, scratch_space(splits.tracks))

    assert total == pytest.approx(logsumexp(terms.sum(axis=1) + log_prior), abs=1e-10)
    for row in range(rows):
        rest = np.delete(terms, row, axis=1).sum(axis=1) + log_prior
        expected = [
            logsumexp(np.where(states[:, row] == state, rest, -np.inf))
            for state in range(len(densities))
        ]
        assert_allclose(others[:, row], expected, rtol=1e-12, atol=1e-10)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from([(2, False), (3, False), (4, False), (2, True)]),
)
def test_drawn_splits_follow_their_conditional(seed, kind):
    rng, splits, every, states, log_prior = problem(seed, *kind, 14, 8)
    densities = rng.normal(0, 0.3, (len(splits.rule.states), 14))
    log_weight = densities[states, np.arange(14)].sum(axis=1) + log_prior
    drawn = draw_splits(splits, rng, densities, 10_000)
    keys = [(index + 1, *thresholds) for index, thresholds, *_ in every]
    found = [
        keys.index((d, *r))
        for d, r in zip(splits.delay_of(drawn), splits.thresholds(drawn), strict=True)
    ]
    expected = 10_000 * np.exp(log_weight - logsumexp(log_weight))
    assume(len(keys) > 1)
    assert stats.chisquare(np.bincount(found, minlength=len(keys)), expected).pvalue > 1e-4
    assert (
        splits.locate(splits.tracks.ordering[drawn[:, 0]], splits.thresholds(drawn, rng)) == drawn
    ).all()


def test_rounding_error_does_not_split_a_tie():
    tau = np.array([[0.4 - 0.1, 0.3, 0.1 + 0.2, 0.5 - 0.2, 1.0, 2.0, -1.0, -2.0]])
    weights = find_splits({Ordering(0): tau[0]}, [1, 1]).tracks.cut_weight
    assert np.flatnonzero(np.isfinite(weights)).tolist() == [1, 2, 6, 7]
