"""The stages that only a lesson has. They have no rule, and diffreplay/lessons/jobs.py gives them their files."""

from diffreplay.pipeline.plan.stages import slices
from diffreplay.pipeline.plan.stages.data import ReadsSources
from diffreplay.pipeline.plan.stages.declaration import Slice, StageDeclaration
from diffreplay.pipeline.plan.stages.tasks import training_settings
from diffreplay.storage.model_folder import SAMPLES_SCORED


class KeepClassifier(ReadsSources, stage="keep_classifier"):
    lesson_message = "Learning to recognise the classes"

    def settings(self) -> Slice:
        (task,) = self.place.own_tasks
        return {
            "task": task,
            "channels": self.study.data.shape.channels,
            "side": self.study.judge.classifier_side,
            "compute": self.study.compute,
        }


class TimeLesson(StageDeclaration, stage="time_lesson"):
    lesson_message = "Timing this machine"

    def settings(self) -> Slice:
        settings = training_settings(self.place, self.place.methods_in("train_task"))
        # The looks for copies are no part of a step's time.
        settings["train"]["stop_at_copies"] = False
        return settings


class ScoreLesson(StageDeclaration, stage="score_lesson"):
    lesson_message = "Scoring every class"

    def settings(self) -> Slice:
        return {
            "sampler": self.study.sampler,
            "trusted": slices.trusted_code(self.place),
            "compute": self.study.compute,
        }

    def network_evaluations(self) -> int:
        return slices.classes_so_far(self.place) * SAMPLES_SCORED * self.study.sampler.evaluations
