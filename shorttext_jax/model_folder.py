"""A fitted model on disk: `model/model.json` and `model/arrays.npz`."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from shorttext_jax import migration
from shorttext_jax.classifier import Classifier
from shorttext_jax.data.dataset import LinkTables
from shorttext_jax.data.options import DataOptions
from shorttext_jax.digest import file_digest
from shorttext_jax.errors import InputError, warn
from shorttext_jax.evaluation.calibration import Calibration
from shorttext_jax.files import write_text, writing
from shorttext_jax.models import MODELS
from shorttext_jax.run_files import ARRAYS, MANIFEST, require_replaceable_model
from shorttext_jax.storage import DAMAGE, Parts, group, read_parts, ungroup, write_parts

FORMAT = 2


def save_model(classifier: Classifier, folder: Path) -> None:
    """Writes `folder/model`. An earlier model there stays until the new one is whole."""
    target = (folder / "model").resolve()  # where it is a link, the link stays
    new, old = target.with_name(".partial-model"), target.with_name(".replaced-model")
    with writing(target):
        require_replaceable_model(folder / "model")
        try:
            manifest, parts = taken_apart(classifier)
            write_parts(parts, new / ARRAYS)
            manifest["arrays_sha256"] = file_digest(new / ARRAYS)
            write_text(new / MANIFEST, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
            if target.exists():
                shutil.rmtree(old, ignore_errors=True)
                target.rename(old)
            new.rename(target)
            for hidden in old.glob(".*"):  # such as .git, which is the user's
                hidden.rename(target / hidden.name)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(new, ignore_errors=True)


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
    if (trained := migration.trained_keys(folder, model.options)) is None:
        warn(
            f"{folder} was saved before models recorded their rows, and its training file has "
            "changed or gone. Any of those rows among these will flatter the scores."
        )
    return dataclasses.replace(model, trained=trained)


def checksum(folder: Path) -> str:
    return file_digest(_model_folder(folder) / ARRAYS)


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
        "indicator_columns": classifier.indicator_columns,
    }
    parts = classifier.scorer.parts() | group("calibration", classifier.calibration.parts())
    if classifier.trained is not None:
        parts["trained"] = classifier.trained
    if classifier.later_links is not None:
        parts |= group("later_links", classifier.later_links.parts())
    arrays = {name: v if isinstance(v, list) else np.asarray(v) for name, v in parts.items()}
    return manifest, arrays | {"classes": classifier.classes}


def put_together(manifest: dict[str, Any], parts: Parts) -> Classifier:
    manifest, parts = migration.upgraded(manifest, parts)
    fields = _fields(manifest)
    scorer = fields["config"].scorer_class().from_parts(fields["config"], parts)
    calibration = Calibration(**ungroup("calibration", parts))
    return Classifier(
        scorer=scorer,
        calibration=calibration,
        trained=parts.get("trained"),
        indicator_columns=manifest["indicator_columns"],
        later_links=LinkTables.from_parts(ungroup("later_links", parts)),
        **fields,
    )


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
    if not (folder / MANIFEST).exists():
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
