"""The model that users build."""

import os
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_dgtm.checks.dispersion import dispersion_test
from bayes_dgtm.data.table import Table, as_table
from bayes_dgtm.design.labels import plain_times
from bayes_dgtm.design.layout import Design, build_design
from bayes_dgtm.design.likelihood import Parameters
from bayes_dgtm.design.rows import Sample, read_sample
from bayes_dgtm.design.specification import KEYS, Specification, specify
from bayes_dgtm.design.summed import draw_splits
from bayes_dgtm.errors import ConvergenceWarning
from bayes_dgtm.families import Family
from bayes_dgtm.forecasting.methods import SimulationMethods
from bayes_dgtm.inference.baseline import Baseline, fit_baseline
from bayes_dgtm.inference.chain import Sampler
from bayes_dgtm.inference.ml import EXACT_WITHIN, find_maximum
from bayes_dgtm.inference.pool import ChainPool
from bayes_dgtm.priors.assignment import assign_priors
from bayes_dgtm.priors.joint import JointPrior, joint_prior
from bayes_dgtm.reporting.summary import Section, Summary
from bayes_dgtm.reporting.wording import model_facts
from bayes_dgtm.results.bayes import BayesFit
from bayes_dgtm.results.ml import MLFit
from bayes_dgtm.utils.arguments import Seed, choice, generator, whole

if TYPE_CHECKING:
    import pymc as pm
    from pymc.step_methods.compound import BlockedStep

MAX_STORED = 100_000_000
# When draws are too dependent, sampling starts again with this many times the moves between them.
_EFFORTS = (1, 2, 8)
_MAX_RETRY_ROWS = 200_000


class DGTM(SimulationMethods):
    """A double generalized threshold model: cheap, immutable, and checked when it is built.

    Row t is in regime j when r[j-1] < τ[t-d] ≤ r[j]. There, g(μ) = η = x'β[j] and
    log φ = z'γ[j] + λ[j] η.

    Parameters
    ----------
    formula : str or list of str
        The response and the mean's terms, such as ``"y ~ lag(y, [1, 2]) + x"``; or one for each
        regime.
    data : DataFrame, Series, polars DataFrame, xarray Dataset or dict of arrays
    family : str or Family
        ``"gaussian"``, ``"gamma"``, ``"inverse_gaussian"``, ``"lognormal"``, ``"poisson"``,
        ``"negative_binomial"``, ``"binomial"``, ``Tweedie(power)``, ``StudentT(df)`` or your own.
    link : str, optional
        By default, the family's usual one.
    dispersion : str or list of str
        The terms of log φ, which may include ``eta``; or one formula for each regime.
    threshold : str, optional
        The threshold variable τ, as a column or expression. By default, the response.
    delay : int or sequence of int, optional
        By default it runs to the longest lag: from 1 if τ involves the response, else from 0.
    regimes : int, optional
        From 1 to 8. By default 2, or what a list of formulas or of ``thresholds`` implies.
    trim : float
        The smallest share of the rows that a regime may hold.
    shared : dict, optional
        Terms with one coefficient for all regimes, such as ``{"dispersion": ["Intercept"]}``.
    priors : dict, optional
        By submodel: a `Prior`, or a dict of them by term or regime, nested in either order.
    time : str, optional
        The column of times. By default, a date or period index or the only datetime column.
    row_order : bool
        Take the rows as consecutive whatever their times, as for trading days.
    trials : str or int, optional
        The binomial family's number of trials.
    thresholds : float or sequence of float, optional
        Fixed thresholds.
    candidates : sequence of float, optional
        The values that thresholds may take, in place of the observed ones.
    threshold_range : (float, float), optional
        Limits on the thresholds.
    delay_weights : sequence or dict of float, optional
        Prior weights of the delays.
    dispersion_threshold : {"shared", "own"}
        Whether the dispersion of a two-regime model switches at a threshold of its own.
    subset : sequence of times, optional
        Fit only these rows, such as another model's ``time``. Lags still reach the others.

    Attributes
    ----------
    specification : Specification
        The checked arguments.
    sample : Sample
        The evaluated formulas and the rows used.
    design : Design
        The arrays that inference works on.

    Examples
    --------
    >>> import bayes_dgtm as dg
    >>> model = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))
    >>> model.fit_ml().delay
    2
    """

    specification: Specification
    sample: Sample
    design: Design
    _arguments: dict[str, Any]
    _given_priors: dict

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any,
        *,
        family: str | Family = "gaussian",
        link: str | None = None,
        dispersion: str | Sequence[str] = "~ 1",
        threshold: str | None = None,
        delay: int | Sequence[int] | None = None,
        regimes: int | None = None,
        trim: float = 0.15,
        shared: Mapping[str, Sequence[str]] | None = None,
        priors: Mapping[str, Any] | None = None,
        time: str | None = None,
        row_order: bool = False,
        trials: str | int | None = None,
        thresholds: float | Sequence[float] | None = None,
        candidates: Sequence[float] | None = None,
        threshold_range: Sequence[float] | None = None,
        delay_weights: Sequence[float] | Mapping[int, float] | None = None,
        dispersion_threshold: str = "shared",
        subset: Any = None,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in KEYS}
        specification = specify(given)
        sample = read_sample(specification, as_table(data, time, row_order), subset)
        design = build_design(specification, sample)
        arguments = dict(vars(specification)) | {"priors": deepcopy(priors)}
        vars(self).update(
            specification=specification,
            sample=sample,
            design=design,
            _arguments=arguments | {"subset": None if subset is None else sample.time},
            _given_priors=assign_priors(priors, design),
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

    def replace(self, **changes: Any) -> "DGTM":
        """Return a model with some arguments changed.

        Parameters
        ----------
        **changes
            Any arguments of `DGTM`, ``data`` included.

        Returns
        -------
        DGTM
            On the same table, unless ``data`` is given; ``time`` and ``row_order`` carry over.
        """
        for key in changes:
            choice(key, "An argument of a model", [*self._arguments, "data", "time", "row_order"])
        reset = {"family": "link", "delay": "delay_weights"}
        cleared: dict[str, Any] = {
            dependent: None for key, dependent in reset.items() if key in changes
        }
        cleared |= {"dispersion_threshold": "shared"} if changes.get("regimes") == 1 else {}
        timing = {key: changes.pop(key) for key in ("time", "row_order") if key in changes}
        table = self.table.like(changes.pop("data", self.table), **timing)
        return DGTM(data=table, **self._arguments | cleared | changes)

    @cached_property
    def baseline(self) -> Baseline:
        """The one-regime fit that centres the priors and starts the searches."""
        return fit_baseline(self.design)

    @cached_property
    def prior(self) -> JointPrior:
        """The prior of all coefficients, with the defaults filled in."""
        return joint_prior(self.design, self._given_priors, self.baseline)

    def draw_prior(self, draws: int = 1000, random_seed: Seed = None) -> Parameters:
        """Draw the coefficients, the delay and the thresholds from their prior.

        Parameters
        ----------
        draws : int
        random_seed : int or numpy.random.Generator, optional

        Returns
        -------
        bayes_dgtm.likelihood.Parameters
        """
        rng, draws = (
            generator(random_seed),
            whole(draws, "draws", 1, MAX_STORED // len(self.design.coefficients)),
        )
        splits = draw_splits(self.design.splits, rng, draws=draws)
        return Parameters.at_splits(self.design, self.prior.draw(rng, draws), splits, rng)

    def to_pymc(self, marginalize: bool = True) -> "pm.Model":
        """Return the PyMC model.

        Parameters
        ----------
        marginalize : bool
            If true, the delay and thresholds are summed out and ``y`` is one multivariate
            variable. If false they are variables, and ``y`` has a density for each row; use that
            model for `pymc.sample_posterior_predictive` and `pymc.compute_log_likelihood`.

        Returns
        -------
        pymc.Model
        """
        from bayes_dgtm.pymc_backend.pymc_model import build_model

        start = self.prior.inside(self.baseline.coefficients)
        return build_model(self.design, self.prior, start, plain_times(self.time), marginalize)

    def step(self, model: "pm.Model") -> "BlockedStep":
        """Return a step method that moves between delays, for calling `pymc.sample` yourself.

        Parameters
        ----------
        model : pymc.Model
            From `to_pymc`, with the delay and thresholds summed out. Make any edits first:
            potentials, further variables, `pymc.observe` or `pymc.do`.

        Returns
        -------
        pymc.step_methods.compound.BlockedStep
            The compiled sampler if the model is unchanged, or else NUTS with jumps between modes.
        """
        from bayes_dgtm.pymc_backend.step import step_for

        return step_for(model, self.to_pymc(), self.prior, self.baseline)

    def fit(
        self,
        draws: int = 1000,
        *,
        chains: int = 4,
        cores: int | None = None,
        tune: int = 100,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> BayesFit:
        """Sample the posterior.

        If the draws turn out too dependent, sampling starts again with more moves between them.

        Parameters
        ----------
        draws, chains, tune : int
            Kept draws of each chain, chains, and draws of each that adapt the moves.
        cores : int, optional
            Threads; by default one for each chain, as far as there are cores. The draws do not
            depend on it.
        random_seed : int or numpy.random.Generator, optional
        progressbar : bool

        Returns
        -------
        BayesFit

        Warns
        -----
        ConvergenceWarning
            If R-hat reaches 1.01 or an effective sample size is below 400.
        """
        chains, tune = whole(chains, "chains", 1, 1000), whole(tune, "tune", 0, 1_000_000)
        draws = whole(draws, "draws", 4, MAX_STORED // (chains * len(self.design.coefficients)))
        cores = min(chains, os.cpu_count() or 1) if cores is None else whole(cores, "cores", 1)
        rng = generator(random_seed)
        from bayes_dgtm.pymc_backend.sampling import sample

        for effort in _EFFORTS:
            sampler = Sampler.build(self.design, self.prior, self.baseline, effort)
            with ChainPool(sampler, rng.spawn(chains), tune, draws, cores, progressbar) as pool:
                options = {"draws": draws, "tune": tune, "chains": chains}
                fit = BayesFit(self, sample(self.to_pymc(), self.prior, pool, rng, **options))
            if not fit.convergence.sluggish or 4 * effort * len(self.design.y) > _MAX_RETRY_ROWS:
                break
        if problem := fit.convergence.problem():
            warnings.warn(problem, ConvergenceWarning, stacklevel=2)
        return fit

    def fit_ml(self, exact: bool = False) -> MLFit:
        """Maximise the likelihood over the delay, the thresholds and all coefficients.

        Parameters
        ----------
        exact : bool
            Fit every candidate, and not only those within 10 log units of the maximum. The
            time then grows with the square of the rows, or faster with several thresholds.

        Returns
        -------
        MLFit
        """
        return MLFit(
            self, find_maximum(self.design, self.baseline, np.inf if exact else EXACT_WITHIN)
        )

    dispersion_test = dispersion_test

    def facts(self) -> dict[str, str]:
        """Describe the formulas, the family, the regimes and the rows used."""
        return model_facts(self.specification, self.sample, self.design)

    def summary(self) -> Summary:
        """Describe the model with its priors.

        Returns
        -------
        Summary
        """
        priors = pd.DataFrame({"prior": self.prior.describe()}, self.design.labels())
        return Summary("DGTM", self.facts(), [Section("Priors", table=priors)], [])

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
