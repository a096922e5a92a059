"""Compiled loops over plain arrays. Nothing here knows about labels, formulas or PyMC."""
