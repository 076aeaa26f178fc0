"""Choosing the device and the arithmetic."""

import platform
from dataclasses import dataclass
from pathlib import Path

import torch

from diffreplay.config.running import Compute
from diffreplay.errors import DiffreplayError

# Compiling takes a minute or two; on a GPU it saves some milliseconds a call.
CALLS_THAT_REPAY_COMPILING = 5000


@dataclass(frozen=True)
class Hardware:
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)
    bf16: bool = False
    compile: str = "never"

    def compiles(self, calls: int) -> bool:
        """Whether to compile a network that will be called this often. On a CPU, compiled code is slower."""
        if self.compile == "auto":
            return self.device.type == "cuda" and calls >= CALLS_THAT_REPAY_COMPILING
        return self.compile == "always"

    def batch_size(self, side: int) -> int:
        """For work without gradients: a CPU is fastest while a batch fits its cache, a GPU when it is kept full."""
        return max(1, (64 if self.device.type == "cpu" else 1024) * 32**2 // max(side, 32) ** 2)

    def describe(self) -> dict[str, str | int]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else processor_name()
        return {
            "device": self.device.type,
            "device_name": name,
            "precision": "bf16" if self.bf16 else "fp32",
            "threads": torch.get_num_threads(),
        }


def select_hardware(compute: Compute) -> Hardware:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(name for name in available if available[name]) if compute.device == "auto" else compute.device
    if not available[name]:
        raise DiffreplayError(f"compute.device: torch finds no {name} device here. Use 'auto' to take what there is.")
    bf16 = _has_bf16(name) if compute.precision == "auto" else compute.precision == "bf16"
    return Hardware(torch.device(name), bf16, compute.compile)


def claim_process(compute: Compute) -> Hardware:
    """Select the hardware, and set what torch keeps for the whole process."""
    torch.set_num_threads(compute.threads)
    torch.backends.cudnn.deterministic = True
    return select_hardware(compute)


def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())


def _has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
