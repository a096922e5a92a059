"""Plots of the thresholds and the coefficients, posterior against maximum likelihood."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.design.design import require_regimes
from bayes_dgtm.design.predictors import SHARED
from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood, Posterior
from bayes_dgtm.reporting import wording
from bayes_dgtm.reporting.ml_tables import ml_coefficients, profile_table
from bayes_dgtm.reporting.posterior_tables import delay_probabilities, posterior_coefficients
from bayes_dgtm.reporting.summary import format_number
from bayes_dgtm.utils import Array, canvas
from bayes_dgtm.utils.arguments import probability
from bayes_dgtm.utils.canvas import LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_MOST_DELAYS, _LEAST_PROBABILITY = 4, 0.01
_DEPTH = 10.0  # log units of the profile that are shown


def plot_threshold(fit: Estimate, baseline: MaximumLikelihood | None) -> "Figure":
    """Plot each threshold's posterior by delay, with the profile likelihood over it."""
    design = fit.model.design
    require_regimes(design)
    bayesian = isinstance(fit, Posterior)
    profile = None if baseline is None else profile_table(baseline)
    if profile is not None and baseline is not None:
        profile["log_likelihood"] -= baseline.log_likelihood
    delays, names = _delays_shown(fit, baseline, profile), design.rule.names
    figure = canvas.new_figure(3.5 + 3.5 * min(len(names), 3), 1.2 + 2 * len(delays))
    axes = figure.subplots(len(delays), len(names), sharex="col", sharey="col", squeeze=False)
    drawn, legend = fit.parameters.all_thresholds, dict[str, Any]()
    for j, (name, label) in enumerate(zip(names, design.rule.labels, strict=True)):
        own = (
            profile if profile is None or "cut" not in profile else profile[profile["cut"] == label]
        )
        values = drawn[np.isin(fit.parameters.delay, delays), j]
        limits = _limits(values, own, delays, design.splits.sorted_tau)
        for ax, delay in zip(axes[:, j], delays, strict=True):
            chosen, over = fit.parameters.delay == delay, ax
            ax.set_title(
                f"delay {delay}" + (f", probability {chosen.mean():.2f}" if bayesian else ""),
                fontsize="medium",
            )
            ordering = design.rule.orderings.index(Ordering(delay))
            ax.set_xlabel(f"{name} on {wording.ordering_name(fit.model, ordering)}", **LITERAL)
            if bayesian and fit.model.specification.thresholds is not None:
                ax.axvline(
                    fit.model.specification.thresholds[j], color="C0", label="fixed threshold"
                )
                ax.set_yticks([])
            elif bayesian:
                _histogram(ax, drawn[chosen, j], len(drawn), _edges(values, limits))
            if own is not None and (own["delay"] == delay).any():
                over = ax.twinx() if bayesian else ax
                _profile(over, own[own["delay"] == delay], limits)
            ax.set_xlim(limits)
            ax.locator_params(axis="x", nbins=5, integer=True)
            ax.ticklabel_format(axis="x", useOffset=False)
            for part in (ax, over):
                legend |= {
                    text: handle
                    for handle, text in zip(*part.get_legend_handles_labels(), strict=True)
                }
    figure.legend(
        list(legend.values()), list(legend), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def _delays_shown(fit: Estimate, baseline: MaximumLikelihood | None, profile: Any) -> list[int]:
    if isinstance(fit, Posterior):
        support = delay_probabilities(fit)
        support = support[support >= min(_LEAST_PROBABILITY, support.max())]
    else:
        support = profile.groupby("delay")["log_likelihood"].max()
        support = support[support > -_DEPTH]
    ranked = support.sort_values(ascending=False).index.tolist()
    ranked.insert(1, ranked[0] if baseline is None else baseline.parameters.delay[0])
    return sorted(list(dict.fromkeys(ranked))[:_MOST_DELAYS])


def _limits(
    values: Array, profile: Any, delays: list[int], sorted_tau: Array
) -> tuple[float, float]:
    """Return a range that holds the draws and the top of the profile, and some candidates beyond."""
    if profile is not None:
        high = profile["delay"].isin(delays) & (profile["log_likelihood"] > -_DEPTH)
        values = np.append(values, profile.loc[high, "threshold"])
    distinct = np.unique(sorted_tau[0])
    ends = np.searchsorted(distinct, [values.min(), values.max()]) + np.array([-2, 2])
    low, high = distinct[np.clip(ends, 0, len(distinct) - 1)]
    margin = max(0.03 * (high - low), 0.6 * np.array_equal(distinct, np.round(distinct)))
    return low - margin, high + margin


def _edges(values: Array, limits: tuple[float, float]) -> Array:
    """Return the bins; whole numbers lie in the middle of theirs."""
    if not np.array_equal(values, np.round(values)) or limits[1] - limits[0] < 1:
        return np.linspace(*limits, 61)
    width = math.ceil((limits[1] - limits[0]) / 60)
    return np.arange(math.floor(limits[0]) - 0.5, limits[1] + width, width)


def _histogram(ax: "Axes", values: Array, draws: int, edges: Array) -> None:
    density = np.histogram(values, edges)[0] / (draws * np.diff(edges))
    ax.stairs(density, edges, fill=True, color="C0", alpha=0.6, label="posterior")
    ax.set_ylabel("density")


def _profile(ax: "Axes", profile: pd.DataFrame, limits: tuple[float, float]) -> None:
    at, height = profile.sort_values("threshold")[["threshold", "log_likelihood"]].to_numpy().T
    first, stop = np.searchsorted(at, limits)
    seen = slice(max(first - 1, 0), stop + 1)
    ax.plot(
        at[seen], height[seen], drawstyle="steps-post", color="C1", linewidth=1.1,
        marker=("." if len(at[seen]) < 40 else ""), label="profile log likelihood",
    )  # fmt: skip
    ax.set(ylim=(-_DEPTH, 0.5), ylabel="below the maximum")


def plot_coefficients(fit: Estimate, prob: float, baseline: MaximumLikelihood | None) -> "Figure":
    """Plot the coefficients with their intervals, posterior against maximum likelihood."""
    prob, tables = probability(prob, "prob"), {}
    if isinstance(fit, Posterior):
        tables["posterior mean"] = posterior_coefficients(fit, prob)[
            ["mean", "lower", "upper"]
        ].to_numpy()
    if baseline is not None:
        table = ml_coefficients(baseline, prob)
        sound = table[["estimate", "lower", "upper"]].where(table["flag"] == "")
        tables["maximum likelihood"] = sound.to_numpy()
    design = fit.model.design
    panels = {name: own for name in design.submodels if len(own := design.positions(name))}
    figure = canvas.new_figure(9, 0.6 + 0.8 * len(panels) + 0.27 * len(design.coefficients))
    heights = [len(positions) + 0.2 for positions in panels.values()]
    axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (submodel, positions) in zip(axes, panels.items(), strict=True):
        places = np.arange(len(positions))
        for k, (label, values) in enumerate(tables.items()):
            centre, lower, upper = values[positions].T
            at, colour = (
                places + 0.3 * (k - (len(tables) - 1) / 2),
                "C0" if "posterior" in label else "C1",
            )
            ax.hlines(at, lower, upper, color=colour)
            ax.plot(
                centre,
                at,
                "os"[k],
                color=colour,
                markersize=4,
                label=f"{label}, {100 * prob:g}% interval",
            )
        labels = [design.coefficients[k] for k in positions]
        texts = [
            term
            + (f", {'regime ' if regime != SHARED else ''}{regime}" if design.splits.cuts else "")
            for _, regime, term in labels
        ]
        ax.set_yticks(places, texts, **LITERAL)
        _write_estimates(ax, next(iter(tables.values()))[positions])
        ax.axvline(0, color="0.7", linewidth=0.8, zorder=0)
        scales = {"mean": f"the mean ({design.link.name} link)", "dispersion": "log φ"}
        scale = scales.get(submodel, f"the {submodel} submodel")
        ax.set(ylim=(len(places) - 0.4, -0.6), xlabel=f"effect on {scale}")
    canvas.legend_above(axes[0], 2)
    return figure


def _write_estimates(ax: "Axes", estimates: Array) -> None:
    """Give the numbers too, since a term in large units shrinks to a dot beside the others."""
    for place, values in enumerate(estimates):
        if np.isfinite(values).all():
            centre, lower, upper = (format_number(v, (values[2] - values[1]) / 10) for v in values)
            ax.text(
                1.02, place, f"{centre}  ({lower} to {upper})", transform=ax.get_yaxis_transform(),
                va="center", fontsize="small", color="0.3",
            )  # fmt: skip
