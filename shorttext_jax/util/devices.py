"""What depends on the kind of device. Importing this module does not import JAX."""

import contextlib
import importlib.util
import logging
import os
import shutil
from collections.abc import Iterator
from typing import TypeVar

from shorttext_jax.util.errors import InputError, warn
from shorttext_jax.util.forks import inherited_jax

_log = logging.getLogger(__name__)

_BFLOAT16 = "BF16_BF16_F32"

Sizes = TypeVar("Sizes", int, tuple[int, ...])


def has_accelerator() -> bool:
    """Returns whether JAX computes on a GPU or TPU. Without a plugin, it is not asked."""
    has_plugin = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    if not has_plugin or os.environ.get("JAX_PLATFORMS") == "cpu" or inherited_jax():
        return False
    import jax

    return jax.default_backend() != "cpu"


def by_backend(*, cpu: Sizes, accelerator: Sizes) -> Sizes:
    """Returns the size that suits the device. A CPU wants little padding; a GPU, few shapes."""
    import jax

    return cpu if jax.default_backend() == "cpu" else accelerator


def announce() -> None:
    """Logs the devices, and warns if the machine seems to have a GPU that JAX cannot see."""
    import jax

    count, kind = jax.device_count(), jax.local_devices()[0].device_kind
    spread = f", in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    _log.info("Devices: %d × %s%s", count, "CPU" if kind == "cpu" else kind, spread)
    chosen = os.environ.get("JAX_PLATFORMS") or "CUDA_VISIBLE_DEVICES" in os.environ
    if kind == "cpu" and shutil.which("nvidia-smi") and not chosen:
        warn(
            "This machine has NVIDIA's driver, but JAX sees no GPU. Install jax[cuda12] or "
            "jax[cuda13], or set JAX_PLATFORMS=cpu to stay on the CPU."
        )


def multiplying_in(*, bfloat16: bool) -> contextlib.AbstractContextManager[object]:
    """Returns a context in which matrices are multiplied in bfloat16, if that is asked for.

    Weights and sums stay in float32, so a checkpoint can resume with either setting.
    """
    import jax

    return jax.default_matmul_precision(_BFLOAT16) if bfloat16 else contextlib.nullcontext()


def multiplies_in_bfloat16() -> bool:
    import jax

    return bool(jax.config.values["jax_default_matmul_precision"] == _BFLOAT16)


@contextlib.contextmanager
def explaining_memory(config: object) -> Iterator[None]:
    """Turns running out of memory into an `InputError` that names the flags to lower."""
    import jax

    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sizes = ("batch_size", "max_length", "hidden_size", "embedding_size")
        flags = " or ".join(f"--{name}" for name in sizes if hasattr(config, name))
        raise InputError(f"Out of memory. Lower {flags}, and pass --overwrite.") from error
