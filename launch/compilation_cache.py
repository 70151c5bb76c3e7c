"""Keeping the code that JAX compiles between commands.

JAX can limit the cache's size itself, but then reads every entry at each write, and never recovers
from a write that failed. So the size is limited here, once a command, and a damaged entry is
deleted so that JAX writes it again.
"""

import contextlib
import os
import platform
import re
import sys
import zlib
from pathlib import Path

CACHE_WARNING = r"Error (?:reading|writing) persistent compilation cache entry for '([\w.-]+)'"

_MAX_BYTES = 1 << 30


def keep_compilations() -> Path | None:
    """Points JAX at the cache and returns its folder, unless the user has named another one."""
    with contextlib.suppress(OSError, RuntimeError):  # a container may have no home to write in
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shorttext-jax"
        folder = root / f"programs-{_processor_checksum():08x}"
        if os.environ.get("JAX_COMPILATION_CACHE_DIR", str(folder)) != str(folder):
            return None
        root.mkdir(0o700, parents=True, exist_ok=True)  # whoever can write here can run code
        folder.mkdir(exist_ok=True)
        if os.access(folder, os.W_OK):
            # JAX reads these when it is imported.
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
            return folder
    return None


def delete_damaged(folder: Path, warning: str) -> bool:
    """If JAX's warning is about the cache, deletes the entries that it names and returns True."""
    if not (found := re.match(CACHE_WARNING, warning)):
        return False
    # The warning names only the function, so the entries for its other shapes go too.
    for entry in folder.glob(f"{found[1]}-*-cache"):
        with contextlib.suppress(OSError):
            entry.unlink()
    return True


def trim(folder: Path) -> None:
    """Deletes the entries that have gone unused for longest, until the rest fit in the limit."""
    if "jax" not in sys.modules:  # so this command has added nothing
        return
    with contextlib.suppress(OSError):  # another command may be trimming too
        entries = {path: path.stat() for path in folder.parent.glob("*/*-cache")}
        excess = sum(status.st_size for status in entries.values()) - _MAX_BYTES
        for path in sorted(entries, key=lambda path: entries[path].st_atime):
            if excess <= 0:
                break
            path.unlink()
            excess -= entries[path].st_size


def _processor_checksum() -> int:
    """Tells processors apart, since machines that share a home may differ in their instructions."""
    lines = []
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    features = {line for line in lines if line.startswith(("flags", "Features"))}
    return zlib.crc32(" ".join([platform.machine(), *sorted(features)]).encode())
