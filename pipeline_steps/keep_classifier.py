"""Add a lesson's classes to the summaries by which `classify` recognises them."""

import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt

from diffreplay.classify.keeping import add_classes, doubts_in_words
from diffreplay.classify.summaries import Summaries
from diffreplay.config.base import Settings
from diffreplay.core.errors import PRIVATE
from diffreplay.data.tasks import TaskData
from diffreplay.evaluation.fixed_features import FixedFeatures, keep_features
from diffreplay.pipeline.run.stage import Stage
from diffreplay.storage.lesson_scores import scores_table
from diffreplay.storage.tables import write_table


class KeepingSettings(Settings):
    task: TaskData = TaskData()
    lesson: PositiveInt = 1
    channels: Literal[1, 3] = 1
    """The channels of the pictures that random features take."""
    side: PositiveInt | None = None


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, KeepingSettings, private_errors=True)
    stage.input("pretrained", "the features of the lesson before, or fetch_judge's; by default random ones", "?")
    stage.input("kept", "the summaries of the lesson before", "?")
    stage.output("summaries", "those of all classes so far")
    stage.output("features", "the network whose features they are")
    stage.output("scores", "parquet of how well each new class is told apart")
    with stage.running(argv) as (files, settings):
        keep_features(files.pretrained, files.features, settings.channels)
        features = FixedFeatures(files.features, stage.hardware().device).for_classifying()
        earlier = Summaries.to_add_to(files.kept, settings.side)
        summaries, told_apart, doubts = add_classes(earlier, settings.task, features)
        if doubts:
            logging.getLogger(PRIVATE).warning(doubts_in_words(doubts))
        summaries.save(files.summaries)
        metrics = {name: {"told_apart": share} for name, share in told_apart.items()}
        write_table(files.scores, scores_table(settings.lesson, metrics))


if __name__ == "__main__":
    main()
