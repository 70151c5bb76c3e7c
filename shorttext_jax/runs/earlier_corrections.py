"""Finds the corrections that run folders keep."""

import logging
from pathlib import Path

from shorttext_jax.data import sources
from shorttext_jax.data.corrections import EarlierCorrections, corrected, joined
from shorttext_jax.data.formats import NEW_ROWS
from shorttext_jax.data.kept_corrections import KEPT_FILE, Correction, read_kept
from shorttext_jax.data.load import read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.page_labels import PageLabels
from shorttext_jax.data.rows import merge_rows
from shorttext_jax.runs.run_files import read_record, recorded_flags, run_of
from shorttext_jax.util.errors import warn

_log = logging.getLogger(__name__)


def earlier_corrections(data: str, *folders: Path | None) -> EarlierCorrections | None:
    """Returns the corrections that these runs have taken, or None if they have taken none.

    A run of an earlier release kept only the names of its files, which count for the same `data`.
    """
    kept: tuple[Correction, ...] = ()
    patterns, runs = [], [run_of(folder) for folder in folders if folder]
    for run in filter(read_record, runs):
        flags = recorded_flags(run)
        pattern = flags.get("corrections", "")
        if (run / KEPT_FILE).exists():
            kept = joined(kept, read_kept(run / KEPT_FILE))
        elif not pattern or Path(pattern).name == KEPT_FILE:
            continue
        elif Path(flags.get("data", "")).resolve() == Path(data).resolve():
            if sources.matching(pattern):
                patterns.append(pattern)
            else:
                warn(f"{run} was trained with the corrections in {pattern}, which is gone.")
    pages = [page for run in runs if (page := PageLabels.of_run(run))]
    # The page's own file decides, since an answer may have been undone after a run took it.
    names = tuple(page.name() for page in pages)
    kept = tuple(correction for correction in kept if correction.file not in names)
    for page in pages:
        kept = joined(kept, page.corrections())
    return EarlierCorrections(kept, tuple(patterns), names) if kept or patterns or pages else None


def warn_of_unlearnt_labels(folder: Path) -> None:
    """Warns if the run's page has moved on since it was trained, so that its rows are behind."""
    if page := PageLabels.of_run(run := run_of(folder)):
        name, kept = page.name(), read_kept(run / KEPT_FILE) if (run / KEPT_FILE).exists() else ()
        if {found for found in kept if found.file == name} != set(page.corrections()):
            warn(
                f"{run} has not learnt the last changes on its labelling page, so they count only"
                " for the rows of --data. Train it again first, to have them for its other rows."
            )


def corrected_labels(
    labels: list[list[str] | None], data: str, options: DataOptions, classes: list[str], run: Path
) -> list[list[str] | None]:
    """Applies a run's corrections to the `labels` that `load_labelled` has read from `data`."""
    if not (earlier := earlier_corrections(data, run)):
        return labels
    table = read_data(data, options, (*NEW_ROWS, "label"), needs_labels=False, known=classes)
    result, labels = corrected(table, None, options, classes, earlier), labels.copy()
    row_of_line = merge_rows(table, options, [], classes).row_of_line
    for line in result.changed:
        given = result.checked[line].labels
        partial = not options.multi_label and result.reader.typed.is_incomplete(given)
        labels[row_of_line[line]] = None if given is None or partial else list(given)
    if result.changed:
        _log.info(result.summary())
    return labels
