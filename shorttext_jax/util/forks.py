"""What a forked process may still use. It inherits its parent's memory, but not its threads."""

import ctypes
import os
import sys
from collections.abc import Callable

_inherited_backends: list[object] = []  # those that JAX had started before this process was forked


class ForkError(RuntimeError):
    """JAX was asked to compute in a process where it would wait for ever."""


def at_fork(**hooks: Callable[[], object]) -> None:
    """Calls `os.register_at_fork`, except on Windows, which has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def inherited_jax() -> bool:
    """Returns whether this process was forked from one in which JAX had started its threads."""
    return bool(_inherited_backends)


def require_working_jax() -> None:
    """Raises `ForkError` in a process that has inherited JAX without its threads."""
    if inherited_jax():
        raise ForkError(
            "This model runs on JAX, which cannot work in a process that was forked after JAX "
            "started. Start processes with 'spawn', or fork before the first fit or prediction."
        )


def _enter_child() -> None:
    bridge = sys.modules.get("jax._src.xla_bridge")
    _inherited_backends[:] = getattr(bridge, "_backends", {}).values()
    compiler_threads = getattr(
        sys.modules.get("jax._src.interpreters.mlir"), "global_thread_pool", None
    )
    # Freeing one of these joins its threads, which would crash the child as it exits. With one
    # reference too many, it is never freed.
    for holder_of_threads in (*_inherited_backends, compiler_threads):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder_of_threads))


at_fork(after_in_child=_enter_child)
