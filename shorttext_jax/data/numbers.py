"""Numbers as people write them: `1,299.00`, `12,50 €`, `Rs. 1,20,000`, `(5.00)`, `5.00 DR`."""

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import regex

from shorttext_jax.data.columns import shown
from shorttext_jax.util.characters import normalize

_UNIT = r"[\p{L}\p{Sc}%°]{0,4}(?:(?<=\p{L})\.)?"
_SIDE = r"\(?(?P<side>cr|dr|credit|debit)(?!\p{L})\.?\)?"  # of an account
_NUMBER = regex.compile(
    rf"(?:{_SIDE} ?)?(?P<sign>[-+(]?) ?(?P<before>{_UNIT}) ?(?P<sign>[-+(]?) ?"
    r"(?P<digits>(?:\d+(?:[ ']\d{3})*)?(?:[.,]\d+)*)(?<=\d)(?P<exponent>e[-+]?\d{1,3})?"
    # `12,-` is a whole amount, and `18+` is a range. `12.50-` and `12.50+` have signs.
    r"(?:[.,/]-|\.|(?<=[.,]\d+) ?\+| ?(?P<sign>-)(?!\p{L}))?\)?"
    rf"(?: ?{_SIDE})? ?(?P<after>{_UNIT}) ?(?P<sign>-?)\)?(?: ?{_SIDE})?"
)
_SPELLINGS = str.maketrans("−–—‐‒▲△’٫٬", "-------'.,")  # Japanese accounts write ▲ for minus
_LONGEST = 40  # characters
_AMBIGUOUS = re.compile(r"(?!0)\d{1,3}[.,]\d{3}")
_GROUPED = re.compile(r"\d{1,3}(([.,])\d{2,3})*[.,]\d{3}|\d*")
_CENTS = re.compile(r"[.,]\d\d$")

# The letters that banks write for a debit and for a credit. Elsewhere, some of them are units.
_DEBITS, _CREDITS = ("d", "db", "s", "af"), ("cr", "c", "h", "bij")
_NUMERIC_SHARE = 0.8  # of a column's filled cells; the others, such as "n/a", are categories
_SAMPLE_CELLS = 20_000


class _Written(NamedTuple):
    """A number's pieces, as its cell gives them."""

    digits: str
    exponent: str
    negative: bool
    unit: str
    credit: bool


@dataclasses.dataclass(frozen=True)
class ColumnReading:
    """How the cells of a feature column are read. It is decided once, on the training rows."""

    numeric: bool
    decimal_mark: str = "."
    negative_letters: str = ""  # as `cr`, where such a mark is all that tells two kinds apart

    @classmethod
    def of(cls, cells: Sequence[str]) -> Self:
        """Returns the reading that fits these cells."""
        filled = _sample(cells)
        mark = decimal_mark(set(filled))
        parsed = (_parse(cell) for cell in filled)
        numbers = [number for number in parsed if number and not math.isnan(_value(number, mark))]
        letters = _negative_letters(numbers)
        # With several units, as in "500 g" and "1 kg", the numbers do not compare.
        comparable = bool(letters) or len({number.unit for number in numbers} - {""}) < 2
        return cls(comparable and len(numbers) > _NUMERIC_SHARE * len(filled), mark, letters)

    def number(self, cell: str) -> float:
        """Returns the cell's number, or NaN if the cell or its column is not numeric."""
        if not (self.numeric and (number := _parse(cell))):
            return math.nan
        value = _value(number, self.decimal_mark)
        marked = self.negative_letters and _letters(number) == self.negative_letters
        return -abs(value) if marked else value

    def description(self, cells: Sequence[str]) -> str:
        """Returns a phrase for the summary, with the least of the cells as an example."""
        if not self.numeric:
            return "categories or short texts"
        values = {cell: self.number(cell) for cell in _sample(cells)}
        value, cell = min((value, cell) for cell, value in values.items() if not math.isnan(value))
        return f"numbers ({shown(cell)} is {value:.12g})"


def decimal_mark(cells: Iterable[str]) -> str:
    """Returns the decimal mark that most of a column's cells show, or else the point."""
    marks = [_shown_mark(number.digits) for number in map(_parse, cells) if number]
    return "," if marks.count(",") > marks.count(".") else "."


def _sample(cells: Sequence[str]) -> list[str]:
    """Returns the filled cells or, in a long column, those at evenly spread places."""
    filled = list(filter(None, cells))
    if len(filled) <= _SAMPLE_CELLS:
        return filled
    # An irrational step cannot fall in with a pattern, such as debits and credits by turns.
    return [filled[int(n * math.sqrt(2) % 1 * len(filled))] for n in range(_SAMPLE_CELLS)]


def _parse(cell: str) -> _Written | None:
    plain = " ".join(normalize(cell).translate(_SPELLINGS).split())
    if plain.startswith("<") and plain.endswith(">"):  # as some ledgers write brackets
        plain = f"({plain[1:-1]})"
    if len(plain) > _LONGEST or not (match := _NUMBER.fullmatch(plain)):
        return None
    marks = {*match.captures("sign"), *(side[0] for side in match.captures("side"))}
    letters = "".join(filter(str.isalpha, match["before"] + match["after"]))
    negative = not marks.isdisjoint("-(d")
    return _Written(match["digits"], match["exponent"] or "", negative, letters, "c" in marks)


def _value(number: _Written, decimal_mark: str) -> float:
    digits = re.sub("[ ']", "", number.digits)
    whole, _, fraction = digits.partition(_shown_mark(number.digits) or decimal_mark)
    if not (_GROUPED.fullmatch(whole) and re.fullmatch(r"\d*", fraction)):  # as in a date
        return math.nan
    value = float(f"0{re.sub('[.,]', '', whole)}.{fraction}{number.exponent}")
    value = -value if number.negative else value
    return value if math.isfinite(value) else math.nan


def _shown_mark(digits: str) -> str:
    """Returns the decimal mark that these digits show, or "" if they show none."""
    marks = re.findall("[.,]", digits)
    if not marks or _AMBIGUOUS.fullmatch(digits):
        return ""
    return {".": ",", ",": "."}[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1]


def _letters(number: _Written) -> str:
    return "cr" if number.credit else number.unit


def _negative_letters(numbers: Sequence[_Written]) -> str:
    """Returns the letters that stand for a minus, in a column of amounts that has no other.

    A card's statement writes `12.50` and `12.50 CR`, and a German bank `12,50 S` and `12,50 H`.
    """
    kinds = set(map(_letters, numbers))
    if len(kinds) != 2 or any(number.negative for number in numbers):
        return ""
    if "cr" not in kinds and not all(_CENTS.search(number.digits) for number in numbers):
        return ""
    if "cr" in kinds or kinds <= {"", *_DEBITS, *_CREDITS}:
        return next(letters for letters in (*_DEBITS, *_CREDITS) if letters in kinds)
    return ""
