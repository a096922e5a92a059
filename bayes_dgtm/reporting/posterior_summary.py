"""The summary of a Bayesian fit: its modes, and what the data leave open."""

import numpy as np
from scipy import special

from bayes_dgtm.design.design import Design
from bayes_dgtm.design.rule import Ordering, Parameters
from bayes_dgtm.inference.estimates import Posterior
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.reporting import wording
from bayes_dgtm.reporting.posterior_tables import (
    LEAST_MODE,
    Mode,
    delay_probabilities,
    estimates,
    find_modes,
    mode_table,
    posterior_coefficients,
)
from bayes_dgtm.reporting.shapes import shape_sections
from bayes_dgtm.reporting.summary import Section, Summary
from bayes_dgtm.utils import Array

_DOMINANT = 0.9  # a mode this probable may stand for the whole posterior

# The median's distance from a bound, in interquartile ranges: 0.81 if the likelihood peaks at the
# bound, falling to 0.63 as it peaks further outside.
_PRESSED = 0.7
_FAR_OUT = 2.0  # interquartile ranges of the prior: 2.7 standard deviations of a normal


def summarise_posterior(fit: Posterior, prob: float) -> Summary:
    """Return the summary, with the rule and the coefficients of the leading mode."""
    model, parameters = fit.model, fit.parameters
    design, sections = model.design, []
    table, title = (
        posterior_coefficients(fit, prob),
        f"Coefficients, with {100 * prob:g}% intervals",
    )
    notes = [problem] if (problem := fit.convergence.problem()) else []
    if design.splits.cuts:
        splits = design.splits.locate(parameters.ordering, parameters.all_thresholds)
        modes = find_modes(design, splits)
        shown = [modes[0], *(mode for mode in modes[1:6] if mode.probability >= LEAST_MODE)]
        found = mode_table(design, parameters, shown, prob)
        rule = wording.rule_lines(
            model, modes[0].ordering, found.loc[found["mode"] == 1, "median"].to_numpy()
        )
        several = len(shown) > 1 or modes[0].probability < _DOMINANT
        delays = ", ".join(
            f"{d}: {p:.3f}"
            for d, p in delay_probabilities(fit).items()
            if p or len(model.delays) <= 8
        )
        for column in ("median", "lower", "upper"):
            found[column] = [wording.threshold_text(design, value) for value in found[column]]
        found["probability"] = found["probability"].map("{:.3f}".format)
        sections += [
            Section(
                "Rule"
                + (
                    f" in the leading mode (probability {modes[0].probability:.2f})"
                    if several
                    else ""
                ),
                rule,
            ),
            Section(
                f"Delay and threshold, with {100 * prob:g}% intervals",
                [f"Probability of delay {delays}"],
                found.set_index(["mode", *Ordering._fields, "probability", "parameter"]),
            ),
        ]
        if several:
            table.update(estimates(design, parameters.coefficients[modes[0].draws], prob))
            title += ", in the leading mode"
            notes.append(
                "The delay or threshold has several modes. The rule and the estimates here describe "
                "the leading one; coefficients() and forecasts average over all, and given(delay=...) "
                "shows another delay."
            )
        notes += _location_notes(design, parameters, splits, modes[0])
    notes += _prior_notes(model.prior, parameters.coefficients)
    facts = wording.model_facts(model) | {"Sampling": fit.convergence.describe()}
    notes += wording.few_rows(fit) + wording.dropped_delays(model)
    sections += shape_sections(fit, prob)
    return Summary("Bayesian fit", facts, [*sections, Section(title, table=table)], notes)


def _location_notes(design: Design, parameters: Parameters, splits: Array, mode: Mode) -> list[str]:
    chosen = splits[parameters.ordering == mode.ordering]
    positions = design.splits.by_threshold(chosen[:, 0], chosen[:, 1:])
    candidates = np.flatnonzero(
        np.isfinite(design.splits.tracks.cut_weight[chosen[0, 0]]).any(axis=0)
    )
    spans = np.ptp(np.quantile(positions, [0.05, 0.95], axis=0), axis=0)
    piled, notes = wording.at_trim_limit(design, splits).mean(axis=0), []
    for j, name in enumerate(design.rule.names):
        if _regimes_alike(design, parameters.coefficients[mode.draws], j):
            notes.append(
                f"The data do not locate the {name}: the regimes beside it hardly differ. "
                "Compare with a model of fewer regimes."
            )
        elif spans[j] > 0.5 * np.ptp(candidates) and piled[j] < 0.8 and design.splits.grids is None:
            notes.append(
                f"The data do not locate the {name}: its draws spread over most of the candidates."
            )
        elif piled[j] > 0.3:
            notes.append(wording.limit_note(design, name))
    return notes


def _regimes_alike(design: Design, coefficients: Array, threshold: int) -> bool:
    """Tell whether no difference at all across a threshold is well inside the posterior."""
    leader, regime = divmod(threshold, design.rule.regimes - 1)
    differences = []
    for predictors in (
        own for name, own in design.submodels.items() if design.rule.leader(name) == leader
    ):
        offsets = [0.0 if p.offset is None else p.offset for p in predictors[regime : regime + 2]]
        if np.any(offsets[0] != offsets[1]):
            return False
        below, above = (
            dict(zip(p.names, coefficients.T[p.index], strict=True))
            for p in predictors[regime : regime + 2]
        )
        differences += [above.get(name, 0.0) - below.get(name, 0.0) for name in below | above]
    varying = np.array([d / d.std() for d in differences if d.std() > 0]).reshape(
        -1, len(coefficients)
    )
    if not len(varying) or len(coefficients) < 10 * len(varying):
        return not len(varying)
    centre = varying.mean(axis=1)
    distance = (
        centre @ np.linalg.pinv(np.atleast_2d(np.cov(varying)), rtol=1e-14, hermitian=True) @ centre
    )
    # The search for the best split inflates the distance, hence the strict level.
    return bool(special.chdtrc(len(varying), distance) > 0.005)


def _prior_notes(prior: JointPrior, coefficients: Array) -> list[str]:
    to_centred = prior.centring.to_centred.T
    before, after = (
        np.quantile(draws @ to_centred, [0.25, 0.5, 0.75], axis=0)
        for draws in (prior.draw(np.random.default_rng(0), 2000), coefficients)
    )
    width = before[2] - before[0]
    moved = np.abs(after[1] - before[1]) / width
    spread, room = after[2] - after[0], np.abs(after[1] - prior.extents[:2]).min(axis=0)
    wide, far = spread > 0.7 * width, moved > _FAR_OUT
    pressed = ~wide & (room < _PRESSED * spread)
    findings = {
        "The data barely move these coefficients from their prior": wide & (moved < 1),
        "These coefficients press against a bound of their prior; compare fit_ml()": pressed,
        "These coefficients lie far out in their prior, which may hold them back; compare fit_ml()": far,
    }
    labels = prior.centring.design.coefficients
    return [
        f"{finding}: {', '.join(str(labels[k]) for k in np.flatnonzero(found))}."
        for finding, found in findings.items()
        if found.any()
    ]
