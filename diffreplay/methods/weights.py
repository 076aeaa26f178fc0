"""A network's weights as one vector, and the gradients of single images, for the methods that hold weights back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from diffreplay.config.network import NOISE_LEVELS
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.seeds import derive_seed
from diffreplay.models.pixels import ImagePool
from diffreplay.training.building import frozen_copy
from diffreplay.training.method import Task


def flat(tensors: Iterable[Tensor]) -> Tensor:
    """Join tensors into one vector."""
    # torch's parameters_to_vector cannot view channels-last kernels.
    return torch.cat([tensor.flatten() for tensor in tensors])


def require_same_weights(name: str, weights: Tensor, kept: Iterable[Tensor]) -> None:
    """Refuse a model whose number of weights is not that of the state which the named method has `kept`."""
    if len(weights) != max(tensor.shape[-1] for tensor in kept):
        raise DiffreplayError(
            f"{name} needs the same parameters in every task, but a method has added some. Keep one of the two."
        )


def sample_gradients(task: Task, count: int, loss: Callable[[Tensor, Tensor], Tensor]) -> Iterator[Tensor]:
    """Yield the gradient of `loss(prediction, target)` for one image at a time. Every call yields the same ones."""
    # Small gradients are squared, so they need fp32.
    in_fp32 = replace(task.model.hardware, bf16=False, fp16=False)
    # Every weight needs a gradient here, frozen or not, so this works on a copy.
    model = frozen_copy(task.model).to_device(in_fp32).requires_grad_(True)
    pool = ImagePool(task.images, task.device)
    for number in range(count):
        torch.manual_seed(derive_seed(task.seed, "fisher", number))
        image, label = pool.draw(1)
        timestep = torch.randint(NOISE_LEVELS, (1,), device=task.device)
        noisy, target = model.add_noise(image, timestep, torch.randn_like(image))
        value = loss(model(noisy, timestep, label), target)
        gradients = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True)
        yield flat(gradients).cpu()


def running_mean(tensors: Iterable[Tensor]) -> Tensor:
    """Average tensors while holding only one of them at a time."""
    mean = torch.zeros(())
    for count, tensor in enumerate(tensors, 1):
        mean = mean + (tensor - mean) / count
    return mean
