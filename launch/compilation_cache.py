"""Keeping compiled code between commands."""

import contextlib
import os
import platform
import zlib
from pathlib import Path

_MAX_BYTES = 1 << 30  # beyond which JAX deletes what has gone unused for longest


def keep_compilations() -> None:
    """Through JAX's own variables, which it reads when it is imported. The user's prevail."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with contextlib.suppress(OSError, RuntimeError):  # a container may have no home to write in
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shorttext-jax"
        root.mkdir(0o700, parents=True, exist_ok=True)  # whoever can write here can run code
        (folder := root / f"compiled-{_processor():08x}").mkdir(exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _processor() -> int:
    """Machines that share a home folder may lack each other's instructions."""
    lines = []
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    features = {line for line in lines if line.startswith(("flags", "Features"))}
    return zlib.crc32(" ".join([platform.machine(), *sorted(features)]).encode())
