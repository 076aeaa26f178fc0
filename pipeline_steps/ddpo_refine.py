"""Raise a diffusion model's reward by DDPO. An interrupted run continues where it stopped."""

from collections.abc import Sequence

from diffreplay.data.tables import write_table
from diffreplay.methods.ddpo import RefineSettings, refine_with_reward
from diffreplay.methods.rewards.model import load_classifier
from diffreplay.pipeline.stage import Stage
from diffreplay.training.state import load_denoiser, save_denoiser


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, RefineSettings)
    stage.input("start", "checkpoint to refine; it is not changed")
    stage.input("classifier", "checkpoint of the reward model")
    stage.output("model", "checkpoint of the refined model")
    stage.output("history", "parquet of each epoch's reward, KL, clip fraction and loss")
    with stage.running(argv) as (files, settings):
        hardware, model = stage.hardware(), load_denoiser(files.start, settings.trusted)
        classifier = load_classifier(files.classifier, hardware.device)
        history = refine_with_reward(model, classifier, settings, hardware, stage.resumable())
        write_table(files.history, history.table())
        save_denoiser(files.model, model)


if __name__ == "__main__":
    main()
