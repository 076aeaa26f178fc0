"""The jobs that serve every strategy: the data, the two classifiers and the real images' scores."""

from collections.abc import Iterator
from copy import copy
from functools import cache, partial
from pathlib import Path

from diffreplay import stages
from diffreplay.config.learning import Model
from diffreplay.config.metrics import BUILT_IN_MEASURES, downstream
from diffreplay.config.study import Study
from diffreplay.data.sources.base import SPLITS
from diffreplay.data.sources.catalogue import DOWNLOADS, downloads_of, open_source
from diffreplay.data.tasks import shuffled
from diffreplay.fingerprint import digest, files_digest
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.start import Start

DIGEST_CACHE = Path(".snakemake/diffreplay/digests")
# The thesis adds 6,000 damaged images to FashionMNIST's 60,000.
FASHION_ARTIFACT_SHARE = 0.1


class Groundwork:
    def __init__(
        self, study: Study, tasks: list[stages.TaskData], folder: str, start: Start | None, holds_out: bool = True
    ) -> None:
        self._split = study.data.split if holds_out else None
        # A lesson leaves nothing outside its own folder.
        self._digests = DIGEST_CACHE if holds_out else Path(folder).with_name("digests")
        self.study, self.tasks, self.folder, self.start = study, tasks, folder, start
        self._open, self._digest, self._shared = (
            cache(open_source),
            cache(self._data_digest),
            partial(Job, folder=folder, owner="shared"),
        )
        self.unshuffled, evaluation = self, study.evaluation
        custom = {name: metric.measure for name, metric in evaluation.custom_metrics.items()}
        self.measures = BUILT_IN_MEASURES | custom
        self.measures.pop("downstream_accuracy")
        if evaluation.downstream_steps:
            self.measures["downstream_accuracy"] = downstream(evaluation.downstream_steps)
        self.prepared = self._prepare("data")
        train = {"train": self.files("train")}
        self.classifier = self._shared(self._classifier_settings(), train | {"replay": []}, place="classifier")
        self.fetched = list(self._fetch_judge())
        judge = stages.TrainJudge(judge=study.judge, compute=study.compute)
        inputs = train | {"pretrained": [job.output for job in self.fetched]}
        self.judge = self._shared(judge, inputs, place="judge", passes=study.judge.steps * study.judge.batch_size // 3)
        self.real = self._real("reference", seed=None, known=[])
        self.check = self._check()
        self.jobs = [self.check, *self.prepared, self.classifier, *self.fetched, self.judge, self.real]
        if custom:
            trial = stages.TryMetrics(measures=custom, per_class=evaluation.samples_per_class)
            self.jobs.append(Job(trial, {"images": self.files("train", until=1)}, folder, "real", "trial"))

    def for_seed(self, seed: int) -> "Groundwork":
        """With shuffled classes, a seed has its own tasks and floor. Both classifiers stay the study's."""
        if not self.study.data.is_shuffled:
            return self
        own = copy(self)
        own.tasks = shuffled(self.tasks, seed)
        own.prepared = own._prepare(f"data/order{seed}")
        own.real = own._real(f"order{seed}/reference", seed, known=[self.real.output])
        own.jobs = [*self.jobs, *own.prepared, own.real]
        return own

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
            "pretrained": [job.output for job in self.fetched],
            "classifier": [self.classifier.output],
            "inception": weights.get("fid", []),
            "dino": weights.get("fd_dino", []),
        }

    def fetch_model(self, model: Model, owner: str) -> Job:
        settings = stages.FetchModel(
            model=Model(pretrained=model.pretrained, max_classes=model.max_classes), shape=self.study.data.shape
        )
        return Job(settings, {}, self.folder, owner, "base", outside=partial(self._pipeline_digest, model.pretrained))

    def _check(self) -> Job:
        data = self.study.data
        settings = stages.CheckData(
            tasks=tuple(self.tasks),
            shape=data.shape,
            split=self._split,
            limits=data.limits,
            reference_split=self.study.evaluation.split,
        )
        downloads = sorted({path for job in self.prepared for path in job.inputs["downloads"]})
        return self._shared(
            settings,
            {"downloads": downloads},
            place="data/classes",
            outside=lambda: digest(map(self._digest, self.tasks)),
        )

    def _prepare(self, place: str) -> list[Job]:
        data = self.study.data
        return [
            self._shared(
                stages.PrepareData(task=task, shape=data.shape, split=self._split),
                {"downloads": downloads_of(task.source)},
                place=f"{place}/task{number}/train",
                outside=partial(self._digest, task),
            )
            for number, task in enumerate(self.tasks, 1)
        ]

    def _fetch_judge(self) -> Iterator[Job]:
        judge = self.study.judge
        is_asked_for = judge.network != "auto" or judge.weights is not None
        if judge.network != "small" and (is_asked_for or self.study.data.shape.channels == 3):
            named = {} if judge.network == "auto" else {"network": judge.network}
            settings = stages.FetchJudge.model_validate(
                {"weights": judge.weights, "is_required": is_asked_for, **named}
            )
            yield self._shared(settings, place="pretrained", outside=partial(self._weights_digest, judge.weights))

    def _real(self, place: str, seed: int | None, known: list[str]) -> Job:
        evaluation = self.study.evaluation.model_copy(update={"draw": 0, "every_task": True})
        settings = stages.EvaluateReal(
            evaluation=evaluation, measures=self.measures, seed=seed, compute=self.study.compute
        )
        inputs = {str(split): self.files(split) for split in SPLITS} | self.scorers | {"known": known}
        dino = evaluation.dino_weights if "fd_dino" in evaluation.extra_metrics else None
        return Job(settings, inputs, self.folder, "real", place, outside=partial(self._weights_digest, dino))

    def _data_digest(self, task: stages.TaskData) -> str:
        if downloads_of(task.source):
            return "as published"
        limit = self.study.data.limits.max_file_bytes if task.source.source == "folder" else None
        return files_digest(self._open(task.source).files(task.keys), self._digests, limit)

    def _classifier_settings(self) -> stages.TrainClassifier:
        classifier = self.study.classifier
        if classifier.artifact_share is None:
            fashion = any(task.source.source == "fashion_mnist" for task in self.tasks)
            classifier = classifier.model_copy(update={"artifact_share": FASHION_ARTIFACT_SHARE if fashion else 0.0})
        return stages.TrainClassifier(classifier=classifier, compute=self.study.compute)

    def _weights_digest(self, folder: str | None) -> str:
        """Snakemake does not notice a change inside a folder."""
        paths = sorted(Path(folder).expanduser().glob("*.safetensors")) if folder else []
        return files_digest([(path.name, path) for path in paths], self._digests, None)

    def _pipeline_digest(self, name: str | None) -> str:
        """A hub id has no files here. Its revision stays the one that was first fetched."""
        folder = Path(str(name)).expanduser()
        paths = sorted(
            path for kind in ("safetensors", "json") for at in ("", "*/") for path in folder.glob(f"{at}*.{kind}")
        )
        return files_digest([(path.name, path) for path in paths], self._digests, None)
