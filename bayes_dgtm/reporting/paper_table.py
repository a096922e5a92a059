"""A summary as a table for a paper, with the regimes side by side."""

import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from bayes_dgtm.design.predictors import SHARED

_SPREADS = {
    "sd": "Posterior means, with standard deviations in parentheses.",
    "robust_se": "Robust standard errors in parentheses.",
    "se": "Standard errors in parentheses.",
}
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<=": r"$\leq$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "--": "-{}-{}",
    "φ": r"$\phi$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
}


class PaperTable(NamedTuple):
    """Plain text: a heading, rows of cells by submodel, and the lines that go below them."""

    heading: list[str]
    blocks: dict[str, list[list[str]]]
    lines: list[str]

    @classmethod
    def of(cls, cells: pd.DataFrame, lines: Sequence[str]) -> "PaperTable":
        """Lay out formatted coefficients that are indexed by submodel, regime and term."""
        spread = next(name for name in _SPREADS if name in cells)
        text = cells.iloc[:, 0] + cells[spread].map(lambda own: f" ({own})" if own else "")
        regimes = sorted(cells.index.unique("regime"), key=str)
        blocks: dict[str, dict[str, list[str]]] = {}
        for (submodel, regime, term), cell in text.items():
            row = blocks.setdefault(submodel, {}).setdefault(term, [term, *[""] * len(regimes)])
            row[1 + regimes.index(regime)] = cell
        heading = ["Shared" if own == SHARED else f"Regime {own}" for own in regimes]
        rows = {name.capitalize(): list(own.values()) for name, own in blocks.items()}
        return cls(
            ["", *(heading if len(heading) > 1 else ["Estimate"])], rows, [_SPREADS[spread], *lines]
        )

    def markdown(self) -> str:
        """Write a pipe table, followed by a list."""
        rows = [_row(self.heading, _markdown), ":--" + " | --:" * (len(self.heading) - 1)]
        for name, own in self.blocks.items():
            rows.append(f"**{name}**" + " | " * (len(self.heading) - 1))
            rows += [_row(cells, _markdown) for cells in own]
        below = [f"- {_markdown(line)}" for line in self.lines]
        return "\n".join([*(f"| {row} |" for row in rows), "", *below, ""])

    def latex(self) -> str:
        """Write a ``tabular`` for the package booktabs, followed by small print."""
        rows = [rf"\begin{{tabular}}{{l{'r' * (len(self.heading) - 1)}}}", r"\toprule"]
        rows.append(" & ".join(map(_latex, self.heading)) + r" \\")
        for name, own in self.blocks.items():
            rows += [
                r"\midrule",
                rf"\multicolumn{{{len(self.heading)}}}{{l}}{{\emph{{{name}}}}} \\",
            ]
            for term, *numbers in own:
                signed = [re.sub(r"^-", "$-$", _latex(cell)) for cell in numbers]
                rows.append(" & ".join([_latex(term), *signed]) + r" \\")
        below = " \\\\\n".join(map(_latex, self.lines))
        ending = [r"\bottomrule", r"\end{tabular}", r"\begin{flushleft}\footnotesize", below]
        return "\n".join([*rows, *ending, r"\end{flushleft}", ""])


def _row(cells: Sequence[str], escape: Callable[[str], str]) -> str:
    return " | ".join(map(escape, cells))


def _escaped(text: str, codes: Mapping[str, str]) -> str:
    pattern = "|".join(map(re.escape, codes))
    return re.sub(pattern, lambda found: codes[found[0]], " ".join(text.split()))


def _latex(text: str) -> str:
    return _escaped(text, _LATEX)


def _markdown(text: str) -> str:
    return _escaped(
        text, {char: f"\\{char}" for char in string.punctuation if char not in "().,:;-+=%/'"}
    )
