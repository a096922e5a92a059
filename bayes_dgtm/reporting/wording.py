"""A model and its rule, in words."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayes_dgtm.design.layout import Design
from bayes_dgtm.design.rows import Sample
from bayes_dgtm.design.specification import Specification
from bayes_dgtm.design.splits import with_ties
from bayes_dgtm.reporting.summary import format_number


def model_facts(spec: Specification, sample: Sample, design: Design) -> dict[str, str]:
    """Return the lines that head a model's repr and its fits' summaries."""
    facts = {"Mean": "; ".join(spec.formula)}
    if spec.family.has_dispersion:
        facts["Dispersion"] = "log φ " + "; ".join(text.strip() for text in spec.dispersion)
    facts["Family"] = f"{spec.family}, {spec.link} link" + (
        f", trials {spec.trials}" if spec.trials is not None else ""
    )
    facts["Regimes"] = "1"
    if design.splits.cuts and sample.threshold is not None:
        delays = ", ".join(map(str, design.splits.delays))
        facts["Regimes"] = (
            f"{spec.regimes} by {sample.threshold.name}, at delay {delays}; trim {spec.trim:g}"
        )
        facts["Regimes"] += (
            "; the dispersion has its own threshold" if design.splits.own_dispersion else ""
        )
    if spec.shared:
        facts["Shared"] = "; ".join(
            f"{submodel}: {', '.join(terms)}" for submodel, terms in spec.shared.items()
        )
    facts["Rows"] = sample.describe()
    return facts


def dropped_delays(spec: Specification, sample: Sample, design: Design) -> list[str]:
    """Return a note on the delays that were asked for but have no admissible threshold."""
    weights = spec.delay_weights or [1.0] * len(sample.delays)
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


def delayed_name(sample: Sample, delay: int) -> str:
    """Return the threshold variable at a delay, such as ``log10(lynx)[t-2]``."""
    assert sample.threshold is not None
    name = sample.threshold.name
    bare = name.isidentifier() or (name.endswith((")", "`")) and name.split("(")[0].isidentifier())
    return f"{name if bare else f'({name})'}[t{f'-{delay}' if delay > 0 else ''}]"


def threshold_text(design: Design, value: float) -> str:
    """Write a threshold with enough digits for the spread of its variable."""
    values = design.splits.sorted_tau[0]
    return format_number(value, float(values[3 * len(values) // 4] - values[len(values) // 4]) / 30)


def rule_lines(
    sample: Sample, design: Design, delay: int, thresholds: Sequence[float]
) -> list[str]:
    """Return each regime's condition with its number of rows."""
    name, splits = delayed_name(sample, delay), design.splits
    tau = splits.tau[np.searchsorted(splits.delays, delay)]
    rules = {"Regime": list(thresholds)}
    if splits.own_dispersion:
        rules = {"Mean regime": [thresholds[0]], "Dispersion regime": [thresholds[1]]}
    lines = []
    for label, values in rules.items():
        texts = [threshold_text(design, value) for value in values]
        middle = [f"{low} < {name} <= {high}" for low, high in pairwise(texts)]
        conditions = [f"{name} <= {texts[0]}", *middle, f"{name} > {texts[-1]}"]
        tops = with_ties(np.sort(values), splits.span)
        counts = np.bincount(np.searchsorted(tops, tau), minlength=len(conditions))
        lines += [
            f"{label} {j + 1}: {text}  ({counts[j]:,} rows)" for j, text in enumerate(conditions)
        ]
    return lines


def threshold_names(design: Design) -> list[str]:
    """Return what to call each threshold."""
    if design.splits.own_dispersion:
        return ["mean's threshold", "dispersion's threshold"]
    return (
        ["threshold"]
        if design.splits.cuts == 1
        else [f"threshold {j + 1}" for j in range(design.splits.cuts)]
    )


def limit_note(design: Design, name: str) -> str:
    """Return the note for a threshold that lies against a limit."""
    ranged = np.isfinite(design.splits.limits).any()
    setting, remedy = (
        ("`trim` or `threshold_range`", "Relax it") if ranged else ("`trim`", "Lower `trim`")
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
        chosen, values = splits[:, 0] == track, design.splits.sorted_tau[tracks.delay[track]]
        candidates = np.flatnonzero(np.isfinite(tracks.cut_weight[track, 0]))
        first, last, near = candidates[0], candidates[-1], 0.015 * rows
        # A limit matters only if there would be more candidates beyond it.
        others = values if grids is None else grids[0]
        below = ((values[0] <= others) & (others < values[first - 1])).any()
        above = ((values[last] <= others) & (others < values[-1])).any()
        flags[chosen, 0] |= (cuts[chosen, 0] <= first + near) & below
        flags[chosen, -1] |= (cuts[chosen, -1] >= last - near) & above
        if not design.splits.own_dispersion:
            tight = np.diff(cuts[chosen], axis=1) <= tracks.min_rows[track, 1:-1] + near
            flags[chosen, :-1] |= tight
            flags[chosen, 1:] |= tight
    return design.splits.by_threshold(splits[:, 0], flags)
