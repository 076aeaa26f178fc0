"""Score every class that a model has been taught, against what was kept of it, and keep the same of the new ones."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from diffreplay.config.base import Reference, Settings
from diffreplay.config.learning import Sampler
from diffreplay.data.image_set import ImageSet, read_images, write_images
from diffreplay.data.tables import write_table
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.diffusion.sampling import generate
from diffreplay.evaluation.lessons import (
    FixedFeatures,
    inherited_standards,
    load_yardstick,
    save_yardstick,
    score_lesson,
)
from diffreplay.pipeline.stage import Stage
from diffreplay.training.state import load_denoiser


class LessonSettings(Settings):
    lesson: PositiveInt = 1
    sampler: Sampler = Sampler()
    samples: PositiveInt = 64
    trusted: tuple[Reference, ...] = ()


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, LessonSettings)
    stage.input("model", "checkpoint")
    stage.input("images", "image parquet of this lesson")
    stage.input("kept", "this stage's yardstick from the lesson before", "?")
    stage.input("start", "the checkpoint that the lesson started from, for when it has no yardstick", "?")
    stage.input("pretrained", "the features of the lesson before, or fetch_judge's; by default random ones", "?")
    stage.output("scores", "parquet of each class's scores")
    stage.output("shown", "image parquet of the first samples of each class")
    stage.output("yardstick", "what is kept of each class")
    stage.output("features", "the network whose features those are")
    with stage.running(argv) as (files, settings):
        hardware, pictures = stage.hardware(), read_images(files.images)

        def samples_of(checkpoint: Path) -> tuple[ImageSet, Denoiser]:
            """The same noise in every lesson, so that what differs between two is the model."""
            model = load_denoiser(checkpoint, settings.trusted).to_device(hardware)
            counts = dict.fromkeys(model.classes, settings.samples)
            return generate(model, counts, settings.sampler, seed=0), model

        samples, model = samples_of(files.model)
        features = FixedFeatures.kept_for(model, files.pretrained, files.features)
        if files.kept:
            standards = load_yardstick(files.kept)
        else:
            standards = inherited_standards(samples_of(files.start)[0], features) if files.start else {}
        scores, shown = score_lesson(settings.lesson, samples, pictures.without_padding(), standards, features)
        save_yardstick(files.yardstick, standards)
        write_images(files.shown, shown)
        write_table(files.scores, scores)


if __name__ == "__main__":
    main()
