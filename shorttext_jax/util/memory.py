"""Giving freed memory back to the system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """Empties glibc's pools, in which what one thread has freed is of no use to the others."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
