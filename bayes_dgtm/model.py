"""The model that users build."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bayes_dgtm.checks.dispersion import ScoreTest, dispersion_test
from bayes_dgtm.checks.lag_order import LagSelection, select_lags
from bayes_dgtm.checks.linearity import LinearityTest, linearity_test
from bayes_dgtm.data.table import OPTIONS, as_table
from bayes_dgtm.data.timing import Time
from bayes_dgtm.design.leaks import check_delay_zero
from bayes_dgtm.design.rows import without_dates
from bayes_dgtm.design.rule import Parameters
from bayes_dgtm.design.specification import KEYS, specify
from bayes_dgtm.families import Family
from bayes_dgtm.fit import BayesFit, MLFit, fit_posterior
from bayes_dgtm.forecasting.result import Forecast
from bayes_dgtm.forecasting.simulation import prior_predictive, simulate_model
from bayes_dgtm.inference.estimates import maximise_likelihood
from bayes_dgtm.inference.model import Model, draw_prior, rebuilt
from bayes_dgtm.reporting.summary import Summary
from bayes_dgtm.reporting.wording import model_facts, prior_section
from bayes_dgtm.utils.arguments import Seed, choice, generator

if TYPE_CHECKING:
    import pymc as pm
    from pymc.step_methods.compound import BlockedStep


class DGTM(Model):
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
        ``"negative_binomial"``, ``"binomial"``, ``"beta"``, ``"beta_binomial"``, `Tweedie`,
        `StudentT`, `SkewT` or your own. Without a number, the last three estimate their shape.
    link : str, optional
        By default, the family's usual one.
    dispersion : str or list of str
        The terms of log φ, which may include ``eta``; or one formula for each regime.
    threshold : str, optional
        The threshold variable τ, as a column or expression. By default, the response. The name
        of the time, such as ``"date"``, gives a break in time.
    delay : int or sequence of int, optional
        By default from 1 to the longest lag; 0 in a model without lags, unless τ holds the response.
    regimes : int, optional
        From 1 to 8. By default 2, or what a list of formulas or of ``thresholds`` implies.
    trim : float, optional
        The smallest share of the rows that a regime may hold. By default the lowest and the highest
        may be as small as can be estimated, about 10 rows of 500, unless they rest on outliers.
    shared : dict, optional
        Terms with one coefficient for all regimes, such as ``{"dispersion": ["Intercept"]}``
        or ``{"mean": "all"}``. An estimated shape is shared unless listed as in ``{"log_df": []}``.
    priors : dict, optional
        By submodel: a `Prior`, or a dict of them by term or regime, nested in either order.
    time : str, list of str or dict, optional
        The column of times; or several, from coarse to fine, such as ``["year", "week"]``; or
        columns by part, such as ``{"year": "yr", "mmwr_week": "wk"}``. By default it is found.
    time_zone : str, optional
        The zone of local times, such as ``"America/Chicago"``.
    row_order : bool
        Take the rows as consecutive whatever their times, so that lags pass over holidays.
    missing : list or dict of lists, optional
        Numbers and words that stand for a missing value, in all columns or by column. An empty
        list says that values such as -999 are data.
    trials : str or int, optional
        The number of trials of the binomial and the beta-binomial; by default 1.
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
    zeros : str or list of str, optional
        The terms of the logit of a structural zero's probability, such as ``"~ 1"``: a hurdle for
        a positive family, and inflation for counts.
    censored : str, optional
        A column of -1 or ``"left"`` (the value is at most the one recorded), 0 or ``"none"``, and
        1 or ``"right"`` (at least). Lags read the recorded value; forecasts are uncensored.
    weights : str, optional
        A column or expression by which each row's log density is multiplied.
    subset : sequence of times, optional
        Fit only these rows, such as another model's ``time``. Lags still reach the others.
    default_priors : {"robust", "normal"}
        Heavy-tailed priors on robust scales, or normal ones scaled by standard deviations.

    Attributes
    ----------
    arguments : dict
        Those that, with ``table`` as the data, build this model again.
    table : Table
        The data, on a regular time axis.
    time : pandas.Index
        The times of the rows that are used.
    delays : tuple of int
        The delays considered.
    specification, sample, design, prior
        The checked arguments, the evaluated formulas, the arrays and the priors of inference.

    Examples
    --------
    >>> import bayes_dgtm as dg
    >>> model = dg.DGTM("log10(lynx) ~ lag(log10(lynx), [1, 2])", dg.load_data("lynx"))
    >>> model.fit_ml().delay
    2
    """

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
        trim: float | None = None,
        shared: Mapping[str, Sequence[str]] | None = None,
        priors: Mapping[str, Any] | None = None,
        time: Time = None,
        time_zone: str | None = None,
        row_order: bool = False,
        missing: Any = None,
        trials: str | int | None = None,
        thresholds: float | Sequence[float] | None = None,
        candidates: Sequence[float] | None = None,
        threshold_range: Sequence[float] | None = None,
        delay_weights: Sequence[float] | Mapping[int, float] | None = None,
        dispersion_threshold: str = "shared",
        zeros: str | Sequence[str] | None = None,
        censored: str | None = None,
        weights: str | None = None,
        subset: Any = None,
        default_priors: str = "robust",
    ) -> None:
        given = {key: value for key, value in locals().items() if key in KEYS}
        table = as_table(data, time, row_order, time_zone, missing)
        super().__init__(specify(without_dates(given, table)), table, subset)

        check_delay_zero(self.sample)  # not in `Model`, which must also rebuild whatever was saved

    def replace(self, **changes: Any) -> "DGTM":
        """Return a model with some arguments changed.

        Parameters
        ----------
        **changes
            Any arguments of `DGTM`, ``data`` included.

        Returns
        -------
        DGTM
            On the same table, unless ``data`` is given; the arguments for reading it carry over.
        """
        for key in changes:
            choice(key, "An argument of a model", [*self._arguments, "data", *OPTIONS])

        timing = {key: changes.pop(key) for key in OPTIONS if key in changes}
        table = self.table.like(changes.pop("data", self.table), **timing)
        model = rebuilt(self, table, **changes)
        check_delay_zero(model.sample)
        return model

    def draw_prior(self, draws: int = 1000, random_seed: Seed = None) -> Parameters:
        """Draw the coefficients, the delay and the thresholds from their prior.

        Parameters
        ----------
        draws : int
        random_seed : int or numpy.random.Generator, optional

        Returns
        -------
        bayes_dgtm.design.rule.Parameters
        """
        return draw_prior(self, draws, generator(random_seed))

    def prior_predictive(self, draws: int = 500, random_seed: Seed = None) -> Forecast:
        """Draw every row used from the prior, one step ahead of the observed lags.

        Parameters
        ----------
        draws : int
        random_seed : int or numpy.random.Generator, optional

        Returns
        -------
        Forecast
            Its ``floored`` counts the draws that underflowed or overflowed.
        """
        return prior_predictive(self, draws, random_seed)

    def simulate(
        self,
        parameters: Mapping[str, Any] | Parameters | None = None,
        paths: int = 1,
        random_seed: Seed = None,
        *,
        scale: str = "response",
    ) -> Forecast:
        """Simulate the rows used recursively, with the start, gaps and covariates as observed.

        Parameters
        ----------
        parameters : dict or Parameters, optional
            By default each path has its own draw from the prior. A dict holds ``"mean"`` and
            ``"dispersion"``, each with a list of coefficients or a dict by term for every regime;
            ``"delay"``; ``"thresholds"``; and any ``"dispersion_thresholds"`` of its own.
        paths : int
        random_seed : int or numpy.random.Generator, optional
        scale : {"response", "data"}
            Report the left-hand side, such as ``log(y)``, or the column ``y`` itself.

        Returns
        -------
        Forecast
            Its ``data(path)`` is a data set to fit.
        """
        return simulate_model(self, parameters, paths, random_seed, scale)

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

        return build_model(self, marginalize)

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
    ) -> BayesFit["DGTM"]:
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
        return fit_posterior(self, draws, chains, tune, cores, random_seed, progressbar)

    def fit_ml(self, exact: bool = False) -> MLFit["DGTM"]:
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
        return MLFit(self, maximise_likelihood(self, exact))

    def dispersion_test(self, *, robust: bool = True) -> ScoreTest:
        """Test one constant dispersion against the model's dispersion submodel.

        The mean, the delay and the thresholds are estimated under the null. The statistic is U'I⁻¹U
        with the expected information. A dispersion with a threshold of its own is tested at the mean's.

        Parameters
        ----------
        robust : bool
            Take the variance of the dispersion's score from the data, so that heavy tails do not
            pass for a varying dispersion. For a Gaussian response in one regime the test is then
            Koenker's, and otherwise Breusch and Pagan's.

        Returns
        -------
        ScoreTest
            With ``statistic``, ``df`` and ``p_value``.
        """
        return dispersion_test(self, robust)

    def linearity_test(
        self,
        replicates: int = 499,
        random_seed: Seed = None,
        *,
        submodel: str | None = None,
        method: str = "score",
        progressbar: bool = True,
        n_jobs: int = 1,
    ) -> LinearityTest:
        """Test one regime fewer against the model, on the same rows.

        The statistic is the largest over the delays and thresholds that leave the share ``trim`` of
        the rows on either side, or 15% if the model has no ``trim``. Where the regimes' formulas
        differ, every regime gets the terms of all.

        Parameters
        ----------
        replicates : int
            Up to 100,000. The p-value cannot fall below 1 / (replicates + 1).
        random_seed : int or numpy.random.Generator, optional
        submodel : {"mean", "dispersion", "both"}, optional
            Where to look for a change. By default in the mean, unless all its terms are shared.
        method : {"score", "hansen", "likelihood_ratio"}
            Hansen's (1996) score test fits only the null, and keeps its level under heavy tails
            and, for the mean, under any changes of variance. "hansen" draws the slower replicates
            of Hansen (2000) for the same statistic. The likelihood ratio tests all that switches
            by refitting to simulated series, and needs the family to be right.
        progressbar : bool
        n_jobs : int
            Worker processes for the likelihood ratio, or -1 for all cores. The result does not
            depend on it.

        Returns
        -------
        LinearityTest
            With ``statistic`` and ``p_value``.
        """
        return linearity_test(self, replicates, random_seed, submodel, method, progressbar, n_jobs)

    def select_lags(
        self,
        max_lag: int,
        criterion: str = "aic",
        *,
        min_lag: int = 0,
        progressbar: bool = False,
        n_jobs: int = 1,
    ) -> LagSelection["DGTM"]:
        """Choose each regime's order by maximum likelihood, on the rows that the longest order leaves.

        The mean's lags of the response, or of a transform such as ``log(lag(y, 1))``, are replaced by
        lags 1 to p. The other terms and the model's delays stay.

        Parameters
        ----------
        max_lag, min_lag : int
            The range of orders. All combinations are fitted, up to 5,000.
        criterion : {"aic", "bic"}
        progressbar : bool
        n_jobs : int
            Worker processes, or -1 for all cores.

        Returns
        -------
        LagSelection
            ``table`` has a row for each combination, with NaN where it cannot be fitted.
            ``model.replace(subset=None)`` frees the chosen ``model`` from the common rows.
        """
        return select_lags(self, max_lag, criterion, min_lag, progressbar, n_jobs)

    def facts(self) -> dict[str, str]:
        """Describe the formulas, the family, the regimes and the rows used."""
        return model_facts(self)

    def summary(self) -> Summary:
        """Describe the model with its priors.

        Returns
        -------
        Summary
        """
        return Summary("DGTM", self.facts(), [prior_section(self)], [])

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
