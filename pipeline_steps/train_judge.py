"""Train the judge, a small CNN or a pretrained network's head, on real images of all tasks."""

from diffreplay.data.image_set import read_images
from diffreplay.evaluation.judge import save_judge, train_judge
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainJudge

stage = Runtime(TrainJudge, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    images = read_images(*files.train)
    judge = train_judge(images, files.pretrained, settings.judge, hardware.device, stage.resumable())
    save_judge(files.model, judge, images.names)
