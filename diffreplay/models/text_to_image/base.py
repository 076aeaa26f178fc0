"""The published networks under a LoRA. They never change, so a process holds them once for all its models."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import diffusers
import torch
from torch import Tensor

from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import in_one_line
from diffreplay.data.text_to_image import PipelineFiles, required_pipeline, tokenizer_of
from diffreplay.models.published import LOADING_ERRORS

EMPTY_PROMPT = ""


class Embedding(NamedTuple):
    """What the text encoders make of one prompt, or of a batch of them."""

    tokens: Tensor
    pooled: Tensor
    """It is empty in a family whose U-Net does not take it."""


def load_component(files: PipelineFiles, name: str, kind: Any, dtype: torch.dtype = torch.float32) -> Any:
    """Load one network of a pipeline. Its class is ours to name, so no code that the pipeline names is run."""
    variant = files.fetch(name)
    try:
        network, loading = kind.from_pretrained(
            files.folder / name, variant=variant, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
    except LOADING_ERRORS as error:
        raise DiffreplayError(f"Cannot use the {name} of {files.name}: {in_one_line(error)}") from None
    if loading["missing_keys"]:
        raise DiffreplayError(f"The {name} of {files.name} lacks the weight {min(loading['missing_keys'])}.")
    return network.eval().requires_grad_(False)


def text_pipeline(files: PipelineFiles, unet: Any = None) -> Any:
    """Build the stock pipeline with its text encoders, and with no other network than the one that is given."""
    import transformers

    transformers.logging.disable_progress_bar()
    components: dict[str, Any] = {"unet": unet, "vae": None, "scheduler": None}
    for name, class_name in files.family.text_encoders.items():
        components[name] = load_component(files, name, getattr(transformers, class_name))
        components[tokenizer_of(name)] = transformers.CLIPTokenizer.from_pretrained(files.folder / tokenizer_of(name))
    if files.family.is_told_size:
        components["force_zeros_for_empty_prompt"] = files.index.get("force_zeros_for_empty_prompt", True)
        components["add_watermarker"] = False
    else:
        components |= {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    return getattr(diffusers, files.class_name)(**components)


@lru_cache(maxsize=1)
def unet_weights(location: str, revision: str | None, device: torch.device, dtype: torch.dtype) -> dict[str, Tensor]:
    """Load the U-Net's weights, by their names."""
    files = required_pipeline(location)
    if files.revision() != revision:
        raise DiffreplayError(f"This model is a LoRA on the U-Net in {location}, which has changed since.")
    unet = load_component(files, "unet", diffusers.UNet2DConditionModel, dtype)
    unet.to(device, memory_format=torch.channels_last)
    return {name: weights.data for name, weights in unet.named_parameters()}


class PromptEncoder:
    """Remembers the embedding of each prompt. The text encoders are loaded for new prompts, and then released."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._known: dict[str, Embedding] = {}

    def __call__(self, prompts: Sequence[str], text_lora: Mapping[str, Tensor]) -> Embedding:
        """Embed these prompts. `text_lora` changes the encoders, and must be the same in every call."""
        new = [prompt for prompt in prompts if prompt not in self._known]
        if new:
            # Building a network draws random numbers, and training's must not depend on when that happens.
            with torch.random.fork_rng(devices=[]):
                self._encode(new, text_lora)
        embeddings = [self._known[prompt] for prompt in prompts]
        return Embedding(*(torch.cat(parts) for parts in zip(*embeddings, strict=True)))

    @torch.no_grad()
    def _encode(self, prompts: Sequence[str], text_lora: Mapping[str, Tensor]) -> None:
        files = required_pipeline(self._location)
        pipeline = text_pipeline(files)
        if text_lora:
            for name in files.family.text_encoders:
                encoder = getattr(pipeline, name)
                pipeline.load_lora_into_text_encoder(dict(text_lora), None, encoder, prefix=name)
        # One at a time, on the CPU and in fp32, so that a prompt's embedding depends on nothing else.
        for prompt in prompts:
            _require_short_enough(prompt, pipeline.tokenizer)
            with torch.autocast("cpu", enabled=False):
                self._known[prompt] = _embedding(pipeline, prompt)

    def __deepcopy__(self, memo: object) -> "PromptEncoder":
        return self


def _embedding(pipeline: Any, prompt: str) -> Embedding:
    # The stock pipeline makes its own embedding for guidance, which in SDXL is not that of the empty text.
    is_empty = prompt == EMPTY_PROMPT
    parts = pipeline.encode_prompt(prompt, device="cpu", num_images_per_prompt=1, do_classifier_free_guidance=is_empty)
    tokens, *pooled = parts[1::2] if is_empty else parts[::2]
    return Embedding(tokens, pooled[0] if pooled else torch.empty(1, 0))


def _require_short_enough(prompt: str, tokenizer: Any) -> None:
    length = len(tokenizer(prompt, verbose=False).input_ids)
    if length > tokenizer.model_max_length:
        raise DiffreplayError(
            f"The prompt '{prompt}' has {length} tokens, and the text encoder reads {tokenizer.model_max_length}."
        )
