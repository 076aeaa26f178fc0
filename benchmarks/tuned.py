"""The same three jobs through the functions that the stages call."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.workload import CLASSES, Workload
from diffreplay.hardware import CALLS_THAT_REPAY_COMPILING, select_hardware
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.learners.diffusion.sampling import generate
from diffreplay.methods.ddpo.policy_gradient import refine
from diffreplay.methods.rewards.context import RewardContext, load_reward
from diffreplay.stages import DdpoRefine, TrainTask
from diffreplay.training.resuming import Resumable
from diffreplay.training.tasks import train_task


def _placed(work: Workload) -> Denoiser:
    """As for a long stage: on a GPU it is compiled, during the warm-up round."""
    return work.model().place(select_hardware(work.study.compute), CALLS_THAT_REPAY_COMPILING)


def training(work: Workload) -> Callable[[], object]:
    model, images = _placed(work), work.images()
    settings = TrainTask(model=work.study.model, train=work.study.train)
    already_compiled = replace(model.hardware, compile="never")
    return lambda: train_task(images, None, model, settings, already_compiled, Resumable())


def sampling(work: Workload) -> Callable[[], object]:
    model = _placed(work)
    return lambda: generate(model, {0: work.samples}, work.study.sampler, seed=0)


def ddpo(work: Workload) -> Callable[[], object]:
    model, settings = _placed(work), DdpoRefine(ddpo=work.study.ddpo, sampler=work.study.sampler)
    reward = load_reward("classifier", RewardContext(work.classifier(), work.model(), settings.sampler, seed=0), {})
    return lambda: refine(model, reward, CLASSES, settings, Resumable())
