"""The diffusion learner whose network is a LoRA (Hu et al. 2022) on a text-to-image pipeline's U-Net."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch
from diffusers import DDIMScheduler
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.config.families import FAMILIES
from diffreplay.config.network import NOISE_LEVELS, Network
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.experts import Expert
from diffreplay.models.hardware import Hardware
from diffreplay.models.text_to_image import skeleton
from diffreplay.models.text_to_image.base import EMPTY_PROMPT, Embedding, PromptEncoder, unet_weights
from diffreplay.models.text_to_image.cuda_graphs import RecordedPasses
from diffreplay.models.text_to_image.memory import needs_checkpointing

# In fp16, the gradient of a mean over a whole batch would round to zero.
FP16_LOSS_SCALE = 1024


def default_prompt(class_name: str) -> str:
    return f"a photo of {class_name.replace('_', ' ')}"


def _telling_words(text: str) -> set[str]:
    """Give a text's words, less those that every default prompt has."""
    return set(re.findall(r"[^\W_]+", text.casefold())) - set(default_prompt("").split())


class TextToImageDenoiser(Denoiser):
    """Each label stands for a prompt. A label without one, such as `no_class`, stands for the empty prompt."""

    # One sample costs as much as the training on 25 pictures.
    samples_scored = 16

    def __init__(self, settings: Network, shape: ImageShape) -> None:
        super().__init__(settings, shape)
        assert settings.base and settings.base.pipeline
        self._base = settings.base
        self.pipeline = settings.base.pipeline
        self.guidable = True
        self._scheduler = DDIMScheduler(**self._base.process)
        # A schedule may end at no signal at all, whose logarithm the sampler takes.
        self.alpha_bar = self._scheduler.alphas_cumprod.clamp(min=1e-12)

        self.unet = skeleton.new_skeleton(self._base.unet, self.pipeline.ranks)
        self._weight_count = sum(weights.numel() for weights in skeleton.published_weights(self.unet))
        self._is_bound = False
        # The text encoders' part of a LoRA file that the model began with. It never learns.
        self._text_lora = nn.Module()
        for name, dimensions in self.pipeline.text_lora.items():
            self._text_lora.register_buffer(name.replace(".", "/"), torch.zeros(dimensions))
        self._encoder = PromptEncoder(self.pipeline.location)
        self._table: _PromptTable | None = None
        self._recorded: RecordedPasses | None = None

    @property
    def network(self) -> nn.Module:
        return self.unet

    @property
    def text_lora(self) -> dict[str, Tensor]:
        return {name.replace("/", "."): tensor for name, tensor in self._text_lora.named_buffers()}

    @property
    def picture_size(self) -> tuple[int, int]:
        return self.pipeline.latent_step * self.shape.height, self.pipeline.latent_step * self.shape.width

    @property
    def weight_bytes(self) -> int:
        return self._weight_count * self.hardware.base_dtype.itemsize

    @property
    def most_at_once(self) -> int:
        # Each of its latents takes as much work as many pixels do in a small network.
        return self.hardware.batch_size(max(self.picture_size) // 2)

    def outer_layers(self) -> Iterator[nn.Module]:
        yield from ()

    def take_on(self, names: Mapping[int, str], prompts: Mapping[str, str]) -> None:
        super().take_on(names, prompts)
        for label, name in names.items():
            known = self.prompts.setdefault(label, prompts.get(name, default_prompt(name)))
            if prompts.get(name, known) != known:
                raise DiffreplayError(f"data.prompts: '{name}' has been taught as '{known}', which cannot change.")

    def classes_named_in(self, prompt: str) -> list[str]:
        """Pick the classes whose LoRA should draw a prompt. Where one LoRA holds all, any of them will do."""
        names = list(self.classes.values())
        as_typed = _telling_words(prompt)
        asked = {word.removesuffix(plural) for word in as_typed for plural in ("", "s", "es")}
        named = []
        for label, name in self.classes.items():
            # After a rename, the class's prompt still has its old name.
            descriptions = [_telling_words(name), _telling_words(self.prompts[label])]
            if any(words and words <= asked for words in descriptions):
                named.append(name)
        if named or len(self.experts.members) <= 1:
            return named or names[-1:]
        raise DiffreplayError(f"The prompt names no class, so say by --classes which is meant: {', '.join(names)}.")

    def with_prompt(self, prompt: str) -> Self:
        """Give a view of this model in which every class stands for this prompt."""
        view = copy.copy(self)
        view.prompts = dict.fromkeys(self.classes, prompt)
        return view

    def train_by(self, recipe: Train) -> None:
        super().train_by(recipe)
        self.guidable = True

    def noise_levels_of(self, steps: int) -> tuple[list[int], float]:
        self._scheduler.set_timesteps(steps)
        timesteps = self._scheduler.timesteps.clamp(max=NOISE_LEVELS - 1).tolist()
        return timesteps, float(self._scheduler.final_alpha_cumprod)

    def to_device(self, hardware: Hardware, calls: int = 0) -> Self:
        self._is_bound = self._is_bound and hardware == self.hardware
        self._table = None
        self._recorded = None
        super().to_device(hardware)
        # Compiling so large a network takes longer than a lesson does, so its passes are recorded instead.
        # That has not yet run on a GPU, and so is done only when asked for.
        self.is_compiled = calls > 0 and hardware.device.type == "cuda" and hardware.compile == "always"
        return self

    def network_of(self, expert: Expert | None) -> Denoiser:
        network = super().network_of(expert)
        assert isinstance(network, TextToImageDenoiser)
        network._encoder = self._encoder
        return network

    def stack_lora(self, name: str, rank: int) -> None:
        """Put a further LoRA on the layers that the model's own is on."""
        skeleton.add_lora(self.unet, name, dict.fromkeys(self.pipeline.ranks, rank), self.device)

    def unstack_lora(self, name: str, merge: bool) -> None:
        self._recorded = None
        skeleton.remove_lora(self.unet, name, merge)
        layers = skeleton.lora_layers(self.unet)
        ranks = {layer_name: len(layer.lora_A[skeleton.OWN].weight) for layer_name, layer in layers.items()}
        self.pipeline = self.pipeline.model_copy(update={"ranks": ranks})
        self._base = self._base.model_copy(update={"pipeline": self.pipeline})
        self.settings = self.settings.model_copy(update={"base": self._base})

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        # The text comes first, so that its encoders are gone before the U-Net is loaded.
        text = self._prompt_table().embed(labels)
        self._bind()
        inputs = [noisy, timesteps.expand(len(noisy)), text.tokens]
        if FAMILIES[self.pipeline.family].is_told_size:
            # These are the original size, the corner of the crop, and the size to draw.
            sizes = noisy.new_tensor([*self.picture_size, 0, 0, *self.picture_size])
            inputs += [text.pooled, sizes.repeat(len(noisy), 1)]
        if not torch.is_grad_enabled():
            return self._run_unet(*inputs)

        self._set_checkpointing(needs_checkpointing(self._weight_count, noisy.shape, self.hardware))
        # A recording holds its memory for good, so there must be as much again for all other work.
        twice_the_batch = (2 * len(noisy), *noisy.shape[1:])
        is_repeated_step = self.is_compiled and self.training and not noisy.requires_grad
        if is_repeated_step and not needs_checkpointing(self._weight_count, twice_the_batch, self.hardware):
            self._recorded = self._recorded or RecordedPasses(self.unet, self._run_unet)
            return self._recorded(*inputs)
        return self._run_unet(*inputs)

    def _run_unet(self, noisy: Tensor, timesteps: Tensor, tokens: Tensor, *further: Tensor) -> Tensor:
        conditions = dict(zip(("text_embeds", "time_ids"), further, strict=False))
        dtype = self.hardware.base_dtype
        with torch.autocast(noisy.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            return self.unet(noisy, timesteps, tokens, added_cond_kwargs=conditions).sample

    def backward(self, loss: Tensor) -> None:
        if self.hardware.base_dtype != torch.float16:
            return super().backward(loss)
        trained = [weights for weights in self.parameters() if weights.requires_grad]
        gradients = torch.autograd.grad(FP16_LOSS_SCALE * loss, trained, materialize_grads=True)
        for weights, scaled in zip(trained, gradients, strict=True):
            gradient = scaled / FP16_LOSS_SCALE
            weights.grad = gradient if weights.grad is None else weights.grad + gradient
        return None

    def _prompt_table(self) -> "_PromptTable":
        if self._table is None or self._table.prompts != self.prompts:
            text_lora = {name: tensor.cpu() for name, tensor in self.text_lora.items()}
            embeddings = self._encoder([EMPTY_PROMPT, *self.prompts.values()], text_lora)
            self._table = _PromptTable(self.prompts, embeddings, self.no_class + 1, self.device)
        return self._table

    def _bind(self) -> None:
        if not self._is_bound:
            with torch.random.fork_rng(devices=[]):
                weights = unet_weights(
                    self.pipeline.location, self._base.revision, self.device, self.hardware.base_dtype
                )
            skeleton.bind(self.unet, weights)
            self._is_bound = True

    def _set_checkpointing(self, is_needed: bool) -> None:
        if is_needed != self.unet.is_gradient_checkpointing:
            switch = self.unet.enable_gradient_checkpointing if is_needed else self.unet.disable_gradient_checkpointing
            switch()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # deepcopy takes what is in its memo to have been copied already.
        memo.update({id(weights): weights for weights in skeleton.published_weights(self.unet)})
        twin = type(self).__new__(type(self))
        memo[id(self)] = twin
        twin.__setstate__(copy.deepcopy(vars(self) | {"_recorded": None, "is_compiled": False}, memo))
        return twin


class _PromptTable:
    """The embeddings of a model's prompts on its device. The first is that of the empty prompt."""

    def __init__(self, prompts: Mapping[int, str], embeddings: Embedding, labels: int, device: torch.device) -> None:
        self.prompts = dict(prompts)
        self._embeddings = Embedding(*(part.to(device) for part in embeddings))
        row_of_label = torch.zeros(labels, dtype=torch.long)
        row_of_label[list(prompts)] = torch.arange(1, len(prompts) + 1)
        self._row_of_label = row_of_label.to(device)

    def embed(self, labels: Tensor) -> Embedding:
        rows = self._row_of_label[labels]
        return Embedding(*(part[rows] for part in self._embeddings))
