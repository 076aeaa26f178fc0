"""Run a strategy's own code for two steps of each task given, through every stage that will call it."""

from collections.abc import Sequence

from diffreplay.data.image_set import read_images
from diffreplay.files import write_text
from diffreplay.methods.trial import TrialSettings, try_tasks
from diffreplay.pipeline.stage import Stage


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, TrialSettings)
    stage.input("images", "one image parquet for each task to try", "+")
    stage.input("start", "checkpoint to continue from; by default a new model", "?")
    stage.input("kept", "the methods' state that goes with it", "*")
    stage.output("passed", "the methods that were tried")
    with stage.running(argv) as (files, settings):
        try_tasks([read_images(path) for path in files.images], files.start, files.kept, settings, stage.hardware())
        write_text(files.passed, "".join(f"{method.use}\n" for method in settings.methods.values()))


if __name__ == "__main__":
    main()
