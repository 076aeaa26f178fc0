"""Pipelines of Stable Diffusion's three families, tiny and with random weights, in the stock layout."""

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    DiffusionPipeline,
    EulerDiscreteScheduler,
    StableDiffusionXLPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection

from benchmarks.random_pipelines import SCHEDULE, letter_tokenizer, stable_diffusion

FAMILIES = ("1.x", "2.x", "xl")
SIDE = 32
_WIDTH = 16
_TOKENS = 32


def write_pipeline(folder, family="1.x", prediction="epsilon"):
    """Write a pipeline that draws 32 x 32 pixels, and return its folder's name."""
    torch.manual_seed(0)
    vae = _autoencoder()
    text_encoder = CLIPTextModel(_text_config())
    if family == "xl":
        unet = _unet(
            cross_attention_dim=2 * _WIDTH,
            addition_embed_type="text_time",
            addition_time_embed_dim=4,
            projection_class_embeddings_input_dim=_WIDTH + 6 * 4,
            use_linear_projection=True,
        )
        pipeline = StableDiffusionXLPipeline(
            unet=unet,
            vae=vae,
            scheduler=EulerDiscreteScheduler(**SCHEDULE, timestep_spacing="leading", prediction_type=prediction),
            text_encoder=text_encoder,
            tokenizer=letter_tokenizer(_TOKENS),
            text_encoder_2=CLIPTextModelWithProjection(_text_config()),
            tokenizer_2=letter_tokenizer(_TOKENS),
        )
    else:
        unet = _unet(cross_attention_dim=_WIDTH, use_linear_projection=family == "2.x")
        pipeline = stable_diffusion(unet, vae, text_encoder, prediction)
    pipeline.save_pretrained(folder)
    return str(folder)


def stock_pipeline(folder):
    """Load a pipeline as an export's README does."""
    pipeline = DiffusionPipeline.from_pretrained(folder)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, clip_sample=False)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def _unet(**settings):
    return UNet2DConditionModel(
        sample_size=SIDE // 4,
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        mid_block_type=None,
        **settings,
    )


def _autoencoder():
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 3, "up_block_types": ["UpDecoderBlock2D"] * 3}
    return AutoencoderKL(
        **blocks, block_out_channels=[4, 4, 4], norm_num_groups=2, mid_block_add_attention=False, scaling_factor=2.5
    )


def _text_config():
    return CLIPTextConfig(
        vocab_size=80,
        hidden_size=_WIDTH,
        intermediate_size=_WIDTH,
        projection_dim=_WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=_TOKENS,
        bos_token_id=0,
        eos_token_id=1,
    )
