"""The fits that users hold, with everything that they can do."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from bayes_dgtm.checks.backtest import Backtest, backtest
from bayes_dgtm.checks.groups import GROUPS, to_arviz
from bayes_dgtm.checks.lfo import lfo
from bayes_dgtm.checks.loo import MAX_REFITS, loo
from bayes_dgtm.checks.residuals import ljung_box, residuals
from bayes_dgtm.checks.spectra import (
    PredictiveSpectrum,
    ResidualSpectrum,
    predictive_spectrum,
    residual_spectrum,
)
from bayes_dgtm.design.design import require_regimes
from bayes_dgtm.design.labels import from_dataset
from bayes_dgtm.errors import ConvergenceWarning, ModelError
from bayes_dgtm.forecasting.covariates import Resample
from bayes_dgtm.forecasting.effect import Effect, effect
from bayes_dgtm.forecasting.forecast import forecast
from bayes_dgtm.forecasting.impulse import ImpulseResponse, impulse_response
from bayes_dgtm.forecasting.prediction import fitted, lengthened, predict
from bayes_dgtm.forecasting.result import Forecast, regime_table
from bayes_dgtm.forecasting.simulation import simulate_fit
from bayes_dgtm.forecasting.skeleton import Skeleton, skeleton
from bayes_dgtm.inference.estimates import (
    Estimate,
    MaximumLikelihood,
    Posterior,
    Sampling,
    maximise_likelihood,
    regime_shares,
    sandwich_of,
)
from bayes_dgtm.inference.model import MAX_STORED, Model, rebuilt
from bayes_dgtm.inference.pool import ChainPool
from bayes_dgtm.inference.posterior import sample_posterior
from bayes_dgtm.io.storage.estimates import maximum_groups
from bayes_dgtm.io.storage.writing import save
from bayes_dgtm.reporting.estimate_plots import plot_coefficients, plot_threshold
from bayes_dgtm.reporting.ml_summary import side_by_side, summarise_maximum
from bayes_dgtm.reporting.ml_tables import ml_coefficients, profile_table, threshold_set
from bayes_dgtm.reporting.posterior_summary import summarise_posterior
from bayes_dgtm.reporting.posterior_tables import (
    delay_probabilities,
    posterior_coefficients,
    threshold_modes,
)
from bayes_dgtm.reporting.report import report
from bayes_dgtm.reporting.residual_plots import plot_residuals
from bayes_dgtm.reporting.series_plots import plot_fitted, plot_regimes
from bayes_dgtm.reporting.shapes import shape_table
from bayes_dgtm.reporting.summary import Summary
from bayes_dgtm.reporting.wording import with_dates
from bayes_dgtm.utils.arguments import Seed, choice, generator, probability, whole

if TYPE_CHECKING:
    import xarray as xr
    from arviz_stats.utils import ELPDDataLFO, ELPDDataLOO
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Fit[M: Model](Estimate, ABC):
    """A fitted model. No method changes it.

    Attributes
    ----------
    model : DGTM
    parameters : Parameters
        The posterior draws, chain after chain, or the estimate as a single draw.
    """

    model: M

    @abstractmethod
    def summary(self, prob: float = 0.9) -> Summary:
        """Describe the rule, the estimates and anything that needs a second look.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        Summary
        """

    def shapes(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the family's estimated degrees of freedom, skew or power, on their own scale.

        Parameters
        ----------
        prob : float
            The probability of the intervals.

        Returns
        -------
        pandas.DataFrame
            By shape and regime: ``estimate`` (a posterior's median), ``lower`` and ``upper``.
            It is empty if the family estimates no shape.
        """
        return shape_table(self, prob)

    def regime_probabilities(self, submodel: str = "mean") -> pd.DataFrame:
        """Return the probability that each row used is in each regime.

        Parameters
        ----------
        submodel : {"mean", "dispersion"}
            Matters only if the dispersion has its own threshold.

        Returns
        -------
        pandas.DataFrame
            By time and regime; zeros and ones for a maximum-likelihood fit.
        """
        return regime_table(regime_shares(self, submodel), self.model.time)

    def fitted(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the conditional mean and dispersion of every row used, given the observed past.

        Long series use evenly spaced draws, at least 1,000, which puts the intervals' ends within
        about 0.07 posterior standard deviations.

        Parameters
        ----------
        prob : float
            The probability of the intervals, which are for the mean and φ, not for a new value.

        Returns
        -------
        pandas.DataFrame
            By time: ``observed``; the posterior median ``mean`` of the response's expectation, with
            ``mean_lower`` and ``mean_upper``; and the same three for ``dispersion`` if the family has
            one, and for ``zeros``, the probability of a structural zero, if the model has them.
            A maximum-likelihood fit's intervals take its delay and thresholds as known.
        """
        return fitted(self, prob)

    def forecast(
        self,
        steps: int,
        future: Any = None,
        random_seed: Seed = None,
        *,
        history: Any = None,
        resample: Resample = False,
        paths: int | None = None,
        scale: str = "response",
        bound_dispersion: bool = True,
    ) -> Forecast:
        """Simulate the series past the last row of the data, or of ``history``.

        Each path has its own posterior draw of the coefficients, delay and thresholds; a
        maximum-likelihood fit plugs its estimates in. Missing responses that the lags reach are
        drawn first, given the observations before and after them.

        Parameters
        ----------
        steps : int
            Up to 100,000.
        future : DataFrame or dict of arrays, optional
            Later values of the other columns, aligned by time, or following on directly if they
            have no times. Any responses in it are ignored. An ensemble has a ``member`` level,
            column or dimension, or arrays by (member, step); each path follows one member.
        random_seed : int or numpy.random.Generator, optional
        history : DataFrame or dict of arrays, optional
            Newer data to start from, without a refit. Where they overlap the fitted data, they take
            their place. If neither has times, they are the whole series from its start.
        resample : bool or list of str
            Draw these other columns from the past at the same season, one unbroken stretch to a
            path. True means all that ``future`` lacks.
        paths : int, optional
            By default one for each posterior draw, or 4,000 for a maximum-likelihood fit.
        scale : {"response", "data"}
            Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.
        bound_dispersion : bool
            Hold φ within what the rows of its regime support.

        Returns
        -------
        Forecast

        Raises
        ------
        DataError
            If values that the forecast needs are missing; it names their columns and times.

        Warns
        -----
        DGTMWarning
            If more than 1% of the paths explode or collapse, or enter a regime with a category that
            it never had in the data.
        """
        return forecast(
            self, steps, future, random_seed, paths, scale, bound_dispersion, history, resample
        )

    @overload
    def predict(
        self,
        new_data: Any,
        random_seed: Seed = None,
        *,
        horizon: int = 1,
        resample: Resample = False,
        paths: int | None = None,
        scale: str = "response",
        bound_dispersion: bool = True,
    ) -> Forecast: ...

    @overload
    def predict(
        self,
        new_data: Any,
        random_seed: Seed = None,
        *,
        horizon: Sequence[int],
        resample: Resample = False,
        paths: int | None = None,
        scale: str = "response",
        bound_dispersion: bool = True,
    ) -> dict[int, Forecast]: ...

    def predict(
        self,
        new_data: Any,
        random_seed: Seed = None,
        *,
        horizon: int | Sequence[int] = 1,
        resample: Resample = False,
        paths: int | None = None,
        scale: str = "response",
        bound_dispersion: bool = True,
    ) -> Forecast | dict[int, Forecast]:
        """Predict each new row from the data up to ``horizon`` steps before it, without a refit.

        Knots, levels and scales stay as they were learnt. Rows whose terms are missing are left out
        and counted in ``notes``; a row's own response may be missing.

        Parameters
        ----------
        new_data : DataFrame or dict of arrays
            Rows after the end of the data.
        random_seed : int or numpy.random.Generator, optional
        horizon : int or sequence of int
            Up to 1,000. Several share one pass over the origins.
        resample : bool or list of str
            Draw these other columns from the past at the same season, one unbroken stretch to a
            path. True means all; by default they are taken as observed.
        paths : int, optional
            By default one for each posterior draw, or 4,000 for a maximum-likelihood fit.
        scale : {"response", "data"}
            Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.
        bound_dispersion : bool
            Hold φ within what the rows of its regime support.

        Returns
        -------
        Forecast
            Or, for several horizons, a dict of them by horizon.
        """
        return predict(
            self, new_data, random_seed, paths, scale, bound_dispersion, horizon, resample
        )

    def update(self, new_data: Any, **options: Any) -> "Fit[M]":
        """Return the same kind of fit to the longer series.

        Knots, scales, candidates and default priors are learnt again. A ``subset`` gains the new rows.

        Parameters
        ----------
        new_data : DataFrame or dict of arrays
            Rows after the end of the data.
        **options
            For `DGTM.fit`, whose draws, chains and tuning default to this fit's, or `DGTM.fit_ml`.

        Returns
        -------
        BayesFit or MLFit
        """
        return self._refit(lengthened(self.model, new_data), **options)

    def simulate(
        self,
        paths: int = 1,
        random_seed: Seed = None,
        *,
        scale: str = "response",
        bound_dispersion: bool = True,
    ) -> Forecast:
        """Simulate the rows used recursively, from random posterior draws or from the estimates.

        Parameters
        ----------
        paths : int
        random_seed : int or numpy.random.Generator, optional
        scale : {"response", "data"}
            Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.
        bound_dispersion : bool
            Hold φ within what the rows of its regime support.

        Returns
        -------
        Forecast
            Its ``data(path)`` is a data set to fit.
        """
        return simulate_fit(self, paths, random_seed, scale, bound_dispersion)

    def skeleton(
        self, steps: int = 900, *, draws: int = 500, at: Mapping[str, Any] | None = None
    ) -> Skeleton:
        """Iterate the model without noise from the end of the data, and classify where it settles.

        Other columns stay at their last observed values. Seasonal terms and trends continue, so the
        first force a cycle and the second never settle.

        Parameters
        ----------
        steps : int
            From 30 to 100,000. Periods up to a sixth of it are found.
        draws : int
            The most posterior draws to use.
        at : dict, optional
            Values at which to hold other columns instead.

        Returns
        -------
        Skeleton
        """
        return skeleton(self, steps, draws, at)

    def impulse_response(
        self,
        steps: int = 20,
        shocks: float | Sequence[float] | None = None,
        *,
        covariate: str | None = None,
        cumulative: bool = False,
        scale: str | None = None,
        statistic: str = "mean",
        draws: int = 200,
        histories: int | None = None,
        random_seed: Seed = None,
    ) -> ImpulseResponse:
        """Return E[y | shock, history] - E[y | history], averaged over each starting regime's histories.

        Histories are rows of the data, followed by the covariates as observed. The regime is that of
        the shocked row. Intervals hold the parameters' uncertainty, and some simulation error that
        more ``histories`` reduce.

        Parameters
        ----------
        steps : int
            Steps after the shock, up to 1,000.
        shocks : float or sequence of float
            Up to 20 normal scores from -5 to 5. A shock s puts the response at the Φ(s) quantile of
            its distribution, which for a Gaussian is s standard deviations from the mean; by
            default -1 and 1. For a covariate, amounts added to it; by default one standard deviation.
        covariate : str, optional
            A column to shock at step 0, in place of the response.
        cumulative : bool
            Sum the changes up to each step.
        scale : {"response", "data"}, optional
            By default the left-hand side, but the data's column if a covariate is shocked.
        statistic : {"mean", "median"}
            Of the change over the paths. The median, a typical path's, serves where tails are heavy.
        draws : int
            The most posterior draws to use.
        histories : int, optional
            Picked at random for each regime and each draw; up to 10,000. By default 40, or as many
            more as the simulation error calls for and a few seconds allow.
        random_seed : int or numpy.random.Generator, optional

        Returns
        -------
        ImpulseResponse

        Raises
        ------
        ModelError
            If the response has no mean, or simulation error swamps most of the result.
        """
        return impulse_response(
            self,
            steps,
            shocks,
            draws,
            histories,
            random_seed,
            covariate,
            cumulative,
            scale,
            statistic,
        )

    def effect(
        self,
        covariate: str,
        values: Any = None,
        *,
        lag: int | None = None,
        scale: str = "data",
        statistic: str = "mean",
    ) -> Effect:
        """Return the expected response along a covariate, by regime, with intervals.

        The covariate is set to each value in up to 100 of a regime's rows, whose other inputs and
        regime stay as they are. `impulse_response` follows a change through later rows and regimes.

        Parameters
        ----------
        covariate : str
            A column that a term reads, which may be the response's own past.
        values : sequence, optional
            By default its categories, or 25 numbers that span what each regime has seen.
        lag : int, optional
            At which it is set; by default the first that the mean reads.
        scale : {"data", "response"}
            Report the column ``y`` itself, or the left-hand side, such as ``log(y)``.
        statistic : {"mean", "median"}
            Of each row's distribution.

        Returns
        -------
        Effect
        """
        return effect(self, covariate, values, lag, scale, statistic)

    def backtest(self, horizon: int = 1, **options: Any) -> Backtest:
        """Refit now and then, and score the forecasts from every origin against simple baselines.

        A Bayesian fit is refitted both by sampling (``"bayes"``) and by maximum likelihood (``"ml"``).

        Parameters
        ----------
        horizon : int
            The most steps ahead.
        **options
            For `bayes_dgtm.backtest`: ``origins``, ``min_observations``, ``resample`` and others.

        Returns
        -------
        Backtest
        """
        return backtest(self, horizon, **options)

    def residuals(self, kind: str = "quantile", *, random_seed: Seed = 0) -> pd.Series:
        """Return the residual of each row used, given its observed past.

        Parameters
        ----------
        kind : {"quantile", "pearson", "deviance"}
            The normal quantile of the predictive distribution function, which is standard normal
            under a true model of any family and stops at ±8.2; the distance from the predictive
            mean in predictive standard deviations; or the signed root of the scaled deviance. A
            Bayesian fit averages over evenly spaced draws.
        random_seed : int or numpy.random.Generator
            Quantile residuals of counts and of exact zeros are randomised within their probability.

        Returns
        -------
        pandas.Series
            By time.
        """
        return residuals(self, kind, random_seed)

    def ljung_box(
        self, lags: int | None = None, kind: str = "quantile", *, random_seed: Seed = 0
    ) -> pd.DataFrame:
        """Test the residuals, and their squares, for autocorrelation.

        A small p-value for the residuals points to the mean's terms, and for the squares to the
        dispersion's. Gaps stay open: each lag uses the pairs that are observed at that distance.

        Parameters
        ----------
        lags : int, optional
            By default 10, or a fifth of the rows if that is less, beyond the autoregressive order.
        kind, random_seed
            As in `residuals`.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``lags``, ``df``, ``p_value`` and ``scale``, for the residuals and for
            their squares. The statistic over ``scale`` is held against χ² on ``df``. These allow
            for what the fit takes out of the lags tested and, for the residuals, for a changing
            variance.
        """
        return ljung_box(self, lags, kind, random_seed)

    def residual_spectrum(
        self,
        kind: str = "quantile",
        *,
        half_width: int | None = None,
        prob: float = 0.95,
        permutations: int | None = None,
        random_seed: Seed = 0,
    ) -> ResidualSpectrum:
        """Hold the spectra of the residuals and of their squares against white noise.

        A peak for the residuals is a cycle that the mean misses; for the squares, one that the
        dispersion misses. Gaps stay open, with the mean in them.

        Parameters
        ----------
        kind : {"quantile", "pearson", "deviance"}
        half_width : int, optional
            Of the triangular kernel; by default half the root of the number of steps. A rule that
            follows the data would smooth a nearly white series flat.
        prob : float
            The probability of the bands.
        permutations : int, optional
            Shuffles for each test: by default 999, or 199 beyond 2,000 steps.
        random_seed : int or numpy.random.Generator

        Returns
        -------
        ResidualSpectrum
        """
        return residual_spectrum(self, kind, half_width, prob, permutations, random_seed)

    def predictive_spectrum(
        self,
        paths: int | None = None,
        *,
        half_width: int | None = None,
        prob: float = 0.9,
        random_seed: Seed = 0,
    ) -> PredictiveSpectrum:
        """Hold the data's spectrum against those of series simulated from the fit.

        The replicates are recursive, with the data's covariates, gaps and bandwidth. If more than 1%
        run away, all are drawn from the observed lags instead, and the result says so.

        Parameters
        ----------
        paths : int, optional
            Replicates: by default 400, or 100 beyond 2,000 steps. Each has its own posterior draw; a
            maximum-likelihood fit plugs its estimates in.
        half_width : int, optional
            Of the triangular kernel; by default chosen from the data, but at most the root of the
            number of steps, so that a nearly white series is not smoothed flat.
        prob : float
            The probability of the band.
        random_seed : int or numpy.random.Generator

        Returns
        -------
        PredictiveSpectrum
        """
        return predictive_spectrum(self, paths, half_width, prob, random_seed)

    def plot_regimes(
        self,
        submodel: str = "mean",
        *,
        start: Any = None,
        end: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot the response, with each row in the colour of its most probable regime.

        A row whose regime has a probability below 0.9 has a ring, or beyond 400 rows is grey. Beyond
        1,500 rows a strip shows the regimes' shares. Beyond 5,000 the points are thinned, but every
        peak and trough stays.

        Parameters
        ----------
        submodel : {"mean", "dispersion"}
            Matters only if the dispersion has its own threshold.
        start, end : time, optional
            The first and the last time shown, as in ``data.loc[start:end]``.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_regimes(self, submodel, ax, start, end)

    def plot_fitted(self, prob: float = 0.9, *, start: Any = None, end: Any = None) -> "Figure":
        """Plot the fitted mean over the response, and below it the fitted dispersion.

        Both are given each row's observed past. The bands show the uncertainty of the parameters, so
        a maximum-likelihood fit has none. Beyond 1,500 rows, each of 250 stretches shows its lowest
        and highest observation, and the average and the range of the fitted values.

        Parameters
        ----------
        prob : float
            The probability of the bands.
        start, end : time, optional
            The first and the last time shown, as in ``data.loc[start:end]``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_fitted(self, prob, start, end)

    def plot_threshold(self, ml: "MLFit | bool" = True) -> "Figure":
        """Plot each threshold's posterior by delay, with the profile likelihood over it.

        There is a row of panels for each of up to four delays: those with a probability of 1% or
        more, and the maximum-likelihood one. The bars of all delays together have an area of one.

        Parameters
        ----------
        ml : MLFit or bool
            The baseline of a Bayesian fit; by default it is made now. False leaves it out.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_threshold(self, self._baseline(ml))

    def plot_coefficients(self, prob: float = 0.9, ml: "MLFit | bool" = True) -> "Figure":
        """Plot the coefficients with their intervals, posterior against maximum likelihood.

        Parameters
        ----------
        prob : float
            The probability of the intervals.
        ml : MLFit or bool
            The baseline of a Bayesian fit; by default it is made now. False leaves it out.
            Estimates that it flags are not drawn.

        Returns
        -------
        matplotlib.figure.Figure
            With a panel for each submodel, and the fit's own numbers beside it.
        """
        return plot_coefficients(self, prob, self._baseline(ml))

    def plot_residuals(
        self, kind: str = "quantile", *, start: Any = None, end: Any = None, random_seed: Seed = 0
    ) -> "Figure":
        """Plot the residuals over time, against the normal, by regime, and their autocorrelations.

        The bands are pointwise, at 95%. Long series are thinned, but every peak and trough stays; the
        boxes and correlations use every row of the window.

        Parameters
        ----------
        kind, random_seed
            As in `residuals`.
        start, end : time, optional
            The first and the last time shown, as in ``data.loc[start:end]``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_residuals(self, kind, random_seed, start, end)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        steps: int | None = None,
        future: Any = None,
        prob: float = 0.9,
        random_seed: Seed = 0,
    ) -> Path:
        """Write a self-contained HTML page: model, rule, estimates, checks, spectra and forecast.

        A part that cannot be made, such as a forecast that lacks future covariates, says why.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced.
        title : str, optional
        steps : int, optional
            How far to forecast: by default as far as ``future`` goes, or else 12 steps, or as many of
            them as need no further data. With 0 there is no forecast.
        future : DataFrame or dict of arrays, optional
            As in `forecast`.
        prob : float
            The probability of the intervals.
        random_seed : int or numpy.random.Generator

        Returns
        -------
        pathlib.Path
        """
        return report(
            self, lambda: self._baseline(True), path, title, steps, future, prob, random_seed
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write the fit to one NetCDF file, which `bayes_dgtm.load` and ArviZ open.

        The file holds the model's arguments, the estimates, and those columns of the data that the
        model reads. It holds no code. An existing file is replaced only once the new one is complete.

        Parameters
        ----------
        path : str or path
            By convention it ends in ``.nc``.
        """
        save(self, self._groups(), path)

    @abstractmethod
    def _refit(self, model: M, **options: Any) -> "Fit[M]":
        """Fit another model in the same way."""

    @abstractmethod
    def _baseline(self, ml: "MLFit[M] | bool") -> "MLFit[M] | None":
        """Return the maximum-likelihood fit that an ``ml`` argument asks for."""

    @abstractmethod
    def _groups(self) -> dict[str, "xr.Dataset"]:
        """Return the estimates as a saved file holds them."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class MLFit[M: Model](Fit[M], MaximumLikelihood):
    """The global maximum of the likelihood, as `DGTM.fit_ml` returns it.

    Attributes
    ----------
    model : DGTM
    log_likelihood, aic, bic : float
    parameter_count : int
        The estimable coefficients, plus one for the delay and each threshold unless it is fixed.
    excluded : int
        The number of candidates in the profile whose fit failed or is unbounded.
    """

    @property
    def delay(self) -> int | None:
        """The delay; None for one regime."""
        return int(self.parameters.delay[0]) if self.model.design.splits.cuts else None

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The thresholds: each is the largest observed value in the regime below it."""
        return tuple(self.parameters.thresholds[0].tolist())

    @property
    def dispersion_thresholds(self) -> tuple[float, ...]:
        """The same, unless the dispersion has its own."""
        return tuple(self.parameters.dispersion_thresholds[0].tolist())

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse expected information of the coefficients, given the delay and thresholds."""
        labels = self.model.design.labels()
        return pd.DataFrame(self.uncertainty[0], labels, labels, copy=True)

    def robust_covariance(self, errors: str = "robust") -> pd.DataFrame:
        """Return a sandwich covariance of the coefficients, given the delay and thresholds.

        Parameters
        ----------
        errors : str
            As in `coefficients`.

        Returns
        -------
        pandas.DataFrame
        """
        labels = self.model.design.labels()
        return pd.DataFrame(sandwich_of(self, errors).covariance, labels, labels, copy=True)

    def coefficients(self, prob: float = 0.9, *, errors: str = "robust") -> pd.DataFrame:
        """Return the estimates, with standard errors that take the delay and thresholds as known.

        Parameters
        ----------
        prob : float
            The confidence level of the Wald interval.
        errors : {"robust", "hc3", "hac", "hc0", "model"}
            What the intervals rest on. "hc3" is a small-sample sandwich with t quantiles, and "hac"
            also allows for autocorrelation; "robust" takes the second if the rows' scores are
            autocorrelated, and else the first. "hc0" is White's sandwich, and "model" is ``se``;
            both use normal quantiles.

        Returns
        -------
        pandas.DataFrame
            By (submodel, regime, term): ``estimate``; ``se``, from the expected information;
            ``robust_se``, except for "model"; ``lower``, ``upper`` and ``flag``. The flag is
            ``"not estimable"`` for a term that is constant or collinear in its regime, and
            ``"boundary"`` where the maximum is a limit and has no standard error.
            ``attrs["errors"]`` says which kind was used.
        """
        return ml_coefficients(self, prob, errors)

    @property
    def profile(self) -> pd.DataFrame:
        """The maximum at each candidate: ``delay``, ``threshold``, ``log_likelihood``, ``exact``.

        Where ``exact`` is false the value is a quadratic prediction from a nearby fit. Candidates
        with no maximum are left out; see `excluded`. With several thresholds, each row is for
        the one in the column ``cut``, with the others where they are predicted to do best.
        """
        return profile_table(self)

    def threshold_set(self, prob: float = 0.9, *, errors: str = "robust") -> pd.DataFrame:
        """Return the thresholds that a likelihood-ratio test does not reject.

        The critical value is Hansen's, -2 log(1 - √prob). A candidate stands for the whole gap up
        to the next observed value, and neighbouring gaps are joined.

        Parameters
        ----------
        prob : float
            The confidence level.
        errors : {"robust", "model"}
            If robust, the critical value grows where the rows near the threshold are noisier than
            the model says, by Hansen's (2000) correction. A maximum that makes a small regime then
            counts only net of that regime's prior weight.

        Returns
        -------
        pandas.DataFrame
            ``delay``, ``lower`` and ``upper`` of each interval, which includes its lower end;
            with several thresholds, also ``cut``.
        """
        return with_dates(self.model.design, threshold_set(self, prob, errors))

    def summary(self, prob: float = 0.9) -> Summary:  # noqa: D102 (documented in Fit)
        return summarise_maximum(self, probability(prob, "prob"))

    def _refit(
        self, model: M, random_seed: Seed = None, progressbar: bool = True, **options: Any
    ) -> "MLFit[M]":
        return MLFit(model, maximise_likelihood(model, **options))

    def _baseline(self, ml: "MLFit[M] | bool") -> "MLFit[M]":
        return self

    def _groups(self) -> dict[str, "xr.Dataset"]:
        return maximum_groups(self)


class BayesFit[M: Model](Fit[M], Posterior):
    """The posterior of a model, as `DGTM.fit` returns it.

    Attributes
    ----------
    model : DGTM
    idata : xarray.DataTree
        For ArviZ. Its posterior holds the mean's coefficients ``beta``, the dispersion's
        ``gamma``, ``delay`` and ``threshold``.
    convergence : Convergence
        Effective sample sizes and R-hat of all parameters, in ``.table``.
    """

    def __init__(self, model: M, idata: "xr.DataTree") -> None:
        self.idata, posterior = idata, idata["posterior"]
        sampling = Sampling(
            posterior.sizes["draw"], posterior.sizes["chain"], int(posterior.attrs["tuning_steps"])
        )
        super().__init__(model, from_dataset(model.design, posterior), sampling)

    def summary(self, prob: float = 0.9) -> Summary:  # noqa: D102 (documented in Fit)
        return summarise_posterior(self, probability(prob, "prob"))

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the coefficients' posterior, over all delays and thresholds.

        Parameters
        ----------
        prob : float
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            By (submodel, regime, term): ``mean``, ``sd``, ``lower``, ``upper``, ``ess_bulk``,
            ``ess_tail`` and ``r_hat``. The dispersion's coefficients act on log φ.
        """
        return posterior_coefficients(self, prob)

    def delay_probabilities(self) -> pd.Series:
        """Return the posterior probability of each delay.

        Returns
        -------
        pandas.Series
        """
        return delay_probabilities(self)

    def threshold_modes(self, prob: float = 0.9) -> pd.DataFrame:
        """Return each mode of the delay and thresholds, the most probable first.

        Parameters
        ----------
        prob : float
            The probability of each threshold's interval, within its mode.

        Returns
        -------
        pandas.DataFrame
            A row for each mode and threshold: ``mode``, ``delay``, ``probability``,
            ``parameter``, ``median``, ``lower`` and ``upper``.
        """
        return with_dates(self.model.design, threshold_modes(self, prob))

    def given(self, delay: int, random_seed: Seed = 0) -> "BayesFit[M]":
        """Return the fit restricted to one delay, on the same rows and with the same priors.

        It is sampled anew, so that an improbable delay gets a full set of draws too.

        Parameters
        ----------
        delay : int
        random_seed : int or numpy.random.Generator

        Returns
        -------
        BayesFit
        """
        require_regimes(self.model.design)
        choice(delay, "`delay`", self.model.design.splits.delays.tolist())
        delays = self.model.delays
        model = rebuilt(self.model, delay=delays, delay_weights=[float(d == delay) for d in delays])
        return self._refit(model, random_seed=random_seed, progressbar=False)

    def versus_ml(self, ml: MLFit | None = None, prob: float = 0.9) -> pd.DataFrame:
        """Set the posterior beside the maximum-likelihood baseline.

        Parameters
        ----------
        ml : MLFit, optional
            A fit of the same model; by default it is made now.
        prob : float
            The probability of the intervals on both sides.

        Returns
        -------
        pandas.DataFrame
            The coefficients, then the delay and thresholds, which on the posterior side are the
            leading mode's. Columns are ``estimate``, ``sd``, ``lower`` and ``upper``, under
            ``posterior`` and ``ml``.
        """
        return side_by_side(self, self.ml_baseline(ml), prob)

    def ml_baseline(self, ml: MLFit[M] | None = None) -> MLFit[M]:
        """Return the maximum-likelihood fit of the same model, which is made only once.

        Parameters
        ----------
        ml : MLFit, optional
            One to check and return instead.

        Returns
        -------
        MLFit
        """
        if ml is None:
            return self._ml
        if not isinstance(ml, MLFit):
            raise ModelError(f"`ml` must be the result of fit_ml(), not a {type(ml).__name__}.")
        own, other = (
            replace(
                m.specification, priors=None, default_priors="", delay=m.delays, delay_weights=None
            )
            for m in (self.model, ml.model)
        )
        if own != other or not np.array_equal(self.model.design.y, ml.model.design.y):
            raise ModelError("`ml` is the fit of another model. Pass fit.model.fit_ml().")
        return ml

    def to_arviz(
        self,
        groups: str | Sequence[str] = GROUPS,
        *,
        marginalize: bool = True,
        thin: int = 1,
        random_seed: Seed = 0,
    ) -> "xr.DataTree":
        """Return a copy of ``idata`` with the groups that ArviZ's checks need.

        Parameters
        ----------
        groups : str or sequence of str
            Any of ``"log_likelihood"``, ``"posterior_predictive"``, ``"log_prior"``, ``"prior"`` and
            ``"prior_predictive"``, which brings ``"prior"`` along. Predictive draws are one step
            ahead of the observed lags, and paired with the draws of the parameters.
        marginalize : bool
            If true, a row's log likelihood is given the other rows, with the delay and thresholds
            integrated out, as LOO needs. If false it is given each draw's delay and thresholds, so
            that the rows sum to the joint log likelihood, as power-scaling assumes.
        thin : int
            Keep every so many draws of each chain.
        random_seed : int or numpy.random.Generator

        Returns
        -------
        xarray.DataTree
            The response is the variable ``y``, over ``time``. A ``delay`` or ``threshold`` that is
            the same in all posterior draws is a coordinate, and not a variable.
        """
        return to_arviz(self, self.idata, groups, marginalize, thin, random_seed)

    def loo(self, *, max_refits: int = MAX_REFITS, random_seed: Seed = 0) -> "ELPDDataLOO":
        """Estimate how well each row is predicted from all the others.

        The delay and thresholds are integrated out of each row's term. Lagged responses stay fixed,
        as regressors; `lfo` scores real forecasts. The density is that of the left-hand side as it
        is written; `bayes_dgtm.compare` puts different ones on one scale.

        Parameters
        ----------
        max_refits : int
            The most rows, highest Pareto k first, to score exactly by sampling again without them.
            A refit keeps the full model's lags, candidates and priors.
        random_seed : int or numpy.random.Generator
            For the refits.

        Returns
        -------
        arviz_stats.utils.ELPDDataLOO
            With ``elpd``, ``se``, ``p``, and by time ``elpd_i`` and ``pareto_k``. A refitted row has
            a ``pareto_k`` of 0, and its first value in ``influence_pareto_k``.

        Warns
        -----
        DGTMWarning
            If rows with a high Pareto k remain.
        """
        return loo(self, max_refits, random_seed)

    def lfo(
        self,
        min_observations: int | None = None,
        horizon: int = 1,
        *,
        method: str = "approx",
        random_seed: Seed = 0,
    ) -> "ELPDDataLFO":
        """Estimate how well later rows are predicted from earlier ones alone, by `arviz.lfo_cv`.

        Each refit builds the model anew from the data before its origin, so nothing later reaches it
        through candidates, scaling or default priors.

        Parameters
        ----------
        min_observations : int, optional
            How many of the rows used precede the first one scored; half by default.
        horizon : int
            How many rows are scored jointly from each origin, each given its observed lags.
        method : {"approx", "exact"}
            Reweight the last refit until its Pareto k passes 0.7, or refit at every origin.
        random_seed : int or numpy.random.Generator

        Returns
        -------
        arviz_stats.utils.ELPDDataLFO
            With ``elpd``, ``se``, ``refits``, and ``elpd_i`` by the first time of each forecast.
        """
        return lfo(self, min_observations, horizon, method, random_seed)

    def _refit(self, model: M, **options: Any) -> "BayesFit[M]":
        return fit_posterior(model, **self.sampling._asdict() | options)

    def _baseline(self, ml: MLFit[M] | bool) -> MLFit[M] | None:
        return None if ml is False else self.ml_baseline(None if ml is True else ml)

    def _groups(self) -> dict[str, "xr.Dataset"]:
        return self.idata.to_dict()

    @cached_property
    def _ml(self) -> MLFit[M]:
        return MLFit(self.model, maximise_likelihood(self.model))


def fit_posterior[M: Model](
    model: M, draws: int, chains: int, tune: int,
    cores: int | None = None, random_seed: Seed = None, progressbar: bool = True,
) -> BayesFit[M]:  # fmt: skip
    """Do what `DGTM.fit` describes."""
    from bayes_dgtm.pymc_backend.sampling import sample

    chains, tune = whole(chains, "chains", 1, 1000), whole(tune, "tune", 0, 1_000_000)
    draws = whole(draws, "draws", 4, MAX_STORED // (chains * len(model.design.coefficients)))
    sampling, rng = Sampling(draws, chains, tune), generator(random_seed)

    def collect(pool: ChainPool) -> BayesFit[M]:
        return BayesFit(model, sample(model, pool, sampling, rng))

    fit = sample_posterior(model, sampling, rng, collect, cores, progressbar)
    if problem := fit.convergence.problem():
        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
    return fit
