"""The tuned path gives what the benchmark's plain loop gives, on every device that is here."""

import copy
from dataclasses import replace

import pytest
import torch
from toys import TINY, digits, tiny_model, train_task

from benchmarks import plain
from diffreplay.config.compute import Compute
from diffreplay.config.sampler import Sampler
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.seeds import derive_seed
from diffreplay.methods.ddpo import DdpoSettings, roll_out, update
from diffreplay.models.hardware import Hardware, select_hardware
from diffreplay.models.sampling import sample, sampler_steps
from diffreplay.training.batches import TaskBatches
from diffreplay.training.optimizer import learning_rate
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import TaskSettings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_gpu = Hardware(torch.device("cuda"), bf16=True)


@pytest.fixture(
    params=[
        pytest.param(Hardware(), id="cpu"),
        pytest.param(Hardware(bf16=True), id="cpu-bf16"),
        pytest.param(on_gpu, id="cuda", marks=needs_gpu),
        pytest.param(replace(on_gpu, compile="always"), id="cuda-graphs", marks=needs_gpu),
    ]
)
def hardware(request):
    return request.param


def tolerance(hardware):
    return 0.03 if hardware.bf16 else 1e-4


def test_training_agrees(hardware):
    train = Train(steps=8, batch_size=8, optimizer="adamw", learning_rate=2e-3, noise_levels="uniform")
    images = digits([0, 1], 20)
    device = hardware.device
    model = tiny_model().to(device)
    _, history = train_task(
        images, None, copy.deepcopy(model), TaskSettings(model=TINY, train=train), hardware, Resumable()
    )

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    losses = []
    for step in range(train.steps):
        torch.manual_seed(derive_seed(0, "train", 1, step))
        batch = TaskBatches(images, None, train, None, device).draw(0)
        torch.rand(train.batch_size, device=device)  # the draw for label dropout
        loss = plain.loss_of(model, plain.scheduler_for(10), batch.images, batch.labels)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = learning_rate(step, train)
        optimizer.step()
        losses.append(loss.item())
    assert history.table()["loss"].to_pylist() == pytest.approx(losses, rel=tolerance(hardware))


@torch.no_grad()
def test_sampling_agrees(hardware):
    model = tiny_model()
    scheduler = plain.scheduler_for(10)
    labels = torch.tensor([0, 1])
    generators = [torch.Generator().manual_seed(seed) for seed in (3, 4)]
    expected = torch.stack([torch.randn(1, 28, 28, generator=each) for each in generators])
    for timestep in scheduler.timesteps:
        expected = scheduler.step(
            model(expected, timestep, labels), timestep, expected, 1.0, True, generators
        ).prev_sample
    actual = sample(model.to_device(hardware, calls=10), [0, 1], [3, 4], Sampler(steps=10, order=1)).cpu()
    assert (actual - expected).abs().mean() < tolerance(hardware)


def test_the_ddpo_gradient_agrees_and_the_first_ratio_is_one(hardware):
    reference = tiny_model()
    steps = sampler_steps(tiny_model(), 4, 1.0)
    model = copy.deepcopy(reference).to_device(hardware, calls=10)
    labels = torch.tensor([0, 1, 0, 1])
    advantages = torch.tensor([1.0, -1.0, 0.5, -0.5])
    batch = roll_out(model, labels, steps, 1, lambda images, _: images.mean((1, 2, 3)))
    settings = DdpoSettings(max_grad_norm=1e9, kl_weight=0)
    unrefined = copy.deepcopy(reference).to_device(hardware).requires_grad_(False)
    metrics = update(model, torch.optim.SGD(model.parameters(), 0), batch, advantages, steps, 1, settings, unrefined)
    assert metrics[1] == 0

    scheduler = plain.scheduler_for(4)
    for state, following, timestep in zip(batch.states, batch.states[1:], scheduler.timesteps, strict=False):
        velocity = reference(state, timestep, labels)
        mean = scheduler.step(velocity, timestep, state, 1.0, True, variance_noise=torch.zeros_like(state)).prev_sample
        policy = torch.distributions.Normal(mean, scheduler._get_variance(timestep, timestep - 250).sqrt())
        (-advantages * policy.log_prob(following).mean((1, 2, 3))).mean().backward()
    ours, theirs = (torch.cat([p.grad.flatten().cpu() for p in each.parameters()]) for each in (model, reference))
    assert (ours - theirs).norm() < 5 * tolerance(hardware) * theirs.norm()


def test_a_missing_device_is_refused_not_replaced(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DiffreplayError, match=r"compute\.device"):
        select_hardware(Compute(device="cuda"))
