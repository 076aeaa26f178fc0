"""What a reward is, and how one is found by its name."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from diffreplay.config.base import PluginSpec
from diffreplay.config.sampler import Sampler
from diffreplay.core.plugins import Plugin
from diffreplay.methods.class_moments import Moments
from diffreplay.methods.rewards.model import RewardClassifier
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.pixels import to_floats
from diffreplay.models.sampling import generate
from diffreplay.training.building import frozen_copy

Reward = Callable[[Tensor, Tensor], Tensor]
"""A function from pictures [batch, channels, height, width] in [-1, 1], and their labels, to rewards [batch]."""


class RewardContext:
    """All that a reward may consult. It holds neither real images nor the judge."""

    def __init__(
        self,
        classifier: RewardClassifier | None,
        unrefined: Denoiser,
        sampler: Sampler,
        seed: int,
        encoder: nn.Module | None = None,
        statistics: Mapping[int, Moments] | None = None,
        to_pictures: Callable[[Tensor], Tensor] = lambda images: images,
    ) -> None:
        self.class_names: Mapping[int, str] = dict(unrefined.classes)
        """The name of each label."""
        self.statistics = statistics or {}
        """The mean and covariance of the `features` of each label's real images."""
        self.state: dict[str, Tensor] = {}
        """What a reward keeps from one call to the next. It outlasts a kill."""
        self._classifier = classifier
        self._encoder = encoder
        self._sampler = sampler
        self._seed = seed
        self._to_pictures = to_pictures
        self._unrefined = frozen_copy(unrefined)
        self._samples: dict[tuple[int, int], Tensor] = {}

    def class_probabilities(self, images: Tensor) -> Tensor:
        """Return the reward model's probability of each label: [batch, labels]."""
        if self._classifier is None:
            raise AttributeError("this stage was given no reward model")
        return self._classifier(images).softmax(1)

    def features(self, images: Tensor) -> Tensor:
        """Return the encoder's features of each image: [batch, features]."""
        if self._encoder is None:
            raise AttributeError("only the reward distribution is given the encoder")
        return self._encoder(images)

    def unrefined_samples(self, label: int, count: int) -> Tensor:
        """Draw images of one class from the model as it was before refinement. Every call gives the same ones."""
        if (label, count) not in self._samples:
            pixels = generate(self._unrefined, {label: count}, self._sampler, self._seed).pixels
            images = to_floats(torch.from_numpy(pixels)).to(self._unrefined.hardware.device)
            self._samples[label, count] = torch.cat([self._to_pictures(image) for image in images.split(1)])
        return self._samples[label, count]


def probability_of_label(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Pick, from probabilities [batch, labels], that of each image's own label: [batch]."""
    return probabilities.gather(1, labels[:, None]).squeeze(1)


def load_reward(reward: PluginSpec, context: RewardContext) -> Reward:
    """Load a reward by its name. A built-in one is loaded as a user's is, so no reward depends on another's code."""
    function = Plugin("reward", reward.use, reward.options)

    def checked_reward(images: Tensor, labels: Tensor) -> Tensor:
        return function.numbers(function(images, labels, context), shape=(len(labels),))

    return checked_reward
