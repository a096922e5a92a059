"""A model as the layers below `DGTM` know it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_dgtm.data.table import Table
from bayes_dgtm.design.building import build_design
from bayes_dgtm.design.design import Design
from bayes_dgtm.design.rows import Sample, read_sample, without_dates
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.design.specification import Specification, specify
from bayes_dgtm.design.summed import draw_splits
from bayes_dgtm.inference.baseline import Baseline, fit_baseline
from bayes_dgtm.priors.assignment import assign_priors
from bayes_dgtm.priors.defaults import joint_prior
from bayes_dgtm.priors.joint import JointPrior
from bayes_dgtm.priors.prior import Prior
from bayes_dgtm.utils.arguments import whole

MAX_STORED = 100_000_000


class Model:
    """Checked arguments with their data, design and priors; immutable."""

    specification: Specification
    sample: Sample
    design: Design
    _arguments: dict[str, Any]
    _given_priors: dict[int, Prior]
    #: Of a model that was loaded: every coefficient's prior, as it was.
    _saved_priors: tuple[Prior, ...] = ()

    def __init__(self, specification: Specification, table: Table, subset: Any = None) -> None:
        sample = read_sample(specification, table, subset)
        design = build_design(specification, sample)
        arguments = dict(vars(specification)) | {"priors": deepcopy(specification.priors)}
        vars(self).update(
            specification=specification,
            sample=sample,
            design=design,
            _arguments=arguments | {"subset": None if subset is None else sample.time},
            _given_priors=assign_priors(specification.priors, design),
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model cannot be changed; replace() returns a new one.")

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that, with `table` as the data, build this model again."""
        return deepcopy(self._arguments)

    @property
    def table(self) -> Table:
        """The data, on a regular time axis."""
        return self.sample.table

    @property
    def time(self) -> pd.Index:
        """The times of the rows that are used."""
        return self.sample.time

    @property
    def delays(self) -> tuple[int, ...]:
        """The delays considered."""
        return self.sample.delays

    @cached_property
    def baseline(self) -> Baseline:
        """The one-regime fit that centres the priors and starts the searches."""
        return fit_baseline(self.design)

    @cached_property
    def prior(self) -> JointPrior:
        """The prior of all coefficients, with the defaults filled in."""
        robust = self.specification.default_priors == "robust"
        prior = joint_prior(self.design, self._given_priors, self.baseline.log_dispersion, robust)
        return replace(prior, priors=self._saved_priors or prior.priors)


def from_arguments[M: Model](kind: type[M], arguments: Mapping[str, Any], table: Table) -> M:
    """Return the model of a full set of `Model.arguments`, which are checked."""
    model = kind.__new__(kind)
    Model.__init__(model, specify(without_dates(arguments, table)), table, arguments["subset"])
    return model


def rebuilt[M: Model](model: M, table: Table | None = None, **changes: Any) -> M:
    """Return a model of the same class, on another table or with some arguments changed."""
    reset = {"family": "link", "delay": "delay_weights"}
    cleared: dict[str, Any] = {other: None for key, other in reset.items() if key in changes}
    cleared |= {"dispersion_threshold": "shared"} if changes.get("regimes") == 1 else {}
    return from_arguments(type(model), model._arguments | cleared | changes, table or model.table)


def draw_prior(model: Model, draws: int, rng: np.random.Generator) -> Parameters:
    """Draw all parameters from their prior."""
    draws, splits = (
        whole(draws, "draws", 1, MAX_STORED // len(model.design.coefficients)),
        model.design.splits,
    )
    drawn = draw_splits(splits, rng, draws=draws)
    return splits.parameters(model.prior.draw(rng, draws), drawn, rng)
