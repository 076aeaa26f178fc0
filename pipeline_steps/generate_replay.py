"""Generate images of every class that a model knows, for the next task to rehearse."""

from diffreplay.config.stages import GenerateReplay
from diffreplay.data.image_set import write_images
from diffreplay.diffusion.sampling import generate, place_for_sampling
from diffreplay.memory.filtering import keep_surest
from diffreplay.models.classifier import load_classifier
from diffreplay.models.denoiser import load_denoiser
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage
from diffreplay.seeds import derive_seed

stage = Stage(__file__, __doc__, GenerateReplay)
stage.input("--model", "checkpoint")
stage.input("--classifier", "checkpoint of a reward model that picks among the candidates", nargs="?")
stage.output("--replay", "image parquet")

with stage.running() as (files, settings):
    model = load_denoiser(files.model)
    counts = dict.fromkeys(model.classes, settings.per_class * settings.candidates)
    place_for_sampling(model, stage.on(claim_process(settings.compute)), counts, settings.sampler)
    images = generate(model, counts, settings.sampler, derive_seed(settings.seed, "replay", settings.task))
    if files.classifier:
        images = keep_surest(images, load_classifier(files.classifier, model.hardware.device), settings.per_class)
    write_images(files.replay, images)
