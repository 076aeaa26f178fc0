"""Tensors with a JSON description, in one safetensors file. Nothing here loads a pickle."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from safetensors import SafetensorError, safe_open

from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import atomic, follow_umask

FORMAT_VERSION = 1
# The description has one key, as safetensors writes several in a random order. Equal results must be equal files.
_METADATA_KEY = "diffreplay"
# It keeps the place of the tensors' digest, which is known only once they have been written.
_BLANK_DIGEST = "?" * 64
# A safetensors file begins with the length of its header, in so many bytes. The header follows, and then the tensors.
_LENGTH_BYTES = 8

# The kinds of checkpoints, as their headers and messages name them.
DIFFUSION_MODEL = "diffusion model"
METHODS_STATE = "set of methods' states"
CLASS_SUMMARIES = "set of class summaries"
PRETRAINED = "pretrained network"
ENCODER = "pretrained encoder"
AUTOENCODER = "autoencoder"
YARDSTICK = "yardstick"
LEARNER_KINDS = {
    "vae": "VAE",
    "gan": "GAN",
    "wae": "WAE",
    "wgan": "WGAN",
    "lts": "LTS",
    "lgm": "LGM",
    "cgkd_gan": "CGKD_GAN",
    "cgkd_wae": "CGKD_WAE",
    "cgkd_vae": "CGKD_VAE",
    "cndpm": "CN-DPM",
    "mergan": "MeRGAN",
    "mergan_stream": "MeRGAN without classes",
    "classifier": "stream classifier",
    "experts": "set of experts",
}


def save_checkpoint(path: Path, kind: str, tensors: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    """Write numpy arrays, or else torch tensors, which may lie on any device and may share memory."""
    header = {"format_version": FORMAT_VERSION, "kind": kind, **description, "sha256": _BLANK_DIGEST}
    metadata = {_METADATA_KEY: json.dumps(header, ensure_ascii=False)}
    with atomic(path) as partial:
        try:
            _save_tensors(tensors, partial, metadata)
        except SafetensorError as error:
            raise OSError(error) from error
        follow_umask(partial)
        _fill_in_digest(partial)


def _save_tensors(tensors: Mapping[str, Any], path: Path, metadata: dict[str, str]) -> None:
    # Imported here so that whoever has only arrays need not wait for torch.
    if any(hasattr(tensor, "detach") for tensor in tensors.values()):
        from safetensors.torch import save_file as save_from_torch

        save_from_torch(_unshared_on_cpu(tensors), path, metadata)
    else:
        from safetensors.numpy import save_file as save_from_numpy

        save_from_numpy({name: array.copy(order="C") for name, array in tensors.items()}, path, metadata)


def copy_with_description(source: Path, target: Path, changes: Mapping[str, Any]) -> None:
    """Copy a checkpoint with these changes to its description. Its tensors are copied as bytes."""
    description = describe_checkpoint(source, None) | dict(changes)
    with source.open("rb") as reader, atomic(target) as partial, partial.open("wb") as writer:
        header = json.loads(reader.read(_header_length(reader)))
        header["__metadata__"][_METADATA_KEY] = json.dumps(description, ensure_ascii=False)
        text = json.dumps(header, ensure_ascii=False).encode()
        # The tensors begin at a multiple of eight bytes.
        text += b" " * (-len(text) % _LENGTH_BYTES)
        writer.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
        shutil.copyfileobj(reader, writer)


def _unshared_on_cpu(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Bring the tensors to the CPU, each with memory of its own, as safetensors needs them."""
    unshared = {}
    seen_storages = set()
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage().data_ptr()
        shares_memory = storage in seen_storages
        unshared[name] = tensor.detach().to("cpu", copy=shares_memory).contiguous()
        seen_storages.add(storage)
    return unshared


def _fill_in_digest(path: Path) -> None:
    """Put the tensors' digest into the header on disk, so that the file never has to be in memory as a whole."""
    digest = _measured_digest(path)
    with path.open("rb+") as file:
        header = file.read(_header_length(file))
        file.seek(_LENGTH_BYTES + header.rindex(_BLANK_DIGEST.encode()))
        file.write(digest.encode())


def load_checkpoint(path: Path, kind: str, framework: str = "pt") -> tuple[dict[str, Any], dict[str, Any]]:
    """Read the tensors, on the CPU, and the description. With the framework "numpy", torch is not imported."""
    description = describe_checkpoint(path, kind)
    if "sha256" in description and _measured_digest(path) != description["sha256"]:
        raise DiffreplayError(f"{path} is damaged: its tensors are not those that were written.")
    with _open(path, framework) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    return tensors, description


@contextmanager
def reading(path: Path, kind: str, framework: str = "pt") -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Load a checkpoint to build something from it. A key or a tensor that does not fit is blamed on the file."""
    contents = load_checkpoint(path, kind, framework)
    try:
        yield contents
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise DiffreplayError(f"{path} is no whole {kind}: {error!r}") from None


def learner_in(path: Path) -> str:
    """Name the learner that a checkpoint holds."""
    kind = describe_checkpoint(path, None)["kind"]
    for learner, learners_kind in LEARNER_KINDS.items():
        if learners_kind == kind:
            return learner
    # If it is no diffusion model either, loading it as one will say what it is.
    return "diffusion"


def describe_checkpoint(path: Path, kind: str | None) -> dict[str, Any]:
    """Read the description alone, without importing torch. With `kind` None, a checkpoint of any kind will do."""
    with _open(path, "numpy") as file:
        header = (file.metadata() or {}).get(_METADATA_KEY)
    if header is None:
        raise DiffreplayError(f"{path} is a safetensors file, but diffreplay did not write it.")
    try:
        description = json.loads(header)
        if description["format_version"] > FORMAT_VERSION:
            raise DiffreplayError(f"{path} has format version {description['format_version']}; upgrade diffreplay.")
        found_kind = description["kind"]
        if kind is not None and found_kind != kind:
            raise DiffreplayError(f"{path} holds a {found_kind}, not a {kind}.")
    except (ValueError, KeyError, TypeError) as error:
        raise DiffreplayError(f"{path} is damaged: cannot read its header: {error!r}") from None
    return description


def is_foreign_safetensors(path: Path) -> bool:
    """Say whether this is a safetensors file that another program wrote."""
    if path.suffix != ".safetensors" or not path.is_file():
        return False
    with _open(path, "numpy") as file:
        return _METADATA_KEY not in (file.metadata() or {})


def tensor_shapes(path: Path) -> dict[str, list[int]]:
    with _open(path, "numpy") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118 (not a dict)


def tensor_bytes(path: Path) -> int:
    with path.open("rb") as file:
        return path.stat().st_size - _LENGTH_BYTES - _header_length(file)


def tensor_digest(path: Path) -> str:
    """Give the SHA-256 of a checkpoint's tensors, from its header, or by measuring it if an old file has none."""
    return describe_checkpoint(path, None).get("sha256") or _measured_digest(path)


def _measured_digest(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(_LENGTH_BYTES + _header_length(file))
        return hashlib.file_digest(file, "sha256").hexdigest()


def _header_length(file: BinaryIO) -> int:
    """Read the header's length from a file that has just been opened, and leave the file at the header's start."""
    return int.from_bytes(file.read(_LENGTH_BYTES), "little")


@contextmanager
def _open(path: Path, framework: str) -> Iterator[Any]:
    try:
        with safe_open(path, framework) as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise DiffreplayError(f"Cannot read {path} as a safetensors checkpoint: {error}") from None
