"""A fitted model on disk: `model/model.json` and `model/arrays.npz`."""

import dataclasses
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from shorttext_jax.data.options import DataOptions
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.models import MODELS
from shorttext_jax.runs import migration, run_files
from shorttext_jax.runs.run_files import ARRAYS, MANIFEST, require_replaceable_model
from shorttext_jax.util.digest import file_digest
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import write_text, writing
from shorttext_jax.util.storage import (
    DAMAGE,
    Parts,
    fields_from_parts,
    from_parts,
    read_parts,
    to_parts,
    write_parts,
)

FORMAT = 3

_MANIFEST_FIELDS = "classes", "label_type", "threshold", "indicator_columns"
_ARRAY_FIELDS = (
    "classes",
    "paths",
    "calibration",
    "node_record",
    "trained",
    "later_links",
    "earlier_state",
)


def save_model(classifier: Classifier, folder: Path, outdated: Iterable[Path] = ()) -> None:
    """Writes `folder/model`. An earlier model there stays until the new one is whole.

    The `outdated` files describe the earlier model, and are deleted as it is replaced.
    """
    target = (folder / "model").resolve()  # where it is a link, the link stays
    new, old = target.with_name(".partial-model"), run_files.set_aside(target)
    with writing(target):
        _finish_replacing(target)
        require_replaceable_model(folder / "model")
        try:
            manifest, parts = taken_apart(classifier)
            write_parts(parts, new / ARRAYS)
            manifest["arrays_sha256"] = file_digest(new / ARRAYS)
            write_text(new / MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
            if target.exists():
                target.rename(old)
            for path in outdated:
                path.unlink(missing_ok=True)
            new.rename(target)
        finally:
            shutil.rmtree(new, ignore_errors=True)
            _finish_replacing(target)


def _finish_replacing(target: Path) -> None:
    """Deletes the model that was set aside, or puts it back if no other has taken its place."""
    old = run_files.set_aside(target)
    if old.is_dir() and not target.exists():
        old.rename(target)
    for hidden in old.glob(".*"):  # such as .git, which is the user's
        if not (target / hidden.name).exists():
            hidden.rename(target / hidden.name)
    shutil.rmtree(old, ignore_errors=True)


def load_model(folder: Path) -> Classifier:
    """Opens a run's folder, or the `model` folder inside it."""
    folder = _model_folder(folder)
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        _check_version(manifest, folder)
        fields, digest = _fields(manifest), manifest["arrays_sha256"]
    except InputError:
        raise
    except (*DAMAGE, KeyError, TypeError) as error:
        raise _damaged(folder / MANIFEST, repr(error)) from error
    try:
        if file_digest(folder / ARRAYS) != digest:
            raise ValueError("its checksum differs")
        parts = read_parts(folder / ARRAYS)
    except DAMAGE as error:
        raise _damaged(folder / ARRAYS, str(error)) from error
    if parts["classes"] != fields["classes"]:
        raise _damaged(folder / MANIFEST, "its classes are not those of the arrays")
    return put_together(manifest, parts)


def with_trained_rows(model: Classifier, folder: Path) -> Classifier:
    """For a caller that must recognise the rows that the model in `folder` trained on."""
    if model.trained is not None:
        return model
    # A later format's record is that of a new run, which has yet to replace this model.
    record = run_files.read_record(run_files.run_of(folder))
    its_run = record and record["format"] == 1
    if (trained := migration.trained_keys(folder, model.options) if its_run else None) is None:
        warn(
            f"{folder} was saved before models recorded their rows, and its training file has "
            "changed or gone. Any of those rows among these will flatter the scores."
        )
    return dataclasses.replace(model, trained=trained)


def checksum(folder: Path) -> str:
    return file_digest(_model_folder(folder) / ARRAYS)


def recorded_checksum(folder: Path) -> str:
    """Quicker than `checksum`, since it trusts the manifest."""
    path = _model_folder(folder) / MANIFEST
    try:
        return json.loads(path.read_bytes())["arrays_sha256"]
    except (*DAMAGE, KeyError, TypeError) as error:
        raise _damaged(path, repr(error)) from error


def taken_apart(classifier: Classifier) -> tuple[dict[str, Any], Parts]:
    """The saved format, in memory."""
    manifest = {
        "format": FORMAT,
        "model": classifier.config.name,
        "config": dataclasses.asdict(classifier.config),
        "options": dataclasses.asdict(classifier.options),
        **{name: getattr(classifier, name) for name in _MANIFEST_FIELDS},
    }
    arrays = {name: getattr(classifier, name) for name in _ARRAY_FIELDS}
    return manifest, to_parts(classifier.scorer) | to_parts(arrays)


def put_together(manifest: dict[str, Any], parts: Parts) -> Classifier:
    fields, parts = _fields(manifest), migration.upgraded_parts(manifest, parts)
    scorer = from_parts(MODELS[manifest["model"]].scorer(), parts, config=fields["config"])
    return fields_from_parts(Classifier, parts, scorer=scorer, **fields)


def with_earlier_state(model: Classifier, before: Classifier) -> Classifier:
    """Keeps the arrays in which `before` differs: not the encoder, nor the graph."""
    now, then = (to_parts(own.scorer) | {"trained": own.trained} for own in (model, before))
    state = {name: own for name, own in then.items() if not _same(own, now.get(name))}
    # A part that only it had, or only the saved model has, is told by the list of its names.
    return dataclasses.replace(model, earlier_state=state and state | {"names": list(then)})


def as_before_held_out(model: Classifier) -> Classifier:
    """The model as it was before it learnt from its validation and test rows, if it did."""
    if not (state := model.earlier_state):
        return model
    now = to_parts(model.scorer) | {"trained": model.trained} | state
    parts = {name: now[name] for name in state["names"]}
    scorer = from_parts(type(model.scorer), parts, config=model.config)
    return dataclasses.replace(model, scorer=scorer, trained=parts["trained"], earlier_state={})


def _same(one: Any, other: Any) -> bool:
    return one == other if isinstance(one, list) else np.array_equal(one, other)


def _fields(manifest: dict[str, Any]) -> dict[str, Any]:
    manifest = migration.upgraded_manifest(manifest)
    config = MODELS[manifest["model"]].config()
    for kind, name in ((config, "config"), (DataOptions, "options")):
        if missing := {field.name for field in dataclasses.fields(kind)} - manifest[name].keys():
            raise KeyError(min(missing))
    return {
        "config": config(**manifest["config"]),
        "options": DataOptions(**manifest["options"]),
        **{name: manifest[name] for name in _MANIFEST_FIELDS},
    }


def _model_folder(folder: Path) -> Path:
    if not (folder := run_files.saved_model(folder)).is_dir():
        raise InputError(f"There is no folder {folder}.")
    if (model := run_files.saved_model(folder / "model")).is_dir():
        return model
    if not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds no model. If its training was cut short, run it again.")
    return folder


def _check_version(manifest: dict[str, Any], folder: Path) -> None:
    if manifest["format"] > FORMAT or manifest["model"] not in MODELS:
        raise InputError(
            f"{folder} holds a {manifest['model']} model in format {manifest['format']}, "
            "from a newer shorttext-jax. Upgrade to open it."
        )
    if (
        unknown := set(manifest["config"])
        - MODELS[manifest["model"]].config().__dataclass_fields__.keys()
    ):
        raise InputError(
            f"{folder} has the setting {min(unknown)!r}, from a newer shorttext-jax. "
            "Upgrade to open it."
        )


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is damaged ({reason}). Copy it again, or repeat the training command."
    )
