"""Building a network in the form that methods have given it: with its adapter, and with users' extensions."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.image_set import ImageSet
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.lora import attach_adapter
from diffreplay.models.networks import new_denoiser
from diffreplay.storage.header import Adapter, Extension
from diffreplay.training.hooks import LoadedMethod
from diffreplay.training.method import Task

BLANKS_PER_CLASS = 8


def build_network(
    settings: Model,
    shape: ImageShape,
    extensions: Sequence[Extension],
    adapter: Adapter | None,
    methods: Sequence[LoadedMethod] = (),
) -> Denoiser:
    """Build a network with these extensions and this adapter, and with random weights.

    Each extension is made again by the method that first made it. That is loaded, unless it is among `methods`.
    """
    model = new_denoiser(settings, shape).eval()
    at_hand = list(methods)
    adapter_position = adapter.after if adapter else len(extensions)
    for extension in extensions[:adapter_position]:
        _extend(model, extension, _method_of(extension, at_hand))
    if adapter:
        attach_adapter(model, adapter)
    for extension in extensions[adapter_position:]:
        _extend(model, extension, _method_of(extension, at_hand))
    model.extensions = tuple(extensions)
    return model.eval()


def _method_of(extension: Extension, at_hand: list[LoadedMethod]) -> LoadedMethod:
    """Find the method that made an extension, or load it and keep it at hand for its next one."""
    for method in at_hand:
        if method.name == extension.name and method.spec.model_dump_json() == extension.method.model_dump_json():
            return method
    at_hand.append(LoadedMethod(extension.name, extension.method))
    return at_hand[-1]


def _extend(model: Denoiser, extension: Extension, method: LoadedMethod) -> None:
    """Make an extension again, by running its method's `begin_task` on blank images."""
    previous = _plain_copy(model) if extension.task > 1 else None
    names = dict(extension.classes)
    labels = np.repeat(list(names), BLANKS_PER_CLASS)
    blanks = ImageSet(np.zeros((len(labels), *model.shape.dimensions), np.uint8), labels, names)
    model.classes |= names
    try:
        method.call("begin_task", Task(extension.task, model, blanks, previous=previous))
    except DiffreplayError as error:
        raise DiffreplayError(
            f"{error}\n  It changes the network, so its begin_task also runs whenever a checkpoint is loaded: "
            "on blank images, and without its state."
        ) from error


def frozen_copy(model: Denoiser) -> Denoiser:
    """Copy a model, for asking it without training it."""
    if not model.extensions:
        return _plain_copy(model)
    # An extended network is built again, as a copied hook would still call the original's layers.
    with torch.random.fork_rng(devices=[]):
        twin = build_network(model.settings, model.shape, model.extensions, model.adapter)
    twin.load_state_dict(model.state_dict())
    twin.classes = dict(model.classes)
    twin.prompts = dict(model.prompts)
    twin.guidable = model.guidable
    twin.tasks_learned = model.tasks_learned
    twin.experts = copy.deepcopy(model.experts)
    twin.codec = model.codec
    return twin.to_device(model.hardware).requires_grad_(False)


def _plain_copy(model: Denoiser) -> Denoiser:
    return copy.deepcopy(model).requires_grad_(False).eval()
