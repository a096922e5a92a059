"""The summary of a maximum-likelihood fit, and its table beside the posterior."""

import numpy as np
import pandas as pd

from bayes_dgtm.inference.estimates import MaximumLikelihood, Posterior
from bayes_dgtm.inference.information import precision_left
from bayes_dgtm.inference.ml import EXACT_WITHIN
from bayes_dgtm.reporting import wording
from bayes_dgtm.reporting.ml_tables import ml_coefficients, profile_table, threshold_set
from bayes_dgtm.reporting.posterior_tables import posterior_coefficients, threshold_modes
from bayes_dgtm.reporting.shapes import shape_sections
from bayes_dgtm.reporting.summary import Section, Summary

_PIECES_SHOWN = 4
_FEW_ROWS_RULE = 0.05
_ERRORS_LINES = {
    "hc3": "Intervals use robust_se, which allows for heavy tails and uneven noise.",
    "hac": (
        "Intervals use robust_se, which allows for heavy tails, uneven noise and autocorrelation, "
        "since the rows' scores are autocorrelated."
    ),
}
_FLAG_NOTES = {
    "not estimable": "Not estimable, being constant or collinear within the regime: {}.",
    "boundary": (
        "On a boundary, as when counts show no overdispersion or inflation, tails are normal "
        "or a mean reaches zero, so there is no standard error, and an estimate that runs off "
        "has no meaningful size: {}."
    ),
}


def summarise_maximum(fit: MaximumLikelihood, prob: float) -> Summary:
    """Return the summary, laid out like the Bayesian one."""
    model, sections, notes = fit.model, [], []
    design, table = model.design, ml_coefficients(fit, prob)
    counted = (
        ", with one for the delay and each threshold unless fixed" if design.splits.cuts else ""
    )
    facts = wording.model_facts(model) | {
        "Fit": f"log likelihood {fit.log_likelihood:.3f}; AIC {fit.aic:.2f}; BIC {fit.bic:.2f} "
        f"({fit.parameter_count} parameters{counted})"
    }
    if design.splits.cuts:
        thresholds, names = (
            fit.parameters.all_thresholds[0],
            design.rule.names,
        )
        lines = [
            f"The {name} is {wording.threshold_text(design, value)}, "
            + (
                f"within {_set_text(fit, pieces)}"
                if model.specification.thresholds is None
                else "as given"
            )
            for name, value, pieces in zip(
                names, thresholds, _sets_at_delay(fit, prob), strict=True
            )
        ]
        by_delay = None
        if design.splits.cuts == 1:
            profile = profile_table(fit)
            by_delay = profile.loc[profile.groupby("delay")["log_likelihood"].idxmax()].set_index(
                "delay"
            )
            by_delay["threshold"] = [
                wording.threshold_text(design, value) for value in by_delay["threshold"]
            ]
        sections += [
            Section("Rule", wording.rule_lines(model, fit.parameters.ordering[0], thresholds)),
            Section(f"Delay and threshold, with {100 * prob:g}% confidence sets", lines, by_delay),
        ]
        piled = wording.at_trim_limit(design, fit.maximum.split[None])[0]
        notes += [wording.limit_note(design, names[j]) for j in np.flatnonzero(piled)]
        notes += _search_notes(fit, prob)
    for flag, note in _FLAG_NOTES.items():
        if labels := [str(design.coefficients[k]) for k in np.flatnonzero(table["flag"] == flag)]:
            notes.append(note.format(", ".join(labels)))
    if precision_left(design, fit.maximum.coefficients, fit.maximum.split) < _FEW_ROWS_RULE:
        notes.append(
            "Through eta, a few rows get a tiny dispersion and rule the fit, so the estimates and "
            "their standard errors are not to be trusted. Leave out eta, raise `trim`, or use fit()."
        )
    notes += wording.few_rows(fit) + wording.dropped_delays(model)
    lines = [_ERRORS_LINES[table.attrs["errors"]]]
    table = table if (table["flag"] != "").any() else table.drop(columns="flag")
    sections += shape_sections(fit, prob)
    sections.append(Section(f"Coefficients, with {100 * prob:g}% intervals", lines, table))
    return Summary("Maximum-likelihood fit", facts, sections, notes)


def _sets_at_delay(fit: MaximumLikelihood, prob: float) -> list[pd.DataFrame]:
    pieces = threshold_set(fit, prob)
    pieces = pieces[pieces["delay"] == fit.parameters.delay[0]]
    labels = fit.model.design.rule.labels
    return [pieces[pieces["cut"] == label] for label in labels] if len(labels) > 1 else [pieces]


def _set_text(fit: MaximumLikelihood, pieces: pd.DataFrame) -> str:
    def interval(low: float, high: float) -> str:
        return f"[{wording.threshold_text(fit.model.design, low)}, {wording.threshold_text(fit.model.design, high)})"

    if len(pieces) > _PIECES_SHOWN:
        return f"{len(pieces)} pieces of {interval(pieces['lower'].min(), pieces['upper'].max())}"
    return " or ".join(map(interval, pieces["lower"], pieces["upper"]))


def _search_notes(fit: MaximumLikelihood, prob: float) -> list[str]:
    found, notes = fit.maximum, []
    if others := sorted(set(threshold_set(fit, prob)["delay"]) - {fit.parameters.delay[0]}):
        notes.append(
            f"The confidence set also has thresholds at delay {', '.join(map(str, others))}."
        )
    if fit.excluded:
        notes.append(
            f"{fit.excluded:,} candidates were excluded: their likelihood is unbounded, or their fit failed."
        )
    if rough := int((~found.exact & (found.profile > fit.log_likelihood - EXACT_WITHIN)).sum()):
        notes.append(
            f"The profile is nearly flat, so {rough:,} candidates near the maximum are predicted, "
            "not fitted. The maximum itself is exact; fit_ml(exact=True) fits them all."
        )
    if not found.complete:
        notes.append(
            "No single threshold can be moved to raise the likelihood, but the joint search stopped "
            "before ruling out every other combination. fit_ml(exact=True) finishes it."
        )
    return notes


def side_by_side(fit: Posterior, ml: MaximumLikelihood, prob: float) -> pd.DataFrame:
    """Join the posterior's coefficients and leading mode with the baseline's estimates."""
    design, posterior, classical = (
        ml.model.design,
        posterior_coefficients(fit, prob),
        ml_coefficients(ml, prob),
    )
    rows = np.hstack(
        [
            posterior[["mean", "sd", "lower", "upper"]],
            classical[["estimate", "robust_se", "lower", "upper"]],
        ]
    ).tolist()
    labels = list(posterior.index)
    if design.splits.cuts:
        modes = threshold_modes(fit, prob)
        leading, unknown = modes[modes["mode"] == 1], [np.nan] * 3
        labels += [("rule", "", name) for name in ("delay", *design.rule.names)]
        rows.append([leading["delay"].iloc[0], *unknown, ml.parameters.delay[0], *unknown])
        estimates = ml.parameters.all_thresholds[0]
        for mode, estimate, pieces in zip(
            leading.itertuples(), estimates, _sets_at_delay(ml, prob), strict=True
        ):
            rows.append(
                [
                    mode.median,
                    np.nan,
                    mode.lower,
                    mode.upper,
                    estimate,
                    np.nan,
                    pieces["lower"].min(),
                    pieces["upper"].max(),
                ]
            )
    columns = pd.MultiIndex.from_product(
        [["posterior", "ml"], ["estimate", "sd", "lower", "upper"]]
    )
    return pd.DataFrame(
        rows, pd.MultiIndex.from_tuples(labels, names=posterior.index.names), columns
    )
