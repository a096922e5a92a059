"""Times, labels and other single values as JSON.

What JSON has no word for becomes an object with one key, its kind, as in
``{"period": [612, "M"]}``. Only the kinds listed here are ever built from a file.
"""

import datetime as dt
import json
import re
from collections.abc import Callable
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from bayes_dgtm.errors import DataError

_OFFSETS = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__}


def to_json(value: Any) -> str:
    """Write a value, or lists and dicts of them, as text."""
    return json.dumps(_encode(value), sort_keys=True)


def from_json(text: str) -> Any:
    """Invert `to_json`."""
    return _decode(json.loads(text))


def _encode(value: Any) -> Any:
    match value:
        case np.datetime64():
            return {"datetime64": str(value)}
        case np.timedelta64():
            return {"timedelta64": [int(value.astype(np.int64)), np.datetime_data(value.dtype)[0]]}
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item) for item in value]
        case tuple():
            return {"tuple": _encode(list(value))}
        case dict():
            return {"fields": {key: _encode(item) for key, item in value.items()}}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case pd.Interval():
            return {"interval": _encode([value.left, value.right, value.closed])}
        case dt.datetime():
            return {"timestamp": _encode([pd.Timestamp(value).to_datetime64(), value.tzinfo])}
        case dt.date():
            return {"date": value.isoformat()}
        case dt.time():
            return {"clock": value.isoformat()}
        case dt.timedelta():
            return {"duration": _encode(pd.Timedelta(value).to_timedelta64())}
        case dt.tzinfo():
            return {"zone": _zone_name(value)}
        case pd.offsets.BaseOffset() if type(value) in _OFFSETS.values():
            return {"offset": [type(value).__name__, _encode(_offset_arguments(value))]}
    raise DataError(
        f"The time or label {value!r} cannot be saved, because it is of type "
        f"{type(value).__name__}. Use text, numbers, or pandas' own times and frequencies."
    )


def _zone_name(zone: dt.tzinfo) -> str | float:
    """Return a zone's IANA name, or a fixed zone's seconds east of UTC."""
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    # pytz and dateutil show the name, or the path of the zone's file, in quotes.
    if quoted := re.search(r"'(?:.*zoneinfo/)?([A-Z][\w/+-]*)'", repr(zone)):
        return quoted[1]
    raise DataError(
        f"The time zone {zone!r} has no name to save. Use one such as tz_convert('Europe/Oslo')."
    )


def _offset_arguments(offset: pd.offsets.BaseOffset) -> dict[str, Any]:
    arguments = {"n": offset.n, "normalize": offset.normalize, **offset.kwds}
    if (calendar := arguments.pop("calendar", None)) is not None:
        arguments["holidays"] = list(calendar.holidays)
        days = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
        arguments["weekmask"] = " ".join(days[calendar.weekmask])
    return arguments


def _zone(name: str | float) -> dt.tzinfo:
    return ZoneInfo(name) if isinstance(name, str) else dt.timezone(dt.timedelta(seconds=name))


def _timestamp(moment: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    return pd.Timestamp(moment, tz="UTC").tz_convert(zone)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "datetime64": np.datetime64,
    "timedelta64": lambda parts: np.timedelta64(*parts),
    "tuple": tuple,
    "period": lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    "interval": lambda parts: pd.Interval(*parts),
    "timestamp": lambda parts: _timestamp(*parts),
    "date": dt.date.fromisoformat,
    "clock": dt.time.fromisoformat,
    "duration": pd.Timedelta,
    "zone": _zone,
    "offset": lambda parts: _OFFSETS[parts[0]](**parts[1]),
}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "fields":
        return {key: _decode(item) for key, item in content.items()}
    return _BUILDERS[kind](_decode(content))
