"""The same three jobs through the functions that the stages call. They compile just when a stage would."""

from collections.abc import Callable

from benchmarks.workload import CLASSES, Workload
from diffreplay.diffusion.sampling import generate, prepare_for_sampling
from diffreplay.hardware import select_hardware
from diffreplay.methods.ddpo import RefineSettings, network_calls, refine
from diffreplay.methods.rewards.context import RewardContext, load_reward
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import TaskSettings, TaskTraining


def training(work: Workload) -> Callable[[], object]:
    model, images, hardware = work.model(), work.images(), select_hardware(work.study.compute)
    settings = TaskSettings(model=work.study.model, train=work.study.train)
    return lambda: TaskTraining(images, None, model, settings, hardware).train(Resumable())


def sampling(work: Workload) -> Callable[[], object]:
    model, counts = work.model(), {0: work.samples}
    prepare_for_sampling(model, select_hardware(work.study.compute), counts, work.study.sampler)
    return lambda: generate(model, counts, work.study.sampler, seed=0)


def ddpo(work: Workload) -> Callable[[], object]:
    settings = RefineSettings(ddpo=work.study.ddpo, sampler=work.study.sampler)
    model = work.model().to_device(select_hardware(work.study.compute), network_calls(settings))
    reward = load_reward(settings.reward, RewardContext(work.classifier(), work.model(), settings.sampler, seed=0))
    return lambda: refine(model, reward, CLASSES, settings, Resumable())
