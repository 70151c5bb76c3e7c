"""Saving arrays, lists of strings and dataclasses of them in one file, with no pickle."""

import dataclasses
import inspect
import json
import types
import typing
import zipfile
import zlib
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from scipy import sparse

from shorttext_jax.util.files import replacing

Parts = dict[str, Any]
"""Maps names to arrays or lists of strings. Slashes in the names group them."""

Tree = Annotated[dict[str, Any], "nested"]
"""Marks a field as nested dicts, such as Flax's parameters. Any other dict is read back flat."""

UNSAVED = {"saved": False}
"""A dataclass field with this metadata is left out by `to_parts`."""

DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""`read_parts` raises one of these for a file that is missing, cut short or altered."""


def write_parts(parts: Parts, path: Path) -> None:
    """Writes a zip of `NAME.npy` and `NAME.json` members, which `numpy.load` opens."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, value in parts.items():
            suffix = "json" if isinstance(value, list) else "npy"
            with archive.open(f"{name}.{suffix}", "w", force_zip64=True) as member:
                if isinstance(value, list):
                    member.write(json.dumps(value).encode())
                else:
                    np.save(member, np.asarray(value), allow_pickle=False)


def read_parts(path: Path, *, verified: bool = False) -> Parts:
    """Reads what `write_parts` wrote, in one pass that also checks each member's checksum.

    A caller that has `verified` the whole file's digest gets the arrays without that second check.
    """
    parts: Parts = {}
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            name, _, suffix = entry.filename.rpartition(".")
            with archive.open(entry) as member:
                if suffix == "json":
                    parts[name] = json.load(member)
                elif verified and entry.compress_type == zipfile.ZIP_STORED:
                    # Opening a member leaves the file at its first byte.
                    parts[name] = np.lib.format.read_array(file)
                else:
                    parts[name] = _checked_array(member)
    return parts


def _checked_array(member: IO[bytes]) -> np.ndarray:
    try:
        return np.lib.format.read_array(member)
    finally:
        # The checksum is tested at the member's end. Its error replaces any that damage caused.
        member.read()


def group(name: str, parts: Parts) -> Parts:
    return {f"{name}/{key}": value for key, value in parts.items()}


def ungroup(name: str, parts: Parts) -> Parts:
    prefix = f"{name}/"
    return {key[len(prefix) :]: value for key, value in parts.items() if key.startswith(prefix)}


def to_parts(value: Any) -> Parts:
    """Returns a dataclass's fields by name, with nested dataclasses and dicts flattened.

    A field that is None or `UNSAVED` is left out. If the class has a `parts` method, that is used
    instead.
    """
    if hasattr(value, "parts"):
        return value.parts()
    if sparse.issparse(value):
        members = {name: getattr(value, name) for name in ("data", "indices", "indptr", "shape")}
    elif dataclasses.is_dataclass(value):
        fields = (f.name for f in dataclasses.fields(value) if f.metadata != UNSAVED)
        members = {name: getattr(value, name) for name in fields}
    else:
        members = value
    parts: Parts = {}
    for name, member in members.items():
        if isinstance(member, dict) or sparse.issparse(member) or _is_composite(member):
            parts |= group(name, to_parts(member))
        elif member is not None:
            parts[name] = member if isinstance(member, list) else np.asarray(member)
    return parts


def from_parts(kind: Any, parts: Parts, **given: Any) -> Any:
    """Rebuilds a value of type `kind` from what `to_parts` returned, by its annotations.

    The fields in `given` are taken from there, and not from `parts`.
    """
    if hasattr(kind, "from_parts"):
        return kind.from_parts(parts, **_taken_by(kind.from_parts, given))
    if kind is sparse.csr_array:
        return kind((parts["data"], parts["indices"], parts["indptr"]), tuple(parts["shape"]))
    if kind == Tree:
        inner = dict.fromkeys(name.partition("/")[0] for name in parts)
        return {k: parts[k] if k in parts else from_parts(Tree, ungroup(k, parts)) for k in inner}
    if not dataclasses.is_dataclass(kind):
        return parts
    return fields_from_parts(kind, parts, **given)


def fields_from_parts(kind: Any, parts: Parts, **given: Any) -> Any:
    """Rebuilds a dataclass field by field, even if it has a `from_parts` method."""
    values, shared = _taken_by(kind, given), {"config": given.get("config")}
    for field in dataclasses.fields(kind):
        if field.name in values or field.metadata == UNSAVED:
            continue
        field_type, *others = typing.get_args(field.type) if _is_union(field.type) else [field.type]
        if field.name in parts:
            values[field.name] = (
                field_type(parts[field.name]) if field_type in (int, bool) else parts[field.name]
            )
        elif (inside := ungroup(field.name, parts)) or type(None) not in others:
            values[field.name] = from_parts(field_type, inside, **shared)
        else:
            values[field.name] = None
    return kind(**values)


def _is_composite(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or hasattr(value, "parts")


def _is_union(kind: Any) -> bool:
    return typing.get_origin(kind) in (typing.Union, types.UnionType)


def _taken_by(function: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in given.keys() & inspect.signature(function).parameters}
