"""The slice of the config that each stage uses. A stage reruns when its slice changes, so each holds nothing more."""

from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from diffreplay.config.base import Seed, Settings, Share
from diffreplay.config.data import ImageClass, ImageShape, Limits, Source, Split
from diffreplay.config.learning import Classifier, Ddpo, Distillation, Judge, Model, Sampler, Train
from diffreplay.config.running import Compute, Evaluation
from diffreplay.config.strategies import OwnFunction, RewardName
from diffreplay.config.stream import Dcm, Experts, LearnerName, MemoryName, Stream
from diffreplay.config.study import Study


class Task(Settings):
    """Some classes of one source. `keys` are what the source itself calls them."""

    source: Source = Source()
    classes: tuple[ImageClass, ...] = (ImageClass(label=0, name="0"), ImageClass(label=1, name="1"))
    keys: tuple[str, ...] = ("0", "1")


class Download(Settings):
    name: Literal["mnist", "fashion_mnist", "cifar10", "svhn", "fid", "fd_dino"] = "mnist"


class CheckData(Settings):
    tasks: tuple[Task, ...] = (Task(),)
    shape: ImageShape = ImageShape()
    split: Split = Split()
    limits: Limits = Limits()
    reference_split: Literal["test", "validation"] = "test"


class PrepareData(Settings):
    task: Task = Task()
    shape: ImageShape = ImageShape()
    split: Split = Split()


class TorchStage(Settings):
    compute: Compute = Compute()


class TrainClassifier(TorchStage):
    classifier: Classifier = Classifier()


class TrainJudge(TorchStage):
    judge: Judge = Judge()


class TrainTask(TorchStage):
    seed: Seed = 0
    task: PositiveInt = 1
    model: Model = Model()
    train: Train = Train()
    replay_share: Share | None = None
    distillation: Distillation | None = None
    ewc_weight: NonNegativeFloat = 0
    penalty: OwnFunction | None = None


class EstimateFisher(TorchStage):
    seed: Seed = 0
    rank1: bool = False
    samples: PositiveInt = 200


class DdpoRefine(TorchStage):
    seed: Seed = 0
    task: PositiveInt = 1
    ddpo: Ddpo = Ddpo()
    sampler: Sampler = Sampler()
    kl_weight: NonNegativeFloat = 0
    reward: RewardName = "classifier"
    reward_settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)


class GenerateReplay(TorchStage):
    seed: Seed = 0
    task: int = 1
    per_class: PositiveInt = 200
    candidates: PositiveInt = 1
    sampler: Sampler = Sampler()


class StoreReplay(Settings):
    seed: Seed = 0
    per_class: PositiveInt = 200
    total: PositiveInt | None = None
    selection: Literal["balanced", "reservoir", "herding"] = "balanced"


class OrderStream(Settings):
    seed: Seed = 0
    stream: Stream = Stream()


class StudyMemory(Settings):
    seed: Seed = 0
    batch_size: PositiveInt = 64
    dcm: Dcm = Dcm()


class FillMemory(Settings):
    seed: Seed = 0
    batch_size: PositiveInt = 64
    kind: MemoryName = "dcm_se"
    budget: PositiveInt | None = None
    dcm: Dcm | None = Dcm()


class TrainStream(TorchStage):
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


class EvaluateReal(TorchStage):
    evaluation: Evaluation = Evaluation()


class Evaluate(TorchStage):
    strategy: str = "unnamed"
    seed: Seed = 0
    task: PositiveInt = 1
    sampler: Sampler = Sampler()
    draw: NonNegativeInt = 0


class EvaluateStream(Evaluate):
    stream: Stream = Stream()
    learner: LearnerName = "diffusion"


class Aggregate(Settings):
    study: Study = Study()


class NoSettings(Settings):
    pass
