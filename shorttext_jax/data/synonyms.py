"""`--synonyms`: a code book's index. Its entries teach, but are not rows and are never scored."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.columns import Column, Kind, counted, listing
from shorttext_jax.data.labels import parse_labels
from shorttext_jax.data.memory import as_texts, table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import Table, read_table
from shorttext_jax.util.errors import InputError, warn

_ADVICE = "Name the column of synonyms text, and that of their classes label."


def with_synonyms(
    listed: ClassList | None, table: Table, options: DataOptions, known: Sequence[str] = ()
) -> ClassList:
    """Adds the synonyms that `read_synonyms` has read.

    If classes are `listed`, a synonym must be of one of them or of a `known` class. Otherwise the
    synonyms' labels are classes.
    """
    classes = [*known, *(listed.descriptions if listed else ())]
    parsed, texts = parse_labels(table, options, classes), table.strings("text") or []
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    found: dict[str, dict[str, None]] = {}
    lines, labels = parsed.matrix.nonzero()
    for line, label in zip(lines.tolist(), labels.tolist(), strict=True):
        if texts[line]:
            found.setdefault(parsed.names[label], {})[texts[line]] = None
    if not found:
        raise InputError(f"{table.origin} has no row with both a text and a label. Fill them in.")
    if listed and (others := sorted(found.keys() - set(classes))):
        if len(others) == len(found):
            raise InputError(
                f"{table.origin} has no synonym of a listed class: its labels are"
                f" {listing(others)}. Give the classes' codes or names."
            )
        count = counted(sum(len(found.pop(label)) for label in others), "synonym")
        warn(f"{table.origin}: left out {count} of {listing(others)}, which --classes lacks.")
    listed = listed or ClassList({}, {}, is_complete=False)
    synonyms = {
        label: [*dict.fromkeys([*listed.synonyms.get(label, ()), *found.get(label, ())])]
        for label in sorted({*listed.synonyms, *found})
    }
    descriptions = listed.descriptions if listed.is_complete else dict.fromkeys(synonyms, "")
    return dataclasses.replace(listed, descriptions=descriptions, synonyms=synonyms)


def read_synonyms(source: Any, options: DataOptions, label_column: str = "label") -> Table:
    """Reads a file, a table, or a dict of lists by label. `label_column` is that of `--classes`."""
    if isinstance(source, Mapping):
        pairs = [
            (text, str(label))
            for label, texts in source.items()
            for text in (
                texts if isinstance(texts, Iterable) and type(texts) is not str else [texts]
            )
        ]
        texts = as_texts([text for text, _ in pairs], "synonyms")
        table = table_of_columns(texts, [[label] for _, label in pairs])
        return dataclasses.replace(table, origin="synonyms")
    columns = [
        Column(role, role, kind, True, _ADVICE, aliases, needs_header=True)
        for role, kind, aliases in (
            ("text", Kind.TEXT, (options.text_column,)),
            ("label", Kind.LIST, (options.label_column, label_column)),
        )
    ]
    return read_table(source, columns, DataOptions(encoding=options.encoding), "synonyms")
