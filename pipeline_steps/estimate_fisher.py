"""Measure which weights the task that has just ended depends on, and add that to what earlier tasks do."""

from functools import partial

from diffreplay.config.stages import EstimateFisher
from diffreplay.continual.ewc import add_diagonal, add_rank1, load_fisher, sample_gradients, save_fisher
from diffreplay.data.image_set import read_images
from diffreplay.models.denoiser import load_denoiser
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, EstimateFisher)
stage.input("--model", "checkpoint")
stage.input("--images", "image parquet of the task")
stage.input("--kept", "this stage's output for the task before", nargs="?")
stage.output("--fisher", "safetensors")

with stage.running() as (files, settings):
    model = load_denoiser(files.model).place(stage.on(claim_process(settings.compute)))
    gradients = partial(sample_gradients, model, read_images(files.images), settings.samples, settings.seed)
    kept = load_fisher(files.kept) if files.kept else None
    save_fisher(files.fisher, add_rank1(kept, gradients, model) if settings.rank1 else add_diagonal(kept, gradients))
