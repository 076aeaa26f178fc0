"""Add some real images of the task that has just ended to those kept from earlier ones."""

from diffreplay.config.stages import StoreReplay
from diffreplay.data.image_set import ImageSet, read_images, write_images
from diffreplay.memory.stored import choose_stored
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, StoreReplay)
stage.input("--images", "image parquet of the task")
stage.input("--kept", "image parquet of what was stored before", nargs="?")
stage.output("--replay", "image parquet")

with stage.running() as (files, settings):
    added = choose_stored(read_images(files.images), settings.per_class, settings.seed)
    write_images(files.replay, ImageSet.join([read_images(files.kept), added]) if files.kept else added)
