"""What a forked process may still use. It inherits its parent's memory, but not its threads."""

import os
import sys
from collections.abc import Callable

_jax_was_running = _inherited_jax = False


class ForkError(RuntimeError):
    """JAX was asked to compute in a process where it would wait for ever."""


def at_fork(**hooks: Callable[[], object]) -> None:
    """Calls `os.register_at_fork`, except on Windows, which has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def inherited_jax() -> bool:
    """Returns whether this process was forked from one in which JAX had started its threads."""
    return _inherited_jax


def require_working_jax() -> None:
    """Raises `ForkError` in a process that has inherited JAX without its threads."""
    if _inherited_jax:
        raise ForkError(
            "This model runs on JAX, which cannot work in a process that was forked after JAX "
            "started. Start processes with 'spawn', or fork before the first fit or prediction."
        )


def _note_jax() -> None:
    global _jax_was_running
    bridge = sys.modules.get("jax._src.xla_bridge")
    _jax_was_running = bridge is not None and bridge.backends_are_initialized()


def _enter_child() -> None:
    global _inherited_jax
    _inherited_jax = _jax_was_running


at_fork(before=_note_jax, after_in_child=_enter_child)
