import copy
from types import SimpleNamespace

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from toys import TINY, digits, refined, tiny_model

from diffreplay.config.base import PluginSpec
from diffreplay.config.catalogue import choices
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError
from diffreplay.methods.advantages import AdvantageTracker, group_advantages
from diffreplay.methods.ddpo import (
    DdpoSettings,
    PolicyGradient,
    importance_sampling_loss,
    log_probability,
    roll_out,
    score_function_loss,
    step_divergence,
    update,
)
from diffreplay.methods.rewards.context import RewardContext, load_reward
from diffreplay.methods.rewards.model import RewardClassifier
from diffreplay.methods.rewards.variety import VarietySettings
from diffreplay.models.hardware import Hardware
from diffreplay.models.pixels import to_floats
from diffreplay.models.sampling import sample, sampler_steps
from diffreplay.training.building import frozen_copy

ESTIMATORS = ["importance_sampling", "score_function"]


def reward_of(name, context, settings):
    built_in = choices("reward").get(name)
    return load_reward(PluginSpec(use=built_in.reference if built_in else name, **settings), context)


def brightness(images, labels):
    return images.mean((1, 2, 3))


def test_log_probability_equals_torch_distributions():
    action, mean = torch.randn(2, 5, 3, 4, 4)
    expected = Normal(mean, 0.3).log_prob(action).mean((1, 2, 3))
    torch.testing.assert_close(log_probability(action, mean, 0.3), expected)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_policy_gradient_equals_the_closed_form(estimator):
    """For x ~ N(m, s^2) and reward -(x - 2)^2, the expected reward's slope is -2 (m - 2): 3 at m = 0.5."""
    torch.manual_seed(0)
    mean = torch.tensor(0.5, requires_grad=True)
    actions = 0.5 + 0.7 * torch.randn(400_000, 1)
    rewards = -((actions[:, 0] - 2) ** 2)
    log_probabilities = log_probability(actions, mean, 0.7)
    advantages = rewards - rewards.mean()
    if estimator == "score_function":
        loss = score_function_loss(log_probabilities, advantages)
    else:
        loss = importance_sampling_loss((log_probabilities - log_probabilities.detach()).exp(), advantages, 1e-3)
    loss.backward()
    assert -mean.grad.item() == pytest.approx(3, rel=0.02)


def test_the_clip_stops_only_moves_that_have_gone_far_enough():
    ratios = torch.tensor([1.5, 1.5, 0.5, 0.5], requires_grad=True)
    importance_sampling_loss(ratios, torch.tensor([1.0, -1.0, 1.0, -1.0]), clip=0.2).backward()
    assert ratios.grad.tolist() == [0, 0.25, -0.25, 0]


def test_advantages_match_a_case_worked_by_hand():
    tracker = AdvantageTracker(2, size=4, min_count=2, least_std=0.01)
    first = tracker.advantages(torch.tensor([0.0, 2.0, 10.0, 30.0]), torch.tensor([0, 0, 1, 1]))
    assert first.tolist() == [-1, 1, -1, 1]
    # Class 0 now remembers 2, 2, 2, 6, having dropped the 0: mean 3, deviation sqrt(3).
    second = tracker.advantages(torch.tensor([2.0, 2.0, 6.0]), torch.tensor([0, 0, 0]))
    assert second.tolist() == pytest.approx([-(3**-0.5), -(3**-0.5), 3**0.5])
    # Within their groups these differ by -1, 1, -7 and 7, whose root mean square is 5.
    in_groups = group_advantages(torch.tensor([[0.0, 2.0], [10.0, 24.0]]), least_std=0.01)
    assert in_groups.tolist() == pytest.approx([-0.2, 0.2, -1.4, 1.4])


def test_noise_in_a_saturated_reward_stays_small():
    rewards = 1 - 1e-5 * torch.rand(16)
    assert AdvantageTracker(1, 64, 8, 0.01).advantages(rewards, torch.zeros(16, dtype=torch.long)).abs().max() < 0.01
    assert group_advantages(rewards.split(4), 0.01).abs().max() < 0.01


def test_a_group_begins_with_the_same_noise_and_then_parts():
    model = tiny_model()
    states = roll_out(model, torch.tensor([0, 0, 1, 1]), sampler_steps(model, 4, 1.0), 1, brightness, 2).states
    assert states[0, 0].equal(states[0, 1]) and not states[0, 0].equal(states[0, 2])
    assert not states[1, 0].equal(states[1, 1])


def test_under_the_defaults_the_clip_acts():
    history = refined(tiny_model(), PolicyGradient(epochs=2, batch_size=10, min_reward_std=1e-4), brightness)
    assert history.row(1)["clip_fraction"] > 0 and history.row(1)["anchor_kl"] > 0


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(("attention_levels", "guidance"), [(0, 1), (1, 2)])
def test_the_first_ratio_is_exactly_one(bf16, attention_levels, guidance):
    model = tiny_model(TINY.model_copy(update={"attention_levels": attention_levels})).to_device(Hardware(bf16=bf16))
    model.guidable = True
    steps = sampler_steps(model, 4, 1.0)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    batch = roll_out(model, torch.tensor([0, 1, 1]), steps, guidance, brightness)
    advantages = torch.tensor([1.0, -1.0, 0.5])
    arguments = model, optimizer, batch, advantages, steps, guidance, DdpoSettings(), frozen_copy(model)
    _, kl, clip_fraction, _, gradient_norm = update(*arguments)
    assert (kl, clip_fraction) == (0, 0)
    assert gradient_norm > 0
    assert update(*arguments)[1] > 0


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_ddpo_raises_the_reward(estimator):
    model = tiny_model()
    sampler = Sampler(steps=4)

    def on_fresh_samples():
        return sample(model, [0, 1] * 16, range(32), sampler).mean().item()

    before = on_fresh_samples()
    ddpo = PolicyGradient(
        estimator=estimator,
        epochs=10,
        batches_per_epoch=1,
        batch_size=32,
        kl_weight=0,
        learning_rate=2e-3,
        min_reward_std=1e-4,
    )
    refined(model, ddpo, brightness)
    assert on_fresh_samples() > before + 0.05


def test_the_anchor_is_the_kl_divergence_and_holds_the_policy_back():
    mean, reference = torch.randn(2, 5, 1, 4, 4)
    expected = kl_divergence(Normal(mean, 0.3), Normal(reference, 0.3))
    torch.testing.assert_close(step_divergence(mean, reference, 0.3), expected.mean())

    def drift(weight):
        ddpo = PolicyGradient(
            kl_weight=weight, epochs=8, batches_per_epoch=1, batch_size=8, learning_rate=1e-3, min_reward_std=1e-4
        )
        return refined(tiny_model(), ddpo, brightness).row(7)["anchor_kl"]

    assert drift(10) < 0.3 * drift(1e-9)


def test_the_variety_reward_ranks_a_varied_batch_above_copies_of_one_perfect_image():
    threes = to_floats(torch.tensor(digits([3], 48).pixels))
    references = threes[:32]
    varied = threes[32:]
    labels = torch.zeros(16, dtype=torch.long)
    perfect = references[torch.cdist(references.flatten(1), references.flatten(1)).sum(1).argmin()]
    context = SimpleNamespace(
        unrefined_samples=lambda label, count: references,
        class_probabilities=lambda images: torch.where((images == perfect).flatten(1).all(1), 1, 0.8)[:, None],
    )
    copies = perfect.expand_as(varied)
    variety = reward_of("variety", context, dict(VarietySettings()))
    single = reward_of("classifier", context, {})
    assert single(copies, labels).mean() > single(varied, labels).mean()
    assert variety(varied, labels).min() > variety(copies, labels).max()
    assert variety(varied[:1], labels[:1]) == pytest.approx(0.8, abs=0.3)


@pytest.fixture
def context():
    return RewardContext(RewardClassifier(1, 28, 2).requires_grad_(False), tiny_model(), Sampler(steps=2), seed=0)


def test_built_in_rewards_equal_their_definitions(context):
    images = torch.randn(3, 1, 28, 28)
    labels = torch.tensor([1, 0, 1])
    probability = context.class_probabilities(images)[range(3), labels]
    cosine = [
        torch.cosine_similarity(image.flatten()[None], context.unrefined_samples(label, 4).flatten(1)).mean()
        for image, label in zip(images, labels.tolist(), strict=True)
    ]
    mixed = reward_of("mixed", context, {"cosine_weight": 3.0, "references_per_class": 4})
    torch.testing.assert_close(reward_of("classifier", context, {})(images, labels), probability)
    torch.testing.assert_close(mixed(images, labels), probability + 3 * torch.stack(cosine))


def test_references_come_from_before_refinement():
    model = tiny_model()
    context = RewardContext(None, model, Sampler(steps=2), 0)
    untouched = RewardContext(None, copy.deepcopy(model), Sampler(steps=2), 0)
    model.unet.conv_out.bias.data += 1
    assert torch.equal(context.unrefined_samples(0, 2), untouched.unrefined_samples(0, 2))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "raised ZeroDivisionError at line 2 of mine.py"),
        ("return labels / 0", "returned NaN"),
        ("return images", r"returned shape \[2, 1, 28, 28\]; it must be \[2\]"),
        ("return labels.sum()", r"returned shape \[\]"),
        ("pass", "returned NoneType"),
    ],
)
def test_a_faulty_reward_is_named(context, in_tmp, body, message):
    (in_tmp / "mine.py").write_text(f"def shiny(images, labels, context):\n    {body}\n")
    with pytest.raises(DiffreplayError, match=f"The reward 'mine.py:shiny' {message}"):
        reward_of("mine.py:shiny", context, {})(torch.zeros(2, 1, 28, 28), torch.tensor([0, 1]))


def test_a_reward_cannot_alter_what_is_learned_from(context, in_tmp):
    (in_tmp / "mine.py").write_text("def rude(images, labels, context):\n    return labels.zero_()\n")
    labels = torch.tensor([1, 1])
    batch = roll_out(
        tiny_model(), labels, sampler_steps(tiny_model(), 2, 1.0), 1, reward_of("mine.py:rude", context, {})
    )
    assert batch.labels.tolist() == [1, 1]
