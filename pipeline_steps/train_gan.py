"""Teach a conditional GAN one task, as MeRGAN does. An interrupted run continues where it stopped."""

from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.methods.mergan import gan_spec, train_gan
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainGan
from diffreplay.streams.spec import save_learner

stage = Runtime(TrainGan, __doc__)

with stage.running() as (files, settings):
    images = read_images(*files.images)
    model, history = train_gan(images, files.start, settings, stage.hardware(), stage.resumable())
    write_table(files.history, history.table())
    save_learner(files.model, model, gan_spec(settings, images))
