"""Teach the diffusion model one task, with or without replay. An interrupted run continues where it stopped."""

from diffreplay.config.stages import TrainTask
from diffreplay.config.strategies import own_function
from diffreplay.continual.ewc import load_fisher
from diffreplay.continual.training import train_task
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import write_table
from diffreplay.memory.moments import load_moments
from diffreplay.models.denoiser import load_denoiser, save_denoiser
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, TrainTask)
stage.input("--images", "image parquet files to learn", nargs="+")
stage.input("--replay", "image parquet of earlier classes to rehearse", nargs="?")
stage.input("--start", "checkpoint to continue from; by default a new model", nargs="?")
stage.input("--fisher", "from estimate_fisher, for an EWC penalty", nargs="?")
stage.input("--moments", "from store_moments, to correct what is distilled", nargs="?")
stage.output("--model", "checkpoint")
stage.output("--history", "parquet of each step's loss")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    model, history = train_task(
        own=read_images(*files.images),
        replay=read_images(files.replay) if files.replay else None,
        start=load_denoiser(files.start) if files.start else None,
        settings=settings,
        hardware=hardware,
        loop=stage.loop(own_function(settings.penalty)[0]) if settings.penalty else stage.loop(),
        fisher=load_fisher(files.fisher) if files.fisher else None,
        moments=load_moments(files.moments) if files.moments else None,
    )
    write_table(files.history, history.table())
    save_denoiser(files.model, model)
