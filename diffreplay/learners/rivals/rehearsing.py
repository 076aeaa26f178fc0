"""Generative replay without boundaries: MeRGAN (Wu et al. 2018) and LTS (Ye and Bors 2021). LGM builds on it too."""

import torch
from torch import Tensor, nn

from diffreplay.data.image_set import Indices
from diffreplay.learners.base import Moment, Size, TrainingStep
from diffreplay.learners.networks import Decoding, LatentGenerator, squashed
from diffreplay.learners.rivals.student import Student


class Rehearsing(LatentGenerator):
    """A frozen copy is taken each time `period` images have arrived. After k, it draws k/(k + 1) of each batch."""

    copies: Tensor
    frozen: nn.Module

    def __init__(self, learner: LatentGenerator, period: int) -> None:
        super().__init__(learner.shape)
        self.learner, self.latents, self._period = learner, learner.latents, period
        self.register_buffer("copies", torch.tensor(0))

    def _copy(self) -> None:
        raise NotImplementedError

    def _recall(self, count: int) -> Tensor:
        raise NotImplementedError

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.learner.decode(latents)

    def size(self) -> Size:
        return Size.of(1, *self.children())

    def unused_remedy(self) -> str | None:
        return "took a copy of itself" if self._period and not self.copies else None

    def meet(self, moment: Moment) -> list[Indices]:
        if self._period and (due := int(moment.fresh[0]) // self._period) > self.copies:
            self.copies.fill_(due)
            self._copy()
        return super().meet(moment)

    @torch.no_grad()
    def draw_conditions(self, step: TrainingStep) -> None:
        count = len(step.images)
        step.own_count = max(round(count / (int(self.copies) + 1)), 1)
        if step.own_count < count:
            step.images[step.own_count :], step.is_replay[step.own_count :] = self._recall(count - step.own_count), True

    def loss(self, step: TrainingStep) -> Tensor:
        return self.learner.loss(step)


class Mergan(Rehearsing):
    """What the frozen generator draws counts as real. With a student, which learns from the same batches, it is LTS."""

    learner: Decoding

    def __init__(self, learner: Decoding, period: int, student: Student | None = None) -> None:
        super().__init__(learner, period)
        self.frozen, self.student = learner.frozen_decoder(), student

    def _copy(self) -> None:
        self.frozen.load_state_dict(self.learner.decoder.state_dict())

    def _recall(self, count: int) -> Tensor:
        return squashed(self.frozen(torch.randn(count, self.latents, device=self.device)))

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        return (
            self.student.draw_from(latents) if self.student and self.student.is_drawn_from else super().decode(latents)
        )

    def loss(self, step: TrainingStep) -> Tensor:
        return super().loss(step) + (self.student.loss(step) if self.student and self.student.is_due(step) else 0)
