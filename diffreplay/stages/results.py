"""The stages that score, gather and report."""

from collections.abc import Collection

from pydantic import NonNegativeInt, PositiveInt

from diffreplay.config.base import Seed
from diffreplay.config.learning import Sampler
from diffreplay.config.metrics import BUILT_IN_MEASURES, Measure
from diffreplay.config.running import Evaluation
from diffreplay.config.stream import LEARNER_LOADER, LearnerName, Stream
from diffreplay.config.study import Study
from diffreplay.stages.declaration import Input, ModelStage, Output, Stage

_SCORERS = {
    "judge": Input("checkpoint"),
    "pretrained": Input("from fetch_judge, if the judge is a head on that", "?"),
    "classifier": Input("checkpoint of the reward model"),
    "inception": Input("weights, if fid is wanted", "?"),
    "dino": Input("folder of DINOv2-small, if fd_dino is wanted", "?"),
}


class Scoring(ModelStage):
    purpose = "scoring"

    measures: dict[str, Measure] = BUILT_IN_MEASURES

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (*self.trusted, *(measure.function.use for measure in self.measures.values()))


class EvaluateReal(Scoring):
    """The reference features, the floor, and the classifiers' own scores."""

    inputs = {
        **dict.fromkeys(("train", "validation", "test"), Input("one image parquet for each task, in order", "+")),
        "known": Input("this stage's reference for the same classes in another order", "?"),
        **_SCORERS,
    }
    outputs = {
        "reference": Output("reference.safetensors", "safetensors of the held-out images and their features"),
        "samples": Output("samples.parquet", "image parquet of the real images that form the floor"),
        "scores": Output("samples.scores.parquet", "parquet of their scores"),
        "classifiers": Output("classifiers.parquet", "parquet of both classifiers' accuracy, precision, recall and F1"),
        "confusion": Output("confusion.parquet", "parquet of their confusion matrices"),
    }

    evaluation: Evaluation = Evaluation()
    seed: Seed | None = None
    """If the order of the classes is that seed's own."""


class TryMetrics(Stage):
    """A study's own metrics on some real images, so that a mistake in one shows before any long training."""

    inputs = {"images": Input("image parquet")}
    outputs = {"passed": Output(".txt", "the code that was tried")}
    imports_torch = True

    measures: dict[str, Measure] = {}
    per_class: PositiveInt = 100

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return tuple(measure.function.use for measure in self.measures.values())


class Evaluate(Scoring):
    """One model and its replay set, on every task so far."""

    inputs = {
        "model": Input("checkpoint"),
        "replay": Input("image parquet", "?"),
        "reference": Input("from evaluate_real"),
        "train": Input("one image parquet for each task so far, for the memorisation check", "+"),
        **_SCORERS,
    }
    outputs = {
        "samples": Output(".parquet", "image parquet of what was scored"),
        "scores": Output(".scores.parquet", "parquet"),
    }

    strategy: str = "unnamed"
    seed: Seed = 0
    task: PositiveInt = 1
    sampler: Sampler = Sampler()
    draw: NonNegativeInt = 0
    learner: LearnerName = "diffusion"

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return (*super().references_with(given), *([] if self.learner == "diffusion" else [LEARNER_LOADER]))


class EvaluateStream(Evaluate):
    """One learner, or the floor, at one point."""

    inputs = {
        "model": Input("checkpoint; without it, the floor is scored", "?"),
        "floor": Input("evaluate_real's samples"),
        "reference": Input("from evaluate_real"),
        "held_out": Input("image parquet files of the split that is scored", "+"),
        "stream": Input("from order_stream"),
        "truth": Input("from order_stream"),
        "timeline": Input("from fill_memory", "?"),
        **_SCORERS,
    }
    outputs = {
        "samples": Output(".parquet", "image parquet of what was scored, labelled by the judge or the classifier"),
        "scores": Output(".scores.parquet", "parquet"),
    }

    stream: Stream = Stream()


class ScoreLesson(ModelStage):
    """Every class so far, without the earlier ones' pictures."""

    inputs = {
        "model": Input("checkpoint"),
        "images": Input("image parquet of this lesson"),
        "kept": Input("this stage's yardstick from the lesson before", "?"),
        "start": Input("the checkpoint that the lesson started from, for when it has no yardstick", "?"),
        "pretrained": Input("the features of the lesson before, or fetch_judge's; by default random ones", "?"),
    }
    outputs = {
        "scores": Output(".parquet", "parquet of each class's scores"),
        "shown": Output(".shown.parquet", "image parquet of the first samples of each class"),
        "yardstick": Output(".yardstick.safetensors", "what is kept of each class"),
        "features": Output(".features.safetensors", "the network whose features those are"),
    }
    purpose = "scoring"

    lesson: PositiveInt = 1
    sampler: Sampler = Sampler()
    samples: PositiveInt = 64


class Aggregate(Stage):
    """The tables of the whole run."""

    inputs = {"records": Input("the JSON record of each job, which names its files", "+")}
    outputs = {
        "metrics": Output("metrics.parquet", "parquet of all scores"),
        "costs": Output("costs.parquet", "parquet of each job's time and peak memory"),
        "ddpo": Output("ddpo.parquet", "parquet of each DDPO epoch"),
        "memories": Output("memories.parquet", "parquet of each stream memory after each batch"),
        "trials": Output("trials.parquet", "parquet of DCM's memory at other settings"),
        "growth": Output("growth.parquet", "parquet of when learners on a stream added components", required=False),
        "examples": Output("examples.parquet", "parquet of small grids of images"),
        "config": Output("config.yaml", "YAML of every setting"),
        "provenance": Output("provenance.json", "JSON of code, versions, devices, data fingerprints and warnings"),
    }

    study: Study = Study()
    caveats: dict[str, tuple[str, ...]] = {}
    """What the plan can tell will not act as it is meant to, with the strategies that it concerns."""


class Report(Stage):
    """One page that opens offline, and its tables and plots as files."""

    inputs = {
        "metrics": Input("a run's metrics.parquet; its other tables are found from there"),
        "gathered": Input("aggregate's record, which changes with any of those", "?"),
    }
    outputs = {"report": Output("report.html", "HTML"), "paper": Output("paper/", "folder of CSV, LaTeX and PDF files")}
