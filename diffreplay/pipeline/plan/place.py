"""A study as its jobs see it: its tasks, its start, and at each place in it the strategy's settings and methods."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from diffreplay.config.base import PluginSpec
from diffreplay.config.data import Data
from diffreplay.config.strategies import Strategy
from diffreplay.config.stream import MemoryName
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.fingerprint import named_references
from diffreplay.core.plugins import is_built_in
from diffreplay.data.digests import DataDigests
from diffreplay.data.tasks import TaskData, form_tasks, in_order_of
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.pipeline.plan.inheritance import inherited_states, start_of
from diffreplay.pipeline.plan.methods import Methods, methods_of
from diffreplay.pipeline.plan.outline import TRAINING_HOOKS, Outline, ignores_its_context, outline
from diffreplay.storage.start import Start


class Setup:
    """What all strategies have in common: in the study itself, or with the changes of one of its sweeps."""

    def __init__(
        self,
        study: Study,
        folder: Path,
        digests: DataDigests,
        point: Point | None = None,
        form: Callable[[Data, Start | None], list[TaskData]] | None = None,
    ) -> None:
        """Split the data into tasks by `form`. That reads the data, so a caller with many points gives a cached one."""
        self.unswept = study
        self.folder = folder
        self.digests = digests
        self._point = point
        self.study = self._swept(study)
        self.suffix = point.suffix if point else ""
        """What the sweep's changes add to the name of a folder."""
        self.start = start_of(self.study, folder)
        self.tasks = (form or tasks_of)(self.study.data, self.start)
        self.as_seen_by = cache(self._as_seen_by)
        self.tasks_in_order_of = cache(self._tasks_in_order_of)
        self.outline = cache(outline)

    def _swept(self, study: Study) -> Study:
        if self._point and self._point.changes:
            return study.at(self._point)
        return study

    def _as_seen_by(self, strategy_name: str) -> Study:
        """Apply the strategy's own settings, and then the sweep's changes, which win."""
        with_own_settings = self.unswept.as_seen_by(strategy_name)
        if with_own_settings is self.unswept:
            return self.study
        return self._swept(with_own_settings)

    def _tasks_in_order_of(self, seed: int | None) -> list[TaskData]:
        return self.tasks if seed is None else in_order_of(seed, self.tasks, self.study.data)


def is_text_to_image(pretrained: str | None, start: Start | None) -> bool:
    return bool(start.pipeline_location if start else text_to_image_pipeline(pretrained))


def tasks_of(data: Data, start: Start | None) -> list[TaskData]:
    return form_tasks(data, start.classes if start else {})


@dataclass(frozen=True)
class Place:
    """Where a job is: in which strategy, with which seed, at which task. Task 0 is what the study starts from."""

    setup: Setup
    strategy_name: str | None = None
    """A job that serves all strategies has none."""
    seed: int | None = None
    task: int = 0
    memory: MemoryName | None = None
    """The memory to fill, if it is not the strategy's own but the one whose size sets the strategy's budget."""
    ignores_own_settings: bool = False
    """Whether `study` leaves out the strategy's own settings, to find out if they matter to a job."""
    planner: Callable[[str, "Place"], Mapping[str, str]] | None = None
    """The study's or the lesson's function that plans a stage's job at a place, and returns the job's outputs."""

    def outputs(self, stage: str) -> Mapping[str, str]:
        """Return the files that this stage writes here, by their roles. Asking for them puts the job into the plan.

        They may lie in a folder that strategies share.
        """
        assert self.planner
        return self.planner(stage, self)

    def output(self, stage: str, role: str) -> str:
        return self.outputs(stage)[role]

    def at_task(self, task: int) -> "Place":
        return replace(self, task=task)

    def with_memory(self, memory: MemoryName) -> "Place":
        return replace(self, memory=memory)

    @property
    def shared_by_seed(self) -> "Place":
        """The place of what all strategies share at this seed and task."""
        return Place(self.setup, seed=self.seed, task=self.task, planner=self.planner)

    @property
    def shared_by_order(self) -> "Place":
        """The place of what is shared by all strategies and seeds that have this order of classes."""
        seed = self.seed if self.study.data.has_several_orders else None
        return Place(self.setup, seed=seed, planner=self.planner)

    @property
    def shared_by_all(self) -> "Place":
        """The place of what all strategies and seeds share."""
        return Place(self.setup, planner=self.planner)

    @property
    def study(self) -> Study:
        """The config, with the strategy's own settings."""
        if self.strategy_name and not self.ignores_own_settings:
            return self.setup.as_seen_by(self.strategy_name)
        return self.setup.study

    @property
    def strategy(self) -> Strategy:
        return self.setup.study.strategy(str(self.strategy_name))

    @property
    def tasks(self) -> list[TaskData]:
        """All tasks of the study, in this seed's order of classes."""
        return self.setup.tasks_in_order_of(self.seed)

    @property
    def own_tasks(self) -> list[TaskData]:
        """The data of this task alone, or of all tasks for a job that belongs to none."""
        return [self.tasks[self.task - 1]] if self.task else self.tasks

    @property
    def last_task(self) -> int:
        """The number of the last task. On a stream, the points at which a learner is scored count as tasks."""
        return self.study.stream.points if self.study.is_stream else len(self.tasks)

    @property
    def start(self) -> Start | None:
        return self.setup.start

    @property
    def is_first_task(self) -> bool:
        """Whether the task begins with a model that knows no class."""
        if self.start and self.start.classes:
            return False
        return self.task <= 1 or self.strategy.replay == "all"

    @property
    def is_last_task(self) -> bool:
        return self.task == self.last_task

    @property
    def is_guided(self) -> bool:
        """Whether the classifier steers a replay set in this task."""
        return self.strategy.selection == "guided" and not self.is_first_task

    @property
    def is_in_latents(self) -> bool:
        """Whether the model learns an autoencoder's latents in place of pictures."""
        if not self.strategy_name or self.strategy.learner != "diffusion":
            return False
        return bool(self.study.model.autoencoder) or self.is_text_to_image

    @property
    def is_text_to_image(self) -> bool:
        return is_text_to_image(self.study.model.pretrained, self.start)

    @property
    def refines_by_reward_model(self) -> bool:
        """Whether the strategy's reward may consult the reward model. A user's reaches it through its context."""
        if not self.strategy.refines_by_reward_model:
            return False
        if self.strategy.declaration("reward"):
            return True
        reward = self.strategy.reward
        return not ignores_its_context(reward if isinstance(reward, str) else reward.use)

    @property
    def has_own_reward_model(self) -> bool:
        if not self.study.protocol.leak_free:
            return False
        return self.refines_by_reward_model or self.uses_reward_model(self.methods)

    @property
    def has_own_code(self) -> bool:
        """Whether the diffusion model's training on tasks runs any code of the user's."""
        if self.strategy.learner != "diffusion" or self.strategy.memory:
            return False
        methods = {name: dict(method) for name, method in self.methods.items()}
        references = [*named_references(methods), *self.study.model.references]
        return not all(is_built_in(reference) for reference in references)

    @cached_property
    def methods(self) -> Methods:
        """The strategy's methods in this task: the built-in ones that its parts stand for, and the user's."""
        has_network = not self.is_first_task or bool(self.start or self.study.model.pretrained)
        return methods_of(self.study, self.strategy, has_network)

    @cached_property
    def has_end_task(self) -> bool:
        """Whether the strategy has the stage end_task.

        The answer is the same in every task and at every point of a sweep, so that a file's name tells its rule.
        """
        unswept_study = self.setup.unswept.as_seen_by(str(self.strategy_name))
        unswept_methods = methods_of(unswept_study, self.strategy, has_network=True)
        if any("end_task" in self.outline(method).hooks for method in unswept_methods.values()):
            return True
        swept = self.methods_with("end_task")
        if swept:
            raise DiffreplayError(f"sweeps: {', '.join(swept)} gains the hook end_task. Make it a strategy of its own.")
        return False

    def methods_with(self, hook: str) -> Methods:
        return {name: method for name, method in self.methods.items() if hook in self.outline(method).hooks}

    def methods_in(self, stage: str) -> Methods:
        """Return the methods that have a hook in this stage, which are the only ones that the stage is given."""
        return {name: method for name, method in self.methods.items() if self._acts_in(stage, self.outline(method))}

    def _acts_in(self, stage: str, method: Outline) -> bool:
        if stage == "generate_replay":
            # Before task 1 no reward model knows the model's classes.
            lacks_reward_model = method.uses_reward_model and self.task == 0
            return "make_replay" in method.hooks and not lacks_reward_model
        if stage == "end_task" and "end_task" in method.hooks:
            return True
        # end_task sets the task up as train_task did, so it also has all the methods of that stage.
        if self.is_first_task and not method.acts_in_first_task:
            return False
        return bool(method.hooks & TRAINING_HOOKS)

    def has_state_in(self, stage: str) -> bool:
        return any("state_dict" in self.outline(method).hooks for method in self.methods_in(stage).values())

    def inherited(self, method_names: Collection[str]) -> list[str]:
        """List the files in which these methods' state came with the model that the study starts from."""
        if not self.start:
            return []
        states = inherited_states(self.start, str(self.strategy_name))
        files = [file for name, file in states.items() if name in method_names]
        return list(dict.fromkeys(files))

    def uses_reward_model(self, methods: Methods) -> bool:
        return any(self.outline(method).uses_reward_model for method in methods.values())

    def outline(self, method: PluginSpec) -> Outline:
        return self.setup.outline(method.use)
