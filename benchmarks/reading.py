"""Time `read_table` against `pandas.read_csv` on a million rows, saved in several ways."""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_dgtm as dg


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    times = pd.date_range("2020", periods=rows, freq="min", name="time")
    columns = {"flow": rng.gamma(3, size=rows).round(3), "temp": rng.normal(size=rows).round(1)}
    plain = pd.DataFrame(columns | {"count": rng.poisson(4, rows)}, times)
    gappy = plain.assign(site="north", last=plain["flow"].mask(rng.random(rows) < 0.1))
    european = {"sep": ";", "decimal": ","}
    cases = {
        "ISO times": (plain, {}, {}),
        "no times": (plain, {"index": False}, {}),
        "labels and missing values": (gappy, {}, {}),
        "semicolons, decimal commas": (plain, european, european),
        "day-first times": (plain, {"date_format": "%d.%m.%Y %H:%M"}, {}),
    }
    print(f"{'file':28}{'pandas':>8}{'ours':>8}{'ratio':>7}{'pandas with dates':>19}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        for name, (frame, written, told) in cases.items():
            frame.to_csv(path, **written)
            dates = {"parse_dates": [0], "date_format": written.get("date_format", "ISO8601")}
            theirs, ours, dated = (
                min(timeit.repeat(partial(read, path), number=1, repeat=3))
                for read in (
                    partial(pd.read_csv, **told),
                    dg.read_table,
                    partial(pd.read_csv, **told, **dates if written.get("index", True) else {}),
                )
            )
            print(f"{name:28}{theirs:8.2f}{ours:8.2f}{ours / theirs:7.1f}{dated:19.2f}")


if __name__ == "__main__":
    main()
