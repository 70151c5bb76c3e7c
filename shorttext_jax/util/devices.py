"""What depends on the kind of device."""

import contextlib
import logging
import os
import shutil
from collections.abc import Iterator
from typing import TypeVar

import jax

from shorttext_jax.util.errors import InputError, warn

_log = logging.getLogger(__name__)

_BFLOAT16 = "BF16_BF16_F32"

Sizes = TypeVar("Sizes", int, tuple[int, ...])


def by_backend(*, cpu: Sizes, accelerator: Sizes) -> Sizes:
    """Sizes of chunks or of padding. A CPU wants little waste, and a GPU few, large shapes."""
    return cpu if jax.default_backend() == "cpu" else accelerator


def announce() -> None:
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
    """Weights and sums stay in float32, so a checkpoint suits either."""
    return jax.default_matmul_precision(_BFLOAT16) if bfloat16 else contextlib.nullcontext()


def multiplies_in_bfloat16() -> bool:
    return bool(jax.config.values["jax_default_matmul_precision"] == _BFLOAT16)


@contextlib.contextmanager
def explaining_memory(config: object) -> Iterator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sizes = ("batch_size", "max_length", "hidden_size", "embedding_size")
        flags = " or ".join(f"--{name}" for name in sizes if hasattr(config, name))
        raise InputError(f"Out of memory. Lower {flags}, and pass --overwrite.") from error
