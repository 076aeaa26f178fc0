"""Generate images of every class that a model knows, for the next task to rehearse."""

from diffreplay.data.image_set import write_images
from diffreplay.diffusion.sampling import generate, prepare_for_sampling
from diffreplay.methods.filtered_replay import keep_surest
from diffreplay.methods.rewards.model import load_classifier
from diffreplay.pipeline.runtime import Runtime
from diffreplay.seeds import derive_seed
from diffreplay.stages import GenerateReplay
from diffreplay.training.state import load_denoiser

stage = Runtime(GenerateReplay, __doc__)

with stage.running() as (files, settings):
    model = load_denoiser(files.model, settings.trusted)
    counts = dict.fromkeys(model.classes, settings.per_class * settings.candidates)
    prepare_for_sampling(model, stage.hardware(), counts, settings.sampler)
    images = generate(model, counts, settings.sampler, derive_seed(settings.seed, "replay", settings.number))
    if files.classifier:
        images = keep_surest(images, load_classifier(files.classifier, model.hardware.device), settings.per_class)
    write_images(files.replay, images)
