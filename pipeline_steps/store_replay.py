"""Add some real images of the task that has just ended to those kept from earlier ones."""

from diffreplay.config.stages import StoreReplay
from diffreplay.data.image_set import drawn_from, read_images, write_images
from diffreplay.memory.stored import update_store
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, StoreReplay)
stage.input("--images", "image parquet of the task")
stage.input("--kept", "image parquet of what was stored before", nargs="?")
stage.output("--replay", "image parquet")

with stage.running() as (files, settings):
    task = read_images(files.images)
    kept, seen = (read_images(files.kept), drawn_from(files.kept)) if files.kept else (None, 0)
    write_images(files.replay, update_store(kept, task, seen, settings), drawn_from=seen + len(task))
