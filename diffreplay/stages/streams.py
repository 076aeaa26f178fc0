"""The stages of a strategy that learns from a stream."""

from collections.abc import Collection

from pydantic import PositiveFloat, PositiveInt

from diffreplay.config.base import Seed
from diffreplay.config.learning import Model, Train
from diffreplay.config.stream import Dcm, Experts, Hyperparameters, LearnerName, MemoryName, Stream
from diffreplay.stages.declaration import Input, Output, Stage, TorchStage


class OrderStream(Stage):
    """All tasks as one stream, with the truth about it set apart."""

    inputs = {"train": Input("one image parquet for each task, in order", "+")}
    outputs = {
        "stream": Output(".parquet", "image parquet in order of arrival, in which every label is 0"),
        "truth": Output(".truth.parquet", "parquet of each image's true label and task"),
    }

    seed: Seed = 0
    stream: Stream = Stream()


class StudyMemory(Stage):
    """What DCM's settings do, and the lambda that validation images pick."""

    inputs = {"stream": Input("from order_stream"), "validation": Input("image parquet files", "+")}
    outputs = {"study": Output(".parquet", "parquet with a row for each trial")}
    purpose = "memory"

    seed: Seed = 0
    batch_size: PositiveInt = 64
    dcm: Dcm = Dcm()


class FillMemory(Stage):
    """When a memory holds each image. Every learner with that memory reads this."""

    inputs = {
        "stream": Input("from order_stream"),
        "study": Input("from study_memory, if the threshold is null", "?"),
        "match": Input("this stage's timeline of another memory, whose largest size is the budget", "?"),
    }
    outputs = {
        "timeline": Output(".parquet", "parquet of the batches in which each image came and left"),
        "trace": Output(".trace.parquet", "parquet of the images, clusters, signal and time after each batch"),
    }
    purpose = "memory"

    seed: Seed = 0
    batch_size: PositiveInt = 64
    kind: MemoryName = "dcm_se"
    budget: PositiveInt | None = None
    dcm: Dcm | None = Dcm()


class TrainStream(TorchStage):
    """From one scoring point to the next."""

    inputs = {
        "stream": Input("from order_stream"),
        "timeline": Input("from fill_memory"),
        "labels": Input("order_stream's truth, for a classifier; only the labels are read", "?"),
        "start": Input("checkpoint from the point before", "?"),
    }
    outputs = {
        "model": Output(".safetensors", "checkpoint"),
        "history": Output(".history.parquet", "parquet of each step's loss, components and images so far"),
    }
    purpose = "training"

    seed: Seed = 0
    task: PositiveInt = 1
    points: PositiveInt = 1
    learner: LearnerName = "diffusion"
    steps_per_batch: PositiveFloat = 1
    batch_size: PositiveInt = 32
    model: Model = Model()
    train: Train = Train()
    learning_rate: PositiveFloat = 2e-3
    experts: Experts = Experts()
    design: Hyperparameters = Hyperparameters()

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return self.model.references
