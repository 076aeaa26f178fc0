"""The stages of a strategy that learns task after task."""

from collections.abc import Collection
from typing import Any

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from diffreplay.config.base import Count, PluginSpec, Reference, Seed, Share
from diffreplay.config.learning import Model, Sampler, Train
from diffreplay.config.methods import ADAPTERS, REWARDS, SELECTIONS, Ddpo, Distillation, RewardName, SelectionName
from diffreplay.config.strategies import Strategy
from diffreplay.config.stream import Hyperparameters
from diffreplay.config.study import Study
from diffreplay.stages.declaration import Input, ModelStage, Output, Stage, TorchStage

MOMENTS = "diffreplay.methods.moments:CorrectedDistillation"


class TaskStage(ModelStage):
    seed: Seed = 0
    task: NonNegativeInt = 1
    earlier_tasks: NonNegativeInt = 0
    """How many the model had learned before this study."""

    @property
    def number(self) -> int:
        """Of the task in the model's life. Random numbers follow it, so two studies in a row draw those of one."""
        return self.earlier_tasks + self.task


class TrainTask(TaskStage):
    """One task, with whatever replay and methods the strategy has."""

    inputs = {
        "images": Input("image parquet files to learn", "+"),
        "replay": Input("image parquet of earlier classes to rehearse", "?"),
        "start": Input("checkpoint to continue from; by default a new model", "?"),
        "fisher": Input("from estimate_fisher, for an EWC penalty", "?"),
        "moments": Input("from store_moments, to correct what is distilled", "?"),
        "kept": Input("this stage's state for the task before", "?"),
    }
    outputs = {
        "model": Output(".safetensors", "checkpoint"),
        "history": Output(".history.parquet", "parquet of each step's loss"),
        "state": Output(".state.safetensors", "what the settings' methods keep", required=False),
    }
    purpose = "training"

    model: Model = Model()
    train: Train = Train()
    replay_share: Share | None = None
    distillation: Distillation | None = None
    ewc_weight: NonNegativeFloat = 0
    penalty: Reference | None = None
    adapter: PluginSpec | None = None
    methods: dict[str, PluginSpec] = {}

    @classmethod
    def of(cls, study: Study, strategy: Strategy, given: Collection[str], **more: Any) -> "TrainTask":
        """`given` names the inputs that the job has. A part that has nothing to work on gets no settings."""
        replays = "replay" in given or bool(strategy.methods)
        weight = study.ewc.diagonal_weight if strategy.penalty == "ewc" else study.ewc.rank1_weight
        return cls(
            model=study.model,
            replay_share=study.replay.batch_share if replays else None,
            distillation=study.distillation if "replay" in given and strategy.replay_loss == "distil" else None,
            ewc_weight=weight if "fisher" in given else 0,
            penalty=strategy.own_penalty,
            adapter=_adapter(study, strategy) if "start" in given else None,
            methods={name: study.methods[name] for name in strategy.methods},
            **more,
        )

    @property
    def carried_methods(self) -> dict[str, PluginSpec]:
        """Those whose state this stage keeps. No method of a user's can have the adapter's name."""
        return ({"(adapter)": self.adapter} if self.adapter else {}) | self.methods

    def built_in_methods(self, given: Collection[str]) -> dict[str, PluginSpec]:
        """One whose state another stage keeps is named after the input that holds it, and acts if that is given."""
        uses: dict[str, dict[str, Any]] = {}
        if self.distillation and "moments" in given:
            uses["moments"] = {"use": MOMENTS, **dict(self.distillation)}
        elif self.distillation:
            uses["distillation"] = {"use": "diffreplay.methods.distillation:Distillation", **dict(self.distillation)}
        if "fisher" in given:
            uses["fisher"] = {"use": "diffreplay.methods.ewc:Ewc", "weight": self.ewc_weight}
        if self.penalty:
            uses["penalty"] = {"use": "diffreplay.methods.penalty:Penalty", "function": self.penalty}
        return {name: PluginSpec(**use) for name, use in uses.items()}

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        uses = [*self.built_in_methods(given).values(), *self.carried_methods.values()]
        return (*self.trusted, *self.model.references, *(use.use for use in uses), *filter(None, [self.penalty]))


def _adapter(study: Study, strategy: Strategy) -> PluginSpec | None:
    options: dict[str, Any] = {"rank": study.adapters.rank} if strategy.has_lora else {}
    options |= {"weight": study.adapters.c_lora_weight} if strategy.adapter == "c_lora" else {}
    return PluginSpec(use=ADAPTERS[strategy.adapter], **options) if strategy.adapter in ADAPTERS else None


class TryPlugins(TrainTask):
    """Two steps of a strategy's own code, so that a mistake in it shows before any long training."""

    inputs = {
        "images": Input("one image parquet for each task to try", "+"),
        "start": TrainTask.inputs["start"],
        "kept": Input("the methods' state that goes with it", "?"),
    }
    outputs = {"passed": Output(".txt", "the code that was tried")}
    purpose = "other"

    replays: bool = False
    needs_fixed_parameters: bool = False
    selection: SelectionName = "balanced"
    stored_per_class: PositiveInt = 200

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (*super().references_with(given), SELECTIONS.get(self.selection, self.selection))


class TrainGan(TorchStage):
    """One task of a conditional GAN."""

    inputs = {name: TrainTask.inputs[name] for name in ("images", "start")}
    outputs = {name: TrainTask.outputs[name] for name in ("model", "history")}
    purpose = "training"

    seed: Seed = 0
    task: PositiveInt = 1
    steps: Count = 600
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-3
    max_classes: PositiveInt = 100
    design: Hyperparameters = Hyperparameters()
    method: PluginSpec | None = None

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (self.method.use,) if self.method else ()


class EstimateFisher(ModelStage):
    """Which weights the tasks so far depend on."""

    inputs = {
        "model": Input("checkpoint"),
        "images": Input("image parquet of the task"),
        "kept": Input("this stage's output for the task before", "?"),
    }
    outputs = {"fisher": Output(".safetensors", "safetensors")}

    seed: Seed = 0
    rank1: bool = False
    samples: PositiveInt = 200

    @classmethod
    def of(cls, study: Study, strategy: Strategy, **more: Any) -> "EstimateFisher":
        compute = study.compute.model_copy(update={"precision": "fp32"})
        return cls(rank1=strategy.penalty == "rank1_ewc", samples=study.ewc.samples, compute=compute, **more)

    @property
    def method(self) -> PluginSpec:
        return PluginSpec.model_validate(
            {"use": "diffreplay.methods.ewc:Ewc", "rank1": self.rank1, "samples": self.samples}
        )

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (*self.trusted, self.method.use)


class KeepingStage(Stage):
    taught_before: dict[int, PositiveInt | None] = {}
    """For each of the task's classes that the model knew already, from how many images, if that is known."""


class StoreMoments(KeepingStage):
    """The mean and covariance of each class so far."""

    inputs = {
        "images": Input("image parquet of the task"),
        "kept": Input("this stage's output for the task before", "?"),
    }
    outputs = {"moments": Output(".safetensors", "safetensors")}
    imports_torch = True


class StoreReplay(KeepingStage):
    """Real images for the next task to rehearse."""

    inputs = {
        "images": Input("image parquet of the task"),
        "kept": Input("image parquet of what was stored before", "?"),
    }
    outputs = {"replay": Output(".parquet", "image parquet")}
    purpose = "replay"

    seed: Seed = 0
    per_class: PositiveInt = 200
    total: PositiveInt | None = None
    selection: SelectionName = "balanced"

    @property
    def rule_for_a_class(self) -> str:
        return SELECTIONS.get(self.selection, self.selection)

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (self.rule_for_a_class,)


class GenerateReplay(TaskStage):
    """Generated images for the next task to rehearse."""

    inputs = {
        "model": Input("checkpoint"),
        "classifier": Input("checkpoint of a reward model that picks among the candidates", "?"),
    }
    outputs = {"replay": Output(".parquet", "image parquet")}
    purpose = "replay"

    per_class: PositiveInt = 200
    candidates: PositiveInt = 1
    sampler: Sampler = Sampler()


class DdpoRefine(TaskStage):
    """A teacher, or the model that goes on."""

    inputs = {
        "start": Input("checkpoint to refine; it is not changed"),
        "classifier": Input("checkpoint of the reward model"),
    }
    outputs = {
        "model": Output(".safetensors", "checkpoint of the refined model"),
        "history": Output(".history.parquet", "parquet of each epoch's reward, KL, clip fraction and loss"),
    }
    purpose = "DDPO"

    ddpo: Ddpo = Ddpo()
    sampler: Sampler = Sampler()
    kl_weight: NonNegativeFloat = 0
    reward: RewardName = "classifier"
    reward_settings: dict[str, Any] = {}

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (*self.trusted, REWARDS.get(self.reward, self.reward))
