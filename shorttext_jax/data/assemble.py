"""Building a `Dataset` from a checked table, whether that came from files or from memory."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.carry_over import with_classes
from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.columns import counted, listing, shown
from shorttext_jax.data.dataset import Dataset, Links, LinkTables, Split
from shorttext_jax.data.labels import line_paths
from shorttext_jax.data.links import resolve_links
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.place_columns import place_columns
from shorttext_jax.data.rows import MergedRows, merge_rows
from shorttext_jax.data.source_column import SOURCE, Source, source_of
from shorttext_jax.data.splits import UNSTATED, draw_split, split_groups, stated_split
from shorttext_jax.data.summary import Summary, summarise
from shorttext_jax.data.tables import Table
from shorttext_jax.data.tree import Path, inner_nodes
from shorttext_jax.util.errors import InputError

MAX_CLASSES = 500_000


def assemble(
    table: Table,
    options: DataOptions,
    links: LinkTables | None,
    known: Sequence[str] = (),
    listed: ClassList | None = None,
) -> tuple[Dataset, Summary]:
    """Returns the table's rows with their labels, split and links, and a summary of them.

    `known` are an earlier model's classes, whose spellings are kept. With `listed` classes, no row
    needs a label.
    """
    warnings: list[str] = []
    left_out, aliases = list(table.left_out), options.aliases or Aliases()
    settled = [*known, *(listed.descriptions if listed else ())]
    rows = merge_rows(table, options, warnings, settled)
    if len(table) and not any(map(str.strip, rows.texts)):
        cleaned = " once HTML is removed" if options.format.startswith("amazon") else ""
        raise InputError(
            f"{table.origin} has no usable text: every text is empty{cleaned}. Choose another"
            " column with --text_column."
        )
    stated = stated_split(table, rows)
    # Only a split column says which rows are test rows whatever their labels are.
    several = rows.multi_label[~np.isin(stated, (Split.TEST, Split.UNLABELLED))].any()
    multi_label = options.multi_label or bool(options.label_separator) or bool(several)
    partial_labels = None
    if not (multi_label or options.exact_labels):
        rows, partial_labels = _without_inner_nodes(rows, stated, settled, aliases, left_out)
    labels = sparse.csr_array(rows.labels.multiply((stated != Split.UNLABELLED)[:, None]))
    labels.eliminate_zeros()
    if ignored := rows.labels.nnz - labels.nnz:
        left_out.append(f"{counted(ignored, 'label')} of rows whose split is 'unlabelled'")
    labelled = rows.labelled(multi_label) & (stated != Split.UNLABELLED)
    if not listed and known and len(table) and not labelled.any():
        warnings.append(f"{table.origin} has no labels, so it adds only unlabelled rows.")
    elif not listed and (len(table) or not known):
        _require_labels(rows, labelled, stated, table.origin)
    sources = label_sources(table, rows)
    split = _split(rows, labelled, stated, sources, options, table.origin, warnings)

    trained = labels[split == Split.TRAIN].sum(axis=0) > 0
    classes, unseen = np.flatnonzero(trained), np.flatnonzero(~trained & (labels.sum(axis=0) > 0))

    dataset = Dataset(
        texts=rows.texts,
        labels=labels[:, np.concatenate([classes, unseen])].sorted_indices(),
        classes=[rows.names[index] for index in classes],
        unseen_classes=[rows.names[index] for index in unseen],
        split=split,
        multi_label=multi_label,
        ids=rows.ids,
        contexts=_contexts(rows, stated, split, left_out),
        columns=rows.columns,
        partial_labels=partial_labels,
        paths=_class_paths(table, rows, split, classes, aliases),
        links=_links(links, rows, table.origin, warnings),
        weights=table.columns["weight"].to_numpy()[rows.first_line] if "weight" in table else None,
        sources=sources,
        named_parts=tuple(
            part
            for part in (Split.VALIDATION, Split.TEST)
            if part in stated or (part == Split.TEST and not options.learn_from_test)
        ),
    )
    if listed:
        others = sorted(dataset.classes - listed.descriptions.keys())
        if others and listed.is_complete and not known:
            warnings.append(
                f"Took {listing(others)} for classes too, though they are not listed. --class_map"
                " renames, merges or retires them."
            )
        dataset = listed.added_to(dataset)
        if len(dataset.classes) == 1 and not known:
            raise InputError(f"--classes lists only {shown(dataset.classes[0])}. Add another.")
        if not (known or dataset.labels.nnz or listed.has_words()):
            raise InputError(
                f"No row is labelled, and classes such as {listing(dataset.classes[:3])} say"
                " nothing of their texts. Give them a column name or description, add --synonyms,"
                " or label some rows."
            )
    warnings += _on_earlier_classes(dataset, known, listed)
    _check_classes([*{*known, *dataset.classes}], table.origin)
    dataset = dataclasses.replace(dataset, place_columns=place_columns(dataset))
    every_class = {*known, *dataset.classes}
    names = {label: name for label, name in aliases.names.items() if label in every_class}
    dataset = dataclasses.replace(
        dataset, names=dataset.names | names, nodes={**dataset.nodes, **aliases.nodes}
    )
    described = with_classes(dataset, list(known)) if known else dataset
    return dataset, summarise(described, len(table), rows.notes, left_out, warnings, known)


def label_sources(table: Table, rows: MergedRows) -> np.ndarray | None:
    """Returns each row's `Source`, or None if all the labels are the user's own."""
    cells = table.strings(SOURCE.role) or []
    source_of_cell = {cell: source_of(cell) for cell in set(cells)}
    if not any(source_of_cell.values()):
        return None
    return np.array([source_of_cell[cells[line]] for line in rows.first_line], np.int8)


def require_ids(ids: list[str] | None, origin: str) -> list[str]:
    if ids is None or not any(ids):
        raise InputError(
            f"{origin} has no ids for the edges or interactions to refer to, and row numbers are"
            " never ids. Add an id column, or name it with --id_column."
        )
    return ids


def _on_earlier_classes(data: Dataset, known: Sequence[str], listed: ClassList | None) -> list[str]:
    """Returns a warning if the user may think that a class of the earlier model is gone."""
    lacking = sorted(set(known) - {*data.classes, *data.unseen_classes})
    advice = "To rename, merge or retire a class, pass --class_map."
    if listed and listed.is_complete:
        lacking = sorted(set(known) - listed.descriptions.keys())
        stays = (
            f"--classes lacks {listing(lacking)}, which the earlier model has and this one keeps."
        )
        return [f"{stays} {advice}"] if lacking else []
    if lacking and (added := sorted(set(data.classes) - set(known))):
        return [
            f"The rows have the new {listing(added)}, and lack the earlier model's"
            f" {listing(lacking)}, which this one keeps. {advice}"
        ]
    return []


def _without_inner_nodes(
    rows: MergedRows, stated: np.ndarray, settled: list[str], aliases: Aliases, left_out: list[str]
) -> tuple[MergedRows, list[Path] | None]:
    """Takes out labels that lie above other labels, as `A > B` does above `A > B > C`.

    Returns the rows without them, and each training row's partial label. A name that is `settled`
    as a class stays one.
    """
    used = np.unique(rows.labels[stated <= Split.VALIDATION].indices)
    candidates = sorted(set(rows.names) - set(settled))
    classes = [*(rows.names[n] for n in used), *settled] if candidates else []
    if not (inner := inner_nodes(candidates, classes) | aliases.inner_nodes(candidates)):
        return rows, None
    is_inner = np.array([name in inner for name in rows.names])
    partial = [Path()] * len(rows.texts)
    found, labels = sparse.csr_array(rows.labels.multiply(is_inner) > 0).nonzero()
    teaching = stated[found] <= Split.TRAIN
    for row, label in zip(found[teaching], labels[teaching], strict=True):
        partial[row] = inner[rows.names[label]]
    if held_out := int(np.sum(~teaching)):
        left_out.append(f"{counted(held_out, 'held-out label')} of an inner node")
    leaves = sparse.csr_array(rows.labels.multiply(~is_inner) > 0)
    return dataclasses.replace(rows, labels=leaves), partial if any(partial) else None


def _require_labels(
    rows: MergedRows, labelled: np.ndarray, stated: np.ndarray, origin: str
) -> None:
    if not rows.labels[labelled].nnz:
        raise InputError(
            f"{origin} has no labelled rows. Fill in labels, check --label_column, or list the"
            " classes with --classes. `shorttext discover` suggests such a list."
        )
    if not rows.labels[labelled & (stated <= Split.TRAIN)].nnz:
        raise InputError(
            f"{origin} has no labelled training rows. Mark some as train, or ignore the split"
            " column with --split_column=."
        )


def _split(
    rows: MergedRows,
    labelled: np.ndarray,
    stated: np.ndarray,
    sources: np.ndarray | None,
    options: DataOptions,
    origin: str,
    warnings: list[str],
) -> np.ndarray:
    """Returns each row's split. Any held-out rows that the data does not name are drawn."""
    obeyed = np.isin(stated, (Split.TRAIN, Split.VALIDATION, Split.TEST)).any()
    if obeyed and (unstated := int((labelled & (stated == UNSTATED)).sum())):
        warnings.append(f"{origin}: took {counted(unstated, 'row')} with no split for training.")
    split = np.where(labelled, np.maximum(stated, Split.TRAIN), Split.UNLABELLED).astype(np.int8)
    training = np.flatnonzero(split == Split.TRAIN)
    # A model's labels cannot score anything, so they do not change which rows are held out.
    if sources is not None and (by_people := sources[training] != Source.MACHINE).any():
        training = training[by_people]
    if len(training) and not (split == Split.VALIDATION).any():
        test_share = 0 if obeyed else options.test_share
        groups = split_groups([rows.texts[row] for row in training.tolist()], options)
        split[training] = draw_split(
            rows.labels[training], options.validation_share, test_share, options.split_seed, groups
        )
    return split


def _check_classes(classes: list[str], origin: str) -> None:
    if len(classes) == 1:
        raise InputError(
            f"{origin}: the training rows have only one class, {shown(classes[0])}. Add rows of"
            " another, or check --label_column."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{origin} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check that"
            " --label_column names the labels, not ids or texts."
        )


def _contexts(
    rows: MergedRows, stated: np.ndarray, split: np.ndarray, left_out: list[str]
) -> list[str] | None:
    """Returns each row's context, or None if no row that training may see has one."""
    if rows.contexts is None:
        return None
    # A held-out row without a label is unlabelled, but its context must still stay out of training.
    hidden = (split == Split.UNLABELLED) & np.isin(stated, (Split.VALIDATION, Split.TEST))
    contexts = ["" if hide else text for hide, text in zip(hidden, rows.contexts, strict=True)]
    if hidden.any():
        left_out.append(
            f"the context of {counted(int(hidden.sum()), 'held-out row')} with no label"
        )
    seen = np.flatnonzero(np.isin(split, (Split.TRAIN, Split.UNLABELLED)))
    return contexts if any(contexts[row].strip() for row in seen) else None


def _class_paths(
    table: Table, rows: MergedRows, split: np.ndarray, known: np.ndarray, aliases: Aliases
) -> list[tuple[str, ...]] | None:
    """Returns each class's commonest path among its training lines. A tie goes by the alphabet."""
    if "path" not in table:
        return None
    written, path_of_line = line_paths(table)
    paths = list(map(aliases.class_map.path, written))
    # A class that others have joined keeps its own path, however many rows they bring.
    unchanged = set(written)
    lines, labels = rows.line_labels.nonzero()
    shared = np.diff(rows.line_labels.indptr)[lines] > 1
    votes = np.stack([labels, path_of_line[lines], shared])
    votes = votes[:, split[rows.row_of_line[lines]] == Split.TRAIN]
    tallies: dict[int, collections.Counter] = collections.defaultdict(collections.Counter)
    for (label, spelling, is_shared), count in collections.Counter(
        zip(*votes.tolist(), strict=True)
    ).items():
        path = paths[spelling]
        # One path beside several labels belongs to the label that it ends in.
        if path and (not is_shared or path[-1] == rows.names[label]):
            tallies[label][path] += count
    best = [
        max(sorted(tally), key=lambda path: (path in unchanged, tally[path]), default=())
        for tally in map(tallies.__getitem__, known.tolist())
    ]
    return best if any(best) else None


def _links(
    tables: LinkTables | None, rows: MergedRows, origin: str, warnings: list[str]
) -> Links | None:
    if tables is None:
        return None
    links, link_warnings = resolve_links(tables, require_ids(rows.ids, origin))
    warnings += link_warnings
    if links.edges.nnz or links.interactions.nnz:
        return links
    warnings.append("No edge or interaction is left, so there is no graph.")
    return None
