"""Copying a diffusion model into a folder with every file that it needs, so that the folder stands alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffreplay.core.files import link_or_copy
from diffreplay.storage.checkpoints import DIFFUSION_MODEL, save_checkpoint
from diffreplay.storage.header import (
    AUTOENCODER_FILE,
    autoencoder_file,
    base_file,
    describe_model,
    expert_file,
    expert_name,
)
from diffreplay.storage.references import FileReference
from diffreplay.storage.weights import only_rows, own_weights, read_weights, without_base

# An expert's file must stay the same whatever becomes of the model, so it says nothing of these.
_OF_THE_WHOLE_MODEL = (
    "experts",
    "autoencoder",
    "pictures",
    "prompts",
    "copied",
    "added_bytes",
    "sampler_note",
    "part",
    "base",
)


def copy_model(source: Path, target: Path, changes: Mapping[str, Any]) -> None:
    """Write the model as `target`, with these changes to its header. Each expert gets a file of its own beside it."""
    description = describe_model(source)
    header = {key: value for key, value in description.items() if key != "part"} | dict(changes)
    own = FileReference.to(source)

    autoencoder = autoencoder_file(source, description)
    if autoencoder:
        link_or_copy(autoencoder, target.with_name(AUTOENCODER_FILE))
        header["autoencoder"] = description["autoencoder"] | {"path": AUTOENCODER_FILE}
    base = base_file(source, description)
    if base:
        header["base"] = _copy_network(base, target.parent).entry_in(target)
    if "experts" not in header:
        save_checkpoint(target, DIFFUSION_MODEL, own_weights(own, description), header)
        return

    experts = []
    for expert in header["experts"]:
        file = _copy_network(expert_file(source, expert) or own, target.parent)
        experts.append(expert | {"file": file.entry_in(target)})
    header.pop("rows", None)
    save_checkpoint(target, DIFFUSION_MODEL, {}, header | {"experts": experts})


def _copy_network(file: FileReference, folder: Path) -> FileReference:
    """Give one network a file in the folder, unless it has one there already."""
    description = describe_model(file.path, file.part)
    target = folder / expert_name(description.get("tasks", 0))
    if target.exists():
        return FileReference.to(target)

    # Only an adapter is small beside its base. Any other network stands alone.
    base = base_file(file.path, description) if "adapter" in description else None
    copied_base = _copy_network(base, folder) if base else None
    is_bare_network = not description["classes"] and not file.part
    if is_bare_network:
        link_or_copy(file.path, target)
        return FileReference.to(target)

    header = {key: value for key, value in description.items() if key not in _OF_THE_WHOLE_MODEL}
    header["classes"] = []
    if copied_base:
        header["base"] = copied_base.entry_in(target)
    weights = _weights_beyond(copied_base, file, description)
    save_checkpoint(target, DIFFUSION_MODEL, weights, header)
    return FileReference.to(target)


def _weights_beyond(base: FileReference | None, file: FileReference, description: Mapping[str, Any]) -> dict[str, Any]:
    """Give what the copy of a network must hold, if it has this base."""
    if "base" not in description:
        return own_weights(file, description)
    weights = read_weights(file)
    if base:
        weights = without_base(weights, base)
    return only_rows(weights, **description["rows"]) if "rows" in description else weights
