"""Low-rank adapters (Hu et al. 2022) on a frozen network: one for each task, or merged into it after each."""

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from diffreplay.config.declaration import NO_REPLAY_THROUGH_FROZEN_PARTS, DeclaredSettings, MethodDeclaration
from diffreplay.models.learner import TrainingStep
from diffreplay.models.lora import adapted_layers, attach_adapter, detach_adapter, factors_of
from diffreplay.storage.header import Adapter
from diffreplay.training.experts import begin_expert, task_of
from diffreplay.training.method import Method, Task


class LoraSettings(DeclaredSettings):
    """Training a small part in place of the whole network."""

    section = "adapters"
    listed_before = "joint"

    rank: PositiveInt = Field(default=4, le=1024)
    """The rank of each low-rank adapter (LoRA). Every linear layer and convolution has one."""
    learning_rate: PositiveFloat | None = None
    """In place of train.learning_rate, in a task that trains such an adapter."""


class CLoraSettings(DeclaredSettings):
    section = "adapters"

    c_lora_weight: PositiveFloat = 1.0
    """Lambda of c_lora's penalty."""


DECLARATIONS = [
    MethodDeclaration(
        part="adapter",
        choice="per_task",
        code="PerTask",
        in_words="each task has an adapter of its own on a frozen network",
        settings=[LoraSettings],
        learning_rate_key="adapters.learning_rate",
        keeps_experts=True,
        warnings=[NO_REPLAY_THROUGH_FROZEN_PARTS],
        strategies={"adapters": {}},
        state_name="(adapter)",
    ),
    MethodDeclaration(
        part="adapter",
        choice="merged",
        code="Merged",
        in_words="each task trains an adapter, which is then merged into the network",
        settings=[LoraSettings],
        learning_rate_key="adapters.learning_rate",
        strategies={"merged_adapters": {}},
        state_name="(adapter)",
    ),
    MethodDeclaration(
        part="adapter",
        choice="c_lora",
        code="CLora",
        in_words="each task trains an adapter that avoids what earlier ones changed, which is then merged",
        settings=[LoraSettings, CLoraSettings],
        argument_names={"c_lora_weight": "weight"},
        learning_rate_key="adapters.learning_rate",
        strategies={"c_lora": {}},
        state_name="(adapter)",
    ),
]


class PerTask(Method):
    """Each task's expert is an adapter on one frozen network, which they all share."""

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def begin_task(self, task: Task) -> None:
        model = task.model
        if model.adapter:
            detach_adapter(model, merge=False)
        else:
            model.base = model.file
        begin_expert(task, started_from=task_of(model.base))
        attach_adapter(model, Adapter(rank=self._rank))

        self._is_other_label = torch.ones(model.no_class + 1, dtype=torch.bool, device=task.device)
        self._is_other_label[list(task.images.names)] = False
        self._other_rows = {table: table.detach()[self._is_other_label] for table in model.class_tables().values()}

    @torch.no_grad()
    def after_update(self, step: TrainingStep) -> None:
        # A table is one parameter, so the rows of other labels cannot be frozen, and are put back.
        for table, rows in self._other_rows.items():
            table[self._is_other_label] = rows


class Merged(Method):
    """Each task's adapter is added to the weights, and the next task begins a new one (Staniszewski et al. 2024)."""

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def begin_task(self, task: Task) -> None:
        # A checkpoint from the midst of a task still has that task's adapter.
        detach_adapter(task.model, merge=True)
        attach_adapter(task.model, Adapter(rank=self._rank))

    def end_task(self, task: Task) -> None:
        detach_adapter(task.model, merge=True)


class CLora(Merged):
    """Merged adapters, each of which pays for changing the weights that earlier ones changed (Smith et al. 2023)."""

    def __init__(self, rank: int, weight: float) -> None:
        super().__init__(rank)
        self._weight = weight
        self._earlier: dict[str, Tensor] = {}
        """The factors of all earlier adapters side by side, so that their product is the sum of the changes."""

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._earlier = state

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self._layers = adapted_layers(task.model)
        self._earlier_changes = {}
        if self._earlier:
            for name in self._layers:
                self._earlier_changes[name] = self._earlier[f"up.{name}"] @ self._earlier[f"down.{name}"]

    def loss(self, step: TrainingStep) -> Tensor | float:
        overlap: Tensor | float = 0
        for name, earlier_change in self._earlier_changes.items():
            up, down = factors_of(self._layers[name])
            overlap = overlap + (earlier_change * (up @ down)).square().sum()
        return self._weight * overlap

    def end_task(self, task: Task) -> None:
        for name, layer in self._layers.items():
            up, down = factors_of(layer)
            self._append(f"up.{name}", up, dim=1)
            self._append(f"down.{name}", down, dim=0)
        super().end_task(task)

    def _append(self, key: str, factor: Tensor, dim: int) -> None:
        earlier = self._earlier.get(key, factor.new_empty(0))
        self._earlier[key] = torch.cat([earlier, factor.detach()], dim)

    def state_dict(self) -> dict[str, Tensor]:
        return self._earlier
