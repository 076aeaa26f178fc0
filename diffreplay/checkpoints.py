"""Tensors with a JSON description, in one safetensors file. Nothing here loads a pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from diffreplay.errors import DiffreplayError
from diffreplay.files import atomic

FORMAT_VERSION = 1
# One key, because safetensors writes several in a random order and equal results should be equal files.
_KEY = "diffreplay"


def save_checkpoint(path: Path, kind: str, tensors: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    """`tensors` holds numpy arrays or torch tensors on any device."""
    arrays = {name: np.asarray(_on_host(tensor), order="C") for name, tensor in tensors.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "kind": kind, **description}, ensure_ascii=False)
    with atomic(path) as partial:
        partial.write_bytes(save(arrays, metadata={_KEY: header}))


def load_checkpoint(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The torch tensors, on the CPU, and the description."""
    description = describe_checkpoint(path, kind)
    with _open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, description  # noqa: SIM118 (not a dict)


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


def _on_host(tensor: Any) -> Any:
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy(force=True)


@contextmanager
def _open(path: Path, framework: str) -> Iterator[Any]:
    try:
        with safe_open(path, framework) as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise DiffreplayError(f"Cannot read {path} as a safetensors checkpoint: {error}") from None
