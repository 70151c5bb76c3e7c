"""Which files of a folder a run wrote, and which it read. Nothing else may be replaced."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shorttext_jax.data import sources
from shorttext_jax.data.kept_corrections import KEPT_FILE, read_kept
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.flagfile import read_flags

RECORD, FLAGS, MANIFEST, ARRAYS = "run.json", "config.flags", "model.json", "arrays.npz"

HELD_OUT, TRAINING_ROWS = "held_out.npz", "training_rows.npz"
ROUNDS, KEPT_MAP = "rounds.jsonl", "kept_class_map.jsonl"
# These files belong to the model in `model/`, and go when it is replaced.
RESULTS = ("metrics.json", "predictions.parquet", "report.html", ROUNDS, HELD_OUT, TRAINING_ROWS)
_OUTPUTS = (*RESULTS, "history.jsonl", FLAGS)
_SCRATCH = r"\.partial-[0-9a-f]{8}-"
# What a run writes in each of its folders: a glob to list it, and a pattern for its name.
_CONTENTS = {
    "tensorboard": ("*", r"events\.out\.tfevents\..+"),
    "checkpoints": ("*/*", r"\d+(\.orbax-checkpoint-tmp.*)?"),
    "stages": ("*", rf"({_SCRATCH})?\w+\.npz"),
    "model": ("*", r"model\.json|arrays\.npz"),
}
NAMES = (*_OUTPUTS, *_CONTENTS, KEPT_FILE, KEPT_MAP, RECORD)

FILE_FLAGS = (
    "data",
    "classes",
    "synonyms",
    "class_map",
    "corrections",
    "validation_data",
    "test_data",
    "edges",
    "interactions",
    "concepts",
)
_RUN_FLAGS = ("init_from", "teacher")


def read_record(folder: Path) -> dict[str, Any] | None:
    """Returns the folder's `run.json` as it is stored, if a run wrote it."""
    record = _object_with(folder / RECORD, format=int, settings=dict, data=dict, source=str)
    return (
        record if record and "model" in record["settings"] and "splits" in record["data"] else None
    )


def holds_model(folder: Path) -> bool:
    return _object_with(folder / MANIFEST, format=int, model=str, arrays_sha256=str) is not None


def set_aside(model: Path) -> Path:
    """Returns where the folder `model` waits while a new model takes its place."""
    return model.resolve().with_name(".replaced-model")


def saved_model(model: Path) -> Path:
    """Returns the folder `model` or, if a kill left that set aside, the place where it waits."""
    waiting = model.name == "model" and not model.exists() and set_aside(model).is_dir()
    return set_aside(model) if waiting else model


def run_of(folder: Path) -> Path:
    """Returns the run's folder, given it or the `model` folder inside it."""
    return folder.resolve().parent if holds_model(saved_model(folder)) else folder


def recorded_flags(folder: Path) -> dict[str, str]:
    if not (read_record(folder) and (folder / FLAGS).is_file()):
        return {}
    flags = (flag.lstrip("-").partition("=") for flag in read_flags(folder / FLAGS))
    return {name: value for name, _, value in flags}


def written(folder: Path) -> list[Path]:
    """Returns the files that a new run may replace, in a folder that has a record."""
    found = [folder / name for name in _OUTPUTS if (folder / name).is_file()]
    for name in _CONTENTS:
        found += written_in(folder / name)
    return [*found, folder / RECORD]


def written_in(subfolder: Path) -> list[Path]:
    listing, name = _CONTENTS[subfolder.name]
    return [path for path in sorted(subfolder.glob(listing)) if re.fullmatch(name, path.name)]


def unfinished(folder: Path) -> list[Path]:
    """Returns the scratch files that a killed run left."""
    names = "|".join(map(re.escape, NAMES))
    paths = [*folder.glob(".partial-*"), *folder.glob("stages/.partial-*")]
    return [path for path in paths if re.fullmatch(rf"({_SCRATCH})+({names}|\w+\.npz)", path.name)]


def require_replaceable_model(folder: Path) -> None:
    """Refuses a model folder that holds any visible file which this package did not write."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, where the model's folder goes. Move it away.")
    ours = {MANIFEST, ARRAYS} if holds_model(folder) or read_record(folder.parent) else set()
    if others := {path.name for path in folder.glob("[!.]*")} - ours:
        raise InputError(
            f"{folder} holds {min(others)}, which shorttext-jax did not write. Move it away, or"
            " choose another folder."
        )


def require_unprotected(output: Path, model_folder: Path) -> None:
    """Refuses an output that is any run's own file, or that this model was trained on."""
    target = output.resolve()
    for folder in target.parents:
        inside = target.relative_to(folder).parts[0]
        if (inside in NAMES and read_record(folder)) or (
            holds_model(folder) and (inside in (MANIFEST, ARRAYS) or folder.name == "model")
        ):
            raise InputError(f"{output} belongs to the run in {folder}. Choose another output.")
    for flag, run, pattern in _inputs(run_of(model_folder), set()):
        if sources.includes(pattern, output):
            raise InputError(
                f"{output} is an input of the run in {run} (--{flag}). Choose another output."
            )


def _inputs(run: Path, seen: set[Path]) -> Iterator[tuple[str, Path, str]]:
    """Yields the flag, run and path of each input of this run and of those it started from."""
    seen.add(run.resolve())
    if (run / KEPT_FILE).is_file():
        for file in {correction.file for correction in read_kept(run / KEPT_FILE)}:
            yield "corrections", run, file
    for flag, value in recorded_flags(run).items():
        if value and flag in FILE_FLAGS:
            yield flag, run, value
        elif value and flag in _RUN_FLAGS and run_of(Path(value)).resolve() not in seen:
            yield from _inputs(run_of(Path(value)), seen)


def _object_with(path: Path, **kinds: type) -> dict[str, Any] | None:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    fits = isinstance(found, dict) and all(type(found.get(k)) is kind for k, kind in kinds.items())
    return found if fits else None
