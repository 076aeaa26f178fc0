"""Each stage's one declaration: its slice of the settings, its files, and where it may run.

Its Snakemake rule, its script's flags and its jobs' file names all follow from that.
"""

from diffreplay.stages.declaration import STAGES, ModelStage, Stage, TorchStage
from diffreplay.stages.groundwork import (
    CheckData,
    Download,
    FetchJudge,
    FetchModel,
    PrepareData,
    TaskData,
    TrainClassifier,
    TrainJudge,
)
from diffreplay.stages.results import (
    Aggregate,
    Evaluate,
    EvaluateReal,
    EvaluateStream,
    Report,
    ScoreLesson,
    Scoring,
    TryMetrics,
)
from diffreplay.stages.streams import FillMemory, OrderStream, StudyMemory, TrainStream
from diffreplay.stages.tasks import (
    DdpoRefine,
    EstimateFisher,
    GenerateReplay,
    StoreMoments,
    StoreReplay,
    TrainGan,
    TrainTask,
    TryPlugins,
)

__all__ = [
    "STAGES",
    "Aggregate",
    "CheckData",
    "DdpoRefine",
    "Download",
    "EstimateFisher",
    "Evaluate",
    "EvaluateReal",
    "EvaluateStream",
    "FetchJudge",
    "FetchModel",
    "FillMemory",
    "GenerateReplay",
    "ModelStage",
    "OrderStream",
    "PrepareData",
    "Report",
    "ScoreLesson",
    "Scoring",
    "Stage",
    "StoreMoments",
    "StoreReplay",
    "StudyMemory",
    "TaskData",
    "TorchStage",
    "TrainClassifier",
    "TrainGan",
    "TrainJudge",
    "TrainStream",
    "TrainTask",
    "TryMetrics",
    "TryPlugins",
]
