"""Checkpoints that list built-in adapters and experts among their extensions, and hold all their tensors themselves.

Each of those is a *part* of that file, named as its tensors are. So is the network beneath them.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from diffreplay.storage.references import FileReference

Weights = TypeVar("Weights")

_BASE_PART = "base"
_MERGING_PART = "merging"
_EXPERT_METHODS = ("diffreplay.methods.adapters:PerTask", "diffreplay.methods.separate_models:SeparateModels")
_MERGING_METHODS = ("diffreplay.methods.adapters:Merged", "diffreplay.methods.adapters:CLora")
_LORA_TENSOR = re.compile(r"(.+\.lora_[AB])\.(\w+)\.(weight)")


def with_declared_parts(stored: Mapping[str, Any], path: Path, part: str | None) -> dict[str, Any]:
    """Describe one part of a checkpoint as if it were a checkpoint of today. By default that is its newest."""
    header = dict(stored)
    if "shared_base" in header:
        header["base"] = header.pop("shared_base")
    extensions = header.get("extensions", ())
    parts = {_part_of(extension): extension for extension in extensions if _part_of(extension)}
    if not parts:
        return header

    is_whole_model = part is None
    part = part or next(reversed(parts))
    header["part"] = part
    # It counted the parts, whose size is now that of their files.
    header.pop("added_bytes", None)
    header["extensions"] = [extension for extension in extensions if not _part_of(extension)]
    header["frozen"] = list(migrated_weights(dict.fromkeys(header.get("frozen", ())), part))
    first_task = min(extension["task"] for extension in parts.values())
    if part == _BASE_PART:
        return header | {"tasks": first_task - 1}

    extension = parts[part]
    if "rank" in extension["method"]:
        earlier = extensions[: extensions.index(extension)]
        after = len([other for other in earlier if not _part_of(other)])
        header["adapter"] = {"rank": extension["method"]["rank"], "after": after}
    if part != _MERGING_PART:
        header["base"] = FileReference.to(path, _BASE_PART).entry_in(path)
        header |= {"experts": _experts(header, parts, path)} if is_whole_model else {"tasks": extension["task"]}
    return header


def _part_of(extension: Mapping[str, Any]) -> str | None:
    if extension["method"]["use"] in _EXPERT_METHODS:
        return f"task{extension['task']}"
    if extension["method"]["use"] in _MERGING_METHODS:
        return _MERGING_PART
    return None


def _experts(header: Mapping[str, Any], parts: Mapping[Any, Any], path: Path) -> list[dict[str, Any]]:
    """List a stored checkpoint's experts. There, each class was drawn by the newest part that had learned it."""
    part_by_label = dict.fromkeys(dict(header["classes"]), _BASE_PART)
    for part, extension in parts.items():
        part_by_label |= dict.fromkeys(dict(extension["classes"]), part)
    tasks = {part: extension["task"] for part, extension in parts.items()}
    pictures = dict(header.get("pictures", ()))

    experts = []
    for part, task in {_BASE_PART: min(tasks.values()) - 1, **tasks}.items():
        own = [(label, pictures.get(label, 1)) for label in part_by_label if part_by_label[label] == part]
        if own:
            experts.append({"task": task, "pictures": own, "file": FileReference.to(path, part).entry_in(path)})
    return experts


def migrated_weights(tensors: Mapping[str, Weights], part: str | None) -> dict[str, Weights]:
    """Pick the tensors of one part, under the names that a checkpoint of today gives them."""
    if part is None:
        return dict(tensors)
    shared = {}
    own = {}
    for name, tensor in tensors.items():
        lora = _LORA_TENSOR.fullmatch(name)
        if name.startswith(f"parts.{part}."):
            own[name.removeprefix(f"parts.{part}.")] = tensor
        elif lora and lora[2] == part:
            own[f"{lora[1]}.default.{lora[3]}"] = tensor
        elif not lora and not name.startswith("parts."):
            shared[name.replace(".base_layer.", ".")] = tensor
    return shared | own
