"""Stable Diffusion's networks at their real size, with random weights. They cost what the published ones do."""

import string
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL, PNDMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from PIL import Image
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from diffreplay.models.autoencoder import dead_leaves

# These follow the published configs of Stable Diffusion 1.5 and XL, where those differ from diffusers' defaults.
SCHEDULE: dict[str, Any] = {
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
    "steps_offset": 1,
}
UNET = {"sample_size": 64, "cross_attention_dim": 768}
XL_UNET = {
    "sample_size": 128,
    "block_out_channels": [320, 640, 1280],
    "down_block_types": ["DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"],
    "up_block_types": ["CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"],
    "transformer_layers_per_block": [1, 2, 10],
    "attention_head_dim": [5, 10, 20],
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
AUTOENCODER = {
    "block_out_channels": [128, 256, 512, 512],
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 2,
    "sample_size": 512,
}
TEXT_ENCODER: dict[str, Any] = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}


def letter_tokenizer(length: int) -> CLIPTokenizer:
    """Make a tokenizer for which each letter is a token. It needs no download."""
    letters = string.ascii_lowercase + string.digits
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=length)


def stable_diffusion(unet: Any, vae: Any, text_encoder: CLIPTextModel, prediction: str = "epsilon") -> Any:
    """Put these networks into a pipeline with the schedule of Stable Diffusion 1.5."""
    return StableDiffusionPipeline(
        unet=unet,
        vae=vae,
        text_encoder=text_encoder,
        tokenizer=letter_tokenizer(text_encoder.config.max_position_embeddings),
        scheduler=PNDMScheduler(**SCHEDULE, skip_prk_steps=True, set_alpha_to_one=False, prediction_type=prediction),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def write_full_size(folder: Path) -> None:
    """Write a pipeline of Stable Diffusion 1.5's size, in fp16, unless it is there."""
    if (folder / "model_index.json").exists():
        return
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        unet = UNet2DConditionModel(**UNET).half()
        vae = AutoencoderKL(**AUTOENCODER).half()
        text_encoder = CLIPTextModel(CLIPTextConfig(**TEXT_ENCODER)).half()
    stable_diffusion(unet, vae, text_encoder).save_pretrained(folder)


def write_made_up_class(folder: Path, count: int, side: int, seed: int = 0) -> None:
    """Fill a folder with made-up pictures that have the edges of photographs."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for number in range(count):
        picture = Image.fromarray(dead_leaves(128, random).transpose(1, 2, 0))
        picture.resize((side, side)).save(folder / f"{number}.png")
