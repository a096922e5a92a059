"""The bundled series."""

from importlib.resources import files

import pandas as pd

from bayes_dgtm.errors import DataError

_FREQUENCIES = {"airquality": "D", "lynx": "Y", "polio": "M", "river": "D", "sunspots": "Y"}
NAMES = tuple(_FREQUENCIES)


def load_data(name: str) -> pd.DataFrame:
    """Return a bundled series, indexed by time.

    Parameters
    ----------
    name : {"airquality", "lynx", "polio", "river", "sunspots"}
        ``airquality``
            Daily ``ozone`` (ppb), ``solar`` (langleys), ``wind`` (mph) and ``temp`` (°F) in
            New York, May to September 1973, with missing values. New York State Department of
            Conservation and US National Weather Service.
        ``lynx``
            ``lynx`` trapped each year in the Mackenzie River district, 1821 to 1934. Hudson's
            Bay Company records; Elton and Nicholson (1942), Campbell and Walker (1977).
        ``polio``
            Monthly US ``cases``, 1970 to 1983. Centers for Disease Control; Zeger (1988).
        ``river``
            Daily flow (m³/s) of the Vatnsdalsá, ``flow_vat``, and the Jökulsá Eystri,
            ``flow_jok``, with ``prec`` (mm) and ``temp`` (°C) at Hveravellir, 1972 to 1974.
            Tong, Thanoon and Gudmundsson (1985).
        ``sunspots``
            Yearly ``sunspots``, 1700 to 1988, on the scale used before 2015. Wolf and his
            successors, now WDC-SILSO.

    Returns
    -------
    pandas.DataFrame
        Daily series have a ``DatetimeIndex``, the others a ``PeriodIndex``.
    """
    if name not in NAMES:
        raise DataError(f"There is no data set {name!r}. Choose from {', '.join(NAMES)}.")
    with (files(__package__) / "series" / f"{name}.csv").open() as file:
        frame = pd.read_csv(file, index_col=0)
    frequency = _FREQUENCIES[name]
    kind = pd.DatetimeIndex if frequency == "D" else pd.PeriodIndex
    return frame.set_axis(kind(frame.index.astype(str), freq=frequency))
