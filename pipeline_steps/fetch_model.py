"""Copy a pretrained diffusers U-Net into the run, as a checkpoint that knows no class yet."""

from diffreplay.diffusion.pretrained import pretrained_denoiser
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import FetchModel
from diffreplay.training.state import save_denoiser

stage = Runtime(FetchModel, __doc__)

with stage.running() as (files, settings):
    save_denoiser(files.model, pretrained_denoiser(settings.model, settings.shape))
