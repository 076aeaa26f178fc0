"""Refine a diffusion model by DDPO, backprop or your own refiner. An interrupted run continues where it stopped."""

from collections.abc import Sequence

from diffreplay.core.errors import DiffreplayError
from diffreplay.core.plugins import is_built_in
from diffreplay.methods.encoder import load_encoder, load_statistics
from diffreplay.methods.refiner import RefineSettings, refine
from diffreplay.methods.rewards.model import load_classifier
from diffreplay.pipeline.run.stage import Stage
from diffreplay.storage.tables import write_table
from diffreplay.training.checkpoints import load_denoiser, save_denoiser


def main(argv: Sequence[str] | None = None) -> None:
    stage = Stage(__file__, __doc__, RefineSettings)
    stage.input("start", "checkpoint to refine; it is not changed")
    stage.input("classifier", "checkpoint of the reward model", "?")
    stage.input("statistics", "from keep_statistics, for the reward distribution", "?")
    stage.input("encoder", "from fetch_encoder, with --statistics", "?")
    stage.output("model", "checkpoint of the refined model")
    stage.output("history", "parquet of each round's reward, and what else the refiner records")
    with stage.running(argv) as (files, settings):
        is_built_in_reward = settings.reward and is_built_in(settings.reward.use)
        if is_built_in_reward and not (files.classifier or (files.statistics and files.encoder)):
            raise DiffreplayError("This reward needs --classifier, or else --statistics and --encoder.")
        if files.statistics and not files.encoder:
            raise DiffreplayError("--statistics needs the --encoder with which they were made.")
        hardware = stage.hardware()
        model = load_denoiser(files.start, settings.trusted).to_device(hardware)
        classifier = load_classifier(files.classifier, hardware.device) if files.classifier else None
        encoder = load_encoder(files.encoder, hardware.device) if files.encoder else None
        statistics = load_statistics(files.statistics, encoder) if encoder and files.statistics else None
        history = refine(model, settings, stage.resumable(), classifier, encoder, statistics)
        write_table(files.history, history.table())
        save_denoiser(files.model, model)


if __name__ == "__main__":
    main()
