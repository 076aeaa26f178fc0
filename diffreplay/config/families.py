"""The families of text-to-image pipelines that lessons can start from, and all that differs between them."""

from typing import NamedTuple


class Family(NamedTuple):
    title: str
    text_encoders: dict[str, str]
    """The class in transformers of each text encoder, by its folder. Each has a tokenizer of the like name."""
    is_told_size: bool = False
    """Whether the U-Net also takes the pooled text and the picture's size."""
    learning_rate: float = 5e-4
    """The rate of diffusers' DreamBooth recipe."""

    @property
    def networks(self) -> list[str]:
        """The folders of a pipeline whose weights are needed. A safety checker is not among them."""
        return ["unet", "vae", *self.text_encoders]


# Each is known by the class that a pipeline's model_index.json names.
FAMILIES = {
    "StableDiffusionPipeline": Family("Stable Diffusion 1.x or 2.x", {"text_encoder": "CLIPTextModel"}),
    "StableDiffusionXLPipeline": Family(
        "Stable Diffusion XL",
        {"text_encoder": "CLIPTextModel", "text_encoder_2": "CLIPTextModelWithProjection"},
        is_told_size=True,
        learning_rate=1e-4,
    ),
}
