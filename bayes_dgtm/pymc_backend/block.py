"""The summed-out threshold likelihood, for people who write their own PyMC models."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors

from bayes_dgtm.design.rule import Ordering
from bayes_dgtm.design.specification import MAX_REGIMES
from bayes_dgtm.design.splits import find_splits
from bayes_dgtm.design.summed import SummedLikelihood
from bayes_dgtm.design.trimming import min_rows, with_wide_middle
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.families import COUNTS, Family, as_family
from bayes_dgtm.pymc_backend.ops import Variable, observe, variable
from bayes_dgtm.pymc_backend.pymc_model import FromPredictors, summed_rules
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, listed, number, whole


def threshold_likelihood(
    name: str,
    y: Any,
    tau: Any,
    eta: Sequence[Any],
    log_dispersion: Sequence[Any] | None = None,
    *,
    family: str | Family = "gaussian",
    link: str | None = None,
    delay: int | Sequence[int] = 0,
    trim: float | None = None,
    trials: Any = None,
    candidates: Sequence[float] | None = None,
) -> Any:
    """Add an observed series to the current PyMC model, with its delay and thresholds summed out.

    Parameters
    ----------
    name : str
        Of the variable. Its dimension, ``<name>_time``, holds the positions of the rows used.
    y, tau : array_like
        The response and the threshold variable, in time order. Rows are used where ``y``, and
        ``tau`` at every delay, are not NaN.
    eta, log_dispersion : sequence of tensors
        Each regime's linear predictors, as scalars or with one value for each row of ``y``. They
        must be finite on unused rows too, so fill missing lags with zeros and set ``y`` to NaN.
    family, link, delay, trim, candidates
        As for `DGTM`.
    trials : array_like, optional
        For the binomial family.

    Returns
    -------
    TensorVariable

    Notes
    -----
    The posterior has a mode for each plausible delay and threshold, and NUTS may stay in a wrong
    one. Start it from each series' `DGTM.fit_ml`, and run several chains.
    """
    family = as_family(family)
    link = choice(link or family.default_link, f"The link of the {family} family", family.links)
    y, tau = (np.ma.asarray(values, float).filled(np.nan) for values in (y, tau))
    if y.ndim != 1 or y.shape != tau.shape or np.isinf(y).any() or np.isinf(tau).any():
        raise DataError("`y` and `tau` must be vectors of one length, without infinities.")
    eta = _by_regime(eta, "eta", len(y))
    if log_dispersion is not None:
        log_dispersion = _by_regime(log_dispersion, "log_dispersion", len(y))
    regimes = whole(len(eta), "len(eta)", 2, MAX_REGIMES)
    if (log_dispersion is not None and len(log_dispersion)) != family.has_dispersion * regimes:
        wanted = (
            "one `log_dispersion` for each regime"
            if family.has_dispersion
            else "no `log_dispersion`"
        )
        raise ModelError(f"The {family} family takes {wanted}.")
    if family.has_trials == (trials is None):
        raise ModelError("The binomial family needs `trials`, and no other takes them.")
    delays = np.unique([whole(d, "delay", 0) for d in listed(delay, "delay")])
    rows = np.arange(delays[-1], len(y))
    rows = rows[~np.isnan(y[rows] + tau[rows - delays[:, None]].sum(axis=0))]
    size = np.broadcast_to(
        np.asarray(family.constant if trials is None else trials, float), y.shape
    )[rows]
    possible = family.support.contains(y[rows]) & (
        trials is None or (y[rows] <= size) & COUNTS.contains(size)
    )
    if not possible.all():
        row = rows[possible.argmin()]
        raise DataError(
            f"`y` is {y[row]:g} at position {row}, which the {family} family does not allow."
        )
    least = min_rows(
        None if trim is None else number(trim, "trim", 0, 0.5), len(rows), [0] * regimes
    )
    least = with_wide_middle(least, len(rows)) if trim is None else least
    if len(rows) < sum(least):
        raise DataError(
            f"{regimes} regimes need {sum(least)} usable rows, but there are {len(rows)}."
        )
    grid = None if candidates is None else np.unique(np.asarray(candidates, float)).tolist()
    values = {Ordering(delay): tau[rows - delay] for delay in delays.tolist()}
    splits = find_splits(values, least, candidates=grid, name="`tau`")
    source = FromPredictors(SummedLikelihood(family, family.links[link], size, splits))
    if len(family.submodels) > 2:
        raise ModelError(
            f"The {family} family has more parameters than `eta` and `log_dispersion`. "
            "Fix its shape with a number, as in StudentT(4)."
        )
    parameters = pt.stack(
        [
            pt.stack([(pt.zeros(len(y)) + own)[rows] for own in predictors])
            for predictors in (eta, log_dispersion or [0.0] * regimes)
        ]
    )
    model = pm.modelcontext(None)
    dim = model.name_for(f"{name}_time")
    model.add_coord(dim, rows)
    observed = variable("SummedThreshold", summed_rules(source, y[rows]), parameters)
    return observe(model, observed, name, y[rows], dim)


def _by_regime(predictors: Any, name: str, rows: int) -> list:
    """Return a tensor for each regime, from a sequence or from a tensor's first axis."""
    try:
        tensors = [pt.as_tensor(predictor) for predictor in predictors]
    except (TypeError, ValueError):
        raise ModelError(f"`{name}` must list a predictor for each regime, as in [a, b].") from None
    for tensor in tensors:
        if tensor.type.shape not in ((), (1,), (None,), (rows,)):
            raise ModelError(
                f"Each of `{name}` must be a scalar or hold {rows:,} values, one for each row of "
                f"`y`, but one has shape {tensor.type.shape}."
            )
    return tensors


def recover_thresholds(
    idata: xr.DataTree, model: pm.Model | None = None, random_seed: Seed = None
) -> xr.Dataset:
    """Draw each series' delay and thresholds exactly, given each posterior draw.

    Parameters
    ----------
    idata : xarray.DataTree
        With a posterior of the model.
    model : pymc.Model, optional
        One that uses `threshold_likelihood`, or comes from `DGTM.to_pymc`.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    xarray.Dataset
        ``<name>_delay`` and ``<name>_threshold`` for each series.
    """
    rng, found = generator(random_seed), xr.Dataset()
    for series in _series(idata, model):
        name, likelihood = series.name, series.likelihood
        splits = series.each_draw(lambda own, *data: own.draw_split(rng, *data))
        thresholds = likelihood.splits.thresholds(splits, rng)
        found[f"{name}_delay"] = ("chain", "draw"), likelihood.splits.delay_of(splits)
        cuts = xr.Variable(("chain", "draw", f"{name}_cut"), thresholds)
        found[f"{name}_threshold"] = cuts if thresholds.shape[-1] > 1 else cuts[..., 0]
    return _with_draw_labels(found, idata)


def pointwise_log_likelihood(idata: xr.DataTree, model: pm.Model | None = None) -> xr.Dataset:
    """Return each row's log density given the series' other rows, with the split integrated out.

    This is the ``log_likelihood`` group that LOO needs.

    Parameters
    ----------
    idata, model
        As for `recover_thresholds`.

    Returns
    -------
    xarray.Dataset
    """
    found = {
        series.name: series.by_row(SummedLikelihood.pointwise) for series in _series(idata, model)
    }
    return _with_draw_labels(xr.Dataset(found), idata)


def posterior_predictive(
    idata: xr.DataTree, model: pm.Model | None = None, random_seed: Seed = None
) -> xr.Dataset:
    """Draw each series anew for each posterior draw, one step ahead of its observed past.

    Parameters
    ----------
    idata, model, random_seed
        As for `recover_thresholds`.

    Returns
    -------
    xarray.Dataset
    """
    rng = generator(random_seed)

    def draw(own: SummedLikelihood, y: Array, predictors: Array) -> Array:
        return own.draw(rng, own.draw_split(rng, y, predictors), predictors)

    found = {series.name: series.by_row(draw) for series in _series(idata, model)}
    return _with_draw_labels(xr.Dataset(found), idata)


def _with_draw_labels(found: xr.Dataset, idata: xr.DataTree) -> xr.Dataset:
    return found.assign_coords(
        {dim: idata["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
    )


class _Series:
    """A summed-out variable of a model, with the posterior draws of what it depends on."""

    def __init__(self, rv: Any, model: pm.Model, posterior: Any) -> None:
        source, self.y = rv.owner.op.rules.log_density, model.rvs_to_values[rv].eval()
        self.name, self.likelihood = rv.name, source.likelihood
        predictors = source.predictors(pt.stack, *rv.owner.inputs[1:])
        needed = set(ancestors([predictors], blockers=model.basic_RVs))
        given = {seen: model.rvs_to_values[seen] for seen in model.observed_RVs if seen in needed}
        inputs = [free for free in model.free_RVs if free in needed]
        if absent := [free.name for free in inputs if free.name not in posterior]:
            raise ModelError(
                f"The posterior lacks {', '.join(absent)}, which {rv.name} depends on."
            )
        self.function = pm.pytensorf.compile([*inputs, *given], predictors, mode="FAST_COMPILE")
        self.given = [value.eval() for value in given.values()]
        self.values = [
            posterior[free.name].transpose("chain", "draw", ...).to_numpy() for free in inputs
        ]
        self.shape = posterior.sizes["chain"], posterior.sizes["draw"]
        (self.dim,) = model.named_vars_to_dims[rv.name]
        self.rows = np.array(model.coords[self.dim])

    def each_draw(self, use: Callable[..., Array]) -> Array:
        """Apply a function of the likelihood, y and the predictors to each draw."""
        draws = (
            self.function(*(value[i] for value in self.values), *self.given)
            for i in np.ndindex(self.shape)
        )
        return np.reshape([use(self.likelihood, self.y, draw) for draw in draws], (*self.shape, -1))

    def by_row(self, use: Callable[..., Array]) -> xr.DataArray:
        """Do the same for a function that returns a value for each row."""
        return xr.DataArray(self.each_draw(use), {self.dim: self.rows}, ("chain", "draw", self.dim))


def _series(idata: xr.DataTree, model: pm.Model | None) -> list[_Series]:
    model = pm.modelcontext(model)
    if "posterior" not in getattr(idata, "children", ()):
        raise ModelError("`idata` must be what pm.sample returns, with a posterior group.")
    found = [
        _Series(rv, model, idata["posterior"])
        for rv in model.observed_RVs
        if isinstance(rv.owner.op, Variable)
        and isinstance(rv.owner.op.rules.log_density, FromPredictors)
    ]
    if not found:
        raise ModelError("The model has no variable from threshold_likelihood().")
    return found
