"""Finding an encoder's files, in a folder or on the Hugging Face hub.

A source is a folder, a name on the hub, or `NAME@REVISION`. Once a model is in the hub client's
cache, using it makes no request.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from shorttext_jax.util.digest import digest, file_digest
from shorttext_jax.util.errors import EncoderError, InputError

_log = logging.getLogger(__name__)

_NOTES = ".shorttext-jax"
_WEIGHT_FILES = "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"
_MODEL_FILES = (".json", ".txt", ".model", ".safetensors", ".bin")


class Unsupported(InputError):
    """The model has a part that our BERT does not implement."""


class NeedsTorch(EncoderError):
    """The model has a part that our BERT does not implement, so only PyTorch can run it."""


def pin(source: str, revision: str | None = None) -> str:
    """Returns the source with its commit, so that later changes on the hub do not affect it."""
    with reading_encoder(source):
        if _folder(source):
            return source
        name = source.partition("@")[0]
        commit = require(f"{name}@{revision}" if revision else source, "config.json").parent.name
        return f"{name}@{commit}"


def identity(pinned: str) -> dict[str, str]:
    """Returns the digest of a folder's files, or a hub model's commit and its weights' digest."""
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


def load_with_library(source: str, what: str, load: Callable[..., Any], **settings: Any) -> Any:
    """Calls a library's loader, such as `from_pretrained`, with no request after the first time.

    `what` names the thing that is loaded, since a tokenizer and a model need different files.
    """
    if folder := _folder(source):
        return load(str(folder), trust_remote_code=False, local_files_only=True, **settings)
    repository, _, revision = source.partition("@")
    cached = _is_offline() or _has_note(source, f"loaded/{what}")
    if not cached:
        _announce_download(repository)
    settings |= {"revision": revision or None, "local_files_only": cached}
    loaded = load(repository, trust_remote_code=False, **settings)
    if not cached:
        _write_note(source, f"loaded/{what}")
    return loaded


@contextlib.contextmanager
def reading_encoder(source: str) -> Iterator[None]:
    """Turns any failure to read the encoder into an `EncoderError` that says what to do."""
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
    """Returns the path of one of the encoder's files, or None if it has no such file.

    The hub is asked only about a file that the cache knows nothing of.
    """
    if folder := _folder(source):
        return folder / name if (folder / name).is_file() else None
    if known := _in_cache(source, name):
        return Path(known) if isinstance(known, str) else None
    if _has_note(source, f"absent/{name}") or (_is_offline() and _has_weights(source)):
        return None
    if (path := _download(source, name)) is None:
        _write_note(source, f"absent/{name}")
    return path


def require(source: str, name: str) -> Path:
    if path := find(source, name):
        return path
    raise InputError(f"it has no {name}" + ("" if _folder(source) else ", so check the name"))


def _download(source: str, name: str) -> Path | None:
    import huggingface_hub as hub

    repository, _, revision = source.partition("@")
    if not _is_offline():
        _announce_download(repository)
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision or None))
    except hub.errors.LocalEntryNotFoundError as error:
        # It is raised for a fault of the network, but also for a mirror's plain 404.
        if getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404:
            return None
        raise InputError(
            f"its {name} could not be downloaded, so check the name and the network"
        ) from error
    except hub.errors.EntryNotFoundError:
        return None


@functools.cache
def _announce_download(repository: str) -> None:
    _log.info("Downloading %s from the Hugging Face hub", repository)


def _is_offline() -> bool:
    import huggingface_hub as hub

    return hub.is_offline_mode()


def _in_cache(source: str, name: str) -> object:
    """Returns the file's path as a string, another true value if it is absent, or else None."""
    import huggingface_hub as hub

    repository, _, revision = source.partition("@")
    return hub.try_to_load_from_cache(repository, name, revision=revision or None)


def _has_weights(source: str) -> bool:
    """Returns whether the weights are cached. Offline, such a model is taken to be whole."""
    return any(isinstance(_in_cache(source, name), str) for name in _WEIGHT_FILES)


def _has_note(source: str, note: str) -> bool:
    return isinstance(_in_cache(source, f"{_NOTES}/{note}"), str)


def _write_note(source: str, note: str) -> None:
    """Records what a request has shown, in an empty file beside the cached files of that commit."""
    if isinstance(config := _in_cache(source, "config.json"), str):
        path = Path(config).parent / _NOTES / note
        with contextlib.suppress(OSError):  # the cache may be read-only
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()


def _folder(source: str) -> Path | None:
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    if folder.is_absolute() or source.startswith(".") or source.partition("@")[0].count("/") > 1:
        raise InputError("there is no such folder")
    return None
