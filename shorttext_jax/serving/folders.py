"""Writing a folder so that it is whole or untouched, and never in the place of a user's files."""

import contextlib
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock

from shorttext_jax.data import sources
from shorttext_jax.runs import run_files
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.files import writing


@contextlib.contextmanager
def replacing_folder(
    output: str, model: Path, own_files: Callable[[Path], set[str]], inputs: Sequence[str] = ()
) -> Iterator[Path]:
    """Yields a scratch folder, whose files take the place of `output`'s once the block succeeds.

    `own_files` names those in a folder that the same command wrote. Hidden files are left alone.
    """
    folder = sources.expanded(output).resolve()
    run_files.require_unprotected(folder, model)
    with writing(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{output} is a file. Name a folder.")
        present = sorted(folder.glob("[!.]*"))
        if others := {path.name for path in present} - own_files(folder):
            raise InputError(
                f"{output} holds other files, such as {min(others)}. Name a new folder."
            )
        for pattern in inputs:
            if any(sources.includes(pattern, path) for path in present):
                raise InputError(f"{output} is also an input ({pattern}). Choose another output.")
        # Inside a folder that exists, since that may be a mount whose parent is closed.
        place = folder if folder.exists() else folder.parent
    _remove_abandoned(folder)
    _remove_abandoned(folder.parent)
    with contextlib.ExitStack() as stack:
        scratch = place / f".partial-{secrets.token_hex(4)}"
        with writing(folder):
            place.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_owning(scratch))
            scratch.mkdir()
        yield scratch
        with writing(folder):
            if not folder.exists():
                scratch.rename(folder)
                return
            for path in present:
                path.unlink()
            for path in sorted(scratch.iterdir(), reverse=True):
                path.replace(folder / path.name)


@contextlib.contextmanager
def _owning(scratch: Path) -> Iterator[None]:
    """Locks a scratch folder for the block, and then removes it.

    The operating system frees the lock of a killed process, which tells its folder from a live one.
    """
    lock_file = scratch.with_suffix(".lock")
    lock = filelock.FileLock(lock_file, timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
        lock_file.unlink(missing_ok=True)


def _remove_abandoned(place: Path) -> None:
    """Removes the scratch folders and locks that killed commands have left in `place`."""
    pattern = ".partial-" + "[0-9a-f]" * 8
    for path in [*place.glob(pattern), *place.glob(f"{pattern}.lock")]:
        # A lock that is held raises filelock.Timeout, which is an OSError.
        with contextlib.suppress(OSError), _owning(path.with_suffix("")):
            pass
