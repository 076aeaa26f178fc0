"""Making provenance.json and code.zip, which tell where a run's figures came from."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

from diffreplay import PACKAGE, WORKFLOW_ROOT
from diffreplay.config.data import ImageShape
from diffreplay.core.files import atomic
from diffreplay.core.fingerprint import digest, file_digest, imported_files, named_references
from diffreplay.core.plugins import source_file
from diffreplay.data.image_files import read_class_names
from diffreplay.report.lineage import Lineage, of_stage, owner, sweep_suffix
from diffreplay.report.names import FLOOR
from diffreplay.storage.checkpoints import AUTOENCODER, DIFFUSION_MODEL, describe_checkpoint, tensor_shapes
from diffreplay.storage.migration.runs import clock_of
from diffreplay.storage.records import COMMAND_VARIABLE, Record

_HARDWARE_KEYS = ("device", "device_name", "precision", "threads")


def provenance(records: list[Record], planned_warnings: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Gather the content of provenance.json."""
    judge = of_stage(records, "train_judge")[0]
    judge_model = judge["outputs"]["model"]
    reward_training = next(record for record in records if record["job"] == "shared/classifier")
    reward_model = reward_training["outputs"]["model"]
    return {
        "commit": git_commit(),
        "date": date.today().isoformat(),
        "command": os.environ.get(COMMAND_VARIABLE),
        "warnings": _warnings(records, planned_warnings),
        # The next four hold lists, since cached stages may have run under different ones.
        "code": _code_digests(records),
        "versions": _distinct([record["versions"] for record in records]),
        "devices": _distinct([_hardware(record) for record in records if "device" in record]),
        "clocks": sorted({clock_of(record) for record in records}),
        "judge": _digest_of_files([judge_model, *judge["inputs"].get("pretrained", ())]),
        "judge_network": describe_checkpoint(Path(judge_model), "judge").get("network", "small"),
        "reward_model": file_digest(Path(reward_model)),
        "scored_by_another_reward_model": _scored_by_another(reward_model, records),
        "pretrained": _pretrained_revisions(records),
        "orders": _orders(records),
        "keep_pictures": _keepers_of_pictures(records),
        "use_reward_model": sorted({owner(record) for record in records if _gave_methods_a_reward_model(record)}),
        "refine_without_reward_model": sorted(
            {owner(record) for record in of_stage(records, "ddpo_refine") if not record["inputs"].get("classifier")}
        ),
        "data": _data_digests(records),
    }


def git_commit() -> str | None:
    """Return the checkout's commit, with '-dirty' if anything but results has changed. A wheel has no commit."""
    if not (WORKFLOW_ROOT / ".git").exists():
        return None
    try:
        commit = _git("rev-parse", "--short=12", "HEAD").strip()
        changed_files = _git("diff", "--name-only", "HEAD", "--", ":!results")
    except (OSError, subprocess.CalledProcessError):
        return None
    return f"{commit}-dirty" if changed_files else commit


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=WORKFLOW_ROOT, capture_output=True, text=True, check=True).stdout


def _warnings(records: list[Record], planned: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Map each warning to the strategies that it concerns."""
    concerned = {text: list(names) for text, names in planned.items()}
    for name, record in _jobs_with_those_they_concern(records):
        if record["stage"] == "try_plugins":
            continue
        for text in record.get("warnings", ()):
            concerned.setdefault(text, []).append(name)
    return {text: list(dict.fromkeys(names)) for text, names in concerned.items()}


def _jobs_with_those_they_concern(records: list[Record]) -> list[tuple[str, Record]]:
    """Pair each job with all the strategies whose results it led to, or else with its owner."""
    pairs = []
    for (strategy, _), jobs in Lineage(records).by_strategy_and_seed().items():
        pairs += [(strategy, job) for job in jobs]
    traced = {record["job"] for _, record in pairs}
    return pairs + [(owner(record), record) for record in records if record["job"] not in traced]


def _code_digests(records: list[Record]) -> dict[str, list[str]]:
    by_stage: dict[str, set[str]] = {}
    for record in records:
        by_stage.setdefault(record["stage"], set()).add(record["code"])
    return {stage: sorted(digests) for stage, digests in by_stage.items()}


def _hardware(record: Record) -> dict[str, Any]:
    return {key: record[key] for key in _HARDWARE_KEYS}


def _distinct(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({repr(item): item for item in items}.values())


def _digest_of_files(paths: list[str]) -> str:
    return digest(file_digest(Path(path)) for path in paths)


def _scored_by_another(reward_model: str, records: list[Record]) -> list[str]:
    """List the strategies, points and floors whose reward accuracy is by another file, as in a sweep of its own."""
    evaluations = of_stage(records, "evaluate", "evaluate_real")
    return sorted({owner(record) for record in evaluations if record["inputs"]["classifier"] != [reward_model]})


def _pretrained_revisions(records: list[Record]) -> dict[str, str]:
    """Map each pretrained model's name to its revision on the hub, or else to the digest of its weights."""
    revisions = {}
    for record in records:
        if record["stage"] == "fetch_autoencoder":
            header = describe_checkpoint(Path(record["outputs"]["autoencoder"]), AUTOENCODER)
            revisions[header["name"]] = header["revision"] or header["sha256"]
        elif record["stage"] == "fetch_model":
            header = describe_checkpoint(Path(record["outputs"]["model"]), DIFFUSION_MODEL)
            revisions[header["model"]["pretrained"]] = header["model"]["base"].get("revision", header["sha256"])
    return revisions


def _orders(records: list[Record]) -> dict[str, list[list[str]]]:
    """List the classes of each task, for each seed that has its own order of them."""
    orders = {}
    for record in of_stage(records, "evaluate_real"):
        seed = record["settings"].get("seed")
        if owner(record) == FLOOR and seed is not None:
            orders[str(seed)] = [list(read_class_names(Path(task)).values()) for task in record["inputs"]["train"]]
    return orders


def _keepers_of_pictures(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(owner(record) for record in records if keeps_pictures(record["outputs"])))


def keeps_pictures(outputs: Mapping[str, str | Path]) -> bool:
    """Tell whether the state that a job saved for a user's methods has tensors in the shape of images."""
    if "state" not in outputs:
        return False
    shapes = [shape for name, shape in tensor_shapes(Path(outputs["state"])).items() if not _is_weight_or_mean(name)]
    if not shapes:
        return False
    header = describe_checkpoint(Path(outputs["model"]), DIFFUSION_MODEL)
    return any(_could_hold_images(shape, ImageShape(**header["shape"])) for shape in shapes)


def _is_weight_or_mean(tensor_name: str) -> bool:
    # A layer that reads images has weights in their shape, and so has a class's mean.
    return re.search("weight|mean", tensor_name.rpartition("/")[2]) is not None


def _could_hold_images(tensor_shape: list[int], image: ImageShape) -> bool:
    channels, height, width = image.dimensions
    has_channels_first = tensor_shape[-2:] == [height, width]
    has_channels_last = tensor_shape[-3:-1] == [height, width]
    is_flattened = tensor_shape[1:] == [channels * height * width]
    return has_channels_first or has_channels_last or is_flattened


def _gave_methods_a_reward_model(record: Record) -> bool:
    return bool(record["settings"].get("methods") and record["inputs"].get("classifier"))


def _data_digests(records: list[Record]) -> dict[str, str]:
    """Digest the images of each task, in the study's common order of classes."""
    digests = {}
    for record in of_stage(records, "prepare_data"):
        task_folder = Path(record["job"]).parent
        if task_folder.parent.name == "data":
            digests[task_folder.name + sweep_suffix(record)] = _digest_of_files(list(record["outputs"].values()))
    return digests


def write_sources(path: Path, records: list[Record]) -> None:
    """Zip the user's own Python files that these jobs ran, with those that they import from their own folder."""
    references = [reference for record in records for reference in named_references(record["settings"])]
    entry_points = {source_file(reference) for reference in references}
    users_files = [file for file in imported_files(*entry_points) if not file.is_relative_to(PACKAGE)]
    with atomic(path) as partial, ZipFile(partial, "w") as archive:
        for file in sorted(users_files):
            archive.writestr(ZipInfo(_name_in_archive(file).as_posix()), file.read_bytes())


def _name_in_archive(file: Path) -> Path:
    here = Path.cwd().resolve()
    if file.is_relative_to(here):
        return file.relative_to(here)
    # Of a file from elsewhere, only the last folder is named: a home's path is not for sharing.
    return Path("elsewhere", *file.parts[-2:])
