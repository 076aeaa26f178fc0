"""Choosing the device and the arithmetic."""

import os
import platform
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from diffreplay.config.compute import GPU_SHARERS_VARIABLE, Compute
from diffreplay.core.errors import DiffreplayError, warn

# Compiling takes a minute or two; on a GPU it saves some milliseconds a call.
CALLS_THAT_REPAY_COMPILING = 5000
NVIDIA_DEVICE = Path("/dev/nvidiactl")


@dataclass(frozen=True)
class Hardware:
    """Where a network runs, at which precision, and whether it is compiled."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)
    bf16: bool = False
    compile: str = "never"
    fp16: bool = False
    """Whether a text-to-image model's frozen weights are in fp16, on a GPU that lacks bf16."""

    @property
    def base_dtype(self) -> torch.dtype:
        """The type of a text-to-image model's frozen weights."""
        if self.bf16:
            return torch.bfloat16
        return torch.float16 if self.fp16 else torch.float32

    def compiles(self, calls: int) -> bool:
        """Decide whether to compile a network that will be called this often. On a CPU, compiled code is slower."""
        on_cuda = self.device.type == "cuda"
        pays_off = on_cuda and calls >= CALLS_THAT_REPAY_COMPILING
        if self.compile == "never" or (self.compile == "auto" and not pays_off):
            return False
        lack = _lacking_to_compile(on_cuda)
        if not lack:
            return True
        if self.compile == "always":
            raise DiffreplayError(f"compute.compile: torch.compile needs {lack}. Provide that, or set 'never'.")
        warn(f"The network is not compiled, and so is slower: torch.compile needs {lack}.")
        return False

    def autocast(self, given: torch.Tensor) -> torch.autocast:
        """Make the context in which a network works on this tensor at the chosen precision."""
        return torch.autocast(given.device.type, torch.bfloat16, enabled=self.bf16)

    def batch_size(self, side: int) -> int:
        """Count the images of this side to take at once, in work without gradients."""
        # A CPU is fastest while a batch fits its cache, and a GPU when it is kept full.
        at_32_pixels = 64 if self.device.type == "cpu" else 1024
        return max(1, at_32_pixels * 32**2 // max(side, 32) ** 2)

    def gpu_bytes(self) -> int:
        """Give this process's share of its GPU's memory. It ignores what is free, so that batches stay the same."""
        if self.device.type == "mps":
            whole = torch.mps.recommended_max_memory()
        else:
            whole = torch.cuda.get_device_properties(self.device).total_memory
        return whole // int(os.environ.get(GPU_SHARERS_VARIABLE, "1"))

    def describe(self) -> dict[str, str | int]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else processor_name()
        return {
            "device": self.device.type,
            "device_name": name,
            "precision": "bf16" if self.bf16 else "fp32",
            "threads": torch.get_num_threads(),
        }


def select_hardware(compute: Compute) -> Hardware:
    device = _select_device(compute.device)
    bf16 = _has_bf16(device) if compute.precision == "auto" else compute.precision == "bf16"
    fp16 = compute.precision == "auto" and device != "cpu" and not bf16
    return Hardware(torch.device(device), bf16, compute.compile, fp16)


def _select_device(asked: str) -> str:
    fault = _cuda_fault() if asked in ("auto", "cuda") else None
    if fault and asked == "cuda":
        raise DiffreplayError(f"compute.device: {fault}")
    if fault:
        warn(f"The GPU is not used: {fault}")

    is_usable = {"cuda": torch.cuda.is_available() and not fault, "mps": torch.backends.mps.is_available(), "cpu": True}
    if asked == "auto":
        return next(device for device in is_usable if is_usable[device])
    if not is_usable[asked]:
        raise DiffreplayError(f"compute.device: torch finds no {asked} device here. Use 'auto' to take what there is.")
    return asked


def claim_process(compute: Compute) -> Hardware:
    """Select the hardware, and set what torch keeps for the whole process."""
    torch.set_num_threads(compute.threads)
    torch.backends.cudnn.deterministic = True
    # TF32 leaves ten bits of mantissa. Convolutions have it by default, and matrix products in NVIDIA's containers.
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # cuBLAS and cuDNN read this themselves, whatever torch asks of them
    with warnings.catch_warnings(action="ignore"):  # torch 2.9 calls these names deprecated; later ones do not
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return select_hardware(compute)


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make a GPU's fp32 as exact and repeatable as in a stage. The caller's settings come back afterwards."""
    cudnn: Any = torch.backends.cudnn
    # Not `allow_tf32` or `cudnn.flags`, which raise an error in a program that has set one of these.
    operations = [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn]
    precisions = [operation.fp32_precision for operation in operations]
    was_deterministic = cudnn.deterministic
    was_benchmarking = cudnn.benchmark
    try:
        for operation in operations:
            operation.fp32_precision = "ieee"
        cudnn.deterministic = True
        cudnn.benchmark = False
        yield
    finally:
        for operation, precision in zip(operations, precisions, strict=True):
            operation.fp32_precision = precision
        cudnn.deterministic = was_deterministic
        cudnn.benchmark = was_benchmarking


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def processor_name() -> str:
    return _processor("model name") or platform.machine()


def _processor(fact: str) -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(fact)), "")


def _has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # ATEN_CPU_CAPABILITY=avx2 keeps torch from the instructions of AVX-512, of which these are some.
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device == "cpu" and uses_avx512 and "avx512_bf16" in _processor("flags").split()


def _cuda_fault() -> str | None:
    """Say why a card that is there can never be used. torch calls one available even if it has no kernels for it."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (torch.cuda.is_available() or (NVIDIA_DEVICE.exists() and not is_hidden)):
        return None
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        # By its words: if there is no room even for CUDA's context, the error is no torch.OutOfMemoryError.
        if "out of memory" in cause:
            raise DiffreplayError(
                "The GPU is out of memory before any work has begun, so other processes are filling it: nvidia-smi "
                "lists them. Wait for them, lower execution.jobs_per_gpu, or set compute.device: cpu."
            ) from None
        return (
            f"torch {torch.__version__} cannot run on this GPU ({cause}). Update the driver, or install a build of "
            "torch that suits the card: https://pytorch.org/get-started/locally/"
        )
    return None


def _lacking_to_compile(on_cuda: bool) -> str | None:
    """Name the first thing that torch.compile needs and this machine lacks."""
    if on_cuda and not _has_program(os.environ.get("CC"), "gcc", "clang"):
        return "a C compiler"
    if not on_cuda and not _has_program(os.environ.get("CXX"), "g++", "clang++"):
        return "a C++ compiler"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's headers"
    if on_cuda and not find_spec("triton"):
        return "Triton"
    if on_cuda and torch.cuda.get_device_capability() < (7, 0):
        return "a card of compute capability 7 or more"
    return None


def _has_program(*names: str | None) -> bool:
    return any(shutil.which(name) for name in names if name)
