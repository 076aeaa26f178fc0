"""Teach the diffusion model one task, with or without replay. An interrupted run continues where it stopped."""

from diffreplay.checkpoints import STATE_KINDS
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import TrainTask
from diffreplay.training.state import save_denoiser, save_states
from diffreplay.training.tasks import built_in_methods, take_over, train_task

stage = Runtime(TrainTask, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    start, methods = take_over(settings, files.start, files.kept, hardware.device)
    states = {name: path for name in STATE_KINDS if (path := getattr(files, name))}
    model, history = train_task(
        own=read_images(*files.images),
        replay=read_images(files.replay) if files.replay else None,
        start=start,
        settings=settings,
        hardware=hardware,
        resumable=stage.resumable(),
        built_in=built_in_methods(settings, states, hardware.device),
        methods=methods,
    )
    write_table(files.history, history.table())
    save_states(files.state, methods)
    save_denoiser(files.model, model)
