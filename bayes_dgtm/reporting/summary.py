"""A summary that prints as text and shows as HTML in a notebook."""

import html
import math
import textwrap
from dataclasses import dataclass, field

import pandas as pd

from bayes_dgtm.errors import ModelError
from bayes_dgtm.reporting.paper_table import PaperTable

_WIDTH = 100
_PATTERNS = {
    "ess_bulk": "{:.0f}",
    "ess_tail": "{:.0f}",
    "r_hat": "{:.3f}",
    "probability": "{:.3f}",
    "log_likelihood": "{:.2f}",
}


@dataclass(frozen=True, eq=False)
class Section:
    """A heading over lines of text and a table, either of which may be absent."""

    title: str
    lines: list[str] = field(default_factory=list)
    table: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What a fit found; print it, or leave it as the last line of a notebook cell.

    Attributes
    ----------
    title : str
    facts : dict
        The model and the rows used.
    sections : list of Section
    notes : list of str
        What needs a second look.
    """

    title: str
    facts: dict[str, str]
    sections: list[Section]
    notes: list[str]

    def __repr__(self) -> str:
        margin = max(map(len, self.facts)) + 2
        blocks = [
            "\n".join(
                [
                    self.title,
                    *(_wrap(text, f"  {name:{margin}}") for name, text in self.facts.items()),
                ]
            )
        ]
        for section in self.sections:
            lines = [section.title, *(_wrap(line, "  ") for line in section.lines)]
            if section.table is not None:
                lines.append(textwrap.indent(formatted(section.table).to_string(), "  "))
            blocks.append("\n".join(lines))
        if self.notes:
            blocks.append("\n".join(["Notes", *(_wrap(note, "  - ") for note in self.notes)]))
        return "\n".join(line.rstrip() for line in "\n\n".join(blocks).splitlines())

    def to_markdown(self) -> str:
        """Return a fit's coefficients with the regimes side by side, then its rule and facts."""
        return self._paper_table().markdown()

    def to_latex(self) -> str:
        """Return the same for a LaTeX ``table``; it needs the package booktabs."""
        return self._paper_table().latex()

    def _paper_table(self) -> PaperTable:
        *rule, last = self.sections or [Section("")]
        if last.table is None or not {"sd", "se"} & set(last.table):
            raise ModelError("Only a fit's summary has estimates to tabulate.")
        lines = []
        for section in rule:
            found = list(section.lines)
            if section.table is not None and "median" in section.table:
                leading = section.table.xs(1, level="mode")
                pattern = "{} {median} ({lower} to {upper})"
                found += [pattern.format(key[-1], **row) for key, row in leading.iterrows()]
            lines.append(f"{section.title}. {'; '.join(found)}.")
        lines += [f"{name}: {text}." for name, text in self.facts.items()]
        return PaperTable.of(formatted(last.table), lines)

    def _repr_html_(self) -> str:
        left = 'style="text-align:left"'
        facts = (
            f"<tr><th {left}>{name}</th><td {left}>{html.escape(text)}</td></tr>"
            for name, text in self.facts.items()
        )
        parts = [f"<h3>{html.escape(self.title)}</h3><table>{''.join(facts)}</table>"]
        for section in self.sections:
            parts.append(f"<h4>{html.escape(section.title)}</h4>")
            parts.append(
                f"<p>{'<br>'.join(map(html.escape, section.lines))}</p>" if section.lines else ""
            )
            if section.table is not None:
                parts.append(formatted(section.table).to_html(border=0))
        if self.notes:
            parts.append(
                f"<h4>Notes</h4><ul>{''.join(f'<li>{html.escape(note)}</li>' for note in self.notes)}</ul>"
            )
        # The classes stop notebooks from reading dollar signs in users' names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def format_number(value: float, resolution: float = math.inf) -> str:
    """Write three significant digits, or as many as it takes to show the resolution."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    magnitude = math.floor(math.log10(abs(value)))
    digits = magnitude + 1 - math.floor(math.log10(resolution)) if 0 < resolution < math.inf else 0
    whole_digits = magnitude + 1 if magnitude < 7 else 0
    return f"{value:.{min(max(3, digits, whole_digits), 15)}g}"


def _wrap(text: str, prefix: str) -> str:
    return textwrap.fill(
        text, _WIDTH, initial_indent=prefix, subsequent_indent=" " * len(prefix),
        break_long_words=False, break_on_hyphens=False,
    )  # fmt: skip


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Write a table's numbers with the digits that their standard errors, if any, support."""
    spread = next((table[name] / 10 for name in ("sd", "se") if name in table), [None] * len(table))

    def cell(value: object, name: str, resolution: float | None) -> str:
        if not isinstance(value, float):
            return str(value)
        if name in _PATTERNS and math.isfinite(value):
            return _PATTERNS[name].format(value)
        return format_number(value, abs(value) / 1000 if resolution is None else resolution)

    columns = {
        name: [cell(v, name, r) for v, r in zip(table[name], spread, strict=True)] for name in table
    }
    return pd.DataFrame(columns, table.index, table.columns)
