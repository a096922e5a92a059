"""Small, seeded versions of the studies in docs/validation.md."""

import pytest
from scipy import stats

import bayes_dgtm as dg
from benchmarks import calibration, paper_study, score_test, sweep


@pytest.mark.parametrize("name", ["gamma_eta", "self_exciting"])
def test_ranks_are_uniform(name):
    assert calibration.calibrate(calibration.CASES[name], range(60))["inside"].all()


@pytest.mark.parametrize("seed", [167, 212, 230])
def test_counts_on_extreme_boundaries_have_a_maximum(seed):
    assert sweep.ending(dg.DGTM(**sweep.make_problem(seed)[0]).fit_ml) == ("fitted", "")


def test_intervals_cover_on_the_hard_kinds_in_every_family():
    table = sweep.coverage(range(len(sweep.FAMILIES)))
    assert table.pop("converged").min() > 0.85
    assert table.mean().min() >= stats.binom.ppf(0.001, 27, 0.9) / 27


def test_awkward_problems_end_well():
    table = sweep.sweep(range(9))
    assert "FAULT" not in set(table["outcome"])
    assert (table["outcome"] == "fitted").mean() > 0.8


@pytest.mark.parametrize(("method", "rows", "replicates"), [("ML", 400, 40), ("Bayesian", 100, 15)])
def test_the_papers_design(method, rows, replicates):
    table, delay_found, converged = paper_study.study(method, rows, replicates)
    assert delay_found > 0.9
    assert converged == 1
    assert table["coverage"].min() >= paper_study.band(replicates, len(table))[0]


@pytest.mark.parametrize("noise", ["normal", "t(5)", "gamma"])
def test_the_score_test_holds_its_size_and_has_power(noise):
    assert score_test.rejection_rate(noise, 0, 100) <= stats.binom.ppf(0.999, 100, 0.05) / 100
    assert score_test.rejection_rate(noise, 0.8, 10) == 1
