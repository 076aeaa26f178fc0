"""Train the reward model, the thesis's MLP, on real images of all tasks or on what one strategy has at hand."""

from diffreplay.data.image_set import read_images
from diffreplay.methods.rewards.model import save_classifier, train_classifier, with_replay
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainClassifier

stage = Runtime(TrainClassifier, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    images = read_images(*files.train)
    if files.replay:
        images = with_replay(images, read_images(files.replay))
    model = train_classifier(images, settings.classifier, hardware.device, stage.resumable())
    save_classifier(files.model, model)
