"""Train the judge, the CNN that scores every strategy, on real images of all tasks."""

from diffreplay.config.stages import TrainJudge
from diffreplay.data.image_set import read_images
from diffreplay.models.judge import save_judge, train_judge
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, TrainJudge)
stage.input("--train", "image parquet files", nargs="+")
stage.output("--model", "checkpoint")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    images = read_images(*files.train)
    save_judge(files.model, train_judge(images, settings.judge, hardware.device, stage.loop()), images.names)
