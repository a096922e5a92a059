"""Which of the user's priors falls on which coefficient."""

from collections.abc import Mapping
from typing import Any

from bayes_dgtm.design.building import matching
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.predictors import SHARED
from bayes_dgtm.errors import ModelError
from bayes_dgtm.priors.prior import Prior
from bayes_dgtm.utils.arguments import choice


def assign_priors(priors: Any, design: Design) -> dict[int, Prior]:
    """Return the user's prior for each coefficient that has one; fewer terms win, then fewer regimes."""
    if not isinstance(priors, Mapping | None):
        raise ModelError(
            "`priors` is a dict by submodel, as in {'mean': dg.Prior('Normal', mu=0, sigma=2)}."
        )
    statements = []
    for submodel, entry in (priors or {}).items():
        choice(submodel, "A key of `priors`", design.submodels)
        if not len(design.positions(submodel)):
            raise ModelError(
                f"There is a prior for the {submodel}, but the model has no {submodel} coefficients."
            )
        statements += _statements(entry, set(design.positions(submodel).tolist()), submodel, design)

    def breadth(statement: tuple[set[int], Prior]) -> tuple[int, int]:
        labels = [design.coefficients[k] for k in statement[0]]
        return len({label.term for label in labels}), len(labels)

    return {
        k: prior
        for positions, prior in sorted(statements, key=breadth, reverse=True)
        for k in positions
    }


def _statements(
    entry: Any, positions: set[int], submodel: str, design: Design
) -> list[tuple[set[int], Prior]]:
    if isinstance(entry, Mapping) and isinstance(entry.get("distribution"), str):
        entry = Prior(**entry)
    if isinstance(entry, Prior):
        if entry.student is None:
            from bayes_dgtm.priors.distributions import extent

            extent(entry)
        return [(positions, entry)]
    if not isinstance(entry, Mapping):
        raise ModelError(
            f"A prior is a dg.Prior, or a dict of them by term or regime, not {entry!r}."
        )
    statements, labels = [], design.coefficients
    for key, inner in entry.items():
        if str(key).isdigit() or key == SHARED:
            chosen = {k for k in positions if str(labels[k].regime) == str(key)}
        else:
            terms = matching(str(key), design.submodels[submodel], f"priors[{submodel!r}]")
            chosen = {k for k in positions if labels[k].term in terms}
        if not chosen:
            offered = ", ".join(
                f"{labels[k].term} in regime {labels[k].regime}" for k in sorted(positions)
            )
            raise ModelError(f"The key {key!r} in priors[{submodel!r}] matches none of: {offered}.")
        statements += _statements(inner, chosen, submodel, design)
    return statements
