"""Make a checkpoint that knows no class yet: of a pretrained U-Net, or of a LoRA on a text-to-image pipeline."""

from collections.abc import Sequence

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape
from diffreplay.config.network import Model
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.models.codec import codec_of
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.pretrained import pretrained_denoiser
from diffreplay.models.text_to_image.start import text_to_image_denoiser
from diffreplay.pipeline.run.stage import Stage
from diffreplay.training.checkpoints import save_denoiser


class FetchSettings(Settings):
    model: Model = Model(pretrained="google/ddpm-cifar10-32")
    shape: ImageShape = ImageShape(channels=3, size=32)


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, FetchSettings)
    stage.input("autoencoder", "from fetch_autoencoder, for a text-to-image pipeline", "?")
    stage.output("model", "checkpoint, with the revision that it came from")
    with stage.running(argv) as (files, settings):
        pipeline = text_to_image_pipeline(settings.model.pretrained)
        model: Denoiser
        if pipeline:
            model = text_to_image_denoiser(pipeline, settings.model, settings.shape)
            model.codec = codec_of(files.autoencoder, settings.shape, model.hardware)
        else:
            model = pretrained_denoiser(settings.model, settings.shape)
        save_denoiser(files.model, model)


if __name__ == "__main__":
    main()
