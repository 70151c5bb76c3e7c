"""What `discover` finds in a user's rows, and the folder that it writes."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from jaxtyping import Int

from shorttext_jax.data import write
from shorttext_jax.data.columns import counted, listing, shown
from shorttext_jax.data.dataset import Links, Query
from shorttext_jax.data.labels import label_key
from shorttext_jax.data.links import resolve_links
from shorttext_jax.data.source_column import BY_DISCOVER, SOURCE
from shorttext_jax.discovery.clustering import MOST_GROUPS
from shorttext_jax.discovery.grouping import Grouping
from shorttext_jax.discovery.naming import Group
from shorttext_jax.discovery.vectors import Embed, context_starts
from shorttext_jax.encoders.choice import choose_encoder
from shorttext_jax.encoders.encoder import fetch_encoder
from shorttext_jax.runs.known_rows import KnownRows
from shorttext_jax.runs.report.groups import groups_page
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import write_text

FILES = CLASSES, ROWS, REPORT = "classes.csv", "rows.parquet", "report.html"

# The large encoder groups better, and two cores read this many characters with it in a minute.
_SMALL_FILE = 400_000


@dataclasses.dataclass(frozen=True)
class Search:
    """Says what to look for: classes, those that a `known` model lacks, or parts of one of its."""

    groups: int = 0
    known: KnownRows | None = None
    split_class: str = ""
    encoder: str = "auto"

    def __post_init__(self) -> None:
        fewest = 1 if self.known and not self.split_class else 2
        if self.groups and not fewest <= self.groups <= MOST_GROUPS:
            raise InputError(f"--groups must be from {fewest} to {MOST_GROUPS}, not {self.groups}.")
        if self.split_class and not self.known:
            raise InputError("--split_class needs --workdir, the run whose class it is.")
        if self.known and self.encoder != "auto":
            raise InputError("With --workdir, the run's encoder is used. Leave out --encoder.")

    def embed(self, texts: list[str], contexts: list[str] | None) -> Embed | None:
        if self.known:
            return self.known.embed
        if self.encoder == "none":
            return None
        if self.encoder != "auto":
            return fetch_encoder(self.encoder).embed
        characters = sum(map(len, texts + context_starts(contexts or [])))
        return fetch_encoder(choose_encoder(texts, large=characters <= _SMALL_FILE)).embed


@dataclasses.dataclass(frozen=True)
class Discovery:
    """The groups that were found among some rows."""

    grouping: Grouping
    searched: Int[np.ndarray, " _searched"]  # The rows whose texts `grouping` has.
    row_count: int
    summary: str

    @classmethod
    def of(
        cls,
        search: Search,
        query: Query,
        contexts: list[str] | None = None,
        labels: list[list[str] | None] | None = None,
    ) -> Self:
        """`labels` count only beside a model, where they say which rows have one of its classes."""
        known, count, labels = search.known, len(query.texts), labels or [None] * len(query.texts)
        if known and not search.split_class:
            classes = set(known.model.classes)
            (rows,) = np.nonzero([not classes.intersection(given or ()) for given in labels])
            if not len(rows):
                raise InputError("Every row has one of the model's classes. Give unlabelled rows.")
            found = known.new_groups(query.take(rows), search.groups)
            among = f"that the model lacks, among {counted(len(rows), 'row')}"
        else:
            rows = (
                _of_class(known, search.split_class, query, labels) if known else np.arange(count)
            )
            texts, taken = query.take(rows).texts, known.taken_names if known else ()
            contexts = contexts and [contexts[row] for row in rows]
            embed, links = search.embed(texts, contexts), _links(query, rows)
            found = Grouping.of(texts, embed, search.groups, contexts, links, taken)
            among = f"among {counted(len(rows), 'row')}"
            among += f" of {shown(search.split_class)}" * bool(known)
        grouped = sum(group.size for group in found.groups)
        summary = f"Found {counted(len(found.groups), 'group') if found.groups else 'no group'} "
        summary += f"{among}." + f" They hold {counted(grouped, 'row')}." * bool(grouped)
        return cls(found, rows, count, summary)

    @property
    def groups(self) -> list[Group]:
        """The groups, the largest first."""
        return self.grouping.groups

    @property
    def classes(self) -> dict[str, str]:
        """Each group's description by its name, which `fit` takes as `classes`."""
        return {group.name: group.description for group in self.groups}

    @property
    def labels(self) -> list[str | None]:
        """The name of each row's group, or None if it is in no group."""
        labels = np.full(self.row_count, None)
        labels[self.searched] = self.grouping.labels
        return labels.tolist()

    def columns(self) -> dict[str, pa.Array]:
        """Returns each row's `label`, and the `label_source` that keeps it from judging a model."""
        labels = pa.array(self.labels, pa.string())
        sources = [BY_DISCOVER if label else None for label in self.labels]
        return {"label": labels, SOURCE.name: pa.array(sources, pa.string())}

    def save(self, folder: Path, rows: pa.Table, source: str = "") -> None:
        """Writes the three `FILES`. `rows` is the input, followed by `columns`."""
        classes = {
            "label": pa.array(self.classes, pa.string()),
            "description": pa.array(self.classes.values(), pa.string()),
            "rows": pa.array([group.size for group in self.groups], pa.int64()),
        }
        page = groups_page(Path(source).name, self.summary, self.grouping)
        write.write_table(rows, str(folder / ROWS))
        write_text(folder / REPORT, page)
        write.write_table(pa.table(classes), str(folder / CLASSES))


def _of_class(
    known: KnownRows, wanted: str, query: Query, labels: list[list[str] | None]
) -> Int[np.ndarray, " rows"]:
    """Returns the rows that have this class, and the unlabelled ones that the model gives it."""
    model = known.model
    spellings = [*enumerate(model.names or ()), *enumerate(model.classes)]
    number = {label_key(name): number for number, name in spellings}.get(label_key(wanted))
    if number is None:
        raise InputError(
            f"--split_class: the model has no class {shown(wanted)}. It has"
            f" {listing(model.classes)}."
        )
    ranking = model.rank(query)
    predicted = ((ranking.classes == number) & model.chosen(ranking)).any(axis=1)
    name = model.classes[number]
    return np.flatnonzero(
        [
            guess if given is None else name in given
            for guess, given in zip(predicted, labels, strict=True)
        ]
    )


def _links(query: Query, rows: np.ndarray) -> Links | None:
    if query.links is None:
        return None
    links, warnings = resolve_links(query.links, query.ids or [""] * len(query.texts))
    warn(*warnings)
    return Links(links.edges[rows][:, rows], links.interactions[rows], links.items)
