"""A fit as one HTML file that needs nothing else."""

import base64
import html
import io
import os
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import resources
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_dgtm import __version__
from bayes_dgtm.errors import DataError, DGTMError, DGTMWarning
from bayes_dgtm.reporting.estimate_plots import baseline_of, is_bayesian
from bayes_dgtm.reporting.summary import Section, format_number
from bayes_dgtm.utils.arguments import Seed, generator, probability, whole

if TYPE_CHECKING:
    from bayes_dgtm.results.ml import MLFit

type Parts = Iterator[str]

_USUAL_STEPS = 12
_PATTERNS = {
    "r_hat": "{:.3f}",
    "ess_bulk": "{:,.0f}",
    "ess_tail": "{:,.0f}",
    "log_likelihood": "{:.2f}",
}


def report(
    fit: Any,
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
    path, table = Path(path).expanduser(), fit.model.table
    if path.is_dir() or not path.parent.is_dir():
        raise DataError(f"Cannot write the report to {path}. Name a file in a folder that exists.")
    if steps is None and future is not None:
        steps = len(table.append(future)) - len(table)
    steps = None if steps is None else whole(steps, "steps", 0)
    writer = _Writer(fit, probability(prob, "prob"), generator(random_seed), steps, future)
    sections = {name: _attempt(parts) for name, parts in writer.sections().items()}
    page = Template(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    text = page.substitute(
        title=html.escape(title or f"{writer.summary.title} of {fit.model.sample.response.name}"),
        contents=" ".join(f'<a href="#{name.lower()}">{name}</a>' for name in sections),
        notes="".join(map(_note, writer.summary.notes)),
        sections="\n".join(
            f'<section id="{name.lower()}"><h2>{name}</h2>\n{body}</section>'
            for name, body in sections.items()
        ),
        version=__version__,
    )
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise DataError(f"Cannot write the report to {path}: {error.strerror}.") from None
    return path


class _Writer:
    """Yields the HTML of each section."""

    def __init__(self, fit: Any, prob: float, rng: Any, steps: int | None, future: Any) -> None:
        self.fit, self.prob, self.rng, self.steps, self.future = fit, prob, rng, steps, future
        self.summary, self.bayesian = fit.summary(prob), is_bayesian(fit)

    def sections(self) -> dict[str, Callable[[], Parts]]:
        wanted = {
            "Model": (self.model, True),
            "Regimes": (self.rule, self.fit.model.design.splits.cuts > 0),
            "Estimates": (self.estimates, True),
            "Convergence": (self.convergence, self.bayesian),
            "Checks": (self.checks, True),
            "Spectrum": (self.spectrum, True),
            "Forecast": (self.forecast, self.steps != 0),
        }
        return {name: parts for name, (parts, applies) in wanted.items() if applies}

    @cached_property
    def ml(self) -> "MLFit | bool":
        try:
            return baseline_of(self.fit, True) or False
        except DGTMError as error:
            warnings.warn(f"There is no maximum-likelihood fit. {error}", DGTMWarning, stacklevel=1)
            return False

    def model(self) -> Parts:
        yield _table(pd.DataFrame({"": self.summary.facts}), header=False, kind="text")
        if self.bayesian:
            for section in self.fit.model.summary().sections:
                yield from _section(section, kind="text")

    def rule(self) -> Parts:
        for section in self.summary.sections[:-1]:
            yield from _section(section)
        yield _image(self.fit.plot_regimes(), "The series, coloured by regime.")
        yield _image(
            self.fit.plot_threshold(self.ml), "Where the threshold lies, for each plausible delay."
        )

    def estimates(self) -> Parts:
        section = self.summary.sections[-1]
        if self.bayesian and self.ml:
            title = f"Posterior and maximum likelihood, with {100 * self.prob:g}% intervals"
            lines = ["Posterior coefficients average over all delays and thresholds."]
            section = Section(
                title,
                lines * (self.fit.model.design.splits.cuts > 0),
                self.fit.versus_ml(self.ml, self.prob).drop(columns="sd", level=1),
            )
        yield from _section(section)
        yield _image(self.fit.plot_coefficients(self.prob, self.ml), "The coefficients.")
        yield _image(
            self.fit.plot_fitted(self.prob), "Fitted values, given each row's observed past."
        )

    def convergence(self) -> Parts:
        convergence = self.fit.convergence
        problem = convergence.problem()
        yield _paragraph(f"{convergence.describe()}.")
        yield _note(problem) if problem else _paragraph("These show no sign of trouble.")
        yield f"<details><summary>By parameter</summary>{_table(convergence.table)}</details>"

    def checks(self) -> Parts:
        seed = int(self.rng.integers(2**63))  # the plot and the test see the same residuals
        yield _image(
            self.fit.plot_residuals(random_seed=seed),
            "Under a true model, quantile residuals are independent and standard normal in every regime.",
        )
        lines = [
            "A small p-value for the residuals points to the mean's terms; for their squares, to the dispersion's."
        ]
        yield from _section(Section("Ljung–Box tests", lines, self.fit.ljung_box(random_seed=seed)))
        if self.bayesian:
            loo = self.fit.loo(random_seed=self.rng)
            refitted = int((loo.influence_pareto_k != loo.pareto_k).sum())
            line = (
                f"Expected log predictive density {loo.elpd:.1f} (standard error {loo.se:.1f}), with "
                f"{loo.p:.1f} effective parameters. Rows scored by a refit: {refitted}."
            )
            yield from _section(Section("Leave-one-out cross-validation", [line]))

    def spectrum(self) -> Parts:
        residual = self.fit.residual_spectrum(random_seed=self.rng)
        yield from _section(Section("Residuals against white noise", table=residual.summary()))
        yield _image(residual.plot(), "A peak above the band is a cycle that the model misses.")
        predictive = self.fit.predictive_spectrum(prob=self.prob, random_seed=self.rng)
        yield from _section(
            Section("The data against series simulated from the fit", [repr(predictive)])
        )
        yield _image(
            predictive.plot(), "The band is pointwise, so a true model leaves it here and there."
        )

    def forecast(self) -> Parts:
        forecast, lacking = None, None
        for steps in range(_USUAL_STEPS, 0, -1) if self.steps is None else [self.steps]:
            try:
                forecast = self.fit.forecast(steps, self.future, self.rng)
                break
            except DataError as error:
                lacking = lacking or error
        if forecast is not None:
            title = f"{forecast.name}, with {100 * self.prob:g}% intervals"
            yield _image(forecast.plot(), "The forecast, with the latest observations.")
            yield from _section(Section(title, forecast.notes, forecast.summary(self.prob)))
        if lacking:
            opening = (
                "There is no forecast." if forecast is None else "The forecast can go no further."
            )
            yield _note(f"{opening} {lacking}")


def _attempt(parts: Callable[[], Parts]) -> str:
    """Return as much of a section as can be made, with its warnings and the reason it stopped."""
    done = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DGTMWarning)
        try:
            for part in parts():
                done.append(part)
        except DGTMError as error:
            done.append(_note(f"The rest of this section is left out. {error}"))
    for warning in caught:
        if issubclass(warning.category, DGTMWarning):
            done.append(_note(str(warning.message)))
        else:
            warnings.warn(warning.message, stacklevel=3)
    return "\n".join(done)


def _paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def _note(text: str) -> str:
    return f'<p class="note">{html.escape(text)}</p>'


def _section(section: Section, kind: str = "numbers") -> Parts:
    yield f"<h3>{html.escape(section.title)}</h3>"
    yield from map(_paragraph, section.lines)
    if section.table is not None:
        yield _table(section.table, kind=kind)


def _table(table: pd.DataFrame, header: bool = True, kind: str = "numbers") -> str:
    def cells(column: pd.Series) -> pd.Series:
        if column.dtype.kind != "f":
            return column.astype(str)
        if column.name in _PATTERNS:
            return column.map(_PATTERNS[str(column.name)].format, na_action="ignore").fillna("")
        return column.map(lambda value: format_number(value, abs(value) / 1000))

    with pd.option_context("display.max_colwidth", None):
        return f'<div class="{kind}">{table.apply(cells).to_html(border=0, header=header)}</div>'


def _image(plot: Any, caption: str) -> str:
    import matplotlib.pyplot as plt

    figure, buffer = plot.figure, io.BytesIO()
    try:
        figure.savefig(buffer, format="png", dpi=120)
    finally:
        plt.close(figure)
    source, text = base64.b64encode(buffer.getvalue()).decode(), html.escape(caption)
    return f'<figure><img alt="{text}" src="data:image/png;base64,{source}"><figcaption>{text}</figcaption></figure>'
