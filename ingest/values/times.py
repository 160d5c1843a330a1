"""Instants as producers write them, to the nanosecond."""

import re
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal
from email.utils import parsedate_tz
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BILLION = 10**9

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d):([0-5]\d|60)(?:\.(\d+))? ?(?:[Zz]|UTC|([+-]\d\d(?::?[0-5]\d)?))?)?", re.ASCII
)
# The library's parser takes an unknown zone for UTC and skips what follows, so the shape is checked first.
_HTTP_DATE = re.compile(
    # RFC 2822, which covers HTTP's usual form, and RFC 850.
    r"(?:[a-z]{3,9}, ?)?\d\d?[ -][a-z]{3}[ -](?:[1-9]\d)?\d\d \d\d:\d\d(?::(?:[0-5]\d|60))? "
    r"(?:GMT|UTC?|Z|[ECMP][SD]T|[+-](?:[01]\d|2[0-3])[0-5]\d)(?: \([a-z]+\))?"
    # C's asctime, which HTTP takes as UTC.
    r"|[a-z]{3} [a-z]{3} [ \d]\d \d\d:\d\d:(?:[0-5]\d|60) [1-9]\d{3}",
    re.ASCII | re.IGNORECASE,
)
_PLAIN_UTC = re.compile(r"2\d{3}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?Z", re.ASCII)
# Eight digits are a date such as 20260301, not a day in 1970.
_NUMBER = re.compile(r"(?!\d{8}$)\d{1,30}(\.\d{1,30})?", re.ASCII)
# Unix time in s, ms, µs and ns. Each bound is the year 5138 in its own unit and 1973 in the next.
_UNITS = ((10**11, 9), (10**14, 6), (10**17, 3), (10**20, 0))
_WIDE = Context(prec=40, rounding=ROUND_FLOOR)
# A day's margin, so that the instant can be shown in any time zone.
EARLIEST, LATEST = datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


def nanoseconds(value: Any) -> int | None:
    """Nanoseconds since 1970, or None if the value is no time."""
    if isinstance(value, str):
        if match := _RFC_3339.fullmatch(value):
            return _from_text(*match.groups())
        if _HTTP_DATE.fullmatch(value):
            return _from_http_date(value)
        value = Decimal(value) if _NUMBER.fullmatch(value) else None
    if type(value) in (int, Decimal):
        for bound, scale in _UNITS:
            if 0 <= value < bound:
                return int(value * 10**scale if type(value) is int else value.scaleb(scale, _WIDE))
    return None


def _from_text(day: str, minute: str | None, second: str | None, fraction: str | None, zone: str | None) -> int | None:
    try:
        start = datetime.fromisoformat(f"{day}T{minute or '00:00'}{zone or 'Z'}")
    except ValueError:
        return None
    if not EARLIEST <= start < LATEST:
        return None
    # Seconds are added apart because datetime knows no leap second.
    seconds = (start - EPOCH) // timedelta(seconds=1) + int(second or 0)
    return seconds * BILLION + int((fraction or "")[:9].ljust(9, "0"))


def _from_http_date(text: str) -> int | None:
    if (parts := parsedate_tz(text)) is None:
        return None
    year, month, day, hour, minute, second = parts[:6]
    offset = parts[9] or 0
    zone = "{}{:02}{:02}".format("-" if offset < 0 else "+", *divmod(abs(offset) // 60, 60))
    return _from_text(f"{year:04}-{month:02}-{day:02}", f"{hour:02}:{minute:02}", str(second), None, zone)


def from_plain_utc(value: Any) -> datetime | None:
    """The form that most producers write, to the microsecond and five times as fast. None for any other."""
    try:
        return datetime.fromisoformat(value) if type(value) is str and _PLAIN_UTC.fullmatch(value) else None
    except ValueError:
        return None


def to_datetime(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=instant // 1000)


def to_text(instant: int) -> str:
    """RFC 3339 in UTC at a fixed width, so that texts sort as their instants do."""
    seconds, fraction = divmod(instant, BILLION)
    return f"{(EPOCH + timedelta(seconds=seconds)).isoformat()[:19]}.{fraction:09}Z"
