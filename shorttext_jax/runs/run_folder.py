"""Claiming a run's folder: for one process at a time, and for one set of data and settings."""

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from shorttext_jax.data import sources
from shorttext_jax.data.dataset import Dataset
from shorttext_jax.data.kept_corrections import KEPT_FILE
from shorttext_jax.runs import migration, run_files
from shorttext_jax.util.digest import digest
from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.files import write_text, writing

_log = logging.getLogger(__name__)

FORMAT = 3
_PACKAGES = ("shorttext_jax", "pacs_jax", "gcn_jax")
_BY_LABELS = ("labels", "partial labels", "splits", "taxonomy paths", "contexts")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so a killed process leaves none behind."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / ".lock").exists() and (folder / ".lock").stat().st_size:  # ours is empty
            raise _not_a_run(folder, ".lock")
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{folder} is in use by another process. Wait for it, or choose another --workdir."
            ) from None
    try:
        yield
    finally:
        lock.release()


def claim(
    folder: Path,
    settings: Mapping[str, object],
    data: Dataset,
    encoder: Mapping[str, str],
    inputs: Mapping[str, str],
    overwrite: bool,
    corrected: bool,
) -> bool:
    """Starts a run in a locked folder, or checks that it is the one that the folder holds.

    Returns whether the run starts afresh. An earlier model, its results and its corrections stay.
    """
    record = {
        "format": FORMAT,
        "settings": {name: value for name, value in settings.items() if name != "epochs"},
        "data": fingerprints(data),
        "encoder": encoder,
        "source": source_hash(),
    }
    earlier = run_files.read_record(folder)
    present = [name for name in run_files.NAMES if os.path.lexists(folder / name)]
    if present and not earlier:
        raise _not_a_run(folder, present[-1])
    run_files.require_replaceable_model(folder / "model")
    written = run_files.written(folder) if earlier else []
    for pattern, path in itertools.product(inputs.values(), written):
        if sources.includes(pattern, path):
            raise InputError(f"{path} is an input, and this run would replace it. Copy it first.")
    # A run that was refused before its first stage holds nothing to protect.
    afresh = overwrite or set(present) <= {run_files.RECORD, run_files.FLAGS, KEPT_FILE}
    if earlier and not afresh and corrected and _relabelled(earlier, record):
        _log.info("Training again in %s, with the corrected labels", folder)
        afresh = True
    if earlier and not afresh:
        _check_same(folder, earlier, record)
        afresh = migration.starts_again(folder)
        _log.info("Resuming the run in %s", folder)
    staying = "model", *run_files.RESULTS, run_files.FLAGS, run_files.RECORD
    progress = [path for path in written if path.relative_to(folder).parts[0] not in staying]
    with writing(folder):
        # The record changes last, so that a kill cannot leave old stages for new settings to use.
        for path in run_files.unfinished(folder) + (progress if afresh else []):
            _delete(path, folder)
    if afresh:
        write_text(folder / run_files.RECORD, json.dumps(record, indent=2) + "\n")
    return afresh


def _relabelled(earlier: dict[str, Any], record: dict[str, Any]) -> bool:
    """Tells whether the labels are all that differs between two runs."""
    if earlier["data"] == record["data"] or not 2 <= earlier["format"] <= FORMAT:
        return False
    rest = [
        {k: v for k, v in own["data"].items() if k not in _BY_LABELS} for own in (earlier, record)
    ]
    settings = migration.upgraded_record(earlier, record)["settings"]
    return settings == record["settings"] and rest[0] == rest[1]


def _not_a_run(folder: Path, name: str) -> InputError:
    return InputError(
        f"{folder} is not a run's folder, yet it holds {name}, which a run would replace. Move"
        " that away, or choose another --workdir."
    )


def _check_same(folder: Path, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    if earlier["format"] > FORMAT:
        raise InputError(f"{folder} is from a newer shorttext-jax. Upgrade to resume it.")
    earlier = migration.upgraded_record(earlier, record)
    settings, data = earlier["settings"], earlier["data"]
    differences = [
        f"--{name} was {settings.get(name)!r} and is now {value!r}"
        for name, value in record["settings"].items()
        if settings.get(name) != value
    ]
    if settings.get("model") != record["settings"]["model"]:
        differences = differences[:1]
    if changed := [
        name for name in record["data"] | data if data.get(name) != record["data"].get(name)
    ]:
        differences.append(f"the data's {', '.join(changed)} differ")
    if not differences and earlier["encoder"] != record["encoder"]:
        differences.append(f"the files of the encoder {settings['encoder']!r} have changed")
    if differences:
        raise InputError(
            f"{folder} holds another run: {'; '.join(differences)}. "
            "Choose another --workdir, or pass --overwrite to replace it."
        )
    if earlier["source"] != record["source"]:
        warn(f"{folder} was started under other code, so a fresh run may give other results.")


def fingerprints(data: Dataset) -> dict[str, str]:
    links = data.links
    return {
        "texts": digest(data.texts),
        "labels": digest(data.labels, data.classes, data.unseen_classes, data.multi_label),
        "splits": digest(data.split),
        "weights": digest(data.weights),
        "ids": digest(data.ids),
        "contexts": digest(data.contexts),
        "taxonomy paths": digest(data.paths),
        **({"listed classes": digest(data.descriptions)} if data.descriptions else {}),
        **({"feature columns": digest(data.columns)} if data.columns else {}),
        **({"partial labels": digest(data.partial_labels)} if data.partial_labels else {}),
        "edges": digest(links and links.edges),
        "interactions": digest(links and links.interactions, links and links.items),
    }


@functools.cache
def source_hash() -> str:
    found = hashlib.sha256()
    for spec in filter(None, map(importlib.util.find_spec, _PACKAGES)):
        for path in sorted(Path(str(spec.origin)).parent.rglob("*.py")):
            found.update(path.read_bytes())
    return found.hexdigest()


def _delete(path: Path, run: Path) -> None:
    """The folders that this empties go too, up to the run's."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
    with contextlib.suppress(OSError):
        for parent in path.relative_to(run).parents[:-1]:
            (run / parent).rmdir()
