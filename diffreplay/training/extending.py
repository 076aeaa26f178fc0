"""Noticing that users' methods have changed the network's form, and making sure that a checkpoint can rebuild it.

Such a change, as when a method's `begin_task` adds a layer, is called an extension.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.models.denoiser import Denoiser
from diffreplay.storage.header import Extension
from diffreplay.training.building import build_network
from diffreplay.training.hooks import LoadedMethod
from diffreplay.training.method import Task


class Extending:
    """Begins a task for each method, and notes which of them changed the network without declaring how."""

    def __init__(self, task: Task, methods: Sequence[LoadedMethod]) -> None:
        self._model = task.model
        self._methods = methods
        self._form_before = _form(task.model)
        self._new_extensions: dict[str, Extension] = {}
        """This task's extensions, by the title of the method that made each."""
        self._new_bytes = 0

        parameters_before = set(task.model.parameters())
        for method in methods:
            self._begin(task, method)
        added = {name: weights for name, weights in task.model.named_parameters() if weights not in parameters_before}
        self._gradient_watch = _GradientWatch(added)
        self._earlier_extensions = task.model.extensions
        self._earlier_bytes = task.model.added_bytes

    def _begin(self, task: Task, method: LoadedMethod) -> None:
        model = self._model
        form_before = _form(model)
        adapter_before = model.adapter
        bytes_before = bytes_of(model)
        with noting_freezes(model, method):
            method.begin_task(task)
        if model.adapter is not adapter_before:
            # A checkpoint declares its adapter, so that is no extension. Only its place among them is needed.
            if model.adapter:
                extensions_so_far = len(model.extensions) + len(self._new_extensions)
                model.adapter = model.adapter.model_copy(update={"after": extensions_so_far})
        elif _form(model) != form_before:
            classes = tuple(task.images.names.items())
            extension = Extension(name=method.name, method=method.spec, task=task.number, classes=classes)
            self._new_extensions[method.title] = extension
            self._new_bytes += bytes_of(model) - bytes_before

    def finish(self, has_trained: bool) -> None:
        """Note this task's extensions in the model, before it is saved.

        None is noted if the network can be rebuilt without them, as when a method has only added a hook that watches.
        """
        model = self._model
        culprits = " and ".join(self._new_extensions or [method.title for method in self._methods])
        unreached = self._gradient_watch.stop()
        if unreached and has_trained:
            warn(f"{culprits} added {', '.join(unreached)}, which the loss does not depend on.")

        # First try without this task's extensions.
        model.extensions = self._earlier_extensions
        model.added_bytes = self._earlier_bytes
        if _form(model) == self._form_before or _can_be_rebuilt(model):
            return
        model.extensions += tuple(self._new_extensions.values())
        model.added_bytes += max(self._new_bytes, 0)
        if not _can_be_rebuilt(model):
            raise DiffreplayError(
                f"{culprits} changed the network in a way that a checkpoint cannot rebuild. Change it in begin_task "
                "alone, whatever the images, and make every tensor that it needs a parameter or buffer of the model."
            )


class _GradientWatch:
    """Notes which of some parameters never get a gradient, though they are trainable."""

    def __init__(self, parameters: dict[str, nn.Parameter]) -> None:
        self._unreached = {weights: name for name, weights in parameters.items() if weights.requires_grad}
        self._hooks = [weights.register_post_accumulate_grad_hook(self._reached) for weights in self._unreached]

    def _reached(self, weights: nn.Parameter) -> None:
        self._unreached.pop(weights, None)

    def stop(self) -> list[str]:
        for hook in self._hooks:
            hook.remove()
        return sorted(self._unreached.values())


@contextmanager
def noting_freezes(model: Denoiser, method: LoadedMethod) -> Iterator[None]:
    """Note in the model if this method freezes a parameter meanwhile."""
    frozen_before = _frozen(model)
    yield
    if _frozen(model) - frozen_before and method.name not in model.frozen_by:
        model.frozen_by += (method.name,)


def bytes_of(model: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in model.state_dict().values())


def _frozen(model: Denoiser) -> set[nn.Parameter]:
    return {weights for weights in model.parameters() if not weights.requires_grad}


def _form(model: Denoiser) -> object:
    """Sum up all of a network but the values of its weights, for telling whether it has changed."""
    layers = [
        (name, type(layer).__name__, len(layer._forward_hooks), len(layer._forward_pre_hooks), "forward" in vars(layer))
        for name, layer in model.named_modules()
    ]
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    return layers, shapes


def _can_be_rebuilt(model: Denoiser) -> bool:
    """Try whether a network that is built from what the model declares gives the same answers."""
    twin = build_network(model.settings, model.shape, model.extensions, model.adapter)
    try:
        twin.load_state_dict(model.state_dict())
    except RuntimeError:
        return False
    twin.prompts = model.prompts
    twin.to_device(model.hardware)
    labels = model.learning_labels
    return _answers(twin, labels).allclose(_answers(model, labels), atol=1e-5, equal_nan=True)


@torch.no_grad()
def _answers(model: Denoiser, labels: Sequence[int]) -> Tensor:
    torch.manual_seed(0)
    noisy = torch.randn(len(labels), *model.shape.dimensions, device=model.device)
    classes = torch.tensor(labels, device=model.device)
    with model.uncompiled():
        return model(noisy, torch.full_like(classes, 500), classes)
