"""Train the reward model, the thesis's MLP, on real images of all tasks or on what one strategy has at hand."""

from diffreplay.config.stages import TrainClassifier
from diffreplay.data.image_set import read_images
from diffreplay.models.classifier import save_classifier, train_classifier, with_replay
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, TrainClassifier)
stage.input("--train", "image parquet files", nargs="+")
stage.input("--replay", "image parquet of earlier classes, repeated to weigh as much", nargs="?")
stage.output("--model", "checkpoint")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    images = read_images(*files.train)
    if files.replay:
        images = with_replay(images, read_images(files.replay))
    model = train_classifier(images, settings.classifier, hardware.device, stage.loop())
    save_classifier(files.model, model)
