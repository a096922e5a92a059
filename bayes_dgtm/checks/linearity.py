"""The test of one regime fewer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayes_dgtm.checks.sup_ratio import Bootstrap, sup_ratios
from bayes_dgtm.checks.sup_score import Scan, restudentised_sup_scores, sup_scores
from bayes_dgtm.design.centring import Centring
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import SHARED
from bayes_dgtm.design.trimming import USUAL_TRIM, share_of
from bayes_dgtm.errors import DGTMError, ModelError
from bayes_dgtm.formulas.algebra import parse_terms
from bayes_dgtm.inference.information import RowScores
from bayes_dgtm.inference.ml import find_maximum
from bayes_dgtm.inference.model import Model, rebuilt
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

# Discrete data can tie the observed statistic, up to the fits' own accuracy.
_TIE = 1e-6
_STATISTICS = {
    "score": "robust sup score",
    "hansen": "robust sup score",
    "likelihood_ratio": "sup LR",
}


@dataclass(frozen=True, eq=False)
class LinearityTest:
    """The largest statistic over the delays and thresholds, with its bootstrap p-value.

    Attributes
    ----------
    statistic, p_value : float
        If the score test takes several submodels, the statistic is that of the one with the
        smallest p-value, which is multiplied by their number.
    regimes : int
        Under the alternative; the null has one fewer.
    replicates : numpy.ndarray
        The bootstrap statistics.
    failed : int
        Recursive paths of the likelihood-ratio test that ran away.
    conditioned : bool
        Whether the bootstrap held the lags at their observed values.
    unfitted : int
        Replicates whose likelihood had no maximum; the p-value leaves them out.
    note : str
    method : {"score", "hansen", "likelihood_ratio"}
    submodels : tuple of str
        Those that were tested.
    """

    statistic: float
    p_value: float
    regimes: int
    replicates: Array
    failed: int
    conditioned: bool
    unfitted: int
    note: str
    method: str
    submodels: tuple[str, ...]

    def __repr__(self) -> str:
        return (
            f"Test of {self.regimes - 1} against {self.regimes} regimes in the "
            f"{' and '.join(self.submodels)}: {_STATISTICS[self.method]} = {self.statistic:.4g}, "
            f"p = {self.p_value:.3g} from {len(self.replicates):,} replicates\n{self.note}"
        ).strip()


def linearity_test(
    model: Model, replicates: int, random_seed: Seed, submodel: str | None, method: str,
    progressbar: bool, n_jobs: int,
) -> LinearityTest:  # fmt: skip
    """Test one regime fewer against the model, on the same rows."""
    replicates, rng = whole(replicates, "replicates", 1, 100_000), generator(random_seed)
    choice(method, "`method`", _STATISTICS)
    model = _with_common_terms(model)
    null, tested = _null(model), _tested(model.design, submodel, method)
    if method != "likelihood_ratio":
        results = _score_tests(model, null, tested, method, replicates, rng)
    else:
        results = [sup_ratios(_trimmed(model), null, replicates, rng, progressbar, n_jobs)]
    p_values = [
        float(1 + (one.replicates >= one.statistic - _TIE).sum()) / (1 + len(one.replicates))
        for one in results
    ]
    best = results[np.argmin(p_values)]
    if len(results) > 1:
        each = (f"{name} p = {p:.3g}" for name, p in zip(tested, p_values, strict=True))
        best = best._replace(note=f"Each alone: {', '.join(each)}.")
    return LinearityTest(
        p_value=min(len(results) * min(p_values), 1.0),
        regimes=model.specification.regimes,
        method=method,
        submodels=tested,
        **best._asdict(),
    )


def _with_common_terms(model: Model) -> Model:
    """Give every regime the terms of all, so that one regime fewer is a special case."""
    spec, changes = model.specification, {}
    for submodel, argument in (
        ("mean", "formula"),
        ("dispersion", "dispersion"),
        ("zeros", "zeros"),
    ):
        if len(sides := set(spec.sides(submodel))) > 1:
            offsets = [
                0.0 if p.offset is None else p.offset for p in model.design.submodels[submodel]
            ]
            if not all(np.allclose(offset, offsets[0]) for offset in offsets):
                raise ModelError(
                    f"The regimes' {submodel} offsets differ, so a model with one regime fewer is "
                    "not nested in this one. Give all regimes the same offset, or make it a term."
                )
            left = spec.response if submodel == "mean" else ""
            changes[argument] = f"{left} ~ {_union(sorted(sides))}"
    if not changes:
        return model
    delays = {"delay": model.delays, "delay_weights": spec.delay_weights} if model.delays else {}
    try:
        return rebuilt(
            model, None, **changes, **delays, regimes=spec.regimes, priors=None, subset=model.time
        )
    except DGTMError as error:
        raise ModelError(f"The test gives every regime the terms of all. {error}") from None


def _union(sides: Sequence[str]) -> str:
    terms = [term for side in sides for term in parse_terms(side)]
    intercept = "0" if all(term.factors for term in terms) else "1"
    return " + ".join([intercept, *dict.fromkeys(term.written for term in terms if term.factors)])


def _null(model: Model) -> Model:
    spec = model.specification
    if spec.regimes == 1:
        raise ModelError("A model with one regime has nothing to test. Give it two.")
    if spec.regimes > 2 and spec.thresholds is not None:
        raise ModelError(
            "With several fixed `thresholds` it is not clear which to drop. Leave them free."
        )
    return rebuilt(
        model,
        formula=spec.formula[0],
        dispersion=spec.dispersion[0],
        zeros=spec.zeros and spec.zeros[0],
        regimes=spec.regimes - 1,
        dispersion_threshold="shared",
        thresholds=None,
        priors=None,
        subset=model.time,
    )


def _tested(design: Design, submodel: str | None, method: str) -> tuple[str, ...]:
    switching = tuple(dict.fromkeys(c.submodel for c in design.coefficients if c.regime != SHARED))
    if submodel is not None:
        choice(submodel, "`submodel`", [*design.submodels, "both"])
    if method == "hansen" and (submodel or switching[0]) != "mean":
        raise ModelError("method='hansen' tests the mean alone. Use method='score'.")
    if submodel == "both" or (submodel is None and method == "likelihood_ratio"):
        return switching
    submodel = submodel or switching[0]
    if submodel not in switching:
        raise ModelError(f"Nothing in this model's {submodel} switches, so it cannot be tested.")
    if method == "likelihood_ratio" and len(switching) > 1:
        raise ModelError(
            f"The likelihood ratio tests all that switches. To test the {submodel} alone, use "
            "method='score', or list the other terms in `shared`."
        )
    return (submodel,)


def _trimmed(model: Model) -> Model:
    """Return the model with the test's own trimming, if it has none and the ties allow that."""
    if model.specification.trim is None:
        with suppress(DGTMError):
            return rebuilt(model, trim=USUAL_TRIM, priors=None)
    return model


def _score_tests(
    model: Model,
    null: Model,
    tested: Sequence[str],
    method: str,
    replicates: int,
    rng: np.random.Generator,
) -> list[Bootstrap]:
    found = find_maximum(null.design, null.baseline, margin=0.0)
    rows = RowScores(Centring(null.design), found.coefficients, found.split)
    # A child stream, or data simulated from the same seed would share their random numbers.
    rng, results = rng.spawn(1)[0], []
    statistics = sup_scores if method == "score" else restudentised_sup_scores
    for name in tested:
        scans = _scans(model, null.design, found.split, name, USUAL_TRIM)
        scans = scans or _scans(model, null.design, found.split, name, 0.0)
        if not scans:
            raise ModelError(
                f"No regime of the model with {null.specification.regimes} has rows enough to be "
                "split again. Lower `trim`, or use fewer terms."
            )
        place = list(null.design.submodels).index(name)
        results.append(
            Bootstrap(*statistics(rows, place, scans, replicates, rng), conditioned=True)
        )
    return results


def _scans(model: Model, null: Design, split: Array, submodel: str, share: float) -> list[Scan]:
    """Return where one more threshold may lie: at any delay, or else within the null's regimes."""
    design, trim, count = model.design, model.specification.trim, len(null.y)
    if null.splits.cuts:
        tracks = null.splits.tracks
        own = [(split[0], np.isfinite(tracks.cut_weight[split[0]]).any(axis=0))]
    else:
        tracks, cut = design.splits.tracks, design.rule.leader(submodel)
        firsts = range(0, len(tracks.ordering), len(design.rule.sequences))
        own = [(track, np.isfinite(tracks.cut_weight[track, cut])) for track in firsts]
    shared = {c.term for c in design.coefficients if c[:2] == (submodel, SHARED)}
    ends, scans = [0, *split[1:], count], []
    for predictor, low, high in zip(null.submodels[submodel], ends, ends[1:], strict=False):
        free = predictor.index[[name not in shared for name in predictor.names]]
        least = share_of(share, high - low) if trim is None else share_of(trim, count)
        least = max(least, len(free) + 1)
        for track, candidates in own:
            allowed = candidates[low + 1 : max(high - least, low) + 1].copy()
            allowed[: least - 1] = False
            if allowed.any():
                scans.append(
                    Scan(tracks.order[tracks.ordering[track], low:high].copy(), allowed, free)
                )
    return scans
