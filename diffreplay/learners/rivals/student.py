"""The VAE that LTS and CGKD teach beside their generators."""

from torch import Tensor

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.vae import Vae

# So that it takes little of a time budget from the generator that is scored.
STEPS_BETWEEN_LESSONS = 5


class Student(Vae):
    def __init__(self, shape: ImageShape, is_drawn_from: bool) -> None:
        super().__init__(shape)
        self.is_drawn_from = is_drawn_from

    def is_due(self, step: TrainingStep) -> bool:
        return self.is_drawn_from or step.number % STEPS_BETWEEN_LESSONS == 0

    def draw_from(self, latents: Tensor) -> Tensor:
        return self.decode(latents[:, : self.latents])
