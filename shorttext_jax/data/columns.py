"""Which columns are wanted from a file, and finding them in its header."""

import dataclasses
import difflib
import enum
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from shorttext_jax.util.errors import InputError

MAX_TITLE_ROWS = 30
FEATURE = "feature:"  # what the roles of --feature_columns begin with


class Kind(enum.Enum):
    """What a column's cells hold, which decides how they are read."""

    TEXT = enum.auto()
    ID = enum.auto()  # stripped, and the number 7.0 is "7"
    LIST = enum.auto()  # one text or a list of texts
    CELL = enum.auto()  # like ID, but a list or an object becomes JSON
    WEIGHT = enum.auto()


@dataclasses.dataclass(frozen=True)
class Column:
    """A column that is wanted from a file."""

    role: str  # what the code calls it, such as "text" or "label"
    name: str  # its name in the file
    kind: Kind = Kind.TEXT
    required: bool = False
    advice: str = ""  # what to do if it is missing
    aliases: tuple[str, ...] = ()
    convert: Callable[[Any], Any] | None = None  # from a publisher's cell to an ordinary one
    # The names of several columns that give this one. A file without them may have `name` instead.
    parts: tuple[str, ...] = ()
    # Makes one column of the parts or, if there are none, of all the columns that have `name`.
    join: Callable[[Sequence[Any]], Any] | None = None
    needs_header: bool = False  # `--columns` and `--separator` do not apply to its file

    def part_role(self, place: int) -> str:
        """Returns the role under which a reader finds one of the columns that are to be joined."""
        return f"part {place:06} of {self.role}"

    def part_roles(self, roles: Iterable[str]) -> list[str]:
        """Returns those of the `roles` that belong to this column's parts, in order."""
        pattern = re.compile(rf"part \d+ of {re.escape(self.role)}")
        return sorted(filter(pattern.fullmatch, roles))

    def is_among(self, names: Collection[str]) -> bool:
        """Returns whether a header with these `folded` names has this column, or all its parts."""
        has_parts = bool(self.parts) and all(folded(part) in names for part in self.parts)
        return has_parts or any(folded(name) in names for name in (self.name, *self.aliases))


@dataclasses.dataclass(frozen=True)
class Batch:
    """Some rows as a reader found them, before their cells are checked."""

    cells: dict[str, Any]  # by role: an Arrow array, or a list of Python values
    numbers: Sequence[int]  # where each row is, for messages
    place: str  # what the numbers count, such as "news.jsonl, line"
    header: Sequence[str] = ()  # the names of all the source's columns, if it has names


def shown(value: str) -> str:
    """Returns a value in quotes, for a message.

    A long value loses its middle and not its end, since paths differ at their ends.
    """
    return repr(value if len(value) <= 60 else f"{value[:24]}...{value[-33:]}")


def listing(values: Iterable[str], most: int = 5) -> str:
    """Returns the first few values for a message, and how many more there are."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + rest


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 row" or "2 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def folded(name: str) -> str:
    """Returns a column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", " ", name).strip().casefold()


def positions(header: Sequence[str], columns: Sequence[Column], origin: str) -> dict[str, int]:
    """Returns the index in `header` of each column that it has, by role.

    An exact spelling is preferred. Columns that are to be joined are found under their `part_role`.
    """
    keys = [folded(name) for name in header]

    def places(name: str, may_repeat: bool = False) -> list[int]:
        wanted = folded(name)
        alike = [index for index, key in enumerate(keys) if key == wanted]
        matches = [index for index in alike if header[index] == name] or alike
        if len(matches) > 1 and not may_repeat:
            raise InputError(
                f"{origin} has {len(matches)} columns named {shown(name)}. Rename all but one."
            )
        return matches

    found = {}
    for column in columns:
        parts = {place: at for place, name in enumerate(column.parts) for at in places(name)}
        may_repeat = bool(column.join) and not column.parts
        named = (places(name, may_repeat) for name in (column.name, *column.aliases))
        whole = [] if 0 < len(parts) == len(column.parts) else next(filter(None, named), [])
        if len(whole) == 1:
            found[column.role] = whole[0]
        else:
            joined = dict(enumerate(whole)) or parts
            found |= {column.part_role(place): at for place, at in joined.items()}
    return found


def require(
    header: Sequence[str], columns: Sequence[Column], origin: str, advice: str = ""
) -> dict[str, int]:
    """Returns `positions`, or raises an error that names a missing column and the nearest names.

    `advice` is added to the error if none of the required columns is there.
    """
    found = positions(header, columns, origin)
    required = [column for column in columns if column.required]
    names = {folded(name): name for name in header if name.strip()}
    if not (missing := [column for column in required if not column.is_among(names)]):
        return found
    absent = [
        name
        for column in missing
        for name in column.parts or [column.name]
        if folded(name) not in names
    ]
    free = names.keys() - {folded(header[index]) for index in found.values()}
    nearest = difflib.get_close_matches(folded(absent[0]), sorted(free), cutoff=0.6)
    guess = " or ".join(shown(names[key]) for key in nearest)
    raise InputError(
        f"{origin} has no column {' or '.join(map(shown, absent))}. "
        + (f"Did you mean {guess}? " if guess else "")
        + f"Its columns are {listing(names.values(), 15) or 'none'}. "
        + " ".join(dict.fromkeys(column.advice for column in missing))
        + (advice if missing == required and not missing[0].needs_header else "")
    )


def find_header(rows: Sequence[Sequence[str]], columns: Sequence[Column]) -> tuple[int, int] | None:
    """Finds the row that has all the required columns and the most wanted ones.

    Returns the number of wanted columns in that row and the row's index, or None if no row fits.
    """
    best = None
    widths_above: list[int] = []
    for index, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
        keys = {folded(cell) for cell in row}
        present = [column.is_among(keys) for column in columns]
        fits = all(has for has, column in zip(present, columns, strict=True) if column.required)
        width = sum(bool(cell.strip()) for cell in row)
        # Rows as wide as this one are a table, not a title: a cell there only happens to match.
        inside_table = len(widths_above) > 1 and set(widths_above) == {width}
        if fits and not inside_table and (best is None or sum(present) > best[0]):
            best = (sum(present), index)
        if width:
            widths_above.append(width)
    return best


def further_header_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """Returns how many of the `rows` under a survey's header still describe its columns.

    Qualtrics adds the questions and then their import ids, and SurveyMonkey the kinds of answer.
    """

    def describes(name: str, cell: str) -> bool:
        return (
            folded(cell).replace('"', "").startswith("{importid:")
            or (folded(name), folded(cell)) == ("responseid", "response id")
            or (folded(cell) == "open ended response" and len(header) > 1)
        )

    filled = [(count, row) for count, row in enumerate(rows, 1) if any(map(str.strip, row))]
    return max((count for count, row in filled[:2] if any(map(describes, header, row))), default=0)


def likeliest_header(rows: Iterable[Sequence[str]]) -> Sequence[str]:
    """Returns the first row that is more than a title, so that an error can list its columns."""
    return max(rows, key=lambda row: min(sum(bool(cell.strip()) for cell in row), 2), default=[])
