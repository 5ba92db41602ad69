"""Days as people write them. Nothing is guessed: 03/04/2027 is two days until its column, or its user, says which."""

import calendar
import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, Self

from cvi_batch.errors import unknown
from cvi_batch.patients import UNKNOWN, folded

# In English, German, French, Spanish, Italian, Dutch and Portuguese. Any start of three letters or more will do.
MONTHS = (
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février fevrier febrero febbraio februari fevereiro",
    "march märz maerz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
)
WEEKDAYS = "mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun"
FILLER = re.compile(rf"\b(({WEEKDAYS})(day)?|the|of|de|at)\b|(?<=\d)(st|nd|rd|th|er)\b|[年月日]")
CLOCK = r"\d\d?(:\d\d){1,2}|\d\d([.h_-]?\d\d){1,2}|\d\.\d\d|\d\d?(?= ?[ap]m)"
ZONE = r"(z|[a-z]{2,4}t|utc)? ?([+-]\d\d:?(\d\d)?)?"  # the day is the one that was written, whatever this is
TIME_OF_DAY = re.compile(rf"[t ,_-]+({CLOCK})([.,]\d+)? ?([ap]\.?m\.?|uhr)? ?{ZONE}")
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(?=[T ]\d\d:|$)")
SPREADSHEET_EPOCH, SPREADSHEET_DAYS = date(1899, 12, 30), range(36526, 73051)  # from 2000 to 2099
YEARS = range(1950, 2100)
LONGEST = 60  # characters


class Order(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"

    @classmethod
    def named(cls, name: str | None) -> Self | None:
        if name and name not in list(cls):
            raise unknown("order of dates", name, cls)
        return cls(name) if name else None


class Written(NamedTuple):
    """The day that some text means in each order. None where that gives no day."""

    day_first: date | None = None
    month_first: date | None = None

    @property
    def is_a_date(self) -> bool:
        return any(self)

    @property
    def is_ambiguous(self) -> bool:
        return all(self) and self.day_first != self.month_first

    @property
    def only_order(self) -> Order | None:
        """That which it proves its column to have, as 25/04/2027 does."""
        if all(self) or not any(self):
            return None
        return Order.DAY_FIRST if self.day_first else Order.MONTH_FIRST

    def day(self, order: Order | None = None) -> date | None:
        if not self.is_ambiguous:
            return self.day_first or self.month_first
        return {Order.DAY_FIRST: self.day_first, Order.MONTH_FIRST: self.month_first, None: None}[order]


def is_blank(text: str) -> bool:
    return folded(text) in UNKNOWN


def read_date(text: str) -> Written:
    iso = ISO_DAY.match(text)  # a million times of day would be of no use to a cache
    return _read(iso[0] if iso else text) if len(text) <= LONGEST else Written()


@lru_cache(2**14)
def _read(text: str) -> Written:
    """All of it, or else the longest start of it that has only a time of day after it."""
    text = " ".join(FILLER.sub(" ", folded(text)).split())
    if re.fullmatch(r"\d{14}", text):
        text = text[:8]
    ends = [end for end in range(len(text), 0, -1) if end == len(text) or TIME_OF_DAY.fullmatch(text, end)]
    return next((written for end in ends if (written := _without_time(text[:end])).is_a_date), Written())


def _without_time(text: str) -> Written:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in SPREADSHEET_DAYS:
        return _either_way(SPREADSHEET_EPOCH + timedelta(int(text[:5])))
    if re.fullmatch(r"\d{8}", text):
        year_first = _day(text[:4], text[4:6], text[6:])
        return _either_way(year_first) if year_first else _without_time(f"{text[:2]}/{text[2:4]}/{text[4:]}")
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    if len(parts) != 3:
        return Written()
    first, second, third = parts
    if first.isdecimal() and len(first) == 4:
        return _either_way(_day(first, second, third))
    day_first, month_first = _day(third, second, first), _day(third, first, second)
    if not (first + second).isdecimal():  # the month is named
        return _either_way(day_first or month_first)
    return Written(day_first, month_first)


def _either_way(day: date | None) -> Written:
    return Written(day, day)


def _day(year: str, month: str, day: str) -> date | None:
    with suppress(ValueError):
        full_year = int(f"20{year}" if len(year) == 2 else year)
        if full_year in YEARS and len(day) <= 2:
            return date(full_year, int(month) if len(month) <= 2 else _month_named(month), int(day))
    return None


def _month_named(start: str) -> int:
    """Raises `ValueError` unless just one month fits."""
    (month,) = (n for n, names in enumerate(MONTHS, 1) if any(name.startswith(start) for name in names.split()))
    return month


def now() -> datetime:
    """The clock. It dates what is written, and never decides what is new or open."""
    return datetime.fromtimestamp(time.time(), UTC).replace(microsecond=0)


def timestamp() -> str:
    return f"{now():%Y-%m-%dT%H:%M:%SZ}"


def today() -> date:
    """By the machine's time zone, which is taken for the clinic's."""
    return now().astimezone().date()


def day_in_words(day: date) -> str:
    """As nobody can misread it: Mon 4 Jan 2027."""
    return f"{calendar.day_abbr[day.weekday()]} {day.day} {calendar.month_abbr[day.month]} {day.year}"


def time_in_words(stamp: str) -> str:
    """Of a `timestamp`, in the machine's time zone."""
    moment = datetime.fromisoformat(stamp).astimezone()
    return f"{day_in_words(moment.date())} at {moment:%H:%M}"
