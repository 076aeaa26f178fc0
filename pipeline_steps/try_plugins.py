"""Run a strategy's own code for two steps of each task given, and save, load and sample from the result."""

from diffreplay.data.image_set import read_images
from diffreplay.files import write_text
from diffreplay.methods.stored_replay import update_store
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import StoreReplay, TryPlugins
from diffreplay.training.trying import try_tasks

stage = Runtime(TryPlugins, __doc__)

with stage.running() as (files, settings):
    tasks = [read_images(path) for path in files.images]
    update_store(None, tasks[0], 0, StoreReplay(per_class=settings.stored_per_class, selection=settings.selection))
    try_tasks(tasks, files.start, files.kept, settings, stage.hardware())
    write_text(files.passed, "".join(f"{each}\n" for each in dict.fromkeys(settings.references_with(()))))
