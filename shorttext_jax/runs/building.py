"""Building a `Run` from rows, for the `train` command and for the estimators alike."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from shorttext_jax.data.assemble import assemble
from shorttext_jax.data.class_list import ClassList
from shorttext_jax.data.class_map import ClassMap
from shorttext_jax.data.corrections import EarlierCorrections, corrected
from shorttext_jax.data.dataset import Dataset, LinkTables
from shorttext_jax.data.kept_corrections import KEPT_FILE, Correction
from shorttext_jax.data.load import read_training_files
from shorttext_jax.data.options import DataOptions, Subset
from shorttext_jax.data.page_labels import PageClasses, PageLabels
from shorttext_jax.data.subset import take_subset
from shorttext_jax.data.summary import Summary
from shorttext_jax.data.tables import Table
from shorttext_jax.runs.earlier_corrections import earlier_corrections, warn_of_unlearnt_labels
from shorttext_jax.runs.known_classes import ClassInputs, KnownClasses, kept_class_map
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.record import Record
from shorttext_jax.runs.run import Run
from shorttext_jax.runs.run_files import recorded_flags
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.util.errors import InputError, warn

_log = logging.getLogger(__name__)

_ROW_FILES = "data", "edges", "interactions", "validation_data", "test_data"
_CLASS_FLAGS = "classes", "class_columns", "synonyms"


class Inputs(ClassInputs, Protocol):
    """Where a run's rows come from: `Files`, or `InMemory`."""

    @property
    def corrections(self) -> Any: ...

    def read(self, options: DataOptions, needs_labels: bool) -> tuple[Table, LinkTables | None]: ...

    def reading(self, options: DataOptions) -> DataOptions:
        return options

    def report(self, summary: Summary) -> None: ...

    def flags(self) -> dict[str, str]:
        """Returns the flags that name the inputs."""
        return {}


@dataclasses.dataclass(frozen=True)
class Files(Inputs):
    data: str = ""
    classes: str | None = None
    corrections: str | None = None
    edges: str = ""
    interactions: str = ""
    validation_data: str = ""
    test_data: str = ""
    class_columns: str = ""
    synonyms: str | None = None
    class_map: str | ClassMap | None = None
    added_classes: tuple[tuple[str, str], ...] = ()

    def read(self, options: DataOptions, needs_labels: bool) -> tuple[Table, LinkTables | None]:
        files = {flag: getattr(self, flag) for flag in _ROW_FILES}
        needs_labels &= bool(self.data)
        return read_training_files(options=options, needs_labels=needs_labels, **files)

    def report(self, summary: Summary) -> None:
        files = (f"{source} ({flag.replace('_', ' ')})" for flag, source in self.flags().items())
        _log.info("\n".join([f"Read: {', '.join(files)}", *summary.lines()]))
        warn(*summary.warnings)

    def flags(self) -> dict[str, str]:
        return {flag: given for flag, given in vars(self).items() if given and type(given) is str}


@dataclasses.dataclass(frozen=True)
class InMemory(Inputs):
    table: Table
    links: LinkTables | None = None
    classes: Any = None
    corrections: Any = None
    multi_label: bool = False  # Whether the labels came as lists or as a matrix.
    class_columns: Any = ""
    synonyms: Any = None
    class_map: Any = None
    added_classes: tuple[tuple[str, str], ...] = ()

    def read(self, options: DataOptions, needs_labels: bool) -> tuple[Table, LinkTables | None]:
        others = self.classes, self.synonyms, self.class_map
        if not len(self.table) and all(other is None for other in others):
            raise InputError("There are no texts to learn from.")
        return self.table, self.links

    def reading(self, options: DataOptions) -> DataOptions:
        """Returns options that draw no test rows, since a Python program keeps its own."""
        multi_label = options.multi_label or self.multi_label
        return dataclasses.replace(options, multi_label=multi_label, test_share=0)

    def report(self, summary: Summary) -> None:
        warn(*summary.notes, *summary.warnings)


class ReadInputs(NamedTuple):
    data: Dataset
    links: LinkTables | None
    corrections: tuple[Correction, ...] | None  # The labels of `data` have had them applied.
    classes: KnownClasses


def read_inputs(
    inputs: Inputs,
    options: DataOptions,
    known: tuple[str, ...],
    has_teacher: bool,
    earlier: EarlierCorrections | None,
    kept_map: ClassMap | None = None,
) -> ReadInputs:
    """Reads, corrects and splits the rows.

    `known` are an earlier model's classes. The links are then left out of the data, since they may
    name that model's rows. `kept_map` is the class map that holds if `inputs` has none.
    """
    is_corrected = inputs.corrections is not None or earlier is not None
    is_listed = inputs.classes is not None or inputs.synonyms is not None
    table, links = inputs.read(options, needs_labels=not (is_listed or known or is_corrected))
    taken = earlier.kept if earlier else ()
    classes = KnownClasses.read(inputs, table, options, known, taken, kept_map or ClassMap())
    options, listed, kept = (
        dataclasses.replace(options, aliases=classes.aliases),
        classes.listed,
        None,
    )
    if is_corrected:
        labels = [*classes.earlier, *(listed.descriptions if listed else ())]
        result = corrected(table, inputs.corrections, options, labels, earlier)
        table, kept = result.table, result.kept
        if result.checked or not known:
            _log.info(result.summary(mention_absent=not known))
    listed = ClassList(dict.fromkeys(known, ""), {}) if has_teacher else listed
    data, summary = assemble(table, options, None if known else links, classes.earlier, listed)
    inputs.report(summary)
    return ReadInputs(data, links, kept, classes)


def build_run(
    config: ModelConfig,
    inputs: Inputs,
    options: DataOptions,
    *,
    origin: Origin | None = None,
    folder: Path | None = None,
    overwrite: bool = False,
    subset: Subset | None = None,
    read: Callable[..., ReadInputs] = read_inputs,
) -> Run:
    """Returns the run, ready to `execute`. A study passes a `read` that caches."""
    if inputs.classes is not None or inputs.synonyms is not None:
        config.require_class_names()
    if inputs.class_map is not None and origin and origin.labels_rows:
        raise InputError("A student has its teacher's classes. Give --class_map to the teacher.")
    options = dataclasses.replace(origin.reading(options) if origin else options, aliases=None)
    page = PageLabels.of_run(folder)
    if folder and page and isinstance(inputs, Files) and inputs.classes is None and not overwrite:
        # The page was started with these, and its labels are of their classes.
        recorded: Any = {k: v for k, v in recorded_flags(folder).items() if k in _CLASS_FLAGS}
        inputs = dataclasses.replace(inputs, **recorded | inputs.flags())
    flags = inputs.flags()
    has_links = flags.keys() & {"edges", "interactions"} or options.format == "amazon_meta"
    if flags and "graph" in config.uses and not (origin or has_links):
        raise InputError(f"{config.name} needs a graph. Pass --edges or --interactions.")
    record = None if overwrite else Record.open(folder)
    reading = inputs.reading(record.options_as_begun(options) if record else options)
    earlier = earlier_corrections(flags.get("data", ""), folder, origin.folder if origin else None)
    known = tuple(origin.model.classes if origin else ())
    reading = dataclasses.replace(reading, aliases=origin.model.aliases if origin else None)
    kept_map = kept_class_map(None if overwrite else folder, reading)
    has_teacher = bool(origin and origin.labels_rows)
    own_map, copy = None, Path(flags.get("corrections", ""))
    if page:
        inputs, own_map = _with_page(inputs, page.classes(), kept_map, reading)
    elif copy.name == KEPT_FILE and (other := PageLabels.of_run(copy.parent)):
        # These are another run's flags, and the labels from its page need that page's classes.
        inputs, _ = _with_page(inputs, other.classes(), kept_map, reading)
    data, links, kept, classes = read(inputs, reading, known, has_teacher, earlier, kept_map)
    if subset and subset.flags():
        data = take_subset(data, subset, reading)
        _log.info("Kept %d rows, of %d classes", len(data.texts), len(data.classes))
    if origin:
        warn_of_unlearnt_labels(origin.folder)
        origin = dataclasses.replace(origin, class_map=classes.aliases.class_map, links=links)
        data = origin.extend(config, data, links, reading)
        flags |= {origin.flag: str(origin.folder)} if flags else {}
    # The paths are absolute, so that config.flags repeats the run from any folder.
    paths = {k: v for k, v in flags.items() if k != "class_columns" and not v.startswith("tfds:")}
    flags |= {flag: str(Path(path).absolute()) for flag, path in paths.items()}
    flags |= subset.flags() if subset else {}
    run = Run(config, data, options, flags, origin=origin, corrections=kept)
    own_map = classes.class_map if own_map is None else own_map
    run = dataclasses.replace(run, class_map=own_map, aliases=classes.aliases)
    if not origin or data.classes != origin.model.classes:  # A new class may be of any type.
        return run
    label_type, columns = origin.model.label_type, origin.model.indicator_columns
    return dataclasses.replace(run, label_type=label_type, indicator_columns=columns)


def _with_page(
    inputs: Any, page: PageClasses, kept_map: ClassMap, options: DataOptions
) -> tuple[Inputs, ClassMap | None]:
    """Adds what was done to the classes on the page. Also returns the map without the page's part.

    The run keeps only that map, since the page may have moved on by the time that it is trained.
    """
    inputs = dataclasses.replace(inputs, added_classes=tuple(page.descriptions.items()))
    if not page.changes:
        return inputs, None
    given = ClassMap.of(kept_map if inputs.class_map is None else inputs.class_map, options)
    return dataclasses.replace(inputs, class_map=page.with_map(given)), given
