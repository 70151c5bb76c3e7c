"""Spreadsheets, with each cell as its sheet shows it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shorttext_jax.data import sources
from shorttext_jax.data.columns import (
    MAX_TITLE_ROWS,
    Batch,
    Column,
    counted,
    find_header,
    folded,
    further_header_rows,
    likeliest_header,
    listing,
    require,
    shown,
)
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError, warn

Grid = list[list[Any]]

_ADVICE = " If it has no header, name its columns in order, as in --columns=label,text."
# A number format that pads with zeros, such as 000 or 000\-0000.
_PADDED = re.compile(r"0[0\\\- ]*0")
_ESCAPE = re.compile("_x(00[01][0-9A-F]|FFF[EF])_")  # of a control character, which openpyxl leaves


class _ErrorValue(str):
    """The text that a failed formula shows, such as #N/A."""


def read_excel(
    path: Path, columns: Sequence[Column], options: DataOptions, left_out: list[str]
) -> Iterator[Batch]:
    """Reads the named sheet, or else the first visible one that has the required columns."""
    with sources.open_bytes(path) as raw:
        content = raw.read()
    try:
        sheets, merged = _sheets(content, path, options.sheet)
    except InputError:
        raise
    # Both parsers pass on whatever their zip and XML libraries raise.
    except Exception as error:
        raise InputError(
            f"{path} is not a whole Excel file ({error}). Check its extension, or save it again."
        ) from error
    starts = {
        name: [[*map(str, row)] for row in rows[: MAX_TITLE_ROWS + 3]]
        for name, rows in sheets.items()
    }
    fitting = {name: best[1] for name in sheets if (best := find_header(starts[name], columns))}
    name = next(iter(fitting or sheets))
    rows, origin = sheets[name], f"{path}, sheet {shown(name)}"
    top, names = fitting.get(name, -1), options.listed("columns")
    header = starts[name][top] if fitting else names or likeliest_header(starts[name])
    found = require(header, columns, origin, _ADVICE)
    if max(found.values()) >= len(rows[0]):
        raise InputError(f"{origin} has fewer columns than --columns names.")
    if len(fitting) > 1:
        left_out.append(f"the sheets {listing(list(fitting)[1:])} of {path}; --sheet chooses one")
    filled = [i for i, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    if titles := sum(index < top for index in filled):
        left_out.append(f"{counted(titles, 'row')} above the header of {path}")
    if fitting and (further := further_header_rows(header, starts[name][top + 1 :])):
        left_out.append(f"{counted(further, 'further header row')} in {path}")
        top += further
    below = range(top + 1, filled[-1] + 1)
    # In a single column an empty row is an empty text, and predictions must stay aligned.
    single = sum(bool(cell.strip()) for cell in header) == 1
    kept = below if single else [index for index in filled if index > top]
    if len(kept) < len(below):
        left_out.append(f"{counted(len(below) - len(kept), 'blank row')} in {path}")
    # A merged cell's value is stored in its first row alone.
    for (first, left), (last, _) in merged[name]:
        if first > top and left in found.values():
            for row in rows[first + 1 : last + 1]:
                row[left] = rows[first][left]
    cells = {role: [rows[index][at] for index in kept] for role, at in found.items()}
    numbers = [index + 1 for index in kept]
    for role, at in found.items():
        cells[role] = _without_errors(cells[role], numbers, f"{origin}: {shown(header[at])}")
    yield Batch(cells, numbers, f"{origin}, row", header)


def _sheets(content: bytes, path: Path, wanted: str) -> tuple[dict[str, Grid], dict[str, Any]]:
    """Returns the cells of each sheet that is not empty, and each one's merged ranges."""
    import python_calamine

    book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    visible = python_calamine.SheetVisibleEnum.Visible
    sheets = {
        sheet.name: book.get_sheet_by_name(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == python_calamine.SheetTypeEnum.WorkSheet
        and (folded(sheet.name) == folded(wanted) if wanted else sheet.visible == visible)
    }
    if wanted and not sheets:
        raise InputError(
            f"{path} has no sheet {shown(wanted)}. Set --sheet to one of"
            f" {listing(book.sheet_names, 15)}."
        )
    if _is_xlsx(content):
        grids = _xlsx_grids(content, {name: sheet.end for name, sheet in sheets.items()})
    else:
        grids = {
            name: [[*map(_whole, row)] for row in sheet.to_python(skip_empty_area=False)]
            for name, sheet in sheets.items()
        }
    grids = {name: rows for name, rows in grids.items() if any(map(any, map(_as_text, rows)))}
    if not grids:
        raise InputError(f"{path} is empty. Name a file that has rows.")
    return grids, {name: sheets[name].merged_cell_ranges or [] for name in grids}


def _is_xlsx(content: bytes) -> bool:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _xlsx_grids(content: bytes, ends: dict[str, tuple[int, int] | None]) -> dict[str, Grid]:
    """Reads the sheets with openpyxl, since calamine gives no cell formats and no errors."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it drops
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        return {
            name: [
                [*map(_as_shown, row)] for row in book[name].iter_rows(1, end[0] + 1, 1, end[1] + 1)
            ]
            for name, end in ends.items()
            if end
        }


def _as_shown(cell: Any) -> Any:
    """Returns an openpyxl cell's value as its sheet shows it, such as 007 for a padded 7."""
    value = _whole(cell.value)
    if value is None:
        return ""
    if cell.data_type == "e":
        return _ErrorValue(value)
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date()
    if type(value) is int and value >= 0 and _PADDED.fullmatch(pattern := cell.number_format):
        pattern, digits = pattern.replace("\\", ""), str(value).zfill(pattern.count("0"))
        extra = len(digits) - pattern.count("0")
        return digits[:extra] + pattern.replace("0", "{}").format(*digits[extra:])
    return value


def _whole(cell: Any) -> Any:
    """Returns 7.0 as 7. Excel stores every number as a float, but shows it in that way."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _as_text(row: list[Any]) -> list[str]:
    return [str(cell).strip() for cell in row]


def _without_errors(cells: list[Any], numbers: list[int], column: str) -> list[Any]:
    """Returns the cells with each failed formula emptied, and warns if there are any."""
    failed = [isinstance(cell, _ErrorValue) for cell in cells]
    if any(failed):
        first = failed.index(True)
        warn(
            f"{column} has a formula's error in {counted(sum(failed), 'row')}, such as"
            f" {cells[first]} in row {numbers[first]}. They are read as empty."
        )
    return ["" if error else cell for cell, error in zip(cells, failed, strict=True)]
