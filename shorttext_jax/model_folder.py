"""A fitted model on disk: `model/model.json` and `model/arrays.npz`."""

import dataclasses
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from shorttext_jax.classifier import Classifier
from shorttext_jax.data.options import DataOptions
from shorttext_jax.errors import InputError
from shorttext_jax.evaluation.calibration import Calibration
from shorttext_jax.files import write_text, writing
from shorttext_jax.models import MODELS
from shorttext_jax.storage import DAMAGE, Parts, group, read_parts, ungroup, write_parts

FORMAT = 1
_MANIFEST, _ARRAYS = "model.json", "arrays.npz"


def save_model(classifier: Classifier, folder: Path) -> None:
    """Writes `folder/model`. An earlier model there stays until the new one is whole."""
    target = folder / "model"
    new, old = folder / ".partial-model", folder / ".replaced-model"
    with writing(target):
        if others := {path.name for path in target.glob("[!.]*")} - {_MANIFEST, _ARRAYS}:
            raise InputError(f"{target} holds {min(others)}, which is not a model's. Move it away.")
        try:
            manifest, parts = taken_apart(classifier)
            write_parts(parts, new / _ARRAYS)
            manifest["arrays_sha256"] = _sha256(new / _ARRAYS)
            write_text(new / _MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
            if target.exists():
                shutil.rmtree(old, ignore_errors=True)
                target.rename(old)
            new.rename(target)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(new, ignore_errors=True)


def load_model(folder: Path) -> Classifier:
    """Opens a run's folder, or the `model` folder inside it."""
    folder = _model_folder(folder)
    try:
        manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
        _check_version(manifest, folder)
        fields, digest = _fields(manifest), manifest["arrays_sha256"]
    except InputError:
        raise
    except (*DAMAGE, KeyError, TypeError) as error:
        raise _damaged(folder / _MANIFEST, repr(error)) from error
    try:
        if _sha256(folder / _ARRAYS) != digest:
            raise ValueError("its checksum differs")
        parts = read_parts(folder / _ARRAYS)
    except DAMAGE as error:
        raise _damaged(folder / _ARRAYS, str(error)) from error
    if parts["classes"] != fields["classes"]:
        raise _damaged(folder / _MANIFEST, "its classes are not those of the arrays")
    return put_together(manifest, parts)


def checksum(folder: Path) -> str:
    return _sha256(_model_folder(folder) / _ARRAYS)


def taken_apart(classifier: Classifier) -> tuple[dict[str, Any], Parts]:
    """The saved format, in memory."""
    manifest = {
        "format": FORMAT,
        "model": classifier.config.name,
        "config": dataclasses.asdict(classifier.config),
        "options": dataclasses.asdict(classifier.options),
        "classes": classifier.classes,
        "label_type": classifier.label_type,
        "threshold": classifier.threshold,
    }
    parts = classifier.scorer.parts() | group("calibration", classifier.calibration.parts())
    arrays = {name: v if isinstance(v, list) else np.asarray(v) for name, v in parts.items()}
    return manifest, arrays | {"classes": classifier.classes}


def put_together(manifest: dict[str, Any], parts: Parts) -> Classifier:
    fields = _fields(manifest)
    scorer = fields["config"].scorer_class().from_parts(fields["config"], parts)
    calibration = Calibration(**ungroup("calibration", parts))
    return Classifier(scorer=scorer, calibration=calibration, **fields)


def _fields(manifest: dict[str, Any]) -> dict[str, Any]:
    return {
        "config": MODELS[manifest["model"]]()(**manifest["config"]),
        "options": DataOptions(**manifest["options"]),
        **{name: manifest[name] for name in ("classes", "threshold", "label_type")},
    }


def _model_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    if (folder / "model").is_dir():
        return folder / "model"
    if not (folder / _MANIFEST).exists():
        raise InputError(f"{folder} holds no model. If its training was cut short, run it again.")
    return folder


def _check_version(manifest: dict[str, Any], folder: Path) -> None:
    if manifest["format"] > FORMAT or manifest["model"] not in MODELS:
        raise InputError(
            f"{folder} holds a {manifest['model']} model in format {manifest['format']}, "
            "from a newer shorttext-jax. Upgrade to open it."
        )
    if unknown := set(manifest["config"]) - MODELS[manifest["model"]]().__dataclass_fields__.keys():
        raise InputError(
            f"{folder} has the setting {min(unknown)!r}, from a newer shorttext-jax. "
            "Upgrade to open it."
        )


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is damaged ({reason}). Copy it again, or repeat the training command."
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
