"""One network that classifies a stream."""

from torch import Tensor
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import Guesser, encoder


class Classifier(Guesser):
    def __init__(self, shape: ImageShape, classes: int) -> None:
        super().__init__(shape)
        self.layers = encoder(shape, classes)

    def classify(self, images: Tensor) -> Tensor:
        return self.layers(images).argmax(1)

    def loss(self, step: TrainingStep) -> Tensor:
        return functional.cross_entropy(self.layers(step.images), step.labels)
