"""The jobs of a lesson: those of a study's task, on all the pictures, and a scoring that needs no old ones."""

from collections.abc import Iterator
from pathlib import Path

from diffreplay import stages
from diffreplay.config.study import Study
from diffreplay.data.tasks import form_tasks
from diffreplay.lesson_folder import FEATURES, YARDSTICK, Manifest
from diffreplay.model_header import BASE, describe_model, shared_base
from diffreplay.pipeline.plan.caveats import caveats_of, overruled
from diffreplay.pipeline.plan.checks import check_capacity, check_extras
from diffreplay.pipeline.plan.groundwork import Groundwork
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.start import start_of
from diffreplay.pipeline.plan.tasks import StrategyJobs


class LessonJobs:
    def __init__(self, study: Study, folder: Path, earlier: Manifest | None) -> None:
        self.study, self.name, self.number = study, study.strategies[0], earlier.lesson + 1 if earlier else 1
        self.start = start = start_of(study, folder)
        tasks = form_tasks(study.data, start.classes if start else {})
        check_capacity(study, tasks)
        check_extras(study)
        groundwork = Groundwork(study, tasks, str(folder), start, holds_out=False)
        strategy = StrategyJobs(groundwork, self.name, study.seeds[0], study.as_seen_by(self.name))
        self.caveats = [*overruled(study, self.name), *caveats_of(strategy)]
        self.pictures = Path(groundwork.files("train")[0])
        *learning, evaluation = strategy
        assert isinstance(evaluation.settings, stages.Evaluate)

        fetching = [] if earlier else groundwork.fetched
        before = {
            name: [str(start.model.with_name(name))] if start and earlier else [] for name in (YARDSTICK, FEATURES)
        }
        settings = stages.ScoreLesson(
            lesson=self.number, **evaluation.settings.model_dump(include={"sampler", "trusted", "compute"})
        )
        inputs = {
            "model": evaluation.inputs["model"],
            "images": [str(self.pictures)],
            "start": [str(start.model)] if start else [],
            "kept": before[YARDSTICK],
            "pretrained": before[FEATURES] + [job.output for job in fetching],
        }
        classes = {*(start.classes if start else ()), *(each.label for each in tasks[0].classes)}
        self.classes, self.new_classes = len(classes), len(tasks[0].classes)
        passes = len(classes) * settings.samples * settings.sampler.passes
        self.scoring = Job(settings, inputs, str(folder), self.name, "scoring", passes=passes)
        self.jobs = [groundwork.check, *groundwork.prepared, *fetching, *learning, self.scoring]
        """In an order in which they can run."""

    def kept_files(self) -> Iterator[tuple[str, Path]]:
        """What goes into the model folder, under the names at which `start_from` looks."""
        yield "model.safetensors", (model := Path(self.scoring.inputs["model"][0]))
        if base := shared_base(model, describe_model(model)):
            yield BASE, base
        yield YARDSTICK, Path(self.scoring.outputs["yardstick"])
        yield FEATURES, Path(self.scoring.outputs["features"])
        for job in self.jobs:
            match job.settings:
                case stages.EstimateFisher() | stages.StoreMoments() | stages.StoreReplay():
                    yield Path(job.output).name, Path(job.output)
                case stages.TrainTask() if job.settings.carried_methods and "state" in job.outputs:
                    yield "model.state.safetensors", Path(job.outputs["state"])
