"""What each scored model has cost: the time that it took, and the bytes that its strategy keeps beside it."""

from pathlib import Path
from typing import Any

import pandas as pd

from diffreplay.config.metrics import REPORTED
from diffreplay.data.image_files import pixel_bytes
from diffreplay.report.catalogue import CLASSIFIER_SECONDS
from diffreplay.report.lineage import Lineage, of_stage
from diffreplay.storage.checkpoints import tensor_bytes
from diffreplay.storage.header import base_file, describe_model, expert_file
from diffreplay.storage.records import Record


def upkeep(records: list[Record]) -> pd.DataFrame:
    """Make the rows of metrics.parquet for the seconds, the bytes kept, and whatever the methods reported."""
    lineage = Lineage(records)
    rows = []
    for evaluation in lineage.evaluations:
        rows += _rows(evaluation, _upkeep_of_model(evaluation, lineage))
    for evaluation in lineage.classifier_evaluations:
        jobs = lineage.leading_to(evaluation["inputs"]["model"])
        rows += _rows(evaluation, {CLASSIFIER_SECONDS: _seconds(of_stage(jobs, "train_incremental"))})
    return pd.DataFrame(rows)


def _rows(evaluation: Record, metrics: dict[str, float]) -> list[dict[str, Any]]:
    settings = evaluation["settings"]
    key = {"strategy": settings["strategy"], "seed": settings["seed"], "after_task": settings["task"]}
    return [key | {"metric": metric, "value": value} for metric, value in metrics.items()]


def _seconds(jobs: list[Record]) -> float:
    return sum(job["seconds"] for job in jobs)


def _upkeep_of_model(evaluation: Record, lineage: Lineage) -> dict[str, float]:
    model_files = evaluation["inputs"]["model"]
    jobs = lineage.leading_to(model_files)
    metrics = {"train_seconds": _seconds(jobs)}
    # On a stream the memory changes with each batch, so its size is among the scores of each point.
    if evaluation["stage"] == "evaluate":
        metrics["memory_bytes"] = _bytes_kept(model_files[0], jobs, lineage)
        metrics |= _reported_by_methods(evaluation, lineage)
    return metrics


def _reported_by_methods(evaluation: Record, lineage: Lineage) -> dict[str, float]:
    """Collect the figures that methods reported in the jobs of the task that was scored."""
    inputs = evaluation["inputs"]
    reported = {}
    for job in lineage.leading_to([*inputs["model"], *inputs["replay"]]):
        if job["settings"].get("task") == evaluation["settings"]["task"]:
            for name, value in job.get("metrics", {}).items():
                reported[REPORTED + name] = value
    return reported


def _bytes_kept(model: str, jobs: list[Record], lineage: Lineage) -> int:
    """Count what had to be kept from earlier tasks, beyond one network, for `jobs` to make this model."""
    training = of_stage(jobs, "train_task", "train_gan")[-1]
    images_of_earlier_tasks = training["inputs"]["images"][:-1]
    total = sum(pixel_bytes(Path(path)) for path in images_of_earlier_tasks)
    if training["stage"] == "train_gan":
        return total

    kept_files = _replay_and_states(training, lineage.makers[model], lineage)
    kept_files.update(_statistics(training, jobs))
    kept_files.update(_latest_reward_model(jobs))
    total += sum(_content_bytes(Path(path)) for path in kept_files)
    return total + _bytes_beside_one_network(Path(model))


def _bytes_beside_one_network(model: Path) -> int:
    """Count what methods have added to a network, and all of a model's networks but the largest."""
    description = describe_model(model)
    references = [base_file(model, description)]
    references += [expert_file(model, expert) for expert in description.get("experts", ())]
    files = {model.resolve(), *(reference.path.resolve() for reference in references if reference)}
    sizes = [tensor_bytes(file) for file in files]
    return description.get("added_bytes", 0) + sum(sizes) - max(sizes)


def _replay_and_states(training: Record, model_maker: Record, lineage: Lineage) -> set[str]:
    """Find the stored images that the task rehearsed, and the methods' states that its jobs read."""
    replay_files = training["inputs"]["replay"]
    replay_makers = [lineage.makers[path] for path in replay_files if path in lineage.makers]
    generating_jobs = of_stage(replay_makers, "generate_replay")

    files: set[str] = set()
    for job in [training, *generating_jobs, model_maker]:
        files.update(job["inputs"].get("kept", ()))
    # Generated images and teachers are free, since they can be made again from the model and the reward model.
    if not generating_jobs:
        files.update(replay_files)
    return files


def _statistics(training: Record, jobs: list[Record]) -> list[str]:
    """Find the statistics of the classes that came before the task."""
    keeping_jobs = of_stage(jobs, "keep_statistics")
    if not keeping_jobs:
        return []
    latest = keeping_jobs[-1]
    if latest["settings"]["task"] < training["settings"]["task"]:
        return [latest["outputs"]["statistics"]]
    return latest["inputs"]["kept"]


def _latest_reward_model(jobs: list[Record]) -> list[str]:
    reward_models = [path for job in jobs for path in job["inputs"].get("classifier", [])]
    return reward_models[-1:]


def _content_bytes(path: Path) -> int:
    return pixel_bytes(path) if path.suffix == ".parquet" else tensor_bytes(path)
