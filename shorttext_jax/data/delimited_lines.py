"""Writing CSV and TSV lines a column at a time. PyArrow's writer would quote every text."""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc

# A signed number such as the label -1, or a sign alone, is no formula. A cell that would look
# escaped already is escaped too, so that reading can always take one apostrophe off.
_FORMULA = re.compile(r"'*(?![+-][\d.]*\Z)(\s*[=+\-@]|[\t\r])")


def delimited_lines(columns: list[pa.Array], delimiter: str) -> bytes:
    """Returns the columns as UTF-8 lines, in which no cell can run as a spreadsheet's formula."""
    cells = [_cells(column, delimiter) for column in columns]
    lines = pc.binary_join_element_wise(*cells, delimiter)
    lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers skip an empty line
    return "\n".join([*lines.to_pylist(), ""]).encode()


def joined(values: list[str]) -> str:
    """Returns a list as one cell: its values joined by bars, or JSON if one of them has a bar."""
    ambiguous = any("|" in value for value in values)
    return json.dumps(values, ensure_ascii=False) if ambiguous else "|".join(values)


def unescaped(cells: pa.Array) -> pa.Array:
    """Returns the cells without the apostrophe that stops a spreadsheet from running them."""
    marked = pc.starts_with(cells, "'")
    if not pc.any(marked).as_py():
        return cells
    plain = [t[1:] if _FORMULA.match(t, 1) else t for t in cells.filter(marked).to_pylist()]
    return pc.replace_with_mask(cells, marked, pa.array(plain, pa.string()))


def _cells(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null("")
    if pa.types.is_list(column.type):
        lists = column.cast(pa.list_(pa.string())).to_pylist()
        column = pa.array([joined(values or []) for values in lists], pa.string())
    texts = _without_formulas(column.cast(pa.string()).fill_null(""))
    special = pc.match_substring_regex(texts, f'["\r\n{delimiter}]')
    escaped = pc.replace_substring(texts.filter(special), '"', '""')
    return pc.replace_with_mask(texts, special, pc.binary_join_element_wise('"', escaped, '"', ""))


def _without_formulas(texts: pa.Array) -> pa.Array:
    suspect = pc.invert(pc.ascii_is_alnum(pc.utf8_slice_codeunits(texts, 0, 1)))
    safe = [f"'{t}" if _FORMULA.match(t) else t for t in texts.filter(suspect).to_pylist()]
    return pc.replace_with_mask(texts, suspect, pa.array(safe, pa.string()))
