"""A fit as one HTML file that needs nothing else."""

import base64
import html
import io
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, cast

import numpy as np
import pandas as pd

from bayes_dgtm import __version__
from bayes_dgtm.checks.loo import MAX_REFITS, loo
from bayes_dgtm.checks.residuals import ljung_box
from bayes_dgtm.checks.spectra import predictive_spectrum, residual_spectrum
from bayes_dgtm.errors import DataError, DGTMError, DGTMWarning
from bayes_dgtm.forecasting.forecast import forecast
from bayes_dgtm.inference.estimates import Estimate, MaximumLikelihood, Posterior
from bayes_dgtm.reporting.estimate_plots import plot_coefficients, plot_threshold
from bayes_dgtm.reporting.ml_summary import side_by_side, summarise_maximum
from bayes_dgtm.reporting.posterior_summary import summarise_posterior
from bayes_dgtm.reporting.residual_plots import plot_residuals
from bayes_dgtm.reporting.series_plots import plot_fitted, plot_regimes
from bayes_dgtm.reporting.summary import Section, Summary, formatted
from bayes_dgtm.reporting.wording import prior_section
from bayes_dgtm.utils.arguments import Seed, generator, probability, whole
from bayes_dgtm.utils.files import replace_file

type Parts = Iterator[str]

_USUAL_STEPS = 12


def report(
    fit: Estimate,
    baseline: Callable[[], MaximumLikelihood | None],
    path: str | os.PathLike[str],
    title: str | None,
    steps: int | None,
    future: Any,
    prob: float,
    random_seed: Seed,
) -> Path:
    """Write a self-contained HTML page: model, rule, estimates, checks, spectra and forecast."""
    path, table = Path(path).expanduser(), fit.model.table
    if path.is_dir() or not path.parent.is_dir():
        raise DataError(f"Cannot write the report to {path}. Name a file in a folder that exists.")
    if steps is None and future is not None:
        steps = len(table.append(future)) - len(table)
    steps = None if steps is None else whole(steps, "steps", 0)
    writer = _Writer(
        fit, baseline, probability(prob, "prob"), generator(random_seed), steps, future
    )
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
    replace_file(path, text.encode())
    return path


@dataclass
class _Writer:
    """Yields the HTML of each section."""

    fit: Estimate
    baseline: Callable[[], MaximumLikelihood | None]
    prob: float
    rng: np.random.Generator
    steps: int | None
    future: Any

    @cached_property
    def summary(self) -> Summary:
        if isinstance(self.fit, Posterior):
            return summarise_posterior(self.fit, self.prob)
        return summarise_maximum(cast(MaximumLikelihood, self.fit), self.prob)

    def sections(self) -> dict[str, Callable[[], Parts]]:
        wanted = {
            "Model": (self.model, True),
            "Regimes": (self.rule, self.fit.model.design.splits.cuts > 0),
            "Estimates": (self.estimates, True),
            "Convergence": (self.convergence, isinstance(self.fit, Posterior)),
            "Checks": (self.checks, True),
            "Spectrum": (self.spectrum, True),
            "Forecast": (self.forecast, self.steps != 0),
        }
        return {name: parts for name, (parts, applies) in wanted.items() if applies}

    @cached_property
    def ml(self) -> MaximumLikelihood | None:
        try:
            return self.baseline()
        except DGTMError as error:
            warnings.warn(f"There is no maximum-likelihood fit. {error}", DGTMWarning, stacklevel=1)
            return None

    def model(self) -> Parts:
        yield _table(pd.DataFrame({"": self.summary.facts}), header=False, kind="text")
        if isinstance(self.fit, Posterior):
            yield from _section(prior_section(self.fit.model), kind="text")

    def rule(self) -> Parts:
        for section in self.summary.sections[:-1]:
            yield from _section(section)
        yield _image(plot_regimes(self.fit, "mean", None), "The series, coloured by regime.")
        yield _image(
            plot_threshold(self.fit, self.ml), "Where the threshold lies, for each plausible delay."
        )

    def estimates(self) -> Parts:
        section = self.summary.sections[-1]
        if isinstance(self.fit, Posterior) and self.ml:
            title = f"Posterior and maximum likelihood, with {100 * self.prob:g}% intervals"
            lines = ["Posterior coefficients average over all delays and thresholds."]
            section = Section(
                title,
                lines * (self.fit.model.design.splits.cuts > 0),
                side_by_side(self.fit, self.ml, self.prob).drop(columns="sd", level=1),
            )
        yield from _section(section)
        yield _image(plot_coefficients(self.fit, self.prob, self.ml), "The coefficients.")
        yield _image(
            plot_fitted(self.fit, self.prob), "Fitted values, given each row's observed past."
        )

    def convergence(self) -> Parts:
        convergence = cast(Posterior, self.fit).convergence
        problem = convergence.problem()
        yield _paragraph(f"{convergence.describe()}.")
        yield _note(problem) if problem else _paragraph("These show no sign of trouble.")
        yield f"<details><summary>By parameter</summary>{_table(convergence.table)}</details>"

    def checks(self) -> Parts:
        seed = int(self.rng.integers(2**63))  # the plot and the test see the same residuals
        yield _image(
            plot_residuals(self.fit, "quantile", seed),
            "Under a true model, quantile residuals are independent and standard normal in every regime.",
        )
        lines = [
            "A small p-value for the residuals points to the mean's terms; for their squares, to the dispersion's."
        ]
        yield from _section(
            Section("Ljung–Box tests", lines, ljung_box(self.fit, None, "quantile", seed))
        )
        if isinstance(self.fit, Posterior):
            scores = loo(self.fit, MAX_REFITS, self.rng)
            refitted = int((scores.influence_pareto_k != scores.pareto_k).sum())
            line = (
                f"Expected log predictive density {scores.elpd:.1f} (standard error {scores.se:.1f}), with "
                f"{scores.p:.1f} effective parameters. Rows scored by a refit: {refitted}."
            )
            yield from _section(Section("Leave-one-out cross-validation", [line]))

    def spectrum(self) -> Parts:
        residual = residual_spectrum(self.fit, "quantile", None, 0.95, None, self.rng)
        yield from _section(Section("Residuals against white noise", table=residual.summary()))
        yield _image(residual.plot(), "A peak above the band is a cycle that the model misses.")
        predictive = predictive_spectrum(self.fit, None, None, self.prob, self.rng)
        yield from _section(
            Section("The data against series simulated from the fit", [repr(predictive)])
        )
        yield _image(
            predictive.plot(), "The band is pointwise, so a true model leaves it here and there."
        )

    def forecast(self) -> Parts:
        ahead, lacking = None, None
        for steps in range(_USUAL_STEPS, 0, -1) if self.steps is None else [self.steps]:
            try:
                ahead = forecast(self.fit, steps, self.future, self.rng, None, "response")
                break
            except DataError as error:
                lacking = lacking or error
        if ahead is not None:
            title = f"{ahead.name}, with {100 * self.prob:g}% intervals"
            yield _image(ahead.plot(), "The forecast, with the latest observations.")
            yield from _section(Section(title, ahead.notes, ahead.summary(self.prob)))
        if lacking:
            opening = (
                "There is no forecast." if ahead is None else "The forecast can go no further."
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

    with pd.option_context("display.max_colwidth", None):
        return f'<div class="{kind}">{formatted(table).to_html(border=0, header=header)}</div>'


def _image(plot: Any, caption: str) -> str:
    import matplotlib.pyplot as plt

    figure, buffer = plot.figure, io.BytesIO()
    try:
        figure.savefig(buffer, format="png", dpi=120)
    finally:
        plt.close(figure)
    source, text = base64.b64encode(buffer.getvalue()).decode(), html.escape(caption)
    return f'<figure><img alt="{text}" src="data:image/png;base64,{source}"><figcaption>{text}</figcaption></figure>'
