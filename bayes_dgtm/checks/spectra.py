"""Spectral checks of a fit: its residuals against white noise, and the data against replicates."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_dgtm.checks.predictive import with_gaps
from bayes_dgtm.checks.residuals import residuals_and_squares
from bayes_dgtm.checks.spectral_plots import plot_predictive_spectrum, plot_residual_spectrum
from bayes_dgtm.errors import ModelError
from bayes_dgtm.forecasting.recursion import check_size, spread
from bayes_dgtm.forecasting.replicate import replicate
from bayes_dgtm.inference.estimates import Estimate
from bayes_dgtm.utils.arguments import Seed, generator, probability, whole

if TYPE_CHECKING:
    import xarray as xr

    from bayes_dgtm.spectral import WhiteNoiseTest

_LONG = 2000  # steps, beyond which fewer shuffles and replicates are the default


@dataclass(frozen=True, eq=False, repr=False)
class ResidualSpectrum:
    """The residuals and their squares against white noise.

    Each attribute is a dict with the keys ``"residuals"`` and ``"squared residuals"``.

    Attributes
    ----------
    spectra : dict of xarray.Dataset
        Smoothed periodograms.
    bands : dict of xarray.Dataset
        Their pointwise bands under white noise.
    tests : dict of WhiteNoiseTest
        The cumulative-periodogram tests.
    """

    spectra: dict[str, "xr.Dataset"]
    bands: dict[str, "xr.Dataset"]
    tests: dict[str, "WhiteNoiseTest"]

    def summary(self) -> pd.DataFrame:
        """Return each test, with the period in steps at which the spectrum is highest.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``p_value`` and ``peak_period``.
        """
        rows = [
            (test.statistic, test.p_value, float(s["period"][s["density"].to_numpy().argmax()]))
            for test, s in zip(self.tests.values(), self.spectra.values(), strict=True)
        ]
        index = pd.Index(self.tests, name="series")
        return pd.DataFrame(rows, index, ["statistic", "p_value", "peak_period"])

    plot = plot_residual_spectrum

    def __repr__(self) -> str:
        return f"Cumulative-periodogram tests of white noise\n{self.summary().to_string()}"


def residual_spectrum(
    fit: Estimate,
    kind: str,
    half_width: int | None,
    prob: float,
    permutations: int | None,
    random_seed: Seed,
) -> ResidualSpectrum:
    """Hold the spectra of the residuals and of their squares against white noise."""
    from bayes_dgtm import spectral

    rng, prob = generator(random_seed), probability(prob, "prob")
    spectra, tests = {}, {}
    for name, values in residuals_and_squares(fit, kind, rng).items():
        series, steps = pd.Series(values, name=name), len(values)
        width = round(math.sqrt(steps) / 2) if half_width is None else half_width
        usual = max(999 if steps <= _LONG else 199, math.ceil(1 / (1 - prob)))
        shuffles = usual if permutations is None else permutations
        spectra[name] = spectral.smoothed_periodogram(
            series, half_width=width, gaps="zero", level=prob
        )
        tests[name] = spectral.white_noise_test(
            series, gaps="zero", level=prob, permutations=shuffles, random_seed=rng
        )
    bands = {name: spectral.white_noise_band(spectrum) for name, spectrum in spectra.items()}
    return ResidualSpectrum(spectra, bands, tests)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveSpectrum:
    """The data's spectrum against the same estimate for series simulated from the fit.

    Attributes
    ----------
    spectrum : xarray.Dataset
        The data's ``density``, and the ``lower``, ``median`` and ``upper`` of the replicates',
        over ``omega``; with the bandwidth among its attributes.
    prob : float
        The probability of the pointwise band.
    paths : int
        How many replicates the band rests on.
    failed : int
        How many recursive paths exploded or collapsed.
    conditioned : bool
        Whether the replicates were drawn from the observed lags. Their spectrum then differs
        from the data's even under a true model.
    notes : list of str
        Anything that needs a second look.
    """

    spectrum: "xr.Dataset"
    prob: float
    paths: int
    failed: int
    conditioned: bool
    notes: list[str]

    @property
    def outside(self) -> float:
        """The share of the frequencies at which the data leave the band."""
        density = self.spectrum["density"]
        return float(
            ((density < self.spectrum["lower"]) | (density > self.spectrum["upper"])).mean()
        )

    plot = plot_predictive_spectrum

    def __repr__(self) -> str:
        return " ".join([
            f"The spectrum of {self.spectrum.attrs['series']} leaves the {100 * self.prob:g}% band of "
            f"{self.paths:,} replicates at {self.outside:.0%} of the frequencies.",
            *self.notes,
        ])  # fmt: skip


def predictive_spectrum(
    fit: Estimate, paths: int | None, half_width: int | None, prob: float, random_seed: Seed
) -> PredictiveSpectrum:
    """Hold the data's spectrum against those of series simulated from the fit."""
    from bayes_dgtm import spectral

    model, prob = fit.model, probability(prob, "prob")
    series = pd.Series(with_gaps(model, model.design.y), name=model.sample.response.name)
    paths = (400 if len(series) <= _LONG else 100) if paths is None else whole(paths, "paths", 2)
    check_size(paths, len(series))
    observed = spectral.smoothed_periodogram(series, half_width=half_width, gaps="zero")
    if half_width is None and observed.attrs["half_width"] > (widest := math.isqrt(len(series))):
        observed = spectral.smoothed_periodogram(series, half_width=widest, gaps="zero")
    replicates = replicate(model, spread(fit.parameters, paths), generator(random_seed))
    values = replicates.values
    # Squares of larger values would overflow.
    usable = (values != values[:, :1]).any(axis=1) & (np.abs(values).max(axis=1) < 1e100)
    if usable.sum() < 2:
        raise ModelError("The simulated series are constant or overflow, so they have no spectrum.")
    densities = spectral.smoothed_periodogram(
        with_gaps(model, values[usable]), half_width=observed.attrs["half_width"], gaps="zero"
    )["density"].to_numpy()
    limits = np.quantile(densities, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=0)
    band = {
        name: ("omega", v) for name, v in zip(("lower", "median", "upper"), limits, strict=True)
    }
    notes = [replicates.note] if replicates.note else []
    if replicates.conditioned:
        notes.append(
            "They then follow the data's slow movements and add fresh noise, so even a true model "
            "can leave the band. Judge the lags by the residual spectrum."
        )
    if not usable.all():
        notes.append(
            f"{(~usable).sum():,} replicates were constant or overflowed, and are left out."
        )
    return PredictiveSpectrum(
        observed[["density"]].assign(band), prob, int(usable.sum()), replicates.failed,
        replicates.conditioned, notes,
    )  # fmt: skip
