"""Score every class that a model has been taught, against what was kept of it, and keep the same of the new ones."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveInt

from diffreplay.config.base import Reference, Settings
from diffreplay.config.sampler import Sampler
from diffreplay.data.image_files import read_images
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.lessons.scoring import LessonScorer, samples_to_score
from diffreplay.models.denoiser import Denoiser
from diffreplay.pipeline.run.stage import Stage
from diffreplay.storage.tables import write_table
from diffreplay.storage.yardstick import load_yardstick, save_yardstick
from diffreplay.training.checkpoints import load_denoiser


class LessonSettings(Settings):
    lesson: PositiveInt = 1
    sampler: Sampler = Sampler()
    trusted: tuple[Reference, ...] = ()


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, LessonSettings)
    stage.input("model", "checkpoint")
    stage.input("images", "image parquet of this lesson")
    stage.input("features", "from keep_classifier")
    stage.input("kept", "this stage's yardstick from the lesson before", "?")
    stage.input("start", "the checkpoint that the lesson started from, for when it has no yardstick", "?")
    stage.output("scores", "parquet of each class's scores")
    stage.output("yardstick", "what is kept of each class, with the samples that are shown")
    with stage.running(argv) as (files, settings):
        hardware = stage.hardware()

        def load(path: Path) -> Denoiser:
            model = load_denoiser(path, settings.trusted).to_device(hardware)
            model.sampler = settings.sampler
            return model

        model = load(files.model)
        records = load_yardstick(files.kept) if files.kept else {}
        scorer = LessonScorer(FixedFeatures(files.features, hardware.device), model.codec, records)
        if files.start and not files.kept:
            start = load(files.start)
            scorer.inherit(samples_to_score(start, start.classes))
        pictures = read_images(files.images).without_padding()
        write_table(files.scores, scorer.score_model(settings.lesson, model, pictures))
        save_yardstick(files.yardstick, scorer.records)


if __name__ == "__main__":
    main()
