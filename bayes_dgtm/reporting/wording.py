"""A model and its rule, in words."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd

from bayes_dgtm.data.decimal_years import last_times
from bayes_dgtm.data.time_axis import format_time
from bayes_dgtm.design.design import Design
from bayes_dgtm.inference.estimates import Estimate, regime_shares
from bayes_dgtm.inference.model import Model
from bayes_dgtm.reporting.summary import Section, format_number
from bayes_dgtm.utils import Array

_ROWS_PER_COEFFICIENT = 3
_NEAR = 0.1  # of its smallest size, within which a regime counts as that small


def model_facts(model: Model) -> dict[str, str]:
    """Return the lines that head a model's repr and its fits' summaries."""
    spec, sample, design = model.specification, model.sample, model.design
    facts = {"Mean": "; ".join(spec.formula)}
    if spec.family.has_dispersion:
        facts["Dispersion"] = "log φ " + "; ".join(text.strip() for text in spec.dispersion)
    if spec.zeros:
        facts["Zeros"] = "logit P(structural zero) " + "; ".join(z.strip() for z in spec.zeros)
    facts["Family"] = f"{design.family}, {spec.link} link" + (
        f", trials {spec.trials}" if spec.trials is not None else ""
    )
    facts["Regimes"] = "1"
    if design.splits.cuts and sample.threshold is not None:
        delays = ", ".join(map(str, design.splits.delays))
        facts["Regimes"] = f"{spec.regimes} by {sample.threshold.name}, at delay {delays}" + (
            "" if spec.trim is None else f"; trim {spec.trim:g}"
        )
        facts["Regimes"] += f"; the {spec.apart} has its own threshold" if spec.apart else ""
    if spec.shared:
        facts["Shared"] = "; ".join(
            f"{submodel}: {', '.join(terms) or 'none'}" for submodel, terms in spec.shared.items()
        )
    if spec.censored:
        sides = design.recording.sides(design.y)
        facts["Censored"] = (
            f"by {spec.censored}: {sample.response.name} is at most its recorded value in "
            f"{np.sum(sides < 0):,} rows, and at least that in {np.sum(sides > 0):,}"
        )
    if design.recording.weights is not None:
        facts["Weights"] = f"{spec.weights}, which sum to {design.recording.weights.sum():,.6g}"
    facts["Rows"] = sample.describe()
    return facts


def prior_section(model: Model) -> Section:
    """Return each coefficient's prior."""
    return Section(
        "Priors", table=pd.DataFrame({"prior": model.prior.describe()}, model.design.labels())
    )


def few_rows(fit: Estimate) -> list[str]:
    """Return a note on each regime that has hardly more rows than coefficients."""
    regimes = [label.regime for label in fit.model.design.coefficients]
    return [
        f"Regime {regime} has about {rows:.0f} rows for its {count} coefficients, which is too few "
        "to rely on. Use more data or fewer terms, or share some."
        for regime, rows in enumerate(regime_shares(fit).sum(axis=0), 1)
        if rows < _ROWS_PER_COEFFICIENT * (count := regimes.count(regime))
    ]


def dropped_delays(model: Model) -> list[str]:
    """Return a note on the delays that were asked for but have no admissible threshold."""
    sample, design = model.sample, model.design
    weights = model.specification.delay_weights or [1.0] * len(sample.delays)
    lost = [
        str(d)
        for d, weight in zip(sample.delays, weights, strict=True)
        if weight and d not in design.splits.delays
    ]
    return (
        [f"Delay {', '.join(lost)} has no admissible threshold and was left out."]
        if lost and design.splits.cuts
        else []
    )


def ordering_name(model: Model, ordering: int) -> str:
    """Return what one of the model's orderings ranks the rows by."""
    assert model.sample.threshold is not None
    return model.design.rule.orderings[ordering].name(model.sample.threshold)


def threshold_text(design: Design, value: float) -> str:
    """Write a threshold with enough digits to tell it from the observed values around it."""
    if design.dates is not None:
        return format_time(last_times(design.dates, value)[0])

    values = design.splits.sorted_tau[0]
    below, above = values.searchsorted(design.rule.with_ties(np.array([-value, value])) * [-1, 1])
    gaps = np.diff(values[max(below - 1, 0) : above + 2])
    spread = (values[3 * len(values) // 4] - values[len(values) // 4]) / 30
    return format_number(
        value, min(spread or math.inf, *gaps[gaps > 1e-11 * abs(value)] / 2, math.inf)
    )


def with_dates(design: Design, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of thresholds in which a break in time has dates."""
    if design.dates is None:
        return table
    columns = table.columns.intersection(["median", "lower", "upper"])
    return table.assign(**{name: last_times(design.dates, table[name]) for name in columns})


def rule_lines(model: Model, ordering: int, thresholds: Array) -> list[str]:
    """Return each regime's condition with its number of rows."""
    design, name, lines = model.design, ordering_name(model, ordering), []
    rule, tau = design.rule, design.splits.tau[ordering]
    for leader in rule.leaders:
        label = f"{leader.capitalize()} regime" if rule.apart else "Regime"
        values = thresholds[rule.followed_by(leader)]
        texts = [threshold_text(design, value) for value in values]
        middle = [f"{low} < {name} <= {high}" for low, high in pairwise(texts)]
        conditions = [f"{name} <= {texts[0]}", *middle, f"{name} > {texts[-1]}"]
        counts = np.bincount(rule.regime(leader, tau, thresholds), minlength=rule.regimes)
        lines += [
            f"{label} {j + 1}: {text}  ({counts[j]:,} rows)" for j, text in enumerate(conditions)
        ]
    return lines


def limit_note(design: Design, name: str) -> str:
    """Return the note for a threshold that lies against a limit."""
    ranged = np.isfinite(design.splits.limits).any()
    setting, remedy = (
        ("`trim` or `threshold_range`", "Relax it") if ranged else ("`trim`", "Set a lower `trim`")
    )
    return (
        f"The {name} lies against the limit that {setting} sets, so it may belong further out, as "
        f"with floods or outbreaks. {remedy} to see."
    )


def at_trim_limit(design: Design, splits: np.ndarray) -> np.ndarray:
    """Return, by (split, threshold), whether a regime beside it is about as small as is allowed."""
    tracks, rows = design.splits.tracks, len(design.y)
    flags, cuts = np.zeros((len(splits), design.splits.cuts), bool), splits[:, 1:]
    grids = design.splits.grids
    if grids is not None and len(grids[0]) == 1:
        return flags
    for track in np.unique(splits[:, 0]):
        chosen, values = splits[:, 0] == track, design.splits.sorted_tau[tracks.ordering[track]]
        candidates = np.flatnonzero(np.isfinite(tracks.cut_weight[track, 0]))
        first, last = candidates[0], np.flatnonzero(np.isfinite(tracks.cut_weight[track, -1]))[-1]
        # A limit matters only if there would be more candidates beyond it.
        others = values if grids is None else grids[0]
        below = ((values[0] <= others) & (others < values[first - 1])).any()
        above = ((values[last] <= others) & (others < values[-1])).any()
        flags[chosen, 0] |= (cuts[chosen, 0] <= (1 + _NEAR) * first) & below
        flags[chosen, -1] |= (cuts[chosen, -1] >= last - _NEAR * (rows - last)) & above
        if not design.rule.apart:
            tight = np.diff(cuts[chosen], axis=1) <= (1 + _NEAR) * tracks.min_rows[track, 1:-1]
            flags[chosen, :-1] |= tight
            flags[chosen, 1:] |= tight
    return design.splits.by_threshold(splits[:, 0], flags)
