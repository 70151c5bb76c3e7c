"""Numbers as people write them: `1,299.00`, `12,50 €`, `Rs. 1,20,000`, `(5.00)`."""

import math
import re
from collections.abc import Iterable

import regex

from shorttext_jax.util.characters import normalize

_UNIT = r"[\p{L}\p{Sc}%°]{0,4}(?:(?<=\p{L})\.)?"
_NUMBER = regex.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>{_UNIT}) ?(?P<sign>-?)"
    r"(?P<digits>(?:\d+(?:[ ']\d{3})*)?(?:[.,]\d+)*)(?<=\d)(?P<exponent>e[-+]?\d{1,3})?"
    rf"(?:[.,/]-|\.)? ?(?P<after>{_UNIT})\)?"
)
_SPELLINGS = str.maketrans("−–’٫٬", "--'.,")
_LONGEST = 40  # characters
_AMBIGUOUS = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")
_GROUPED = re.compile(r"\d{1,3}(([.,])\d{2,3})*[.,]\d{3}|\d*")


def read_number(cell: str, decimal_mark: str) -> float:
    """NaN if it is none. `decimal_mark` decides only what could be either, such as `1,299`."""
    if not (match := _match(cell)):
        return math.nan
    digits = re.sub("[ ']", "", match["digits"])
    mark = _own_mark(match["digits"]) or decimal_mark
    whole, _, fraction = digits.partition(mark)
    if not (_GROUPED.fullmatch(whole) and re.fullmatch(r"\d*", fraction)):  # as in a date
        return math.nan
    value = float(f"0{re.sub('[.,]', '', whole)}.{fraction}{match['exponent'] or ''}")
    value = -value if {"-", "("} & set(match.captures("sign")) else value
    return value if math.isfinite(value) else math.nan


def decimal_mark(cells: Iterable[str]) -> str:
    """The one that most of a column's cells show, or else the point."""
    marks = [_own_mark(match["digits"]) for match in map(_match, cells) if match]
    return "," if marks.count(",") > marks.count(".") else "."


def unit(cell: str) -> str:
    """The letters around a number, such as `kg`."""
    match = _match(cell)
    return "".join(filter(str.isalpha, match["before"] + match["after"])) if match else ""


def _match(cell: str) -> regex.Match[str] | None:
    plain = " ".join(normalize(cell).translate(_SPELLINGS).split())
    return _NUMBER.fullmatch(plain) if len(plain) <= _LONGEST else None


def _own_mark(digits: str) -> str:
    """The decimal mark that these digits show, if they show one."""
    marks = re.findall("[.,]", digits)
    if not marks or _AMBIGUOUS.fullmatch(digits):
        return ""
    return {".": ",", ",": "."}[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]
