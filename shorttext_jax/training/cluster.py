"""Training one model in several processes. They share a folder, and only the first writes to it."""

import atexit
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from shorttext_jax.util.errors import InputError

_JOIN_SECONDS, _HEARTBEAT_SECONDS = 300, 60
_FINISH_SECONDS = 7 * 24 * 3600  # the others wait while the first writes the outputs
_LOOPBACK = ("localhost", "127.0.0.1")


@contextlib.contextmanager
def joined(coordinator: str | None, processes: int | None, number: int | None) -> Iterator[None]:
    """Connects this process to the others. Slurm or Open MPI supplies any argument left None."""
    address = re.fullmatch(r".+:(\d{1,5})", coordinator or "")
    if coordinator is not None and not (address and 0 < int(address[1]) < 2**16):
        raise InputError(
            f"--coordinator must be HOST:PORT, such as node0:8476, not {coordinator!r}."
        )
    # JAX's preemption service would catch SIGTERM, and the process would not stop.
    jax.config.update("jax_enable_preemption_service", False)
    # By default the coordinator listens on every interface, which loopback has no use for.
    local = (coordinator or "").rpartition(":")[0] in _LOOPBACK
    complete = None not in (coordinator, processes, number)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            number,
            cluster_detection_method="deactivate" if complete else None,
            coordinator_bind_address=coordinator if local else None,
            initialization_timeout=_JOIN_SECONDS,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=_FINISH_SECONDS,
        )
    except ValueError as error:
        raise InputError(
            f"Cannot join the other processes: {str(error).rstrip('.')}. Start them with srun, or "
            "pass --coordinator, --processes and --process_id."
        ) from error
    try:
        wait_for_all()  # the first exchange times out quickly, so it happens while all are here
        yield
    except BaseException as error:
        # On its way out JAX would wait for the others, which wait for this process.
        atexit.register(_leave, 2 if isinstance(error, InputError) else 1)
        raise


def is_first() -> bool:
    return jax.process_index() == 0


def wait_for_all() -> None:
    from_first(np.zeros(()))


def from_first(numbers: Any) -> Any:
    """Returns the first process's copy of a tree of numbers, once every process has asked."""
    if jax.process_count() == 1:
        return numbers
    return jax.tree.map(float, multihost_utils.broadcast_one_to_all(numbers))


def _leave(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
