"""The class statistics, the distance to them, and refinement by its gradient."""

import numpy as np
import pytest
import scipy.linalg
import torch
from toys import digits, encoder_weights, refined, tiny_model

from diffreplay.config.base import PluginSpec
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.image_set import ImageSet
from diffreplay.methods.backprop import Backprop
from diffreplay.methods.class_moments import Moments
from diffreplay.methods.encoder import fetch_encoder, keep_statistics, load_encoder, load_statistics
from diffreplay.methods.refiner import RefineSettings, refine
from diffreplay.methods.rewards.distribution import shares_of_distance
from diffreplay.models.pixels import to_floats
from diffreplay.models.sampling import sample
from diffreplay.storage.checkpoints import tensor_bytes
from diffreplay.training.resume import Resumable

REAL = Moments(torch.tensor([1.0, -2.0]).double(), torch.tensor([[2.0, 0.6], [0.6, 1.0]]).double())


def frechet(mean, covariance):
    shared = scipy.linalg.sqrtm((covariance @ REAL.covariance).numpy()).trace()
    return (mean - REAL.mean).square().sum() + (covariance + REAL.covariance).trace() - 2 * shared


def exactly(mean, covariance, count=100_000):
    """Points with just these moments."""
    noise = torch.randn(count, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    white = (noise - noise.mean(0)) @ torch.linalg.inv(torch.linalg.cholesky(noise.T.cov(correction=0))).T
    return mean + white @ torch.linalg.cholesky(covariance).T


@pytest.mark.parametrize(("shift", "change"), [(0.1, 0.0), (0.0, 0.1), (0.05, -0.05)])
def test_the_distance_and_its_gradient_are_frechets_near_the_real_gaussian(shift, change):
    """The gradient points away from where optimal transport takes each point."""
    mean = REAL.mean + shift
    covariance = REAL.covariance + change * torch.tensor([[1.0, -0.5], [-0.5, 0.7]])
    points = exactly(mean, covariance).requires_grad_()
    shares = shares_of_distance(points, points.detach(), REAL, ridge=0)
    assert shares.mean().item() == pytest.approx(float(frechet(mean, covariance)), rel=0.12)

    root = scipy.linalg.sqrtm(covariance.numpy())
    middle = scipy.linalg.sqrtm(root @ REAL.covariance.numpy() @ root)
    transport = torch.from_numpy(np.linalg.inv(root) @ middle @ np.linalg.inv(root))
    away = points - (REAL.mean + (points - mean) @ transport)
    assert (torch.autograd.grad(shares.sum(), points)[0] - away).norm() < 0.15 * away.norm()


def test_four_samples_at_a_time_give_the_closed_form_without_bias():
    """Half the real variance: sum over axes of (v / 2)^2 / (4 v), which is the trace over 16."""
    for scale, expected in ((1, 0), (0.5, 3 / 16)):
        sets = exactly(REAL.mean, scale * REAL.covariance).view(-1, 4, 2)
        found = torch.vmap(lambda each: shares_of_distance(each, each, REAL, ridge=0))(sets)
        assert found.mean().item() == pytest.approx(expected, abs=0.02)


def test_an_image_that_brings_missing_variety_is_rewarded_above_a_safe_one():
    narrow = exactly(REAL.mean, REAL.covariance / 4, 100)
    both = REAL.mean + torch.tensor([[0.0, 0.0], [1.5, 0.5]])
    safe, unusual = shares_of_distance(both, torch.cat([both, narrow]), REAL, ridge=0)
    assert unusual < safe


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    fetch_encoder(folder / "encoder", encoder_weights(folder / "weights"))
    return load_encoder(folder / "encoder", torch.device("cpu"))


def test_statistics_take_under_16_kb_and_add_up_over_tasks(encoder, tmp_path):
    keep_statistics(tmp_path / "first", digits([3], 200), None, encoder)
    assert tensor_bytes(tmp_path / "first") < 16_000
    later = ImageSet.join([digits([3], 130, skip=200), digits([5], 124)])
    keep_statistics(tmp_path / "both", later, tmp_path / "first", encoder)
    kept = load_statistics(tmp_path / "both", encoder)
    features = encoder(to_floats(torch.tensor(digits([3], 330).pixels)))
    np.testing.assert_allclose(kept[3].mean, features.mean(0), atol=0.02)
    np.testing.assert_allclose(kept[3].covariance, np.cov(features.T), atol=0.01 * features.var(0).max())
    # A covariance of no more images than features would span them.
    assert kept[5].is_diagonal and not kept[3].is_diagonal


def test_statistics_are_refused_in_another_encoders_features(encoder, tmp_path):
    keep_statistics(tmp_path / "kept", digits([3], 8), None, encoder)
    fetch_encoder(tmp_path / "other", encoder_weights(tmp_path / "weights", seed=1))
    with pytest.raises(DiffreplayError, match="made with another encoder"):
        load_statistics(tmp_path / "kept", load_encoder(tmp_path / "other", torch.device("cpu")))


def test_an_encoder_that_cannot_be_had_says_what_to_do(tmp_path, without_a_network):
    with pytest.raises(DiffreplayError, match=r"set encoder\.weights.*experts needs no download"):
        fetch_encoder(tmp_path / "encoder", None)


def test_backprop_brings_samples_to_the_statistics_and_names_a_class_without_any(caplog):
    def halves(images):
        return images.unflatten(2, (2, -1)).mean((1, 3, 4))

    model = tiny_model()
    sampler = Sampler(steps=2)
    real = Moments(torch.tensor([-0.5, -0.5]), torch.eye(2) / 100)
    before = halves(sample(model, [0] * 32, range(32), sampler)).mean(0)
    refiner = PluginSpec(use="diffreplay.methods.backprop:Backprop", steps=30, batch_size=8, learning_rate=0.003)
    reward = PluginSpec(use="diffreplay.methods.rewards.distribution:reward", window=8)
    settings = RefineSettings(refiner=refiner, reward=reward, sampler=sampler)
    refine(model, settings, Resumable(), encoder=halves, statistics={0: real})
    after = halves(sample(model, [0] * 32, range(32), sampler)).mean(0)
    assert (after - real.mean).norm() < 0.3 * (before - real.mean).norm()
    assert "Refinement leaves out one: no statistics" in caplog.text


def test_the_gradient_through_the_sampler_is_that_of_finite_differences():
    model = tiny_model()
    sampler = Sampler(steps=4)
    weights = model.unet.conv_out.bias
    change = 1e-3

    def brightness(**options):
        return sample(model, [0, 1], [0, 1], sampler, **options).mean()

    (slope,) = torch.autograd.grad(brightness(with_gradient=True), weights)
    weights.data += change
    above = brightness()
    weights.data -= 2 * change
    assert slope.sum().item() == pytest.approx((above - brightness()).item() / (2 * change), rel=0.02)


def test_a_further_step_of_the_sampler_holds_a_few_images_and_no_activations():
    def held(steps):
        sizes = []

        def note_size(tensor):
            sizes.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note_size, lambda tensor: tensor):
            sample(tiny_model(), [0], [0], Sampler(steps=steps), with_gradient=True)
        return sum(sizes)

    assert 0 < held(20) - held(10) <= 10 * 2 * 28**2


def test_backprop_refuses_a_reward_without_a_gradient():
    with pytest.raises(DiffreplayError, match="The reward has no gradient"):
        refined(tiny_model(), Backprop(steps=1, batch_size=2), lambda images, _: (images > 0).float().mean((1, 2, 3)))
