"""Select the device that a network is trained on."""

from collections.abc import Iterable

import torch

from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.nn.device_names import validate_device

GPU_BYTES_PER_WORKER = 4e9  # an unmeasured allowance for a CUDA context and one fit


def resolve_device(name: str) -> torch.device:
    """Return the device `name`. `"auto"` is a CUDA GPU if one is available, and otherwise the CPU.

    Raises:
        ParameterError: `name` is not a device of this machine.
    """
    validate_device(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device, gpu_count = torch.device(name), torch.cuda.device_count()
    if device.type == "cuda" and (device.index or 0) >= gpu_count:
        raise ParameterError(
            f"device is {name!r}, but PyTorch finds {gpu_count or 'no'} CUDA GPU. Use 'auto'."
        )
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 without emulation."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def limit_worker_count(worker_count: int, device_names: Iterable[str]) -> int:
    """Return `worker_count`, reduced to the number that fit in each GPU of `device_names`."""
    gpus = [device for device in map(resolve_device, device_names) if device.type == "cuda"]
    memories = (torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
    return max(1, min([worker_count, *(int(size / GPU_BYTES_PER_WORKER) for size in memories)]))
