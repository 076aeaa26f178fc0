"""Elastic weight consolidation: diagonal (Kirkpatrick et al. 2017) and rank 1 (Wang et al. 2025)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.learning import NOISE_LEVELS
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.errors import DiffreplayError
from diffreplay.learner import TrainingStep
from diffreplay.pixels import ImagePool
from diffreplay.seeds import derive_seed
from diffreplay.training.method import Method, Task
from diffreplay.training.state import frozen_copy

Fisher = dict[str, Tensor]
"""Either `diagonal` [weights], summed over tasks; or `directions` [tasks, weights] with their `anchors` [tasks]."""


class Ewc(Method):
    """Adds (weight / 2) d' F d to the loss, where d is how far the weights have moved."""

    acts_in_first_task = False

    def __init__(self, weight: float = 1.0, rank1: bool = False, samples: int = 200) -> None:
        self._weight, self._rank1, self._samples = weight, rank1, samples
        self._fisher: Fisher = {}

    def load_state_dict(self, state: Fisher) -> None:
        self._fisher = state

    def begin_task(self, task: Task) -> None:
        self._start = _flat(task.model.parameters()).detach()

    def loss(self, step: TrainingStep) -> Tensor | float:
        if not (fisher := self._fisher):
            return 0.0
        weights = _flat(step.model.parameters())
        if len(weights) != max(tensor.shape[-1] for tensor in fisher.values()):
            raise DiffreplayError(
                "EWC needs the same parameters in every task, but a method has added some. Keep one of the two."
            )
        if "diagonal" in fisher:
            return self._weight / 2 * fisher["diagonal"] @ (weights - self._start).square()
        return self._weight / 2 * (fisher["directions"] @ weights - fisher["anchors"]).square().sum()

    def end_task(self, task: Task) -> None:
        # A copy, since every weight needs a gradient here, frozen or not; and in fp32, since small ones are squared.
        model = frozen_copy(task.model).to_device(replace(task.model.hardware, bf16=False)).requires_grad_(True)
        gradients = partial(sample_gradients, model, task, self._samples)
        earlier = {name: tensor.cpu() for name, tensor in self._fisher.items()}
        if earlier and self._rank1 == ("diagonal" in earlier):
            raise DiffreplayError("The Fisher terms that were kept are of the other kind of EWC.")
        self._fisher = add_rank1(earlier, gradients, task.model) if self._rank1 else add_diagonal(earlier, gradients)

    def state_dict(self) -> Fisher:
        return self._fisher


def sample_gradients(model: Denoiser, task: Task, count: int) -> Iterator[Tensor]:
    """Of the denoising loss, one image at a time; the same ones at every call."""
    pool = ImagePool(task.images, task.device)
    for number in range(count):
        torch.manual_seed(derive_seed(task.seed, "fisher", number))
        (image, label), timestep = pool.draw(1), torch.randint(NOISE_LEVELS, (1,), device=task.device)
        noisy, target = model.add_noise(image, timestep, torch.randn_like(image))
        loss = functional.mse_loss(model(noisy, timestep, label), target)
        yield _flat(torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)).cpu()


def add_diagonal(earlier: Fisher, gradients: Callable[[], Iterable[Tensor]]) -> Fisher:
    """One sum serves all tasks, held at the latest weights (Huszár 2018)."""
    diagonal = _mean(gradient.square() for gradient in gradients())
    return {"diagonal": diagonal + earlier["diagonal"] if earlier else diagonal}


def add_rank1(earlier: Fisher, gradients: Callable[[], Iterable[Tensor]], model: nn.Module) -> Fisher:
    """With the mean gradient m and c = E[(m.g)^2] / |m|^4, the task's direction is sqrt(c) m."""
    unit = functional.normalize(_mean(gradients()), dim=0)
    direction = unit * _mean((unit @ gradient).square() for gradient in gradients()).sqrt()
    own = {"directions": direction[None], "anchors": (direction @ _flat(model.parameters()).detach().cpu())[None]}
    return {name: torch.cat([earlier[name], own[name]]) for name in own} if earlier else own


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    # torch's parameters_to_vector cannot view channels-last kernels.
    return torch.cat([tensor.flatten() for tensor in tensors])


def _mean(tensors: Iterable[Tensor]) -> Tensor:
    mean = torch.zeros(())
    for count, tensor in enumerate(tensors, 1):
        mean = mean + (tensor - mean) / count
    return mean
