"""Read CSV files as people save them."""

from bayes_dgtm.io.csv_input.reading import read_csv

__all__ = ["read_csv"]
