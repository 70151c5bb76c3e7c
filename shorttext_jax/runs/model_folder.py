"""A fitted model on disk: `model/model.json` and `model/arrays.npz`."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shorttext_jax.data.options import DataOptions
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.models import MODELS
from shorttext_jax.runs import migration, run_files
from shorttext_jax.runs.run_files import ARRAYS, MANIFEST, require_replaceable_model
from shorttext_jax.util.digest import file_digest
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import replacing, write_text, writing
from shorttext_jax.util.storage import (
    DAMAGE,
    Parts,
    fields_from_parts,
    from_parts,
    group,
    read_parts,
    to_parts,
    write_parts,
)

_MANIFEST_FIELDS = "classes", "label_type", "threshold", "indicator_columns"
_ARRAY_FIELDS = "classes paths calibration node_record refusal trained later_links held_out"
_ARRAY_FIELDS += " names node_codes class_changes"


def save_model(
    classifier: Classifier,
    folder: Path,
    outdated: Iterable[Path] = (),
    beside: Mapping[str, Parts] | None = None,
) -> None:
    """Writes `folder/model`. An earlier model there stays until the new one is whole.

    The `outdated` files describe the earlier model, and are deleted as it is replaced. `beside`
    holds, by file name, what belongs to this model but is not shipped with it.
    """
    target = (folder / "model").resolve()  # If it is a link, the link stays.
    new, old = target.with_name(".partial-model"), run_files.set_aside(target)
    manifest, parts = taken_apart(dataclasses.replace(classifier, held_out=None))
    beside = dict(beside or {})
    if classifier.held_out:
        beside[run_files.HELD_OUT] = to_parts(classifier.held_out)
    with writing(target), contextlib.ExitStack() as files:
        _finish_replacing(target)
        require_replaceable_model(folder / "model")
        try:
            write_parts(parts, new / ARRAYS)
            manifest["arrays_sha256"] = checksum = file_digest(new / ARRAYS)
            write_text(new / MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
            for name, contents in beside.items():
                scratch = files.enter_context(replacing(folder / name))
                write_parts(contents | {"model": [checksum]}, scratch)
            if target.exists():
                target.rename(old)
            for path in outdated:
                path.unlink(missing_ok=True)
            new.rename(target)
        finally:
            shutil.rmtree(new, ignore_errors=True)
            _finish_replacing(target)


def read_beside(folder: Path, name: str) -> Parts | None:
    """Returns a file that `save_model` wrote beside the model in `folder`, if it is still there."""
    if not (path := run_files.run_of(folder) / name).exists():
        return None
    try:
        parts = read_parts(path)
    except DAMAGE as error:
        warn(f"{path} is damaged ({error}), and is passed over.")
        return None
    return parts if parts.pop("model", None) == [recorded_checksum(folder)] else None


def _finish_replacing(target: Path) -> None:
    """Deletes the model that was set aside, or puts it back if no other has taken its place."""
    old = run_files.set_aside(target)
    if old.is_dir() and not target.exists():
        old.rename(target)
    for hidden in old.glob(".*"):  # such as .git, which is the user's
        if not (target / hidden.name).exists():
            hidden.rename(target / hidden.name)
    shutil.rmtree(old, ignore_errors=True)


def load_model(folder: Path, *, with_held_out: bool = False) -> Classifier:
    """Opens a run's folder, or the `model` folder inside it."""
    given, folder = folder, _model_folder(folder)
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
    if with_held_out:
        parts |= group("held_out", read_beside(given, run_files.HELD_OUT) or {})
    return put_together(manifest, parts, run_files.run_of(given), with_held_out=with_held_out)


def recorded_checksum(folder: Path) -> str:
    """Returns the checksum of the model's arrays, as its manifest gives it."""
    path = _model_folder(folder) / MANIFEST
    try:
        return json.loads(path.read_bytes())["arrays_sha256"]
    except (*DAMAGE, KeyError, TypeError) as error:
        raise _damaged(path, repr(error)) from error


def taken_apart(classifier: Classifier) -> tuple[dict[str, Any], Parts]:
    """Returns the manifest and the arrays that are saved."""
    manifest = {
        "format": migration.FORMAT,
        "model": classifier.config.name,
        "config": dataclasses.asdict(classifier.config),
        "options": dataclasses.asdict(classifier.options),
        **{name: getattr(classifier, name) for name in _MANIFEST_FIELDS},
    }
    arrays = {name: getattr(classifier, name) for name in _ARRAY_FIELDS.split()}
    return manifest, to_parts(classifier.scorer) | to_parts(arrays)


def put_together(
    manifest: dict[str, Any], parts: Parts, run: Path | None = None, *, with_held_out: bool = True
) -> Classifier:
    """Returns the model that `taken_apart` gave these for, in this or in an earlier format."""
    held_out = migration.held_out_parts(manifest, parts, run) if with_held_out else {}
    fields, parts = _fields(manifest), migration.upgraded_parts(manifest, parts) | held_out
    scorer = from_parts(MODELS[manifest["model"]].scorer(), parts, config=fields["config"])
    return fields_from_parts(Classifier, parts, scorer=scorer, **fields)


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
    if manifest["format"] > migration.FORMAT or manifest["model"] not in MODELS:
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
