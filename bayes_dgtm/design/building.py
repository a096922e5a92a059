"""From the evaluated formulas to a design."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.identification import check_identified, check_informative
from bayes_dgtm.design.predictors import ETA, INTERCEPT, SHARED, Coefficient, Predictor, Submodels
from bayes_dgtm.design.recording import Recording
from bayes_dgtm.design.responses import direction
from bayes_dgtm.design.rows import Sample, check_array_size
from bayes_dgtm.design.specification import ALL, Specification
from bayes_dgtm.design.splits import Splits, find_splits, no_split
from bayes_dgtm.design.trimming import end_weights, min_rows, with_wide_middle
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.families import Submodel
from bayes_dgtm.families.links import LINKS
from bayes_dgtm.formulas import Source, Terms, normalise
from bayes_dgtm.utils import Array

MAX_COEFFICIENTS = 500


def build_design(spec: Specification, sample: Sample) -> Design:
    """Lay out the coefficients, check that the sample can identify them, and find the splits."""
    rows, labels = sample.rows, list[Coefficient]()
    submodels = lay_out(spec, sample.terms, rows, labels)
    same_offsets = all(len({id(p.offset) for p in own}) == 1 for own in submodels.values())
    if spec.regimes > 1 and same_offsets and {label.regime for label in labels} == {SHARED}:
        raise ModelError(
            "Every term is shared, so nothing switches. Share fewer, or use regimes=1."
        )
    counts = [sum(len(p.names) for p in own) for own in zip(*submodels.values(), strict=True)]
    _check_size(spec, sample, counts, len(labels))
    y = sample.response.values[rows]
    if np.ptp(y) == 0 and sample.trials is None:
        raise DataError(
            f"The response {sample.response.name} is {y[0]:g} on every row that is used."
        )
    size = np.full(len(y), spec.size) if sample.trials is None else sample.trials.values[rows]
    parts = spec.full_family, LINKS[spec.link], y, size, submodels, tuple(labels), no_split(len(y))
    design = Design(*parts, recording=_recording(sample))
    check_informative(design)
    if spec.regimes > 1:
        design = replace(design, splits=_splits(spec, sample, design, counts))
    if sample.threshold is not None and sample.threshold.dated:
        design = replace(design, dates=sample.time)
    check_identified(design)
    return design


def _recording(sample: Sample) -> Recording:
    sides, weights = sample.sides, sample.weights
    return Recording.of(
        sample.response.values[sample.rows],
        None if sides is None else (sides * direction(sample.response, sample.table))[sample.rows],
        None if weights is None else weights.values[sample.rows],
    )


def _splits(spec: Specification, sample: Sample, design: Design, counts: list[int]) -> Splits:
    assert sample.threshold is not None
    rows, source = len(design.y), Source.of(sample.table)
    find = partial(
        find_splits,
        {own: own.values(sample.threshold, source, sample.rows) for own in sample.orderings},
        weights=spec.delay_weights,
        thresholds=spec.thresholds,
        candidates=spec.candidates,
        threshold_range=spec.threshold_range,
        apart=spec.apart,
        name=sample.threshold.name,
    )
    if spec.trim is not None or spec.thresholds is not None:
        return find(min_rows(spec.trim or 0.0, rows, counts))
    own = [
        [c.submodel for c in design.coefficients if c.regime == j + 1] for j in range(spec.regimes)
    ]
    least = min_rows(None, rows, counts, [submodels.count("dispersion") for submodels in own])
    weights = partial(end_weights, design, least=least, counts=list(map(len, own)))
    with suppress(ModelError):  # ties may leave room only for smaller regimes
        return find(with_wide_middle(least, rows), end_weights=weights)
    return find(least)


def lay_out(
    spec: Specification,
    terms: Mapping[str, Sequence[Terms]],
    rows: Array,
    labels: list[Coefficient],
) -> Submodels:
    """Return the predictors on some rows, and add their coefficients to ``labels``."""
    empty = Predictor((), np.zeros((len(rows), 0)), None, np.zeros(0, int))
    submodels = {}
    for submodel in spec.full_family.submodels:
        sides, distinct = terms.get(submodel.name, ()), {}
        for side in dict.fromkeys(sides):
            names, matrix = side.names + (ETA,) * side.has_eta, np.asfortranarray(side.matrix[rows])
            offset = None if side.offset is None else side.offset[rows]
            distinct[side] = Predictor(names, matrix, offset, empty.index, side)
        predictors = [distinct[side] for side in sides] or [empty] * spec.regimes
        submodels[submodel.name] = _numbered(submodel, spec, predictors, labels)
    return submodels


def matching(name: str, predictors: Sequence[Predictor], purpose: str) -> set[str]:
    """Return the columns that a user means by the name of a column or of a formula's term."""
    pairs = [
        pair
        for p in predictors
        if p.terms
        for pair in zip(p.names, (*p.terms.term_of, ETA), strict=False)
    ]
    spellings = {name, INTERCEPT if name in ("1", "intercept") else normalise(name)}
    found = {column for column, group in pairs if spellings & {column, group}}
    if not found:
        terms = ", ".join(dict.fromkeys(column for column, _ in pairs)) or "none"
        raise ModelError(
            f"{purpose} names {name!r}, which is not a term there. The terms are: {terms}."
        )
    return found


def _numbered(
    part: Submodel, spec: Specification, predictors: list[Predictor], labels: list[Coefficient]
) -> tuple[Predictor, ...]:
    """Give the predictors their coefficients, of which some may be shared."""
    submodel, shared = part.name, set[str]()
    every = {name for predictor in predictors for name in predictor.names}
    for name in spec.shared.get(submodel, [ALL] if part.shape else []):
        is_term = name != ALL or any(p.terms and ALL in p.terms.term_of for p in predictors)
        shared |= matching(name, predictors, f"shared[{submodel!r}]") if is_term else every
    for regime, predictor in enumerate(predictors, 1):
        if absent := sorted(shared - set(predictor.names)):
            raise ModelError(
                f"{absent[0]} is shared, so it must be in the {submodel} formula of regime {regime} too."
            )
    if spec.apart and submodel in ("mean", spec.apart) and shared >= every:
        raise ModelError(
            f"Every {submodel} term is shared, so nothing switches at its threshold. "
            "Leave out dispersion_threshold='own'."
        )
    shared = shared if spec.regimes > 1 else set()
    own = [
        [
            Coefficient(submodel, SHARED if name in shared else regime, name)
            for name in predictor.names
        ]
        for regime, predictor in enumerate(predictors, 1)
    ]
    distinct = dict.fromkeys(label for regime in own for label in regime)
    labels += sorted(distinct, key=lambda label: label.regime == SHARED)
    return tuple(
        replace(predictor, index=np.array([labels.index(label) for label in regime], int))
        for predictor, regime in zip(predictors, own, strict=True)
    )


def _check_size(spec: Specification, sample: Sample, counts: list[int], total: int) -> None:
    rows = len(sample.rows)
    if not 0 < total <= MAX_COEFFICIENTS:
        raise ModelError(
            f"The model has {total} coefficients; it needs from 1 to {MAX_COEFFICIENTS}."
        )
    check_array_size(spec, rows, len(sample.delays), max(counts))
    if spec.trim is not None and spec.trim * spec.regimes > 1:
        raise ModelError(
            f"{spec.regimes} regimes cannot each hold {spec.trim:.0%} of the rows. Lower `trim`."
        )
    needed = sum(min_rows(spec.trim or 0.0, rows, counts))
    if rows < needed:
        missing = "".join(
            f" Column {name!r} is missing in {count:,}."
            for name, count in sample.missing_values().items()
        )
        raise DataError(
            f"The model needs at least {needed} usable rows, because each regime needs more rows than "
            f"its {max(counts)} coefficients and at least any share `trim` of them. Rows: "
            f"{sample.describe()}.{missing} Use more data, or fewer terms, lags or regimes."
        )
