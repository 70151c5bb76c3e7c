"""Finding an encoder's files, in a folder or on the Hugging Face hub.

A source is a folder, a name on the hub, or `NAME@REVISION`.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shorttext_jax.util.digest import digest, file_digest
from shorttext_jax.util.errors import EncoderError, InputError

_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


class Unsupported(InputError):
    """A part of a model that the Flax module does not have."""


class NeedsTorch(EncoderError):
    """A model with such a part."""


def pin(source: str, revision: str | None = None) -> str:
    """A source that stays the same whatever changes on the hub."""
    with reading_encoder(source):
        if _folder(source):
            return source
        name = source.partition("@")[0]
        commit = require(f"{name}@{revision}" if revision else source, "config.json").parent.name
        return f"{name}@{commit}"


def identity(pinned: str) -> dict[str, str]:
    """The digest of a folder's files, or a commit with the digest of its weights."""
    with reading_encoder(pinned):
        if folder := _folder(pinned):
            patterns = "*", "*/config.json", "*Dense*/*.safetensors"
            paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
            paths = [path for path in paths if path.suffix in _MODEL_FILES and path.is_file()]
            return {
                "digest": digest({p.relative_to(folder).as_posix(): file_digest(p) for p in paths})
            }
        weights = find(pinned, "model.safetensors")
        return {
            "revision": pinned.partition("@")[2],
            "digest": file_digest(weights) if weights else "",
        }


def pretrained_arguments(source: str) -> dict[str, Any]:
    """For transformers' `from_pretrained`."""
    name, _, revision = source.partition("@")
    place = {"pretrained_model_name_or_path": _folder(source) or name, "trust_remote_code": False}
    return place | ({} if _folder(source) or not revision else {"revision": revision})


@contextlib.contextmanager
def reading_encoder(source: str) -> Iterator[None]:
    try:
        yield
    except EncoderError:
        raise
    # The hub client, tokenizers and safetensors share no narrower base class.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        if not isinstance(error, InputError):
            reason = f"it could not be read ({type(error).__name__}: {reason})"
        raise (NeedsTorch if isinstance(error, Unsupported) else EncoderError)(
            f"Cannot use the encoder {source!r}: {reason}.",
            "Give --encoder the name or folder of a model, or pass --encoder=none to do "
            "without one.",
        ) from error


def find(source: str, name: str) -> Path | None:
    """None only if the encoder is known not to have that file."""
    if folder := _folder(source):
        return folder / name if (folder / name).is_file() else None

    import huggingface_hub as hub

    repository, _, revision = source.partition("@")
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision or None))
    except hub.errors.LocalEntryNotFoundError as error:
        # It is raised for a fault of the network, but also for a mirror's plain 404.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status == 404 or hub.try_to_load_from_cache(repository, name, revision=revision or None):
            return None
        raise InputError(
            f"its {name} could not be downloaded, so check the name and the network"
        ) from error
    except hub.errors.EntryNotFoundError:
        return None


def require(source: str, name: str) -> Path:
    if path := find(source, name):
        return path
    raise InputError(f"it has no {name}" + ("" if _folder(source) else ", so check the name"))


def _folder(source: str) -> Path | None:
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    if folder.is_absolute() or source.startswith(".") or source.partition("@")[0].count("/") > 1:
        raise InputError("there is no such folder")
    return None
