"""A whole network for each task, which learns that task alone and is then frozen. So nothing is ever forgotten."""

from typing import Literal

import torch
from pydantic import PositiveFloat

from diffreplay.config.declaration import NO_REPLAY_THROUGH_FROZEN_PARTS, DeclaredSettings, MethodDeclaration
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.lora import detach_adapter
from diffreplay.models.networks import new_denoiser
from diffreplay.storage.weights import read_weights
from diffreplay.training.building import frozen_copy
from diffreplay.training.experts import begin_expert, experts_before, task_of
from diffreplay.training.method import Method, Task


class ExpertSettings(DeclaredSettings):
    """A frozen network for each task."""

    section = "experts"
    listed_before = "joint"

    start: Literal["newest", "first", "fresh"] = "newest"
    """A new expert begins as the newest or the first one, or fresh: as the pretrained network, or else at random."""
    bits: Literal[8, 16, 32] = 16
    """Each weight of an expert but the first is stored in so many bits."""
    learning_rate: PositiveFloat | None = None
    """In place of train.learning_rate, in a task that begins with a trained network."""


DECLARATIONS = [
    MethodDeclaration(
        part="adapter",
        choice="expert",
        code="WholeExperts",
        in_words="each task has a frozen expert of its own",
        settings=[ExpertSettings],
        learning_rate_key="experts.learning_rate",
        keeps_experts=True,
        warnings=[NO_REPLAY_THROUGH_FROZEN_PARTS],
        strategies={"experts": {}},
        state_name="(adapter)",
    ),
    MethodDeclaration(
        part="adapter",
        choice="whole_model",
        code="WholeExperts",
        in_words="each task has a whole network of its own",
        fixed_arguments={"start": "fresh", "bits": 32},
        keeps_experts=True,
        warnings=[NO_REPLAY_THROUGH_FROZEN_PARTS],
        strategies={"separate_models": {}},
        state_name="(adapter)",
    ),
]


class WholeExperts(Method):
    def __init__(self, start: str, bits: int) -> None:
        self._start = start
        self._bits = bits

    def begin_task(self, task: Task) -> None:
        earlier = experts_before(task)
        if self._start == "fresh" or not earlier:
            started_from = _start_fresh(task.model)
        else:
            parent = earlier[-1] if self._start == "newest" else earlier[0]
            started_from = parent.task
            _start_from(task.model, task.model.network_of(parent))
            _seed_rows(task.model, new=list(task.images.names), known=list(parent.pictures))
        begin_expert(task, started_from, self._bits)


def _start_fresh(model: Denoiser) -> int | None:
    """Give the model its pretrained weights again, or else random ones. Return the task that those have learned."""
    fresh = new_denoiser(model.settings, model.shape)
    model.base = (model.base or model.file) if model.settings.pretrained else None
    detach_adapter(model, merge=False)
    # What a user's method has added to the network stays as it is.
    model.load_state_dict(read_weights(model.base) if model.base else fresh.state_dict(), strict=False)
    return task_of(model.base)


def _start_from(model: Denoiser, parent: Denoiser) -> None:
    parent = frozen_copy(parent)
    detach_adapter(parent, merge=True)
    detach_adapter(model, merge=False)
    model.load_state_dict(parent.state_dict(), strict=False)
    model.base = None


@torch.no_grad()
def _seed_rows(model: Denoiser, new: list[int], known: list[int]) -> None:
    """Let each new class begin as the average of those that the network knows."""
    unknown = [label for label in new if label not in known]
    for table in model.class_tables().values():
        table[unknown] = table[known].mean(0)
