"""The jobs that serve every strategy: the data, the two classifiers and the real images' scores."""

from functools import cache, partial
from pathlib import Path

from diffreplay import stages
from diffreplay.config.metrics import BUILT_IN_MEASURES
from diffreplay.config.study import Study
from diffreplay.data.digest import files_digest
from diffreplay.data.sources.base import SPLITS
from diffreplay.data.sources.catalogue import DOWNLOADS, needs_download, open_source
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.start import Start

DIGEST_CACHE = Path(".snakemake/diffreplay/digests")
# The thesis adds 6,000 damaged images to FashionMNIST's 60,000.
FASHION_ARTIFACT_SHARE = 0.1


class Groundwork:
    def __init__(self, study: Study, tasks: list[stages.TaskData], folder: str, start: Start | None) -> None:
        self.study, self.tasks, self.folder, self.start = study, tasks, folder, start
        self._open, self._digest, self._shared = (
            cache(open_source),
            cache(self._data_digest),
            partial(Job, folder=folder, owner="shared"),
        )
        evaluation = study.evaluation
        custom = {name: metric.measure for name, metric in evaluation.custom_metrics.items()}
        self.measures = BUILT_IN_MEASURES | custom
        self.prepared = [self._prepare(number, task) for number, task in enumerate(tasks, 1)]
        train = {"train": self.files("train")}
        self.classifier = self._shared(self._classifier_settings(), train | {"replay": []}, place="classifier")
        judge = stages.TrainJudge(judge=study.judge, compute=study.compute)
        self.judge = self._shared(judge, train, place="judge", passes=study.judge.steps * study.judge.batch_size // 3)
        real = stages.EvaluateReal(
            evaluation=evaluation.model_copy(update={"draw": 0}), measures=self.measures, compute=study.compute
        )
        inputs = {str(split): self.files(split) for split in SPLITS} | self.scorers
        self.real = Job(real, inputs, folder, "real", "reference", outside=self._weights_digest)
        self.jobs = [self._check(), *self.prepared, self.classifier, self.judge, self.real]
        if custom:
            trial = stages.TryMetrics(measures=custom, per_class=evaluation.samples_per_class)
            self.jobs.append(Job(trial, {"images": self.files("train", until=1)}, folder, "real", "trial"))

    def files(self, split: str, until: int | None = None) -> list[str]:
        """One prepared file for each task, up to and including `until`."""
        return [job.outputs[split] for job in self.prepared[:until]]

    @property
    def scorers(self) -> dict[str, list[str]]:
        evaluation = self.study.evaluation
        local = {"fid": evaluation.inception_weights, "fd_dino": evaluation.dino_weights}
        weights = {name: [str(Path(local[name] or DOWNLOADS / name).expanduser())] for name in evaluation.extra_metrics}
        return {
            "judge": [self.judge.output],
            "classifier": [self.classifier.output],
            "inception": weights.get("fid", []),
            "dino": weights.get("fd_dino", []),
        }

    def _check(self) -> Job:
        data = self.study.data
        settings = stages.CheckData(
            tasks=tuple(self.tasks),
            shape=data.shape,
            split=data.split,
            limits=data.limits,
            reference_split=self.study.evaluation.split,
        )
        downloads = sorted({path for job in self.prepared for path in job.inputs["downloads"]})
        return self._shared(
            settings, {"downloads": downloads}, place="data/classes", outside=lambda: [*map(self._digest, self.tasks)]
        )

    def _prepare(self, number: int, task: stages.TaskData) -> Job:
        settings = stages.PrepareData(task=task, shape=self.study.data.shape, split=self.study.data.split)
        inputs = {"downloads": [str(DOWNLOADS / task.source.source)] if needs_download(task.source) else []}
        return self._shared(settings, inputs, place=f"data/task{number}/train", outside=partial(self._digest, task))

    def _data_digest(self, task: stages.TaskData) -> str:
        if needs_download(task.source):
            return "as published"
        limit = self.study.data.limits.max_file_bytes if task.source.source == "folder" else None
        return files_digest(self._open(task.source).files(task.keys), DIGEST_CACHE, limit)

    def _weights_digest(self) -> str:
        """Snakemake does not notice a change inside a folder."""
        folder = self.study.evaluation.dino_weights if "fd_dino" in self.study.evaluation.extra_metrics else None
        paths = sorted(Path(folder).expanduser().glob("*.safetensors")) if folder else []
        return files_digest([(path.name, path) for path in paths], DIGEST_CACHE, None)

    def _classifier_settings(self) -> stages.TrainClassifier:
        classifier = self.study.classifier
        if classifier.artifact_share is None:
            fashion = any(task.source.source == "fashion_mnist" for task in self.tasks)
            classifier = classifier.model_copy(update={"artifact_share": FASHION_ARTIFACT_SHARE if fashion else 0.0})
        return stages.TrainClassifier(classifier=classifier, compute=self.study.compute)
