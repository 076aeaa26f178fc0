"""The stages of one task of a diffusion model, in the order of the Snakefile."""

from pathlib import Path

from diffreplay.config.methods import role_of_state
from diffreplay.config.strategies import DEFAULT_REFINER
from diffreplay.pipeline.plan.inputs.tasks import model_writer
from diffreplay.pipeline.plan.methods import Methods, declarations_of, refinement_evaluations, refiner_of, reward_of
from diffreplay.pipeline.plan.place import Place
from diffreplay.pipeline.plan.stages import slices
from diffreplay.pipeline.plan.stages.declaration import Slice, StageDeclaration

# The thesis adds 6,000 damaged images to FashionMNIST's 60,000.
FASHION_ARTIFACT_SHARE = 0.1
# An image goes through the network once, and its backward pass counts twice.
EVALUATIONS_PER_TRAINING_IMAGE = 3


class TrainClassifier(StageDeclaration, stage="train_classifier"):
    def settings(self) -> Slice:
        classifier = dict(self.study.classifier)
        if classifier["artifact_share"] is None:
            is_fashion = any(task.source.source == "fashion_mnist" for task in self.place.tasks)
            classifier["artifact_share"] = FASHION_ARTIFACT_SHARE if is_fashion else 0.0
        return {"classifier": classifier, "compute": self.study.compute} | slices.picture_shape(self.place)

    def is_shared(self) -> bool:
        return not self.inputs["replay"] and self.is_common_work()


class KeepStatistics(StageDeclaration, stage="keep_statistics"):
    def settings(self) -> Slice:
        return {"task": self.place.task, "compute": self.study.compute} | slices.picture_shape(self.place)


class DistilExperts(StageDeclaration, stage="distil_experts"):
    lesson_message = "Distilling the experts into one network"

    def settings(self) -> Slice:
        assert self.place.start
        # The one network gets as many steps as all the experts would.
        train = dict(self.study.train) | {"steps": self.study.train.steps * self.place.start.expert_count}
        return slices.task_job(self.place) | {"train": train, "sampler": self.study.replay_sampler}

    def network_evaluations(self) -> int:
        return EVALUATIONS_PER_TRAINING_IMAGE * self.json_settings["train"]["steps"] * self.study.train.batch_size


class TrainTask(StageDeclaration, stage="train_task"):
    lesson_message = "Training"

    def settings(self) -> Slice:
        return training_settings(self.place, self.place.methods_in(self.stage))

    def network_evaluations(self) -> int:
        methods = declarations_of(self.json_settings["methods"], self.place.strategy)
        per_image = EVALUATIONS_PER_TRAINING_IMAGE + sum(method.extra_evaluations for method in methods)
        return round(per_image * self.json_settings["train"]["steps"] * self.study.train.batch_size)

    def is_shared(self) -> bool:
        return self.is_common_work()

    def file_name(self, is_shared: bool) -> str:
        if is_shared:
            return "model_with_replay" if self.inputs["replay"] else "model"
        return "model" if model_writer(self.place) == self.stage else "trained"


class DdpoRefine(StageDeclaration, stage="ddpo_refine"):
    lesson_message = "Refining"

    def settings(self) -> Slice:
        return slices.task_job(self.place) | {
            "refiner": refiner_of(self.study, self.place.strategy),
            "reward": reward_of(self.study, self.place.strategy),
            "sampler": self.study.sampler,
        }

    def network_evaluations(self) -> int:
        return refinement_evaluations(self.study, self.place.strategy)

    def is_shared(self) -> bool:
        strategy = self.place.strategy
        # A shared file's name says which built-in reward it had, and leaves the refiner unsaid.
        return strategy.refiner == DEFAULT_REFINER and bool(strategy.declaration("reward")) and self.is_common_work()

    def file_name(self, is_shared: bool) -> str:
        strategy = self.place.strategy
        if is_shared:
            unrefined = Path(self.inputs["start"][0]).stem
            kind = "anchored" if strategy.anchored else "refined"
            return f"{unrefined}_{kind}_{strategy.reward}"
        if strategy.refinement == "teacher":
            return "teacher"
        return "model" if model_writer(self.place) == self.stage else "refined"


class EndTask(StageDeclaration, stage="end_task"):
    def settings(self) -> Slice:
        return training_settings(self.place, self.place.methods_in(self.stage))

    def unnamed_outputs(self) -> dict[str, str]:
        methods = declarations_of(self.json_settings["methods"], self.place.strategy)
        return {role_of_state(method.name): method.state_file.name for method in methods if method.state_file}


class GenerateReplay(StageDeclaration, stage="generate_replay"):
    lesson_message = "Drawing the earlier classes, to rehearse them"

    def settings(self) -> Slice:
        return slices.task_job(self.place) | {
            "per_class": self.study.replay.generated_per_class,
            "sampler": self.study.replay_sampler,
            "methods": self.place.methods_in(self.stage),
        }

    def network_evaluations(self) -> int:
        images = slices.classes_so_far(self.place) * self.study.replay.generated_per_class
        for method in declarations_of(self.json_settings["methods"], self.place.strategy):
            if method.candidates_per_image:
                images *= method.candidates_per_image(method.section_in(self.study))
        return images * self.study.replay_sampler.evaluations

    def is_shared(self) -> bool:
        return self.is_common_work()

    def file_name(self, is_shared: bool) -> str:
        if is_shared and self.place.task > 0:
            generator = Path(self.inputs["model"][0]).stem
            return f"{generator}_replay"
        return "replay"


def _prompts_of_task(place: Place) -> dict[str, str]:
    tasks = place.tasks[place.task - slices.tasks_at_once(place) : place.task]
    names = {taught.name for task in tasks for taught in task.classes}
    return {name: prompt for name, prompt in place.study.data.prompts.items() if name in names}


def training_settings(place: Place, methods: Methods) -> Slice:
    """Give the settings of a stage that sets a task's training up with these methods."""
    study = place.study
    train = dict(study.train) | {"steps": study.train.steps * slices.tasks_at_once(place)}
    for method in declarations_of(methods, place.strategy):
        if method.learning_rate(study):
            train["learning_rate"] = method.learning_rate(study)
    has_replay_set = place.strategy.replay in ("stored", "generated") and not place.is_first_task
    # Any method may bring images to rehearse.
    may_replay = has_replay_set or bool(methods)
    draws_samples = any(place.outline(method).uses_sampler for method in methods.values())
    return slices.task_job(place) | {
        "model": study.model,
        "train": train,
        "replay_share": study.replay.batch_share if may_replay else None,
        "prompts": _prompts_of_task(place),
        "methods": dict(methods),
        "sampler": study.replay_sampler if draws_samples else None,
        **slices.picture_shape(place),
    }
