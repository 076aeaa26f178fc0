"""Add some real images of the task that has just ended to those kept from earlier ones."""

from diffreplay.data.image_set import drawn_from, read_images, write_images
from diffreplay.methods.stored_replay import update_store
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import StoreReplay

stage = Runtime(StoreReplay, __doc__)

with stage.running() as (files, settings):
    task = read_images(files.images)
    kept, seen = (read_images(files.kept), drawn_from(files.kept)) if files.kept else (None, 0)
    write_images(files.replay, update_store(kept, task, seen, settings), drawn_from=seen + len(task))
