"""Raise a diffusion model's reward by DDPO. An interrupted run continues where it stopped."""

from diffreplay.data.tables import write_table
from diffreplay.methods.ddpo import refine_with_reward
from diffreplay.methods.rewards.model import load_classifier
from diffreplay.pipeline.runtime import Runtime
from diffreplay.stages import DdpoRefine
from diffreplay.training.state import load_denoiser, save_denoiser

stage = Runtime(DdpoRefine, __doc__)

with stage.running() as (files, settings):
    hardware = stage.hardware()
    model, classifier = load_denoiser(files.start, settings.trusted), load_classifier(files.classifier, hardware.device)
    history = refine_with_reward(model, classifier, settings, hardware, stage.resumable())
    write_table(files.history, history.table())
    save_denoiser(files.model, model)
