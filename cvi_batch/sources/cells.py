"""What every format of table is read into, and how large a table may be."""

import datetime
import json
import math
from collections.abc import Callable, Iterable
from typing import Any

type Rows = Iterable[tuple[int, list[str]]]  # each with the number that its user sees
type Table = Callable[[], Rows]  # gives its rows afresh each time

MOST_FILE_BYTES = 400_000_000  # a million long rows. The file is held whole, so more would cost a gigabyte to refuse
MOST_BYTES = 1_000_000_000  # that it unpacks to
MOST_COLUMNS = 1000  # with a heading
MOST_CELLS = 100_000_000  # in the formats that can describe far more cells than they have bytes


class BadTable(Exception):
    """The message goes on from "m.csv cannot be read:"."""


class PastLimit(BadTable):
    pass


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise PastLimit(f"it has over {limit:,} {what}, which is the limit")


def cell_text(value: Any, number_format: str = "") -> str:
    """What the spreadsheet shows: 7.0 is 7, and 7 in the format 000 is 007."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        digits = len(number_format) if set(number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if isinstance(value, bytes):  # some writers of Parquet do not mark text as text
        return value.decode(errors="backslashreplace")
    return str(value)
