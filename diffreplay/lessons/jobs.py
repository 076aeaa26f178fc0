"""The jobs of a lesson: those of a study's task, on all the pictures, and a scoring that needs no old ones.

The Snakefile's rules say which files each job takes. This file says only what a lesson does otherwise.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from diffreplay.config.sweeps import Point
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.digests import DataDigests
from diffreplay.data.tasks import form_tasks
from diffreplay.lessons.choice import Choice
from diffreplay.pipeline.plan.checks import check_setup
from diffreplay.pipeline.plan.inputs import data, rewards, scoring, tasks
from diffreplay.pipeline.plan.place import Place, Setup
from diffreplay.pipeline.plan.rules import read_rule
from diffreplay.pipeline.plan.stages import STAGES
from diffreplay.pipeline.plan.warnings import warnings_of
from diffreplay.pipeline.run.jobs import Files, Job
from diffreplay.storage.checkpoints import METHODS_STATE, describe_checkpoint
from diffreplay.storage.model_folder import FEATURES, SUMMARIES, YARDSTICK

MODEL = "model.safetensors"
STATE = "model.state.safetensors"
_ENCODER = "encoder.safetensors"


class LessonJobs:
    """Each job has a folder of its own: in `work`, or in `private` if its files hold the pictures in some form."""

    def __init__(self, choice: Choice, work: Path, private: Path, digests: DataDigests) -> None:
        self.choice = choice
        self.study = choice.study
        self.earlier = choice.earlier
        self.number = choice.earlier.manifest.lesson + 1 if choice.earlier else 1
        self.pictures = choice.pictures
        self.most_steps = choice.most_steps
        self._work = work
        self._private = private
        self._digests = digests

        setup = Setup(self.study, work, digests, form=lambda data, _: form_tasks(data, choice.known_classes))
        check_setup(setup)
        self._place = Place(setup, self.study.strategies[0], self.study.seeds[0], task=1, planner=self._outputs)
        self.new_classes = {taught.name for taught in self._place.tasks[0].classes}
        self.all_classes = self.new_classes.union(choice.known_classes.values())

        self.warnings: list[str] = []
        self._jobs: dict[str, Job] = {}
        self._kept: list[str] = []
        self._place.outputs("check_data")
        self._keep_classifier()
        if choice.draws:
            self._teach_generator()
            self._score()
        # The stages that open a lesson come first. The sort is stable, so the others keep their order.
        self.jobs = sorted(self._jobs.values(), key=lambda job: not STAGES[job.stage].opens_lesson)
        """The jobs, in an order in which they can run."""

    @property
    def keeps_experts(self) -> bool:
        return self._place.strategy.keeps_experts

    def job(self, stage: str) -> Job:
        return self._jobs[stage]

    @property
    def jobs_before_training(self) -> list[Job]:
        return self.jobs[: self.jobs.index(self.job("train_task"))]

    @property
    def jobs_from_training(self) -> list[Job]:
        return self.jobs[len(self.jobs_before_training) :]

    @property
    def timing(self) -> Job:
        """A job that times a few seconds of the training. Nothing reads from it."""
        inputs = {**self.job("train_task").inputs, "features": self.job("score_lesson").inputs["features"]}
        return self._new_job("time_lesson", self._place, inputs, {"pace": "pace.json"})

    @property
    def private_files(self) -> list[Path]:
        return [Path(job.output) for job in self.jobs if STAGES[job.stage].holds_pictures]

    def with_steps(self, steps: int) -> "LessonJobs":
        return LessonJobs(self.choice.with_steps(steps), self._work, self._private, self._digests)

    def kept_files(self) -> dict[str, Path]:
        """List what goes into the model folder, under the names at which `start_from` looks."""
        files = {Path(path).name: Path(path) for path in self._kept}
        if self.choice.draws and not describe_checkpoint(files[STATE], METHODS_STATE)["methods"]:
            del files[STATE]
        return files

    def _keep_classifier(self) -> None:
        # The features stay those of the first lesson.
        pretrained = self._earlier_file(FEATURES) if self.earlier else scoring.network_under_judge(self._place)
        inputs = {"pretrained": pretrained, "kept": self._earlier_file(SUMMARIES)}
        file_names = {"summaries": SUMMARIES, "features": FEATURES, "scores": "scores.parquet"}
        outputs = self._add("keep_classifier", self._place, inputs, file_names)
        self._kept += [outputs["summaries"], outputs["features"]]

    def _teach_generator(self) -> None:
        place = self._place
        self.warnings += warnings_of(place, Point(str(place.strategy_name), {}))
        if place.uses_reward_model(place.methods):
            raise DiffreplayError(
                f"A method of {place.strategy_name} needs a reward model of all classes, which no lesson has."
            )
        # Jobs run in the order in which their files are first asked for. All that can come before the training does,
        # as the training gets the minutes that are left.
        data.task_images(place)
        if place.has_own_code:
            place.outputs("try_plugins")
        tasks.previous_model(place)
        tasks.previous_replay_set(place)
        rewards.reward_model_for_refining(place)
        self._kept += rewards.encoder(place)
        statistics = rewards.statistics(place)
        # No later lesson changes an expert, so none needs the statistics of its pictures.
        if not self.keeps_experts:
            self._kept += statistics
        self._kept += tasks.model(place)
        self._kept += tasks.method_states(place)

    def _score(self) -> None:
        place = self._place
        inputs = {
            "model": tasks.model(place),
            "images": data.task_images(place),
            "features": [self.job("keep_classifier").outputs["features"]],
            "start": tasks.given_model(place),
            "kept": self._earlier_file(YARDSTICK),
        }
        outputs = self._add("score_lesson", place, inputs, {"scores": "scores.parquet", "yardstick": YARDSTICK})
        self._kept.append(outputs["yardstick"])

    def _outputs(self, stage: str, place: Place) -> Mapping[str, str]:
        """Plan the one job that a lesson has of a stage of the Snakefile, and return its outputs."""
        if stage in self._jobs:
            return self._jobs[stage].outputs
        # The statistics that were kept are in the features of this very encoder.
        if stage == "fetch_encoder" and self._earlier_file(_ENCODER):
            return {"encoder": self._earlier_file(_ENCODER)[0]}
        # A lesson shares nothing, so a job that a study's strategies would share is planned as its strategy's own.
        if place.strategy_name is None:
            place = self._place
        rule = read_rule(stage)
        patterns = {role: Path(pattern).name for role, pattern in rule.outputs.items() if role != "record"}
        # No other job writes to its folder, so its files can all be named after its main output.
        main_role = next(iter(patterns))
        file_names = {role: pattern.format(name=main_role) for role, pattern in patterns.items()}
        return self._add(stage, place, rule.files_at(place), file_names)

    def _add(self, stage: str, place: Place, inputs: Files, file_names: Mapping[str, str]) -> Mapping[str, str]:
        self._jobs[stage] = self._new_job(stage, place, inputs, file_names)
        return self._jobs[stage].outputs

    def _new_job(self, stage: str, place: Place, inputs: Files, file_names: Mapping[str, str]) -> Job:
        declaration = STAGES[stage](place, inputs)
        folder = (self._private if declaration.holds_pictures else self._work) / stage
        outputs = {role: str(folder / name) for role, name in file_names.items()}
        job = declaration.job(stage, outputs, record=str(folder / "record.json"))
        return replace(job, settings=self._settings_in_lesson(job))

    def _settings_in_lesson(self, job: Job) -> dict[str, Any]:
        settings = dict(job.settings)
        # A flag gives the threads, so that a lesson can go on with another number of them.
        if "compute" in settings:
            settings["compute"] = {key: value for key, value in settings["compute"].items() if key != "threads"}
        # A lesson holds no picture out.
        if "split" in settings:
            settings["split"] = None
        if job.stage in ("keep_classifier", "score_lesson"):
            settings["lesson"] = self.number
        if job.stage == "check_data" and not self.choice.draws:
            # The classifier sees each picture whole, so the check must not judge one by its centre.
            (task,) = settings["tasks"]
            settings["tasks"] = [task | {"source": task["source"] | {"fit": "pad"}}]
        return settings

    def _earlier_file(self, name: str) -> list[str]:
        if self.earlier and (self.earlier.folder / name).exists():
            return [str(self.earlier.folder / name)]
        return []
