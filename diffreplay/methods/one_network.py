"""Distilling a model's experts into one network, for a strategy that trains only one."""

from pydantic import PositiveInt

from diffreplay.config.sampler import Sampler
from diffreplay.config.task_job import TaskJob
from diffreplay.config.train import Train
from diffreplay.core.seeds import derive_seed
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.experts import Experts
from diffreplay.models.lora import detach_adapter
from diffreplay.models.sampling import generate
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import retrain


class OneNetworkSettings(TaskJob):
    train: Train = Train()
    sampler: Sampler = Sampler()
    per_class: PositiveInt = 500
    """How many samples of each class the network learns from."""


def distil_experts(model: Denoiser, settings: OneNetworkSettings, resumable: Resumable) -> None:
    """Leave the model with only its newest network, which learns every class from the experts' samples."""
    has_several = len(model.experts.members) > 1
    counts = dict.fromkeys(model.classes, settings.per_class)
    samples = generate(model, counts, settings.sampler, derive_seed(settings.seed, "distil")) if has_several else None

    detach_adapter(model, merge=True)
    model.experts = Experts()
    model.base = None
    model.frozen_by = ()
    if samples:
        retrain(model, samples, settings.train, resumable, seed=settings.seed)
