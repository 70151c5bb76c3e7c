"""Opening what format 1 stored. No other code knows how it differed."""

import dataclasses
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from shorttext_jax import run_files
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.repeats import Keys, id_keys, text_keys
from shorttext_jax.digest import digest
from shorttext_jax.errors import InputError
from shorttext_jax.storage import Parts


@dataclasses.dataclass(frozen=True)
class _Format1Options(DataOptions):
    groups_texts: ClassVar[bool] = False


def upgraded(manifest: dict[str, Any], parts: Parts) -> tuple[dict[str, Any], Parts]:
    if manifest["format"] > 1:
        return manifest, parts
    # Each row's labels were listed likeliest first, so a rise is the start of another row.
    confidences = parts["calibration/confidences"]
    first = (np.diff(confidences, prepend=-1) > 0) | (manifest["threshold"] is None)
    places = np.arange(len(first))
    added: Parts = {"calibration/ranks": places - np.maximum.accumulate(places * first)}
    added["calibration/bend"] = np.zeros(())
    if "graph/ids" in parts:
        added["graph/trained"] = np.diff(parts["graph/labels/indptr"]) > 0
        keys = text_keys(parts["graph/texts"]), id_keys(parts["graph/ids"])
        added["trained"] = np.unique([own[added["graph/trained"]] for own in keys])
    return manifest | {"format": 2, "indicator_columns": 0}, added | parts


def reading_options(options: DataOptions, folder: Path | None) -> DataOptions:
    """Those that give the run in `folder` the classes and the split that it began with."""
    record = run_files.read_record(folder) if folder else None
    if not (folder and record and record["format"] == 1):
        return options
    if not any((folder / name).exists() for name in ("stages", "checkpoints", "model")):
        return options
    return dataclasses.replace(_Format1Options(**dataclasses.asdict(options)), exact_labels=True)


def keyed_options(options: DataOptions) -> dict[str, Any]:
    """Those that name a run in a study's store. The later ones show in the data's fingerprints."""
    later = "columns", "separator", "label_columns", "multi_label", "exact_labels"
    return {name: value for name, value in dataclasses.asdict(options).items() if name not in later}


def trained_keys(folder: Path, options: DataOptions) -> Keys | None:
    """A text model had no record of its rows. Its run's file has them, if that has not changed."""
    from shorttext_jax.data.load import load_dataset

    run = run_files.run_of(folder)
    record, source = run_files.read_record(run), run_files.recorded_flags(run).get("data")
    if not (record and source):
        return None
    try:
        data, _ = load_dataset(source, reading_options(options, run))
    except InputError:
        return None
    same = (digest(data.texts), digest(data.split))
    if same != (record["data"]["texts"], record["data"]["splits"]):
        return None
    return np.unique(data.text_keys(Split.TRAIN))
