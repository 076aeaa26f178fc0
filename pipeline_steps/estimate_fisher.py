"""Measure which weights the task that has just ended depends on, and add that to what earlier tasks do."""

from diffreplay.checkpoints import STATE_KINDS, load_checkpoint, save_checkpoint
from diffreplay.data.image_set import read_images
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import EstimateFisher
from diffreplay.training.method import LoadedMethod, Task
from diffreplay.training.state import load_denoiser

stage = Runtime(EstimateFisher, __doc__)

with stage.running() as (files, settings):
    model = load_denoiser(files.model, settings.trusted).to_device(stage.hardware())
    method = LoadedMethod("fisher", settings.method)
    if files.kept:
        method.load(load_checkpoint(files.kept, STATE_KINDS["fisher"])[0], model.device)
    method.end_task(Task(model.tasks_learned, model, read_images(files.images), seed=settings.seed))
    save_checkpoint(files.fisher, STATE_KINDS["fisher"], method.state(), {})
