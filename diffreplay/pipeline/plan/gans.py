"""The jobs of a GAN that learns task after task. It is scored as any other strategy is."""

from collections.abc import Iterator

from diffreplay import stages
from diffreplay.config.base import PluginSpec
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.tasks import StrategyJobs


class GanJobs(StrategyJobs):
    def __iter__(self) -> Iterator[Job]:
        files, start = self.groundwork.files("train"), list[str]()
        for task, own in enumerate(files, 1):
            if self.parts.replay != "all":
                trained = self._gan(task, [own], start)
            elif self.study.joint.every_task or task == len(files):
                trained = self._gan(task, files[:task], [])
            else:
                continue
            start = [trained.output]
            yield from (trained, *self._evaluate(task, trained, replay=[]))

    def _gan(self, task: int, images: list[str], start: list[str]) -> Job:
        study, learners = self.study, self.study.learners
        settings = stages.TrainGan(
            seed=self.seed,
            task=task,
            steps=max(round(learners.mergan.steps_ratio * study.train.steps), 1) * len(images),
            batch_size=study.train.batch_size,
            learning_rate=learners.learning_rate,
            max_classes=study.model.max_classes,
            design=learners.hyperparameters_of("mergan"),
            method=self._method() if start and self.parts.replay == "generated" else None,
            compute=study.compute,
        )
        passes = 3 * study.train.steps * study.train.batch_size * len(images)
        return self._at(Job(settings, {"images": images, "start": start}, passes=passes), self.name, task, "model")

    def _method(self) -> PluginSpec:
        if self.parts.replay_loss == "denoise":
            return PluginSpec(use="diffreplay.methods.mergan:JointRetraining")
        weight = self.study.learners.mergan.alignment_weight
        return PluginSpec.model_validate({"use": "diffreplay.methods.mergan:Alignment", "weight": weight})
