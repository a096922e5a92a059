"""Read CSV files as people save them."""

from bayes_dgtm.csv_input.reading import read_csv

__all__ = ["read_csv"]
