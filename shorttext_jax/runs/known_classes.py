"""What a run knows of its classes from lists, a class map and an earlier model."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.class_changes import check_old_labels, completed, mapped_list
from shorttext_jax.data.class_list import ClassList, read_classes
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.class_table import named_columns
from shorttext_jax.data.columns import listing
from shorttext_jax.data.kept_corrections import Correction
from shorttext_jax.data.labels import written_labels
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.synonyms import read_synonyms, with_synonyms
from shorttext_jax.data.tables import Table
from shorttext_jax.runs.run_files import KEPT_MAP, read_record
from shorttext_jax.util.errors import InputError, warn

_log = logging.getLogger(__name__)


class ClassInputs(Protocol):
    """The inputs that speak of classes. Each is a path, a table or Python values, or else None."""

    @property
    def classes(self) -> Any: ...

    @property
    def class_columns(self) -> Any: ...

    @property
    def synonyms(self) -> Any: ...

    @property
    def class_map(self) -> Any: ...

    @property
    def added_classes(self) -> tuple[tuple[str, str], ...]:
        """The labels and descriptions that were typed on the run's labelling page."""


class KnownClasses(NamedTuple):
    """Everything here is as it stands after the class map."""

    earlier: list[str]  # The classes of the model that the run starts from.
    listed: ClassList | None
    class_map: ClassMap  # The run's own. That of `aliases` begins with the earlier model's.
    aliases: Aliases

    @classmethod
    def read(
        cls,
        inputs: ClassInputs,
        table: Table,
        options: DataOptions,
        earlier: Sequence[str],
        corrections: Sequence[Correction],
        kept: ClassMap,
    ) -> Self:
        """`options.aliases` are the `earlier` model's, and `kept` is the run folder's map."""
        inherited = options.aliases or Aliases(class_map=ClassMap((), options.exact_labels))
        listed, synonyms = _read_lists(inputs, options, earlier)
        book = _book(inherited, listed)
        given = ClassMap.of(kept if inputs.class_map is None else inputs.class_map, options)
        classes = [*earlier, *(listed.descriptions if listed else ())]
        own = _earlier_labels_as_codes(earlier, listed, given)
        if given:
            before = _aliases(classes, book, dataclasses.replace(given, changes=()))
            reading = dataclasses.replace(options, aliases=_aliases(classes, book, given))
            tables = [table] if synonyms is None else [table, synonyms]
            labels = [x for t in tables for x in written_labels(t, reading, classes).names]
            labels += [label for found in corrections for label in found.labels or ()]
            if _is_typed(inputs.class_map):
                former = [old for old, _ in inherited.class_map.changes]
                check_old_labels(given, before, {*labels, *former})
            if own:  # The earlier model's labels are names now, and no longer classes.
                before = _aliases(own.classes(classes), book, before.class_map)
            own = own.then(completed(given, before, labels))
        if dropped := [old for old, new in kept.changes if old != new and old not in own]:
            warn(f"--class_map replaces the run's own, which also changed {listing(dropped)}.")
        if str(own):
            _log.info("Class map: %s", own)

        class_map = inherited.class_map.then(own)
        listed, earlier = listed and mapped_list(listed, class_map), class_map.classes(earlier)
        aliases = _aliases(class_map.classes(classes), mapped_list(book, class_map), class_map)
        if synonyms is not None:
            reading = dataclasses.replace(options, aliases=aliases)
            listed = with_synonyms(listed, synonyms, reading, earlier)
        return cls(earlier, listed, own, aliases)


def kept_class_map(folder: Path | None, options: DataOptions | None = None) -> ClassMap:
    """Returns the map that the run in this folder was given, which may be empty."""
    has_one = folder and (folder / KEPT_MAP).is_file() and read_record(folder)
    return ClassMap.of(folder / KEPT_MAP, options) if folder and has_one else ClassMap()


def _read_lists(
    inputs: ClassInputs, options: DataOptions, earlier: Sequence[str]
) -> tuple[ClassList | None, Table | None]:
    listed = synonyms = None
    if inputs.classes is not None:
        listed = read_classes(inputs.classes, options, earlier, inputs.class_columns)
    elif inputs.class_columns:
        raise InputError("--class_columns names the columns of --classes. Pass that too.")
    if added := dict(inputs.added_classes):
        listed = listed or ClassList({}, {}, is_complete=False)
        listed = dataclasses.replace(listed, descriptions=added | listed.descriptions)
    if inputs.synonyms is not None:
        label_column = named_columns(inputs.class_columns).get("label", "label")
        synonyms = read_synonyms(inputs.synonyms, options, label_column)
    return listed, synonyms


def _book(inherited: Aliases, listed: ClassList | None) -> ClassList:
    """Returns the names and paths of the earlier model and of the list, which prevails."""
    listed = listed or ClassList({}, {})
    paths = {code: tuple(inherited.paths.get(code, "").split(">")) for code in inherited.names}
    return ClassList(
        dict.fromkeys([*inherited.classes, *listed.descriptions], ""),
        {code: path for code, path in paths.items() if any(path)} | listed.paths,
        {**inherited.names, **listed.names},
        nodes={**inherited.nodes, **listed.nodes},
    )


def _aliases(classes: Sequence[str], book: ClassList, class_map: ClassMap) -> Aliases:
    paths = {code: ">".join(book.paths.get(code, ())) for code in book.names}
    return Aliases(classes, book.names, paths, book.nodes, class_map)


def _earlier_labels_as_codes(
    earlier: Sequence[str], listed: ClassList | None, given: ClassMap
) -> ClassMap:
    """Returns the map that gives the earlier model's classes the codes that a list has for them."""
    nothing = dataclasses.replace(given, changes=())
    if not (listed and listed.names):
        return nothing
    book = _aliases(list(listed.descriptions), listed, nothing)
    found = ((label, book.meanings(label)) for label in earlier)
    changes = [(old, new[0]) for old, new in found if len(new) == 1 and new[0] in listed.names]
    return dataclasses.replace(given, changes=tuple(sorted(changes)))


def _is_typed(source: Any) -> bool:
    """Returns whether a person wrote the map. One that a program has composed has idle lines."""
    is_copy = isinstance(source, str | os.PathLike) and Path(source).name == KEPT_MAP
    return not (source is None or is_copy or isinstance(source, ClassMap))
