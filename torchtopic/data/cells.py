"""A file's cells as numbers and dates, however they are spelled, with no guess left unsaid."""

import re
import unicodedata
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from . import checks
from .tables import GAP_MARKS

if TYPE_CHECKING:
    from pandas import Series

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_FIRST_DAY = datetime(2000, 1, 1)  # gives a month its day, which would otherwise be today's
_CODE = r"-?0\d|\+\d{7,}$|-?\d{16,}$"  # leading zeros, telephone numbers and long ids are text
_MINUS = "\u2212"
_SPACES = " \u00a0\u202f'\u2019"  # between thousands
_CLOCK = r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_EITHER_ORDER = rf"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{{4}}|\d\d){_CLOCK}"
_ONE_ORDER = (
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|(?:[a-z]+,? )?(?:{_DAY}\.?[-/ ]?{MONTH}|{MONTH}\.? {_DAY})"
    rf"\.?,?[-/ ]?(?:\d{{4}}|(?P<short>\d\d))){_CLOCK}"
)


def typed(
    columns: list[tuple[str, "Series"]], decimal: str | None, dayfirst: bool | None, usual: bool
) -> list["Series"]:
    """Named columns of text. One that can be read in two ways follows the others that cannot.

    Where a decimal point is `usual`, 1.234 has one unless the file shows other habits, and a comma
    is never taken silently, since 1,2 may be a list. All else stays text and warns.
    """
    import pandas as pd

    trimmed = [cells.astype("string").str.strip() for _, cells in columns]
    given = [cells.mask(cells.isin(GAP_MARKS)) for cells in trimmed]
    numbers = [{mark: _numbers(own, mark) for mark in decimal or ".,"} for own in given]
    orders = [_orders(own.dropna().unique()) for own in given]
    marks = [
        {mark for mark, found in own.items() if isinstance(found, pd.Series)} for own in numbers
    ]
    asked, hint = decimal, _settled(marks)
    decimal = decimal or (None if usual and hint == "," else hint)
    dotted = any(
        order == {True} and "." in own.dropna().iloc[0]
        for order, own in zip(orders, given, strict=True)
    )
    points = usual and hint != "," and not dotted
    dayfirst = _settled(orders) if dayfirst is None else dayfirst

    def one(name: str, cells: "Series", own: "Series", readings: Any, able: Any, order: Any) -> Any:
        if len(able) == 1 or (able and readings["."].equals(readings[","])):
            if able == {","} and usual and not asked:
                checks.warn(
                    f"The column {name!r} is read with a decimal comma. Pass decimal=',' "
                    "(--decimal) to confirm it, or '.' if its cells are lists."
                )
            return readings[min(able)]
        if able and (mark := decimal or "." * (points and not own.str.contains(",").any())):
            return readings[mark]
        if able:
            _ambiguous(name, own[readings["."] != readings[","]], "decimal=',' or '.' (--decimal)")
        elif len(order) == 2 and dayfirst is None:
            _ambiguous(name, own, "dayfirst=True or False (--dayfirst, --no-dayfirst)")
        elif order and (found := _dates(name, own, dayfirst if len(order) == 2 else min(order))):
            return own.astype(object).map(found).infer_objects()
        elif twins := next(filter(None, readings.values()), None):
            checks.warn(
                f"The column {name!r} stays text, since {twins[0]!r} and {twins[1]!r} may be two "
                "codes. If they are one number, write it in one way."
            )
        return labels(cells)

    parts = zip(columns, given, numbers, marks, orders, strict=True)
    return [one(*column, *rest) for column, *rest in parts]


def labels(cells: "Series") -> "Series":
    """Text as tidy labels, with a gap for each that is blank."""
    import pandas as pd

    places, distinct = cells.fillna("").factorize()  # or each row would become a Python string
    found = pd.Series(distinct, dtype=object).map(tidy).mask(lambda own: own == "").infer_objects()
    return found.take(places).set_axis(cells.index)


def tidy(cell: Any) -> Any:
    """A label without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell


def dated(name: str, cells: "Series", dayfirst: bool | None) -> "Series":
    """A column that its file marks as text: dates in one spelling, and all else as tidy labels."""
    if not _orders(cells.dropna().str.strip().unique()):
        return cells.map(tidy).infer_objects()
    return typed([(name, cells)], ".", dayfirst, True)[0]


def _settled(possible: list[set[Any]]) -> Any:
    """The one reading that some columns demand and none rules out, or None."""
    demanded = {min(own) for own in possible if len(own) == 1} - {""}
    return demanded.pop() if len(demanded) == 1 else None


def _ambiguous(name: str, cells: "Series", remedy: str) -> None:
    checks.warn(
        f"The column {name!r} stays text, since {cells.dropna().iloc[0]!r} can be read in two "
        f"ways. Pass {remedy}."
    )


def _numbers(cells: "Series", decimal: str) -> "Series | list[str] | None":
    """Under that decimal mark, if every cell is a number or a gap; or cells that would merge."""
    import pandas as pd

    places, distinct = cells.factorize()
    if not isinstance(found := _distinct_numbers(pd.Series(distinct), decimal), pd.Series):
        return found
    found = pd.Series(found.array.take(places, allow_fill=True), cells.index, name=cells.name)
    return found if found.hasnans else found.astype(found.dtype.numpy_dtype)


def _distinct_numbers(cells: "Series", decimal: str) -> "Series | list[str] | None":
    import pandas as pd

    thousands, mark = f"[{_SPACES}{'.,'.replace(decimal, '')}]", re.escape(decimal)
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+)"
    number = rf"[-+{_MINUS}]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?|[iI]nf)"
    if not len(cells) or not all(own.str.fullmatch(number).all() for own in (cells[:9], cells)):
        return None
    if cells.str.match(_CODE).any():
        return None
    plain = cells.str.replace(thousands, "", regex=True).str.replace(decimal, ".")
    found = pd.to_numeric(plain.str.replace(_MINUS, "-"))
    fractions = found[plain.str.fullmatch(r"\d+\.\d*[1-9]0*").fillna(False)]
    if fractions.nunique() < plain[fractions.index].nunique():  # the codes 1.1 and 1.10
        distinct = fractions[~plain[fractions.index].duplicated()]
        twins = distinct[distinct == distinct[distinct.duplicated()].iloc[0]]
        return list(cells[twins.index])
    return found


def _orders(texts: Any) -> set[Any]:
    """The values of `dayfirst` under which all are dates; "" alone if the order is spelled out."""
    able, asked = {False, True}, False
    for text in texts:
        if found := re.fullmatch(_EITHER_ORDER, text, re.I):
            first, mark, second, year = found.groups()
            if mark[0] == "." and len(first + second + year) < 6:  # a version, as 1.2.10
                return set()
            able -= {True} if int(second) > 12 else set()
            able -= {False} if int(first) > 12 or mark[0] == "." else set()
            asked = True
        elif not re.fullmatch(_ONE_ORDER, text, re.I):
            return set()
    return able if asked else {""} if len(texts) else set()


def _dates(name: str, cells: "Series", dayfirst: Any) -> dict[str, str] | None:
    """Each spelling's date as in ISO 8601, or None if one is no date."""
    from dateutil.parser import parse

    found, guessed = {}, None
    for text in cells.dropna().unique():
        try:
            found[text] = iso(datetime.fromisoformat(text))
            continue
        except ValueError:
            either = re.fullmatch(_EITHER_ORDER, text, re.I)
        try:
            spelled = text.replace(". ", ".") if either else text
            moment = parse(spelled, dayfirst=bool(either and dayfirst), default=_FIRST_DAY)
        except (ValueError, OverflowError):
            return None
        if str(moment.year) not in text:
            guessed, moment = (
                text,
                moment.replace(moment.year - 100 * (moment.year > date.today().year)),
            )
        found[text] = iso(moment)
    if guessed:
        checks.warn(
            f"The column {name!r} has years of two digits, which are taken to be the latest that "
            f"have begun: {guessed!r} is {found[guessed]}. Write four digits to be sure."
        )
    return found


def iso(moment: date) -> str:
    return moment.isoformat().replace("T", " ").removesuffix(" 00:00:00")
