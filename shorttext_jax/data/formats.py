"""The columns to read: those that the options name, or those of a publisher's own layout."""

import collections
import dataclasses
import html
import re
from collections.abc import Sequence
from typing import Any

from shorttext_jax.data.columns import FEATURE, Column, Kind, folded
from shorttext_jax.data.joining import joined_labels, joined_steps, joined_texts
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.readers.records import parse_literal
from shorttext_jax.util.errors import InputError

_FLAGS = {
    "text": ("text_column", Kind.TEXT),
    "label": ("label_column", Kind.LIST),
    "context": ("context_column", Kind.TEXT),
    "id": ("id_column", Kind.ID),
    "split": ("split_column", Kind.ID),
    "path": ("taxonomy_column", Kind.LIST),
}
_JOINED = {"text": ("text_columns", joined_texts), "label": ("path_columns", joined_steps)}
ROLES = (*_FLAGS, "features")
NEW_ROWS = "text", "id", "features"  # the roles that prediction reads
MARK = "mark:"  # what the roles of --label_columns begin with

_OTHER_LABELS = (
    ", or several with --label_columns or --path_columns. To train with no labels, pass --classes,"
    " which `shorttext discover` can write"
)

# Scraping cut some tags short, so one with an attribute may also end with the cell.
_TAG = re.compile(r"</?[A-Za-z][^<>]*>|<[A-Za-z]+ [\w-]+=[^<>]*$")


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _without_html(text: str | list[str]) -> str:
    joined = text if isinstance(text, str) else " ".join(text)
    return _one_line(html.unescape(_TAG.sub(" ", joined)))


def _primary_category(tags: Any) -> str:
    tags = parse_literal(tags) if tags and isinstance(tags, str) else tags
    return tags[0]["term"] if tags else ""


def _category_path(categories: Any) -> list[str]:
    """Returns a product's category path. The files of 2014 list several, and the first counts."""
    if not isinstance(categories, list):
        raise TypeError
    steps = categories[0] if categories and isinstance(categories[0], list) else categories
    return [step for step in map(_without_html, steps) if step]


def _leaf_category(categories: Any) -> str:
    return "".join(_category_path(categories)[-1:])


def _also_viewed(related: Any) -> list[str]:
    return related.get("also_viewed", []) if isinstance(related, dict) else related


def _chosen(annotations: list[dict[str, Any]]) -> list[str] | None:
    """Returns the choices of a Label Studio task's ground truth, or else its commonest choices.

    A tie goes to the latest annotation.
    """
    finished = [one for one in annotations if not one.get("was_cancelled")]
    answers = []
    for annotation in [one for one in finished if one.get("ground_truth")] or finished:
        values = [result["value"] for result in annotation["result"] if "value" in result]
        choices = [choice for value in values for choice in value.get("choices", [])]
        choices += [path[-1] for value in values for path in value.get("taxonomy", [])]
        answers.append(tuple(sorted(choices)))
    return list(collections.Counter(answers[::-1]).most_common(1)[0][0]) if answers else None


# Besides the usual roles, `neighbours` holds a row's edges, and `year` tells remakes apart.
_LAYOUTS = {
    "huffpost": [
        Column("text", "headline"),
        Column("label", "category", Kind.LIST),
        Column("context", "short_description"),
    ],
    "arxiv": [
        Column("text", "title", convert=_one_line),
        Column("label", "tag", Kind.LIST, convert=_primary_category),
        Column("context", "summary", convert=_one_line),
    ],
    "amazon_reviews": [
        Column("text", "product_title", convert=_without_html),
        Column("label", "product_category", Kind.LIST),
        Column("context", "review_body", convert=_without_html),
        Column("id", "product_id", Kind.ID),
    ],
    "amazon_meta": [
        Column("text", "title", convert=_without_html),
        Column("label", "categories", Kind.LIST, aliases=("category",), convert=_leaf_category),
        Column("path", "categories", Kind.LIST, aliases=("category",), convert=_category_path),
        Column("id", "asin", Kind.ID),
        Column("neighbours", "related", Kind.LIST, aliases=("also_view",), convert=_also_viewed),
    ],
    "rotten_tomatoes": [
        Column("text", "Title", convert=_one_line),
        Column("label", "Genre", Kind.LIST),
        Column("context", "Description", convert=_one_line),
        Column("id", "Title", Kind.ID, convert=_one_line),
        Column("year", "Year", Kind.ID),
    ],
    "label_studio": [
        Column("text", "data.text"),
        Column("label", "annotations", Kind.LIST, convert=_chosen),
    ],
}


def wanted_columns(
    options: DataOptions, roles: Sequence[str], *, needs_labels: bool = True
) -> list[Column]:
    """Returns the columns to read for these `roles`.

    A column flag that is set overrides `--format`. Outside training, a file may lack the ids and
    the paths even if their columns were renamed.
    """
    names_labels = options.label_column or options.label_columns or options.path_columns
    if "label" in roles and needs_labels and not names_labels:
        raise InputError("--label_column is empty. Name the column of labels.")
    layout = {column.role: column for column in _LAYOUTS.get(options.format, [])}
    taken = {folded(options.text_column), folded(options.label_column)}
    taken |= {*map(folded, options.listed("text_columns") + options.listed("path_columns"))}
    columns = []
    for role in filter(_FLAGS.__contains__, roles):
        flag, kind = _FLAGS[role]
        name, default = getattr(options, flag), options.is_default(flag)
        needed = role == "text" or (role == "label" and needs_labels)
        if role == "label" and options.label_columns:
            names, advice = options.listed("label_columns"), "Check --label_columns."
            columns += [Column(f"{MARK}{name}", name, Kind.ID, True, advice) for name in names]
        elif role in _JOINED and getattr(options, _JOINED[role][0]):
            columns.append(
                _joined_column(options, role, required=needed, training="split" in roles)
            )
        elif default and role in layout:
            advice = f"Check that --format={options.format} fits it; --format= reads a plain table."
            columns.append(dataclasses.replace(layout[role], required=needed, advice=advice))
        elif name and not (default and role in ("context", "split") and folded(name) in taken):
            optional = default or (role in ("id", "label", "path") and "split" not in roles)
            others = _OTHER_LABELS if role == "label" else ""
            advice, join = f"Choose one with --{flag}{others}.", {"label": joined_labels}.get(role)
            columns.append(Column(role, name, kind, needed or not optional, advice, join=join))
    if options.is_default("id_column"):
        columns += [column for column in layout.values() if column.role not in ROLES]
    return columns + (feature_columns(options) if "features" in roles else [])


def _joined_column(options: DataOptions, role: str, *, required: bool, training: bool) -> Column:
    """Returns the text of `--text_columns`, or the label of `--path_columns`.

    Outside training, a file may have the usual single column instead, as a review does.
    """
    (single_flag, kind), (flag, join) = _FLAGS[role], _JOINED[role]
    name, parts = getattr(options, single_flag), tuple(options.listed(flag))
    if training or not name or folded(name) in map(folded, parts):
        name = " + ".join(parts)
    advice = f"Check --{flag}, or name one column with --{single_flag}."
    return Column(role, name, kind, required, advice, parts=parts, join=join)


def feature_columns(options: DataOptions) -> list[Column]:
    """Returns the columns that `--feature_columns` names."""
    advice = "The model reads the columns of --feature_columns; their cells may be empty."
    names = options.listed("feature_columns")
    return [Column(FEATURE + name, name, Kind.CELL, True, advice) for name in names]
