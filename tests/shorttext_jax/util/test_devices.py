import shutil

import jax
import numpy as np
import pytest

from shorttext_jax import InputError, InputWarning
from shorttext_jax.training import loop
from shorttext_jax.training.step import Stepper
from shorttext_jax.util import devices


def test_a_gpu_that_jax_cannot_see_gets_a_hint(monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("JAX sees a GPU")
    monkeypatch.setattr(shutil, "which", lambda _: "nvidia-smi")
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    with pytest.warns(InputWarning, match=r"jax\[cuda12\]"):
        devices.announce()


def test_bfloat16_reaches_the_compiled_step(launch, train_flags, tmp_path, monkeypatch):
    programs, step = [], Stepper.step

    def recording(self, *arguments):
        if not programs:
            programs.append(jax.jit(lambda x: x @ x).lower(np.eye(2)).as_text())
        return step(self, *arguments)

    monkeypatch.setattr(Stepper, "step", recording)
    status, _, messages = launch("train", *train_flags("student", tmp_path), "--bfloat16")
    assert (status, "Devices: " in messages) == (0, True)
    assert "lhs_precision_type = bf16" in programs[0]


@pytest.mark.parametrize(
    "error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")]
)
def test_running_out_of_memory_names_a_flag(error, fit, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(loop, "train", fail)
    with pytest.raises(InputError, match="Lower hidden_size"):
        fit("student")
