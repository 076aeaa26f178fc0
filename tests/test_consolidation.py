"""Distillation, its correction, and the two EWC penalties."""

import copy

import numpy as np
import pytest
import scipy.fft
import torch
from safetensors.numpy import load_file
from toys import TINY, digits, tiny_model

from diffreplay.config.learning import Distillation, Train
from diffreplay.config.stages import TrainTask
from diffreplay.continual.correction import GaussianDenoiser, MomentCorrection
from diffreplay.continual.distillation import Distiller
from diffreplay.continual.ewc import Consolidation, add_diagonal, add_rank1, sample_gradients
from diffreplay.continual.training import train_task
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.schedule import signal_shares
from diffreplay.memory.moments import LowFrequencies, Moments, class_moments, load_moments, save_moments
from diffreplay.runtime.hardware import Hardware
from diffreplay.runtime.loop import Loop

CPU = torch.device("cpu")


def with_weights(weights):
    layer = torch.nn.Linear(len(weights), 1, bias=False)
    layer.weight.data = weights[None]
    return layer


def test_both_penalties_equal_their_quadratic_forms_over_two_tasks():
    torch.manual_seed(0)
    gradients, ends, now = torch.randn(2, 30, 5) + 1, torch.randn(2, 5), torch.randn(5)
    diagonal = rank1 = None
    expected_diagonal = expected_rank1 = 0
    for own, end in zip(gradients, ends, strict=True):
        diagonal, rank1 = add_diagonal(diagonal, own.__iter__), add_rank1(rank1, own.__iter__, with_weights(end))
        fisher, mean = own.T @ own / len(own), own.mean(0)
        expected_diagonal += (now - ends[-1]) @ fisher.diag().diag() @ (now - ends[-1])
        expected_rank1 += (mean @ fisher @ mean) / mean.norm() ** 4 * (mean @ (now - end)) ** 2
    for fisher, expected in ((diagonal, expected_diagonal), (rank1, expected_rank1)):
        penalty = Consolidation(fisher, 6, with_weights(ends[-1]), CPU)
        torch.testing.assert_close(penalty(with_weights(now)), 3 * expected)


def trained(start, fisher=None, replay=None, **parts):
    settings = TrainTask(model=TINY, train=Train(steps=30, batch_size=8), **parts)
    return train_task(digits([0], 8), replay, copy.deepcopy(start), settings, Hardware(), Loop(), fisher)[0]


@pytest.mark.parametrize("rank1", [False, True])
def test_a_penalty_holds_the_weights_that_mattered(rank1):
    start = tiny_model()
    gradients = list(sample_gradients(start, digits([1], 8), 8, seed=0))
    fisher = add_rank1(None, gradients.__iter__, start) if rank1 else add_diagonal(None, gradients.__iter__)
    drift = Consolidation(fisher, 1, start, CPU)
    assert drift(trained(start, fisher, ewc_weight=100)) < 0.2 * drift(trained(start))


def test_distillation_keeps_the_teachers_answers_where_denoising_does_not():
    start, probe = tiny_model(), (torch.randn(8, 1, 28, 28), torch.full((8,), 900), torch.ones(8, dtype=torch.long))
    denoised, distilled = (
        trained(start, replay=digits([1], 8), distillation=each) for each in (None, Distillation(weight=10))
    )
    assert (distilled(*probe) - start(*probe)).norm() < 0.5 * (denoised(*probe) - start(*probe)).norm()


def test_a_distiller_changes_only_the_replayed_part_of_a_batch():
    teacher, settings = tiny_model(), Distillation(denoise_share=0.25, lowest_timestep=990)
    distiller, timesteps = Distiller(teacher, settings, None, first_replayed=2), torch.zeros(4, dtype=torch.long)
    distiller.raise_timesteps(timesteps)
    assert timesteps[:2].max() == 0 and timesteps[2:].min() >= 990
    noisy, targets, labels = torch.randn(4, 1, 28, 28), torch.ones(4, 1, 28, 28), torch.tensor([0, 0, 1, 1])
    distiller.replace_targets(targets, noisy, timesteps, labels)
    assert (targets[:2] == 1).all()
    torch.testing.assert_close(targets[2:], 0.25 + 0.75 * teacher(noisy[2:], timesteps[2:], labels[2:]))


def test_the_frequencies_are_scipys_cosine_transform():
    images = torch.randn(2, 3, 32, 32)
    expected = scipy.fft.dctn(images.numpy(), axes=(2, 3), norm="ortho")[..., :6, :6].reshape(2, -1)
    np.testing.assert_allclose(LowFrequencies(3, 32).of(images), expected, atol=1e-4)


def test_the_gaussian_denoiser_is_the_conditional_mean():
    torch.manual_seed(0)
    factor, mean, noisy = torch.randn(4, 4), torch.randn(4), torch.randn(4)
    covariance = factor @ factor.T
    expected = mean + 0.6 * covariance @ torch.linalg.solve(0.36 * covariance + 0.64 * torch.eye(4), noisy - 0.6 * mean)
    denoiser = GaussianDenoiser([Moments(mean, covariance)], CPU)
    torch.testing.assert_close(denoiser(noisy[None], torch.tensor([[0.36]]), torch.tensor([0]))[0], expected)


def test_the_correction_undoes_a_teachers_error_in_brightness():
    """From pure noise the best guess is the mean, so the corrected guess must be brighter by what the teacher lost."""
    dim = digits([3], 200)
    dim = ImageSet(dim.pixels // 2, dim.labels, dim.names)
    correction = MomentCorrection(class_moments(ImageSet(dim.pixels + 51, dim.labels, dim.names)), dim, CPU)
    velocity = correction(torch.randn(2, 1, 28, 28), torch.tensor([999, 999]), torch.tensor([3, 7]))
    clean = -(1 - signal_shares(CPU)[999]).sqrt() * velocity
    torch.testing.assert_close(clean[0], torch.full((1, 28, 28), 0.4), atol=0.01, rtol=0)
    assert (clean[1] == 0).all()


@pytest.mark.parametrize(("channels", "side"), [(1, 28), (3, 256)])
def test_a_summary_takes_under_16_kb_and_small_classes_get_none(channels, side, tmp_path):
    shades = np.random.default_rng(0).integers(256, size=(249, channels, 4, 4), dtype=np.uint8)
    pixels = shades.repeat(side // 4, 2).repeat(side // 4, 3)
    moments = class_moments(ImageSet(pixels, np.repeat([0, 1], [125, 124]), {0: "enough", 1: "few"}))
    save_moments(tmp_path / "moments", moments, side)
    assert sum(tensor.nbytes for tensor in load_file(tmp_path / "moments").values()) < 16_000
    ((label, loaded),) = load_moments(tmp_path / "moments").items()
    assert label == 0
    torch.testing.assert_close(loaded, moments[0], rtol=1e-3, atol=1e-3)
