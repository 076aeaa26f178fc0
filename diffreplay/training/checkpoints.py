"""Saving a diffusion model, and building it again from what its checkpoint declares."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffreplay.config.data import ImageShape
from diffreplay.config.network import PROCESSES, Network
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.core.fingerprint import syntax_digest
from diffreplay.core.plugins import source_file
from diffreplay.models.codec import codec_of
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.experts import Expert, Experts
from diffreplay.storage.checkpoints import DIFFUSION_MODEL, save_checkpoint
from diffreplay.storage.header import (
    Adapter,
    Extension,
    autoencoder_file,
    base_file,
    describe_model,
    expert_file,
    named_code,
    picture_shape,
)
from diffreplay.storage.migration.models import code_digests
from diffreplay.storage.references import FileReference
from diffreplay.storage.sampler_note import BLANK_NOTE, NOTE_KEY
from diffreplay.storage.weights import in_bits, only_rows, plain_name, read_weights, without_base
from diffreplay.training.building import build_network
from diffreplay.training.hooks import LoadedMethod


def save_denoiser(path: Path, model: Denoiser) -> None:
    """Write a checkpoint. What the model's base and its frozen experts hold is only referred to."""
    description = _describe(model, path)
    weights = {plain_name(name): tensor for name, tensor in model.state_dict().items()}
    if model.base:
        weights = without_base(weights, model.base)
    if model.experts.learning:
        # Only the rows of its own classes are saved. The others may describe those of the expert that it started from.
        tables = [name for name in model.class_tables() if name in weights]
        description["rows"] = {"tables": tables, "labels": [*model.experts.learning.pictures, model.no_class]}
        weights = in_bits(only_rows(weights, **description["rows"]), model.experts.learning.bits)
    elif model.experts:
        # Every expert is frozen, so other files hold all the weights.
        weights = {}
    save_checkpoint(path, DIFFUSION_MODEL, weights, description)


def _describe(model: Denoiser, path: Path) -> dict[str, Any]:
    settings = model.settings
    description = {
        "model": settings.model_dump(exclude_none=True) | {"class_maps": settings.class_maps},
        "shape": model.shape.model_dump(),
        "classes": list(model.classes.items()),
        "guidable": model.guidable,
        "sampler": model.sampler.model_dump(),
        NOTE_KEY: BLANK_NOTE,
        **model.codec.header_entries(path),
    }
    has_built_in_process = not (settings.objective or settings.pretrained)
    left_out_if_empty = {
        "process": PROCESSES[settings.prediction] if has_built_in_process else None,
        "tasks": model.tasks_learned,
        "pictures": list(model.pictures.items()),
        "prompts": list(model.prompts.items()),
        "copied": model.copied,
        "base": model.base.entry_in(path) if model.base else None,
        "experts": [_describe_expert(expert, path) for expert in model.experts.members],
        "adapter": model.adapter.model_dump() if model.adapter else None,
        "extensions": [extension.model_dump() for extension in model.extensions],
        "added_bytes": model.added_bytes,
        "frozen": [plain_name(name) for name, weights in model.named_parameters() if not weights.requires_grad],
        "frozen_by": model.frozen_by,
    }
    description |= {key: value for key, value in left_out_if_empty.items() if value}
    references = named_code(description)
    if references:
        description["code"] = {reference: syntax_digest(source_file(reference)) for reference in references}
    return description


def _describe_expert(expert: Expert, path: Path) -> dict[str, Any]:
    file = expert.file.entry_in(path) if expert.file else None
    return vars(expert) | {"pictures": list(expert.pictures.items()), "file": file}


def load_denoiser(path: Path, trusted: Collection[str] = (), methods: Sequence[LoadedMethod] = ()) -> Denoiser:
    """Load a model. One that names code is refused, unless that code is among the `trusted`.

    If one of `methods` has extended the network, that very instance extends it again, so that it knows what it added.
    """
    description = describe_model(path)
    experts = [_read_expert(entry, path) for entry in description.get("experts", ())]
    # The model's own network is its newest expert, which may be frozen in another file.
    newest_file = experts[-1].file if experts else None
    model = load_network(newest_file or FileReference.to(path), trusted, methods)

    model.experts = Experts(experts, partial(_load_frozen, trusted=trusted))
    model.base = base_file(path, description)
    model.codec = codec_of(autoencoder_file(path, description), picture_shape(description), model.hardware)
    model.classes = dict(description["classes"])
    model.pictures = dict(description.get("pictures", ()))
    model.prompts = dict(description.get("prompts", ()))
    model.tasks_learned = description.get("tasks", 0)
    model.copied = tuple(description.get("copied", ()))
    model.sampler = Sampler(**description["sampler"])
    model.added_bytes = description.get("added_bytes", 0)
    return model


def _read_expert(entry: Mapping[str, Any], path: Path) -> Expert:
    return Expert(**{**entry, "pictures": dict(entry["pictures"]), "file": expert_file(path, entry)})


def _load_frozen(file: FileReference, trusted: Collection[str]) -> Denoiser:
    # An expert may first be needed in the midst of training, whose random numbers must not depend on that.
    with torch.random.fork_rng(devices=[]):
        return load_network(file, trusted).requires_grad_(False)


def load_network(file: FileReference, trusted: Collection[str] = (), methods: Sequence[LoadedMethod] = ()) -> Denoiser:
    """Load only the network that a file holds, without what the model says of its classes and its other experts."""
    description = describe_model(file.path, file.part)
    weights = read_weights(file)
    _check_code(file.path, description, trusted)
    model = build_network(
        Network(**description["model"]),
        ImageShape(**description["shape"]),
        [Extension(**entry) for entry in description.get("extensions", ())],
        Adapter(**description["adapter"]) if "adapter" in description else None,
        methods,
    )
    try:
        load_weights(model, weights)
    except RuntimeError as error:
        causes = ", ".join(named_code(description)) or "its description"
        raise DiffreplayError(f"The weights in {file.path} do not fit the network of {causes}. {error}") from None

    frozen = {plain_name(name) for name in description.get("frozen", ())}
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(plain_name(name) not in frozen)
    model.frozen_by = tuple(description.get("frozen_by", ()))
    model.guidable = description["guidable"]
    model.file = file
    return model


def load_weights(model: Denoiser, weights: Mapping[str, Tensor]) -> None:
    """Give a model weights that have their plain names."""
    names_in_model = {plain_name(name): name for name in model.state_dict()}
    model.load_state_dict({names_in_model.get(name, name): tensor for name, tensor in weights.items()})


def _check_code(path: Path, description: Mapping[str, Any], trusted: Collection[str]) -> None:
    references = named_code(description)
    untrusted = [reference for reference in references if reference not in trusted]
    if untrusted:
        raise DiffreplayError(
            f"{path} can only be built by running {', '.join(untrusted)}. If you trust that code, say so: "
            "--trust-code on the command line, or trust_code=True in Python."
        )
    for reference, digest_then in description.get("code", {}).items():
        if reference in references and digest_then not in code_digests(source_file(reference)):
            warn(f"{reference} has been edited since {path} was trained, so the model may not draw what it did.")
