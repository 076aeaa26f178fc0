"""How much memory a step of training takes, and whether that calls for gradient checkpointing."""

from collections.abc import Sequence

from diffreplay.core.machine import machine_bytes
from diffreplay.models.hardware import Hardware

# A backward pass needs this many numbers kept, for each weight of the U-Net and each latent position.
ACTIVATIONS_PER_WEIGHT = 1.7e-4
# With checkpointing (Chen et al. 2016), only this share of them is held at once.
SHARE_WITH_CHECKPOINTING = 0.3
# The rest of a GPU is for CUDA itself and the allocator's gaps. The rest of a machine is for its other work.
SHARE_OF_A_GPU = 0.7
SHARE_OF_A_MACHINE = 0.25


def training_bytes(weight_count: int, batch_shape: Sequence[int], hardware: Hardware, checkpointing: bool) -> float:
    """Estimate the memory for a batch of latents of [images, channels, height, width]."""
    images, _, height, width = batch_shape
    activations = ACTIVATIONS_PER_WEIGHT * weight_count * images * height * width
    if checkpointing:
        activations *= SHARE_WITH_CHECKPOINTING
    return (weight_count + activations) * hardware.base_dtype.itemsize


def needs_checkpointing(weight_count: int, batch_shape: Sequence[int], hardware: Hardware) -> bool:
    if hardware.device.type == "cpu":
        room = SHARE_OF_A_MACHINE * machine_bytes()
    else:
        room = SHARE_OF_A_GPU * hardware.gpu_bytes()
    return training_bytes(weight_count, batch_shape, hardware, checkpointing=False) > room
