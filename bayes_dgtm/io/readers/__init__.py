"""Read tables as people save them."""

from bayes_dgtm.io.readers.reading import OPTIONS, read_csv, read_table

__all__ = ["OPTIONS", "read_csv", "read_table"]
