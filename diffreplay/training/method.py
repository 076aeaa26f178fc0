"""What a method is, and how the loop calls the methods of a strategy."""

import difflib
import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from diffreplay.config.base import PluginSpec
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.errors import DiffreplayError, warn
from diffreplay.learner import TrainingStep
from diffreplay.plugins import Plugin


@dataclass
class Task:
    number: int
    """From 1. It goes on counting through `start_from`."""
    model: Denoiser
    images: ImageSet
    """The task's real training images."""
    replay: ImageSet | None = None
    """The images of earlier classes that it rehearses."""
    previous: Denoiser | None = None
    """The model that it started from, frozen. None when training starts from scratch."""
    seed: int = 0
    steps: int = 0

    @property
    def device(self) -> torch.device:
        return self.model.device

    def warn(self, text: str) -> None:
        """Say, in the log and the report, that the method cannot act as it is meant to."""
        warn(text)


class Method:
    """A remedy for forgetting. Every hook is optional; they are listed in the order in which they run.

    Each task has a new instance in a new process, so only what `state_dict` returns outlasts a task or a kill.
    """

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Take back what `state_dict` gave after the last task; and again, after `begin_task`, when resuming."""

    def replay(self, task: Task) -> ImageSet | None:
        """Images for this task to rehearse."""
        return None

    def begin_task(self, task: Task) -> None:
        """Before the optimiser is made, so it may add parameters to the model or freeze some."""

    def set_batch(self, step: TrainingStep) -> None:
        """Before noise is added: may change `images`, `labels`, `timesteps` and `weights`."""

    def set_targets(self, step: TrainingStep) -> None:
        """Before the model is asked: may change `target` and `weights`."""

    def loss(self, step: TrainingStep) -> Tensor | float:
        """A term to add to the loss."""
        return 0.0

    def before_update(self, step: TrainingStep) -> None:
        """The gradients are there, and clipped."""

    def after_update(self, step: TrainingStep) -> None:
        """The weights have moved, and the gradients are still there."""

    def end_task(self, task: Task) -> None:
        """The last moment at which the task's real images are at hand."""

    def state_dict(self) -> Mapping[str, Tensor]:
        """All that the method keeps."""
        return {}


HOOKS = tuple(name for name in vars(Method) if not name.startswith("_"))


class LoadedMethod:
    """A method, held to its contract."""

    def __init__(self, name: str, use: PluginSpec) -> None:
        self.name, self.use = name, use
        self._plugin = Plugin("method", use.use, use.options)
        self.title, self._method = self._plugin.title, self._plugin.instance(Method)
        kind = type(self._method)
        self.hooks = {hook for hook in HOOKS if getattr(kind, hook) is not getattr(Method, hook)}
        self._has_warned = False
        for name in _never_called(kind):
            for meant in difflib.get_close_matches(name, set(HOOKS) - self.hooks, n=1):
                warn(f"{self.title} has '{name}', which is no hook and is never called. Did you mean '{meant}'?")
        if not self.hooks:
            raise DiffreplayError(f"{self.title} has no hook, so it would do nothing. They are: {', '.join(HOOKS)}.")
        if "state_dict" in self.hooks and "load_state_dict" not in self.hooks:
            warn(f"{self.title} has state_dict but no load_state_dict, so its state is saved and never given back.")

    def call(self, hook: str, argument: object) -> Any:
        with self._plugin.blamed():
            return getattr(self._method, hook)(argument)

    def loss(self, step: TrainingStep) -> Tensor:
        term = self._plugin.numbers(self.call("loss", step), (), "loss", finite=False)
        if not (term.requires_grad or self._has_warned) and term != 0:
            self._has_warned = True
            warn(f"{self.title}: its loss has no gradient, so it changes nothing. Is it made from detached tensors?")
        return term.to(step.images.device)

    def edit(self, hook: str, step: TrainingStep) -> None:
        """A target of another shape would broadcast, and train towards nonsense."""
        shapes = {name: value.shape for name, value in vars(step).items() if isinstance(value, Tensor)}
        self.call(hook, step)
        for name, shape in shapes.items():
            if getattr(getattr(step, name), "shape", None) != shape:
                raise DiffreplayError(f"{self.title}: after {hook}, {name} must be a tensor of shape {list(shape)}.")

    def replay(self, task: Task) -> ImageSet | None:
        images, shape = self.call("replay", task), task.images.shape.dimensions
        if images is None:
            return None
        pixels, labels = (getattr(images, name, None) for name in ("pixels", "labels"))
        if not (isinstance(images, ImageSet) and isinstance(pixels, np.ndarray) and isinstance(labels, np.ndarray)):
            raise DiffreplayError(f"{self.title}: replay must return None, or an ImageSet of numpy arrays.")
        if pixels.dtype != np.uint8 or labels.ndim != 1 or pixels.shape != (len(labels), *shape):
            raise DiffreplayError(
                f"{self.title}: replay returned {pixels.dtype} pixels of shape {list(pixels.shape)}; "
                f"they must be uint8, of shape {[len(labels), *shape]}, with one label for each image."
            )
        known, present = task.model.classes | dict(task.images.names), np.unique(labels).tolist()
        if unknown := [label for label in present if label not in known]:
            raise DiffreplayError(f"{self.title}: replay returned label {unknown[0]}, which no task so far has.")
        names = {label: name for label, name in known.items() if label in present}
        return ImageSet(pixels, labels.astype(np.int64), names) if len(labels) else None

    def state(self) -> dict[str, Tensor]:
        with self._plugin.blamed():
            state = self._method.state_dict()
        if not isinstance(state, Mapping):
            raise DiffreplayError(f"{self.title}: state_dict returned {type(state).__name__}, not a dict of tensors.")
        for name, value in state.items():
            if not (isinstance(name, str) and isinstance(value, Tensor) and value.layout == torch.strided):
                raise DiffreplayError(
                    f"{self.title}: state_dict must map text to dense tensors, but {name!r} is {type(value).__name__}."
                )
        return dict(state)

    def load(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        if state:
            self.call("load_state_dict", {name: tensor.to(device, copy=True) for name, tensor in state.items()})

    def end_task(self, task: Task) -> None:
        if untrained := dict.fromkeys(self._untrained(task.model)):
            warn(f"{self.title} holds {', '.join(untrained)} outside task.model, where no optimiser trains it.")
        before = self._arrays()
        self.call("end_task", task)
        made = [name for name, arrays in self._arrays().items() if arrays.keys() - before.get(name, {}).keys()]
        if made and "state_dict" not in self.hooks:
            warn(f"{self.title} has no state_dict, so what end_task put in {', '.join(made)} is lost.")

    def _arrays(self) -> dict[str, dict[int, object]]:
        """What each attribute holds, by identity."""
        kinds = Tensor | np.ndarray | ImageSet | nn.Module
        held = vars(self._method).items()
        return {name: {id(each): each for each in _within(value) if isinstance(each, kinds)} for name, value in held}

    def _untrained(self, model: nn.Module) -> list[str]:
        """Attributes whose parameters got a gradient that no optimiser took."""
        own = set(model.parameters())
        return [
            name
            for name, value in vars(self._method).items()
            for each in _within(value)
            for weights in (each.parameters() if isinstance(each, nn.Module) else [each])
            if isinstance(weights, nn.Parameter) and weights not in own and weights.grad is not None
        ]


def _never_called(kind: type) -> list[str]:
    """Its public functions that are no hooks, and that none of its functions names."""
    functions = dict(inspect.getmembers(kind, inspect.isfunction))
    codes, named = [each.__code__ for each in functions.values()], set(HOOKS)
    for code in codes:
        named.update(code.co_names)
        codes += filter(inspect.iscode, code.co_consts)
    return [name for name in functions if name not in named and not name.startswith("_")]


def _within(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _within(each)
    else:
        yield value


def with_hook(methods: Iterable[LoadedMethod], hook: str) -> Iterator[LoadedMethod]:
    return (method for method in methods if hook in method.hooks)
