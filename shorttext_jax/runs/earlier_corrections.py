"""Finds the corrections that run folders keep."""

import logging
from pathlib import Path

from shorttext_jax.data import sources
from shorttext_jax.data.corrections import EarlierCorrections, corrected, joined
from shorttext_jax.data.formats import NEW_ROWS
from shorttext_jax.data.kept_corrections import KEPT_FILE, Correction, read_kept
from shorttext_jax.data.load import read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.rows import merge_rows
from shorttext_jax.runs.run_files import read_record, recorded_flags, run_of
from shorttext_jax.util.errors import warn

_log = logging.getLogger(__name__)


def earlier_corrections(data: str, *folders: Path | None) -> EarlierCorrections | None:
    """Returns the corrections that these runs have taken, or None if they have taken none.

    A run of an earlier release kept only the names of its files, which count for the same `data`.
    """
    kept: tuple[Correction, ...] = ()
    patterns = []
    for run in filter(read_record, map(run_of, filter(None, folders))):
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
    return EarlierCorrections(kept, tuple(patterns)) if kept or patterns else None


def corrected_labels(
    labels: list[list[str] | None], data: str, options: DataOptions, classes: list[str], run: Path
) -> list[list[str] | None]:
    """Applies a run's corrections to the `labels` that `load_labelled` has read from `data`."""
    if not (earlier := earlier_corrections(data, run)):
        return labels
    table = read_data(data, options, (*NEW_ROWS, "label"), known=classes)
    result, labels = corrected(table, None, options, classes, earlier), labels.copy()
    row_of_line = merge_rows(table, options, [], classes).row_of_line
    for line in result.changed:
        given = result.checked[line].labels
        partial = not options.multi_label and result.reader.is_incomplete(given)
        labels[row_of_line[line]] = None if given is None or partial else list(given)
    if result.changed:
        _log.info(result.summary())
    return labels
