"""Generalised impulse responses: how a shock moves the expected path, by starting regime."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayes_dgtm.design.distribution import Distribution
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.errors import DataError, ModelError
from bayes_dgtm.forecasting import plots
from bayes_dgtm.forecasting.coupling import CoupledGenerator, quantile
from bayes_dgtm.forecasting.extrapolation import bounded
from bayes_dgtm.forecasting.inputs import plan
from bayes_dgtm.forecasting.moments import interval, response_probes, tail_index
from bayes_dgtm.forecasting.process import Process
from bayes_dgtm.forecasting.recursion import check_size, recurse, spread
from bayes_dgtm.forecasting.result import wants_column
from bayes_dgtm.forecasting.runaway import Bounds, settle
from bayes_dgtm.forecasting.tallies import Means, Medians
from bayes_dgtm.formulas import Source
from bayes_dgtm.inference.estimates import Estimate, regime_shares
from bayes_dgtm.utils import Array
from bayes_dgtm.utils.arguments import Seed, choice, generator, listed, number, whole
from bayes_dgtm.utils.threads import thread_pool

if TYPE_CHECKING:
    import xarray as xr


# With few draws, each is repeated until there are about this many paths for each history.
_PATHS_PER_HISTORY = 400
_MAX_TRIED = 2000
_USUAL_HISTORIES, _MOST_CELLS = 40, 30_000_000
# Simulation error swamps a median beyond the first share of the response's size, and a band
# beyond the second.
_OF_MEDIAN, _OF_BAND = 0.1, 0.25
_BATCH_CELLS = 260_000  # histories run side by side, to share the cost of each step in Python


@dataclass(frozen=True, eq=False)
class ImpulseResponse:
    """The change in the expected response after a shock at step 0.

    Attributes
    ----------
    name : str
    shocks : tuple of float
    values : numpy.ndarray
        By (draw, starting regime, shock, step); NaN where a draw puts no history in the regime.
    errors : numpy.ndarray
        The standard error of each of those that is due to simulation.
    failed, paths : int
        How many of the sets of shocked and unshocked paths ran away and were left out.
    covariate : str or None
        The column that was shocked, if not the response.
    cumulative : bool
    statistic : {"mean", "median"}
        Of the changes over the paths.
    """

    name: str
    shocks: tuple[float, ...]
    values: Array
    errors: Array
    failed: int
    paths: int
    covariate: str | None = None
    cumulative: bool = False
    statistic: str = "mean"

    @cached_property
    def _labels(self) -> dict[str, Sequence]:
        _, regimes, _, steps = self.values.shape
        return {"regime": range(1, regimes + 1), "shock": list(self.shocks), "step": range(steps)}

    @cached_property
    def draws(self) -> "xr.DataArray":
        """The responses, by ``draw``, ``regime``, ``shock`` and ``step``."""
        import xarray as xr

        return xr.DataArray(self.values, self._labels, ("draw", *self._labels), self.name)

    @np.errstate(all="ignore")
    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Summarise the responses over the draws.

        Parameters
        ----------
        prob : float
            The probability of the interval.

        Returns
        -------
        pandas.DataFrame
            By regime, shock and step: ``median``, ``lower`` and ``upper``, which are equal for a
            maximum-likelihood fit, and the median's ``simulation_error``. The first three are NaN
            where that error swamps them.
        """
        parts = []
        for values, errors in zip(
            self.values.swapaxes(0, 1), self.errors.swapaxes(0, 1), strict=True
        ):
            known = ~np.isnan(values[:, 0, 0])
            values, errors = (x[known] if known.any() else x for x in (values, errors))
            (lower, median, upper), noise = interval(values, prob), interval(errors, 0.5)[1]
            error = noise * min(math.sqrt(math.pi / 2 / len(values)), 1.0)
            # Skewed noise also moves the median of the draws away from their mean.
            quartiles, ends = interval(values, 0.5), interval(values, 0.95)
            shift = np.clip(values, ends[0], ends[2]).mean(axis=0) - median
            spread = (quartiles[2] - quartiles[0]) / 1.35
            error = np.hypot(error, shift * np.fmin(noise / spread, 1.0) ** 2)
            # Against the peak, so that a response which has died away is still shown.
            peak = np.fmax.reduce(np.abs(median) - 3 * error, axis=-1, keepdims=True)
            size = np.fmax(np.abs(median), peak)
            blurred = (noise > _OF_BAND * size) & (noise > 2 / 3 * spread)
            # Once rare paths rule a step, a later one that looks calm has only missed them.
            swamped = np.logical_or.accumulate((error > _OF_MEDIAN * size) | blurred, axis=-1)
            shown = np.where(swamped, np.nan, [median, lower, upper])
            parts.append(np.vstack([shown, error[None]]).reshape(4, -1).T)
        index = pd.MultiIndex.from_product([*self._labels.values()], names=[*self._labels])
        return pd.DataFrame(
            np.vstack(parts), index, ["median", "lower", "upper", "simulation_error"]
        )

    @property
    def notes(self) -> list[str]:
        """Anything that needs a second look, such as why a response is withheld."""
        table, notes = self.summary(), []
        if swamped := int((table["median"].isna() & table["simulation_error"].notna()).sum()):
            notes.append(
                f"{swamped:,} of {len(table):,} responses are withheld: simulation error swamps "
                "them. More `histories` reduce it, unless the tails are too heavy."
            )
        if self.failed:
            notes.append(f"{self.failed:,} of {self.paths:,} paths ran away and were left out.")
        return notes

    plot = plots.plot_impulse_response

    def __repr__(self) -> str:
        table = self.summary()["median"].unstack(["regime", "shock"]).to_string(max_rows=24)
        title = f"Median {'cumulative ' * self.cumulative}impulse response of {self.name}"
        title += " on a typical path" * (self.statistic == "median")
        title += f" to {self.covariate}" if self.covariate else ""
        return "\n".join([title, table, *self.notes])


def impulse_response(
    fit: Estimate,
    steps: int,
    shocks: float | Sequence[float] | None,
    draws: int,
    histories: int | None,
    random_seed: Seed,
    covariate: str | None = None,
    cumulative: bool = False,
    scale: str | None = None,
    statistic: str = "mean",
) -> ImpulseResponse:
    """Return E[y | shock, history] - E[y | history], averaged over each starting regime's histories."""
    model, rng, steps = fit.model, generator(random_seed), whole(steps, "steps", 1, 1000)
    process = Process.of(model)
    with_column = wants_column(scale or ("response" if covariate is None else "data"))
    with_column &= process.response.name != process.column
    name, sizes = (
        process.column if with_column else process.response.name,
        _sizes(fit, covariate, shocks),
    )
    given = model.design.given(fit.parameters.thinned(200), slice(-1, None))
    median = choice(statistic, "`statistic`", ("mean", "median")) == "median"
    if (
        not median
        and tail_index(given, response_probes(process, model.table, with_column)).min() <= 1
    ):
        raise ModelError(
            f"{name} has no mean, as its tails are too heavy, and so no expected response. Ask for "
            "statistic='median'."
        )
    shock = _Shock(sizes, covariate, with_column, median)
    draws = min(whole(draws, "draws", 1), len(fit.parameters))
    count = _USUAL_HISTORIES if histories is None else whole(histories, "histories", 1, 10_000)
    while True:
        found = _averaged(fit, steps, shock, draws, count, cumulative, rng)
        response = ImpulseResponse(name, sizes, *found, covariate, cumulative, statistic)
        table = response.summary().dropna(subset="simulation_error")
        swamped, count = table["median"].isna(), 4 * count
        cells = 4 * response.paths * (1 + len(sizes)) * (steps + 1)
        if histories is not None or not swamped.any() or cells > _MOST_CELLS:
            break
    if swamped.mean() > 2 / 3:
        raise ModelError(
            f"Simulation error swamps most of the responses of {name}, from step "
            f"{table[swamped].index.get_level_values('step').min()} on. Use fewer `steps` or more "
            "`histories`; if a few huge paths are the cause, ask for statistic='median'."
        )
    return response


def _averaged(
    fit: Estimate,
    steps: int,
    shock: "_Shock",
    draws: int,
    histories: int,
    cumulative: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array, int, int]:
    """Return the mean changes and their errors, and how many paths failed of how many."""
    model, process, sizes = fit.model, Process.of(fit.model), shock.sizes
    repeats = 2 * max(_PATHS_PER_HISTORY // (2 * draws), 1)
    check_size((1 + len(sizes)) * draws * repeats, steps + 1)
    parameters = spread(bounded(fit), draws)
    pools = [
        pool for pool in _origins(fit, process, steps, histories, rng) for _ in range(histories)
    ]
    bounds, table = Bounds.of(process.family, model.design.y), model.table
    together = max(_BATCH_CELLS // ((1 + len(sizes)) * draws * repeats * (steps + 1)), 1)
    batches = [pools[first : first + together] for first in range(0, len(pools), together)]

    def run(batch: list[Array], own: np.random.Generator) -> tuple[Array, ...]:
        each = np.tile(np.repeat(np.arange(draws), repeats), len(batch))
        # Every pair of paths has its own history, so that the draws share no sampling error.
        starts = np.concatenate([own.choice(pool, draws * repeats // 2) for pool in batch]).repeat(
            2
        )
        source = Source(table.time, {}, table=table, origins=np.tile(starts, 1 + len(sizes)))
        return each, *_experiment(process, parameters[each], source, steps, shock, bounds, own)

    shape = (draws, len(process.submodels["mean"]), len(sizes), steps + 1)
    tally, failed, paths = Medians(shape) if shock.median else Means(shape), 0, 0
    if shock.median:
        check_size(len(pools) * draws * repeats, len(sizes) * (steps + 1))
    with thread_pool() as threads, np.errstate(all="ignore"):
        for each, change, regime, lost in threads.map(run, batches, rng.spawn(len(batches))):
            change = change.cumsum(axis=-1) if cumulative else change
            kept = ~(lost[::2] | lost[1::2])
            tally.add(each[::2][kept], regime[::2][kept], change.reshape(-1, 2, *shape[2:])[kept])
            failed, paths = failed + int(lost.sum()), paths + len(lost)
        return *tally.result(), failed, paths


class _Shock(NamedTuple):
    sizes: tuple[float, ...]
    covariate: str | None
    with_column: bool
    median: bool


def _sizes(fit: Estimate, covariate: str | None, shocks: Any) -> tuple[float, ...]:
    """Return normal scores for the response, or amounts in a covariate's units."""
    limit, usual = 5.0, [-1.0, 1.0]
    if covariate is not None:
        process, table = Process.of(fit.model), fit.model.table
        names = [name for name in process.lags(fit.parameters.orderings) if name != process.column]
        numeric = [name for name in names if table.values(name).dtype != object]
        if not numeric:
            raise ModelError("This model reads no other column of numbers that could be shocked.")
        limit, usual = 1e300, [np.nanstd(table.values(choice(covariate, "`covariate`", numeric)))]
    sizes = listed(usual if shocks is None else shocks, "shocks", 20)
    return tuple(dict.fromkeys(number(size, "shocks", -limit, limit) for size in sizes))


def _shocked(
    process: Process, parameters: Parameters, source: Source, steps: int, shock: _Shock
) -> Source:
    """Add the shocks to the covariate at step 0, in all copies of the paths but the first."""
    name = str(shock.covariate)
    start = -int(process.lags(parameters.orderings, True)[name][-1])
    window = source.read(name, np.arange(start, steps + 1))
    window[:, -start] += np.repeat([0.0, *shock.sizes], len(parameters))
    changed = source.with_column(name, window, start)
    for terms in process.terms:
        rows = np.array(terms.lags.get(name, ()), int)
        before, after = (
            np.isfinite(terms.at(s, rows[rows <= steps])[0]) for s in (source, changed)
        )
        if (before & ~after).any():
            raise DataError(
                f"A shock takes {name} where the model's terms are undefined. Use other `shocks`."
            )
    return changed


def _origins(
    fit: Estimate, process: Process, steps: int, histories: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield, for each regime, rows that are followed by all the inputs that the steps need."""
    table, orderings, used = fit.model.table, fit.parameters.orderings, fit.model.sample.rows
    source, likeliest = Source.of(table), regime_shares(fit).argmax(axis=1)
    complete = np.searchsorted(used, used + steps, "right") - np.arange(len(used)) > steps
    for regime in np.unique(likeliest):
        found, reason = used[complete & (likeliest == regime)].tolist(), ""
        # Missing responses after the start do no harm, but it takes longer to tell.
        for origin in rng.permutation(used[~complete & (likeliest == regime)])[:_MAX_TRIED]:
            if len(found) >= histories:
                break
            rows = origin + np.arange(steps + 1)
            try:
                if len(plan(process, orderings, source, rows, table.label)) == len(rows):
                    found.append(origin)
            except DataError as error:
                reason = f" For one: {str(error).partition('. ')[0]}."
        if not found:
            raise DataError(
                f"No row in regime {regime + 1} is followed by the covariates for {steps} steps."
                f"{reason} Use fewer `steps`."
            )
        yield np.array(found)


@np.errstate(all="ignore")
def _experiment(
    process: Process,
    parameters: Parameters,
    source: Source,
    steps: int,
    shock: _Shock,
    bounds: Bounds,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Return the changes by (path, shock, step), each path's starting regime, and if it failed."""
    count, copies, direct = len(parameters), 1 + len(shock.sizes), shock.covariate is None
    # Neighbouring paths share a draw and mirror each other's first value, which cancels its noise.
    uniforms = rng.random(count // 2)
    mirrored = np.column_stack([uniforms, 1 - uniforms]).ravel()
    others = (
        np.repeat(special.ndtr(shock.sizes), count) if direct else np.tile(mirrored, copies - 1)
    )
    shares = np.concatenate([mirrored, others])[:, None]
    coupled = CoupledGenerator(rng, copies)

    def draw(step: int, given: Distribution) -> Array:
        values = given.draw(coupled)
        if step == 0:
            values[:, :1] = quantile(given[:, :1], shares)
        return values

    copied = parameters[np.tile(np.arange(count), copies)]
    source = source if direct else _shocked(process, parameters, source, steps, shock)
    raw = recurse(process, copied, source, np.arange(steps + 1), draw, shock.with_column)
    paths, failed = settle(process, raw, bounds)
    given, regimes, _ = paths.conditional
    # The conditional mean has the expectation of the draw, with less noise.
    drawn = paths.column if shock.with_column else paths.values
    means = np.array(drawn if shock.with_column or shock.median else given.moments()[0])
    if direct and not shock.with_column:
        means[count:, 0] = paths.values[count:, 0]
    means = means.reshape(copies, count, -1)
    lost = failed.reshape(copies, count).any(axis=0) | ~np.isfinite(means).all(axis=(0, 2))
    return (means[1:] - means[0]).swapaxes(0, 1), regimes["mean"][:count, 0], lost
