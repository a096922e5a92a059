"""The model as arrays over the common sample, with one numbering of all coefficients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_dgtm.design.rows import Sample
from bayes_dgtm.design.specification import SUBMODELS, Specification
from bayes_dgtm.design.splits import Splits, find_splits, min_rows, no_split
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.families import Family
from bayes_dgtm.families.links import LINKS, Link
from bayes_dgtm.formulas import normalise
from bayes_dgtm.utils import Array

INTERCEPT, ETA, SHARED = "Intercept", "eta", "shared"
MAX_COEFFICIENTS = 500
MAX_CELLS = 500_000_000


class Coefficient(NamedTuple):
    """A coefficient's label. Regimes count from 1, or are ``"shared"``."""

    submodel: str
    regime: int | str
    term: str

    def __str__(self) -> str:
        regime = SHARED if self.regime == SHARED else f"regime {self.regime}"
        return f"{self.term} ({self.submodel}, {regime})"


@dataclass(frozen=True, eq=False)
class Predictor:
    """The linear predictor of one submodel in one regime.

    Attributes
    ----------
    names : tuple of str
        The columns of ``matrix``, followed by ``"eta"`` if that is a term.
    groups : tuple of str
        The formula's term that each name came from.
    matrix, offset : numpy.ndarray
        Over the rows used; ``offset`` may be None.
    index : numpy.ndarray
        The position of each name's coefficient among all coefficients.
    """

    names: tuple[str, ...]
    groups: tuple[str, ...]
    matrix: Array
    offset: Array | None
    index: Array

    @property
    def has_eta(self) -> bool:
        """Whether the mean's linear predictor is a term."""
        return len(self.names) > self.matrix.shape[1]

    @property
    def has_intercept(self) -> bool:
        """Whether the first term is the intercept."""
        return self.names[:1] == (INTERCEPT,)

    def evaluate(self, coefficients: Any, eta: Any = None, rows: Any = slice(None)) -> Any:
        """Return the predictor by (..., row) for arrays or tensors of (..., coefficient)."""
        value = coefficients[..., self.index[: self.matrix.shape[1]]] @ self.matrix[rows].T
        if self.offset is not None:
            value = value + self.offset[rows]
        return value + coefficients[..., self.index[-1:]] * eta if self.has_eta else value


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that inference needs.

    Attributes
    ----------
    family : Family
    link : Link
    y, size : numpy.ndarray
        The response, and the trials or else the family's constant.
    mean, dispersion : tuple of Predictor
        One for each regime. Without a dispersion, its predictors have no terms.
    coefficients : tuple of Coefficient
        The mean's and then the dispersion's, regime by regime, with shared ones last.
    splits : Splits
    included : numpy.ndarray or None
        False for rows left out of the likelihood, which still count towards candidates and priors.
    """

    family: Family
    link: Link
    y: Array
    size: Array
    mean: tuple[Predictor, ...]
    dispersion: tuple[Predictor, ...]
    coefficients: tuple[Coefficient, ...]
    splits: Splits
    included: Array | None = None

    def predictors(self) -> Iterator[tuple[str, int, Predictor]]:
        """Yield each submodel, regime (from 0) and predictor."""
        for submodel in SUBMODELS:
            for regime, predictor in enumerate(getattr(self, submodel)):
                yield submodel, regime, predictor

    def positions(self, submodel: str) -> Array:
        """Return where a submodel's coefficients stand among all."""
        return np.flatnonzero([label.submodel == submodel for label in self.coefficients])

    def labels(self) -> pd.MultiIndex:
        """Return the coefficients' labels, with levels in the order of the rows."""
        columns = list(zip(*self.coefficients, strict=True))
        levels = [list(dict.fromkeys(column)) for column in columns]
        levels[1].sort(key=str)
        codes = [
            list(map(level.index, column)) for level, column in zip(levels, columns, strict=True)
        ]
        return pd.MultiIndex(levels, codes, names=Coefficient._fields)

    def with_constant_dispersion(self) -> "Design":
        """Return the design with one dispersion for all rows, apart from offsets."""
        if not self.family.has_dispersion:
            return self
        means = self.coefficients[: len(self.positions("mean"))]
        ones, index = np.ones((len(self.y), 1)), np.array([len(means)])
        constant = [
            Predictor((INTERCEPT,), (INTERCEPT,), ones, old.offset, index)
            for old in self.dispersion
        ]
        label = Coefficient("dispersion", SHARED, INTERCEPT)
        return replace(self, dispersion=tuple(constant), coefficients=(*means, label))


def build_design(spec: Specification, sample: Sample) -> Design:
    """Lay out the coefficients, check that the sample can identify them, and find the splits."""
    rows, labels = sample.rows, list[Coefficient]()
    mean = _predictors("mean", spec, sample, labels)
    dispersion = _predictors("dispersion", spec, sample, labels)
    same_offsets = len({id(p.offset) for p in mean}) == len({id(p.offset) for p in dispersion}) == 1
    if spec.regimes > 1 and same_offsets and {label.regime for label in labels} == {SHARED}:
        raise ModelError(
            "Every term is shared, so nothing switches. Share fewer, or use regimes=1."
        )
    counts = [len(m.names) + len(d.names) for m, d in zip(mean, dispersion, strict=True)]
    _check_size(spec, sample, counts, len(labels))
    y = sample.response.values[rows]
    if np.ptp(y) == 0 and sample.trials is None:
        raise DataError(
            f"The response {sample.response.name} is {y[0]:g} on every row that is used."
        )
    size = np.full(
        len(y), float(spec.trials if isinstance(spec.trials, int) else spec.family.constant)
    )
    size = size if sample.trials is None else sample.trials.values[rows]
    splits = no_split(len(y))
    if spec.regimes > 1 and sample.threshold is not None:
        splits = find_splits(
            sample.threshold.values[rows - np.array(sample.delays)[:, None]],
            sample.delays,
            min_rows(spec.trim, len(y), counts),
            delay_weights=spec.delay_weights,
            thresholds=spec.thresholds,
            candidates=spec.candidates,
            threshold_range=spec.threshold_range,
            own_dispersion=spec.dispersion_threshold == "own",
            name=sample.threshold.name,
        )
    design = Design(spec.family, LINKS[spec.link], y, size, mean, dispersion, tuple(labels), splits)
    _check_identified(design)
    return design


def matching(name: str, predictors: Sequence[Predictor], purpose: str) -> set[str]:
    """Return the columns that a user means by the name of a column or of a formula's term."""
    pairs = [pair for p in predictors for pair in zip(p.names, p.groups, strict=True)]
    spellings = {name, INTERCEPT if name in ("1", "intercept") else normalise(name)}
    found = {column for column, group in pairs if spellings & {column, group}}
    if not found:
        terms = ", ".join(dict.fromkeys(column for column, _ in pairs)) or "none"
        raise ModelError(
            f"{purpose} names {name!r}, which is not a term there. The terms are: {terms}."
        )
    return found


def _predictors(
    submodel: str, spec: Specification, sample: Sample, labels: list[Coefficient]
) -> tuple[Predictor, ...]:
    """Return a submodel's predictors, and add its coefficients to ``labels``."""
    unnumbered, nothing = {}, np.zeros(0, int)
    for terms in dict.fromkeys(getattr(sample, submodel)):
        eta = (ETA,) if terms.has_eta else ()
        offset = None if terms.offset is None else terms.offset[sample.rows]
        matrix = np.asfortranarray(terms.matrix[sample.rows])
        unnumbered[terms] = Predictor(
            terms.names + eta, terms.term_of + eta, matrix, offset, nothing
        )
    empty = Predictor((), (), np.zeros((len(sample.rows), 0)), None, nothing)
    predictors = [unnumbered[terms] for terms in getattr(sample, submodel)] or [
        empty
    ] * spec.regimes
    shared: set[str] = set()
    for name in spec.shared.get(submodel, ()):
        shared |= matching(name, predictors, f"shared[{submodel!r}]")
    for regime, predictor in enumerate(predictors, 1):
        if absent := sorted(shared - set(predictor.names)):
            raise ModelError(
                f"{absent[0]} is shared, so it must be in the {submodel} formula of regime {regime} too."
            )
    if spec.dispersion_threshold == "own" and all(shared >= set(p.names) for p in predictors):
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
    if max(len(sample.delays), 1) * rows * (max(counts) + 2 * spec.regimes + 4) > MAX_CELLS:
        raise ModelError(
            f"{rows:,} rows with {len(sample.delays)} delays and {max(counts)} terms pass the limit "
            f"of {MAX_CELLS:,} cells (4 GB). Use fewer delays, terms or rows."
        )
    if spec.trim * spec.regimes > 1:
        raise ModelError(
            f"{spec.regimes} regimes cannot each hold {spec.trim:.0%} of the rows. Lower `trim`."
        )
    needed = sum(min_rows(spec.trim, rows, counts))
    if rows < needed:
        missing = "".join(
            f" Column {name!r} is missing in {count:,}."
            for name, count in sample.missing_values().items()
        )
        raise DataError(
            f"The model needs at least {needed} usable rows, because each regime needs more rows than "
            f"its {max(counts)} coefficients and at least the share `trim` of them. Rows: "
            f"{sample.describe()}.{missing} Use more data, or fewer terms, lags or regimes."
        )


def _check_identified(design: Design) -> None:
    """Refuse terms that no split could tell apart."""
    rng = np.random.default_rng(0)
    # Any generic coefficients show whether eta lies in the span of the dispersion's terms.
    generic = np.zeros(len(design.coefficients))
    checked = set()
    for submodel, regime, predictor in design.predictors():
        if predictor.matrix.size and id(predictor.matrix) not in checked:
            checked.add(id(predictor.matrix))
            if group := _dependent(predictor.matrix, predictor.has_intercept):
                *others, last = (predictor.names[k] for k in group)
                fault = f"is a combination of {', '.join(others)}" if others else "is constant"
                where = f" of regime {regime + 1}" if regime else ""
                raise ModelError(
                    f"The {submodel} terms{where} are collinear: on the rows used, {last} {fault}. Drop one of them."
                )
    if not any(predictor.has_eta for predictor in design.dispersion):
        return
    for predictor in design.mean:
        spread = predictor.matrix.std(axis=0)
        generic[predictor.index] = rng.uniform(1, 2, len(spread)) / np.where(spread > 0, spread, 1)
    shared = any(label[:2] == ("dispersion", SHARED) for label in design.coefficients)
    blocks = []
    for mean, predictor in zip(design.mean, design.dispersion, strict=True):
        columns = np.column_stack([predictor.matrix, mean.evaluate(generic)])[
            :, : len(predictor.names)
        ]
        if shared:  # differences between the regimes may then identify it
            blocks.append(np.zeros((len(columns), len(generic))))
            blocks[-1][:, predictor.index] = columns
        elif predictor.has_eta and _dependent(columns, predictor.has_intercept):
            break
    else:
        if not shared or not _dependent(
            np.vstack(blocks)[:, design.positions("dispersion")], False, 1e-9
        ):
            return
    raise ModelError(
        "The coefficient of eta is not identified, because the other dispersion terms span all the "
        "mean's terms. Drop eta, or one of those terms, from the dispersion formula."
    )


def _dependent(matrix: Array, has_intercept: bool, tolerance: float = 2e-5) -> list[int]:
    """Return the first column that depends on earlier ones, after those; empty if there is none."""
    columns = matrix[:, 1:] - matrix[:, 1:].mean(axis=0) if has_intercept else matrix
    if not columns.size:
        return []
    triangle = np.linalg.qr(columns, mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    rounding = 1e-13 * np.sqrt(len(matrix)) * np.abs(matrix[0, has_intercept:])
    for k in np.flatnonzero(np.abs(np.diag(triangle)) <= tolerance * lengths + rounding)[:1]:
        weights = np.linalg.solve(triangle[:k, :k], triangle[:k, k]) * lengths[:k]
        involved = np.flatnonzero(np.abs(weights) > 1e-3 * lengths[k] + rounding[k])
        return [int(column) + has_intercept for column in (*involved, k)]
    return []
