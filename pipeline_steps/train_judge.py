"""Train the judge, the CNN that scores every strategy, on real images of all tasks."""

from diffreplay.data.image_set import read_images
from diffreplay.evaluation.judge import save_judge
from diffreplay.evaluation.judge_training import train_judge
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainJudge

stage = Runtime(TrainJudge, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    images = read_images(*files.train)
    save_judge(files.model, train_judge(images, settings.judge, hardware.device, stage.resumable()), images.names)
