"""Where the PyTorch peers run: on the GPU, if there is one."""

import torch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
if DEVICE.type == "cuda":
    torch.set_float32_matmul_precision("high")  # TensorFloat-32, which is JAX's default


def wait_for_device() -> None:
    """Waits for a GPU to finish, since its calls return before their work is done."""
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
