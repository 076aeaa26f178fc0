"""The jobs of one stream strategy with one seed. Only a classifier's learning is given the truth about the images."""

from collections.abc import Iterator
from dataclasses import replace

from diffreplay import stages
from diffreplay.config.stream import CLASSIFIERS, Dcm, MemoryName
from diffreplay.config.study import Study
from diffreplay.fingerprint import digest
from diffreplay.pipeline.plan.groundwork import Groundwork
from diffreplay.pipeline.plan.job import Job

# Only for the estimate of the time left: the plan does not know how long the stream is.
USUAL_BATCHES = 50


class StreamJobs:
    def __init__(self, groundwork: Groundwork, name: str, seed: int, study: Study) -> None:
        self.groundwork, self.name, self.seed, self.study = groundwork, name, seed, study
        self.parts = study.strategy(name)
        settings = stages.OrderStream(seed=seed, stream=self.study.stream)
        self.order = self._shared(settings, {"train": groundwork.files("train")}, "images")
        self.truth = self.order.outputs["truth"]

    def __iter__(self) -> Iterator[Job]:
        assert self.parts.memory
        memories = list(self._memory(self.parts.memory, self.study))
        yield from [self.order, *memories]
        timeline, start = [memories[-1].output], list[str]()
        for point in range(1, self.study.stream.points + 1):
            yield (trained := self._train(point, timeline, start))
            start = [trained.output]
            yield self._evaluate(point, start, timeline)
            yield self._floor(point)

    def _memory(self, kind: MemoryName, study: Study) -> Iterator[Job]:
        """Ends with the job that fills this memory. Settings of a strategy's own go into the names of its jobs."""
        memory, usual = study.memory, self.groundwork.study.memory
        inputs = {"stream": [self.order.output], "study": [], "match": []}
        settings = stages.FillMemory(seed=self.seed, batch_size=study.stream.batch_size, kind=kind, dcm=None)
        name: str = kind
        if kind == "dcm_se" or kind == "dcm_js":
            yield (trials := self._study(memory.dcm))
            inputs["study"] = [] if memory.dcm.threshold(kind) else [trials.output]
            settings = settings.model_copy(update={"dcm": memory.dcm})
            name += "" if memory.dcm == usual.dcm else f"_{digest([memory.dcm])[:6]}"
        elif kind != "none" and isinstance(memory.budget, int):
            settings, name = settings.model_copy(update={"budget": memory.budget}), f"{kind}_{memory.budget}"
        elif kind != "none" and isinstance(memory.budget, str):
            yield from (others := list(self._memory(memory.budget, study)))
            inputs["match"], name = [others[-1].output], f"{kind}_as_{others[-1].place.rpartition('/')[2]}"
        yield self._shared(settings, inputs, name)

    def _study(self, dcm: Dcm) -> Job:
        dcm, usual = (
            each.model_copy(update={"se_threshold": None, "js_threshold": None})
            for each in (dcm, self.groundwork.study.memory.dcm)
        )
        settings = stages.StudyMemory(seed=self.seed, batch_size=self.study.stream.batch_size, dcm=dcm)
        inputs = {"stream": [self.order.output], "validation": self.groundwork.files("validation")}
        name = "study" if dcm == usual else f"study_{digest([dcm])[:6]}"
        return self._shared(settings, inputs, name)

    def _train(self, point: int, timeline: list[str], start: list[str]) -> Job:
        study, learner, learners = self.study, self.parts.learner, self.study.learners
        own: dict[str, object] = {
            "learning_rate": learners.learning_rate,
            "design": learners.hyperparameters_of(learner),
        }
        if learner == "diffusion":
            own = {"model": study.model, "train": study.train.model_copy(update={"steps": 1})}
        elif learner in CLASSIFIERS:
            own["model"] = {"max_classes": study.model.max_classes}
            own |= {"experts": learners.experts} if learner == "experts" else {}
        settings = stages.TrainStream.model_validate(
            {
                "seed": self.seed,
                "task": point,
                "points": study.stream.points,
                "learner": learner,
                "steps_per_batch": getattr(learners.steps_per_batch, learner) * learners.steps_scale,
                "batch_size": learners.classifier_batch_size if learner in CLASSIFIERS else study.train.batch_size,
                "compute": study.compute,
                **own,
            }
        )
        labels = [self.truth] if learner in CLASSIFIERS else []
        inputs = {"stream": [self.order.output], "timeline": timeline, "labels": labels, "start": start}
        images = int(settings.steps_per_batch * settings.batch_size * USUAL_BATCHES / settings.points)
        passes = 3 * images if learner == "diffusion" else images // 2
        return Job(settings, inputs, self.groundwork.folder, self.name, self._place(point, "model"), passes=passes)

    def _evaluate(self, point: int, model: list[str], timeline: list[str]) -> Job:
        floor = self._floor(point)
        own = {"strategy": self.name, "learner": self.parts.learner, "draw": self.study.evaluation.draw}
        diffusion = {"sampler": self.study.sampler, "trusted": self.study.model.references}
        sampler = diffusion if self.parts.learner == "diffusion" else {}
        return replace(
            floor,
            owner=self.name,
            settings=floor.settings.model_copy(update=own | sampler),
            inputs={**floor.inputs, "model": model, "timeline": timeline},
        )

    def _floor(self, point: int) -> Job:
        groundwork, study = self.groundwork, self.study
        settings = stages.EvaluateStream(
            strategy="real",
            seed=self.seed,
            task=point,
            stream=study.stream,
            measures=groundwork.measures,
            compute=study.compute,
        )
        inputs = {
            "model": [],
            "timeline": [],
            "floor": [groundwork.real.outputs["samples"]],
            "reference": [groundwork.real.output],
            "held_out": groundwork.files(study.evaluation.split),
            "stream": [self.order.output],
            "truth": [self.truth],
            **groundwork.scorers,
        }
        return Job(settings, inputs, groundwork.folder, "real", self._place(point, "samples"))

    def _shared(self, settings: stages.Stage, inputs: dict[str, list[str]], name: str) -> Job:
        return Job(settings, inputs, self.groundwork.folder, "shared", f"seed{self.seed}/stream/{name}")

    def _place(self, point: int, name: str) -> str:
        return f"seed{self.seed}/task{point}/{name}"
