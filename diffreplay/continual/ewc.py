"""Elastic weight consolidation: diagonal (Kirkpatrick et al. 2017) and rank 1 (Wang et al. 2025)."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.config.learning import NOISE_LEVELS
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.schedule import add_noise
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.image_pool import ImagePool
from diffreplay.seeds import derive_seed

KIND = "Fisher information"

Fisher = dict[str, Tensor]
"""Either `diagonal` [weights], summed over tasks; or `directions` [tasks, weights] with their `anchors` [tasks]."""


def sample_gradients(model: Denoiser, images: ImageSet, count: int, seed: int) -> Iterator[Tensor]:
    """Of the denoising loss, one image at a time; the same ones at every call."""
    device = model.hardware.device
    pool = ImagePool(images, device)
    for number in range(count):
        torch.manual_seed(derive_seed(seed, "fisher", number))
        (image, label), timestep = pool.draw(1), torch.randint(NOISE_LEVELS, (1,), device=device)
        noisy, target = add_noise(image, timestep, torch.randn_like(image))
        loss = functional.mse_loss(model(noisy, timestep, label), target)
        yield _flat(torch.autograd.grad(loss, list(model.parameters()))).cpu()


def add_diagonal(earlier: Fisher | None, gradients: Callable[[], Iterable[Tensor]]) -> Fisher:
    """One sum serves all tasks, held at the latest weights (Huszár 2018)."""
    diagonal = _mean(gradient.square() for gradient in gradients())
    return {"diagonal": diagonal + earlier["diagonal"] if earlier else diagonal}


def add_rank1(earlier: Fisher | None, gradients: Callable[[], Iterable[Tensor]], model: nn.Module) -> Fisher:
    """With the mean gradient m and c = E[(m.g)^2] / |m|^4, the task's direction is sqrt(c) m."""
    unit = functional.normalize(_mean(gradients()), dim=0)
    direction = unit * _mean((unit @ gradient).square() for gradient in gradients()).sqrt()
    own = {"directions": direction[None], "anchors": (direction @ _flat(model.parameters()).detach().cpu())[None]}
    return {name: torch.cat([earlier[name], own[name]]) for name in own} if earlier else own


class Consolidation:
    """(weight / 2) d' F d, where d is how far the weights have moved."""

    def __init__(self, fisher: Fisher, weight: float, start: nn.Module, device: torch.device) -> None:
        self._fisher, self._weight = {name: tensor.to(device) for name, tensor in fisher.items()}, weight
        self._start = _flat(start.parameters()).detach().to(device)

    def __call__(self, model: nn.Module) -> Tensor:
        weights, fisher = _flat(model.parameters()), self._fisher
        if "diagonal" in fisher:
            return self._weight / 2 * fisher["diagonal"] @ (weights - self._start).square()
        return self._weight / 2 * (fisher["directions"] @ weights - fisher["anchors"]).square().sum()


def save_fisher(path: Path, fisher: Fisher) -> None:
    save_checkpoint(path, KIND, fisher, {})


def load_fisher(path: Path) -> Fisher:
    return load_checkpoint(path, KIND)[0]


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    # torch's parameters_to_vector cannot view channels-last kernels.
    return torch.cat([tensor.flatten() for tensor in tensors])


def _mean(tensors: Iterable[Tensor]) -> Tensor:
    mean = torch.zeros(())
    for count, tensor in enumerate(tensors, 1):
        mean = mean + (tensor - mean) / count
    return mean
