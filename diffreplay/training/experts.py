"""Beginning a task's expert, which freezes all that the model has learned so far."""

from dataclasses import replace

from diffreplay.core.errors import DiffreplayError
from diffreplay.models.experts import Expert
from diffreplay.storage.header import describe_model
from diffreplay.storage.references import FileReference
from diffreplay.training.method import Task


def begin_expert(task: Task, started_from: int | None, bits: int = 32) -> None:
    """Make the model's network this task's expert. `started_from` is the task whose weights it begins with.

    What that network has learned stays in the checkpoint that it was loaded from, which now serves as a frozen expert.
    """
    model = task.model
    if model.file is None:
        raise DiffreplayError("An expert can only be frozen in a checkpoint. Save the model, and load it again.")
    frozen = [replace(expert, file=expert.file or model.file) for expert in experts_before(task)]
    pictures = {label: len(task.images.indices_of(label)) for label in task.images.names}
    holds_trace = any(expert.holds_trace for expert in frozen if expert.task == started_from)
    new = Expert(task.number, pictures, started_from=started_from, bits=bits, holds_trace=holds_trace)
    model.experts.members = [*frozen, new]


def task_of(file: FileReference | None) -> int | None:
    """Give the task whose network a file holds. A pretrained network is that of no task."""
    if file is None:
        return None
    return describe_model(file.path, file.part).get("tasks") or None


def experts_before(task: Task) -> list[Expert]:
    """List the experts that the model had before this task. A model of one network counts as one expert."""
    if task.model.experts or not task.taught_before:
        return list(task.model.experts.members)
    # If a class's earlier pictures were not counted, they are taken to be as many as its new ones.
    pictures = {
        label: count or max(len(task.images.indices_of(label)), 1) for label, count in task.taught_before.items()
    }
    return [Expert(task.number - 1, pictures)]
