"""Formulas: from text and a table to design columns, and to the same columns on new values."""

from bayes_dgtm.formulas.algebra import normalise, split_formula
from bayes_dgtm.formulas.expression import Expression
from bayes_dgtm.formulas.source import Source
from bayes_dgtm.formulas.terms import Terms

__all__ = ["Expression", "Source", "Terms", "normalise", "split_formula"]
