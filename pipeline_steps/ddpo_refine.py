"""Raise a diffusion model's reward by DDPO. An interrupted run continues where it stopped."""

from diffreplay.config.stages import DdpoRefine
from diffreplay.config.strategies import reward_function
from diffreplay.data.tables import write_table
from diffreplay.models.classifier import load_classifier
from diffreplay.models.denoiser import load_denoiser, save_denoiser
from diffreplay.rl.refining import refine_with_reward
from diffreplay.runtime.hardware import claim_process
from diffreplay.runtime.stage import Stage

stage = Stage(__file__, __doc__, DdpoRefine)
stage.input("--start", "checkpoint to refine; it is not changed")
stage.input("--classifier", "checkpoint of the reward model")
stage.output("--model", "checkpoint of the refined model")
stage.output("--history", "parquet of each epoch's reward, KL, clip fraction and loss")

with stage.running() as (files, settings):
    hardware = stage.on(claim_process(settings.compute))
    model, classifier = load_denoiser(files.start), load_classifier(files.classifier, hardware.device)
    loop = stage.loop(reward_function(settings.reward)[0])
    history = refine_with_reward(model, classifier, settings, hardware, loop)
    write_table(files.history, history.table())
    save_denoiser(files.model, model)
