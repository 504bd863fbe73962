"""Read a table's numbers and dates as spreadsheets write them. A whole column settles what one cell leaves open."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from cachebench.errors import InputError
from cachebench.traces.fields import SPREADSHEET_DAYS, clean, seconds, token_count, unix_time

_EMPTY = ("", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n")
_FLAGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "x", "wahr", "vrai"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "faux"), False),
}
_GROUP_SPACES = re.compile(r"(?<=\d)[ '_\u00a0\u2009\u202f\u2019](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,])(?:\d{2,3}\2)*\d{3})(?:(?!\2)[.,]0*)?")
_WHOLE = re.compile(r"(\d+)(?:[.,]0*)?")
_THREE_DECIMALS = re.compile(r"(?:0|\d{4,})([.,])000")
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?e\+?\d{1,2}")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d{2})(?!\d)")
_DAY_ALONE = re.compile(r"20\d{6}|4\d{4}|\d+([./-])\d+\1\d+|[^:]*[a-z]{3}[^:]*", re.IGNORECASE)
_DIGITS_OF_A_DATE = re.compile(r"20\d{6}(?:\d{4}|\d{6})?")
_SPREADSHEET_DAY_OF_1970 = 25_569
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7}


@dataclass
class TableColumn:
    """`places` says where in `file` each cell is."""

    file: str
    name: str
    cells: list[Any]
    places: Sequence[str]

    def texts(self) -> list[str | None]:
        """Return the cells without padding, and None for those that stand for nothing."""
        texts = ("" if cell is None else clean(cell).strip().removeprefix("'") for cell in self.cells)
        return [None if text.lower() in _EMPTY else text for text in texts]

    def refusal(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.file}, {self.places[index]}: {self.cells[index]!r:.40} under {self.name} {problem}.")


def token_counts(columns: Sequence[TableColumn]) -> list[list[int | None]]:
    """A count is whole, so 20.375 and 20,375 have a thousands mark. So has 20.000, unless a 0.000 shows otherwise."""
    texts = [column.texts() for column in columns]
    decimal_marks = {found[1] for some in texts for text in some if text and (found := _THREE_DECIMALS.fullmatch(text))}
    counts: list[list[int | None]] = []
    for column, some in zip(columns, texts, strict=True):
        counts.append([None if text is None else _count(text, decimal_marks) for text in some])
        for index, (text, count) in enumerate(zip(some, counts[-1], strict=True)):
            if text is not None and count is None:
                raise column.refusal(index, "is not a whole number of tokens")
    return counts


def flags(column: TableColumn) -> list[bool]:
    read = []
    for index, text in enumerate(column.texts()):
        word = found[1] if (found := _WHOLE.fullmatch(text or "0")) else (text or "").lower()
        if word not in _FLAGS:
            raise column.refusal(index, "is neither 1 nor 0")
        read.append(_FLAGS[word])
    return read


def times(column: TableColumn) -> list[float | None]:
    texts = column.texts()
    day_first = _is_day_first(column, texts)
    read = [None if text is None else _time(text, day_first) for text in texts]
    for index, (text, time) in enumerate(zip(texts, read, strict=True)):
        if text is not None and time is None:
            raise column.refusal(index, "is not a date with a time; write it as 2026-06-29T14:50:30Z")
    given = [index for index, text in enumerate(texts) if text]
    if len(given) > 1 and all(_DAY_ALONE.fullmatch(texts[index] or "") for index in given):
        raise column.refusal(given[0], "has no time of day, and pauses decide what a cache keeps; add it")
    return read


def _count(text: str, decimal_marks: set[str]) -> int | None:
    if text.isdecimal():
        return token_count(text)
    text = _GROUP_SPACES.sub("", text.lower().removeprefix("+"))
    if (grouped := _GROUPED.fullmatch(text)) and grouped[2] not in decimal_marks:
        return token_count(grouped[1].replace(grouped[2], ""))
    if whole := _WHOLE.fullmatch(text):
        return token_count(whole[1])
    return token_count(round(float(text.replace(",", ".")))) if _EXPONENT.fullmatch(text) else None


def _is_day_first(column: TableColumn, texts: Sequence[str | None]) -> bool:
    dates = {index: found for index, text in enumerate(texts) if text and (found := _DAY_OR_MONTH_FIRST.match(text))}
    day_first = [index for index, date in dates.items() if int(date[1]) > 12]
    month_first = [index for index, date in dates.items() if int(date[3]) > 12]
    if day_first and month_first:
        problem = f"has the month first, but {column.places[day_first[0]]} has the day first; write dates as 2026-06-29"
        raise column.refusal(month_first[0], problem)
    # Nobody writes the month first with dots.
    undecided = [index for index, date in dates.items() if date[2] != "." and int(date[1]) != int(date[3])]
    if undecided and not day_first and not month_first:
        raise column.refusal(undecided[0], "may have the day or the month first; write dates as 2026-06-29")
    return not month_first


def _time(text: str, day_first: bool) -> float | None:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text) and int(text[:5]) in SPREADSHEET_DAYS:
        return round((float(text.replace(",", ".")) - _SPREADSHEET_DAY_OF_1970) * 86_400, 3)
    if _EXPONENT.fullmatch(text.lower()):
        return None  # A spreadsheet has rounded the time away.
    if re.fullmatch(r"\d(?:[.,' \u00a0\u202f]\d{3}){3,}", text):
        text = re.sub(r"\D", "", text)
    # The readers of ISO 8601, RFC 2822 and Unix time would take these for something else.
    is_other = (
        _DIGITS_OF_A_DATE.fullmatch(text)
        or _DAY_OR_MONTH_FIRST.match(text)
        or re.search(r"[ap]\.?m\b", text, re.IGNORECASE)
    )
    if not is_other and (time := seconds(text.replace(",", ".") if text[0].isdecimal() else text)) is not None:
        return time
    # Imported here, since most tables do without it and it is slow to load.
    from dateutil import parser

    zones = {name: hours * 3600 for name, hours in _ZONE_HOURS.items()}
    try:
        day_first = day_first and bool(_DAY_OR_MONTH_FIRST.match(text))
        moment = parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=zones)  # noqa: DTZ901
        return unix_time(moment)
    except (ValueError, OverflowError, ArithmeticError):
        return None
