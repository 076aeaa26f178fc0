"""Score every class that a model has been taught, against what was kept of it, and keep the same of the new ones."""

from pathlib import Path

from diffreplay.data.image_set import ImageSet, read_images, write_images
from diffreplay.data.tables import write_table
from diffreplay.diffusion.sampling import generate
from diffreplay.evaluation.lessons import (
    FixedFeatures,
    inherited_standards,
    load_yardstick,
    save_yardstick,
    score_lesson,
)
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import ScoreLesson
from diffreplay.training.state import load_denoiser

stage = Runtime(ScoreLesson, __doc__)

with stage.running() as (files, settings):
    hardware, pictures = stage.hardware(), read_images(files.images)

    def samples_of(checkpoint: Path) -> ImageSet:
        """The same noise in every lesson, so that what differs between two is the model."""
        model = load_denoiser(checkpoint, settings.trusted).to_device(hardware)
        return generate(model, dict.fromkeys(model.classes, settings.samples), settings.sampler, seed=0)

    features = FixedFeatures(files.pretrained, files.features, pictures.shape.channels, hardware.device)
    if files.kept:
        standards = load_yardstick(files.kept)
    else:
        standards = inherited_standards(samples_of(files.start), features) if files.start else {}
    scores, shown = score_lesson(settings.lesson, samples_of(files.model), pictures, standards, features)
    save_yardstick(files.yardstick, standards)
    write_images(files.shown, shown)
    write_table(files.scores, scores)
