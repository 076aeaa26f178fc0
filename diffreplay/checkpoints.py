"""Tensors with a JSON description, in one safetensors file. Nothing here loads a pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from diffreplay.errors import DiffreplayError
from diffreplay.files import atomic

FORMAT_VERSION = 1
# One key, because safetensors writes several in a random order and equal results should be equal files.
_KEY = "diffreplay"
DIFFUSION_MODEL, METHODS_STATE = "diffusion model", "set of methods' states"
PRETRAINED, YARDSTICK = "pretrained network", "yardstick"
STATE_KINDS = {"fisher": "Fisher information", "moments": "class moments"}


def save_checkpoint(path: Path, kind: str, tensors: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    """`tensors` holds torch tensors on any device. They may share memory."""
    from safetensors.torch import save

    arrays = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, **description}, ensure_ascii=False)
    with atomic(path) as partial:
        partial.write_bytes(save(arrays, metadata={_KEY: header}))


def load_checkpoint(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The torch tensors, on the CPU, and the description."""
    description = describe_checkpoint(path, kind)
    with _open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118 (not a dict)


def load_arrays(path: Path, kind: str) -> dict[str, Any]:
    """As numpy's, without importing torch."""
    describe_checkpoint(path, kind)
    with _open(path, "numpy") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def describe_checkpoint(path: Path, kind: str) -> dict[str, Any]:
    """The description alone, without importing torch."""
    with _open(path, "numpy") as file:
        header = (file.metadata() or {}).get(_KEY)
    if header is None:
        raise DiffreplayError(f"{path} is a safetensors file, but diffreplay did not write it.")
    description = json.loads(header)
    if description["format_version"] > FORMAT_VERSION:
        raise DiffreplayError(f"{path} has format version {description['format_version']}; upgrade diffreplay.")
    if description["kind"] != kind:
        raise DiffreplayError(f"{path} holds a {description['kind']}, not a {kind}.")
    return description


def named_code(description: Mapping[str, Any]) -> list[str]:
    """What must be run to build this diffusion model."""
    parts = [description["model"].get(part) for part in ("backbone", "objective")]
    parts += [extension["method"] for extension in description.get("extensions", ())]
    return list(dict.fromkeys(part["use"] for part in parts if part))


def tensor_shapes(path: Path) -> list[list[int]]:
    with _open(path, "numpy") as file:
        return [file.get_slice(name).get_shape() for name in file.keys()]  # noqa: SIM118 (not a dict)


def tensor_bytes(path: Path) -> int:
    """The file less its header, whose length is in the first eight bytes."""
    with path.open("rb") as file:
        return path.stat().st_size - 8 - int.from_bytes(file.read(8), "little")


@contextmanager
def _open(path: Path, framework: str) -> Iterator[Any]:
    try:
        with safe_open(path, framework) as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise DiffreplayError(f"Cannot read {path} as a safetensors checkpoint: {error}") from None
