"""Teach a conditional GAN one task, as MeRGAN does. An interrupted run continues where it stopped."""

from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.learners.blueprint import save_learner
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainGan
from diffreplay.training.gans import gan_blueprint, train_gan

stage = Runtime(TrainGan, __doc__)

with stage.running() as (files, settings):
    images = read_images(*files.images)
    model, history = train_gan(images, files.start, settings, stage.hardware(), stage.resumable())
    write_table(files.history, history.table())
    save_learner(files.model, model, gan_blueprint(settings, images))
