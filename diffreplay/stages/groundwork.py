"""The stages that serve every strategy."""

from typing import Literal

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageClass, ImageShape, Limits, Source, Split
from diffreplay.config.learning import Classifier, Judge, Model
from diffreplay.stages.declaration import Input, Output, Stage, TorchStage

# The check goes first by taking all of a resource of which preparing needs a little. An edge in the DAG would rerun
# every task for a change in one, and with ancient() Snakemake overlooks stale jobs below the check when that reruns.
DATA_SLOTS = 1000


class TaskData(Settings):
    """Some classes of one source. `keys` are what the source itself calls them."""

    source: Source = Source()
    classes: tuple[ImageClass, ...] = (ImageClass(label=0, name="0"), ImageClass(label=1, name="1"))
    keys: tuple[str, ...] = ("0", "1")


class Download(Stage):
    """A standard data set or weights, shared by all runs."""

    outputs = {"folder": Output("/", "where the files go")}

    name: Literal["mnist", "fashion_mnist", "kmnist", "emnist", "cifar10", "svhn", "fid", "fd_dino"] = "mnist"


class CheckData(Stage):
    """One message for all that is wrong with the data, before anything trains."""

    outputs = {"classes": Output(".parquet", "parquet of each class's task, label, name and number of images")}
    resources = {"data_slots": DATA_SLOTS}

    tasks: tuple[TaskData, ...] = (TaskData(),)
    shape: ImageShape = ImageShape()
    split: Split | None = Split()
    limits: Limits = Limits()
    reference_split: Literal["test", "validation"] = "test"


class PrepareData(Stage):
    """The train, validation and test images of one task."""

    outputs = {split: Output(f"{split}.parquet", "image parquet") for split in ("train", "validation", "test")}
    resources = {"data_slots": 1}

    task: TaskData = TaskData()
    shape: ImageShape = ImageShape()
    split: Split | None = Split()
    """None holds nothing out."""


class TrainClassifier(TorchStage):
    """The reward model: one for the study, or one for each task of a leak-free strategy."""

    inputs = {
        "train": Input("image parquet files", "+"),
        "replay": Input("image parquet of earlier classes, repeated to weigh as much", "?"),
    }
    outputs = {"model": Output(".safetensors", "checkpoint")}

    classifier: Classifier = Classifier()


class FetchJudge(Stage):
    """The pretrained network under the judge. It stays local: compute nodes often have no network."""

    outputs = {"pretrained": Output(".safetensors", "its weights, or a note that the small judge takes its place")}
    imports_torch = True

    network: Literal["dinov2", "resnet18"] = "dinov2"
    weights: str | None = None
    is_required: bool = True


class FetchModel(Stage):
    """The pretrained model that task 1 starts from. It stays local: compute nodes often have no network."""

    outputs = {"model": Output(".safetensors", "checkpoint, with the revision that it came from")}
    imports_torch = True

    model: Model = Model(pretrained="google/ddpm-cifar10-32")
    shape: ImageShape = ImageShape(channels=3, size=32)


class TrainJudge(TorchStage):
    """The evaluator; never a reward."""

    inputs = {"train": Input("image parquet files", "+"), "pretrained": Input("from fetch_judge", "?")}
    outputs = {"model": Output(".safetensors", "checkpoint")}

    judge: Judge = Judge()
