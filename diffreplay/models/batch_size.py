"""How many images a model draws at once."""

from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from diffreplay.models.denoiser import Denoiser

# Between layers, only a part of what a network holds can be seen. Within them it needs more.
PEAK_PER_BYTE_SEEN = 2
# The rest is for CUDA's context, cuDNN's workspace, the allocator's gaps and whatever else the stage holds.
SHARE_FOR_ACTIVATIONS = 0.5
# Not one, which a batch norm may refuse.
TRIAL_IMAGES = 2


def sampling_batch_size(model: Denoiser, guidance: float) -> int:
    """Count the images that keep the device busy, but on a GPU no more than fit this process's share of its memory."""
    most = model.most_at_once
    if model.device.type == "cpu":
        return most
    room = SHARE_FOR_ACTIVATIONS * (model.hardware.gpu_bytes() - model.weight_bytes)
    # Guidance asks for each image with its class and without.
    passes = 1 if guidance == 1 else 2
    return max(1, min(most, int(room / (passes * bytes_per_image(model)))))


@torch.no_grad()
def bytes_per_image(model: Denoiser) -> int:
    """Measure the memory that an image needs on its way through the network, by a trial, so any network will do."""
    noisy = torch.zeros(TRIAL_IMAGES, *model.shape.dimensions, device=model.device)
    zeros = torch.zeros(TRIAL_IMAGES, dtype=torch.long, device=model.device)
    alive = WeakValueDictionary[int, Tensor]()
    most_seen = noisy.nbytes

    def count_what_is_alive(layer: nn.Module, inputs: tuple[object, ...], output: object) -> None:
        nonlocal most_seen
        alive.update({id(value): value for value in (*inputs, output) if isinstance(value, Tensor)})
        most_seen = max(most_seen, sum(tensor.nbytes for tensor in alive.values()))

    with nn.modules.module.register_module_forward_hook(count_what_is_alive), model.uncompiled():
        model(noisy, zeros, torch.full_like(zeros, model.no_class))
    return PEAK_PER_BYTE_SEEN * most_seen // TRIAL_IMAGES
