"""CGKD (Ye and Bors 2023): frozen experts, and one that learns until the memory is unlike all of them."""

from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.data.image_set import Indices
from diffreplay.gaussians import between_gaussians, gaussian
from diffreplay.learners.base import Moment, Size, TrainingStep
from diffreplay.learners.networks import Decoding, LatentGenerator, by_chosen, choices
from diffreplay.learners.rivals.student import Student

CHECKS_PER_TURNOVER = 4
FEATURE_SIDE, SAMPLES = 8, 512


class Cgkd(LatentGenerator):
    """A frozen expert is its decoder and a Gaussian of its samples. All are allocated at the start."""

    means: Tensor
    roots: Tensor
    added: Tensor
    emptied_at: Tensor
    checked_at: Tensor

    def __init__(self, newest: Decoding, student: Student, budget: int, threshold: float, most: int) -> None:
        super().__init__(newest.shape)
        self.newest, self.student, self._budget, self._threshold = newest, student, budget, threshold
        self.latents, features = max(newest.latents, student.latents) + 1, newest.shape.channels * FEATURE_SIDE**2
        self.frozen = nn.ModuleList(newest.frozen_decoder() for _ in range(most - 1))
        self.register_buffer("means", torch.zeros(most - 1, features))
        self.register_buffer("roots", torch.zeros(most - 1, features, features))
        for name in ("added", "emptied_at", "checked_at"):
            self.register_buffer(name, torch.tensor(0))

    @property
    def frozen_count(self) -> int:
        return min(int(self.added), len(self.frozen))

    def size(self) -> Size:
        return Size.of(self.frozen_count + 1, self.newest, self.student, self.frozen[: self.frozen_count])

    def figures(self) -> dict[str, Tensor]:
        return {"components": self.added + 1}

    def unused_remedy(self) -> str | None:
        return None if self.added else "froze an expert"

    def remembers(self, held: Indices) -> Indices:
        return held[held >= int(self.emptied_at)]

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        if self.student.is_drawn_from:
            return self.student.draw_from(latents)
        return self._by_any([*self.frozen[: self.frozen_count], self.newest.decoder], latents)

    def _by_any(self, decoders: list[nn.Module], latents: Tensor) -> Tensor:
        chosen = choices(latents[:, -1], latents.new_ones(len(decoders)))
        return by_chosen(decoders, chosen, latents[:, : self.newest.latents], self.shape)

    def meet(self, moment: Moment) -> list[Indices]:
        (memory,), start = super().meet(moment), int(moment.fresh[0])
        is_full = start - self.emptied_at >= self._budget > 1
        if is_full and start - self.checked_at >= self._budget / CHECKS_PER_TURNOVER:
            if not self.checked_at:
                # Until an expert is frozen, the first full memory stands in for one.
                self.means[0], self.roots[0] = _summary(moment.images_at(memory))
            elif self.novelty(moment.images_at(memory)) > self._threshold:
                self._freeze()
                self.emptied_at.fill_(start)
            self.checked_at.fill_(start)
        return [self.remembers(memory)]

    def novelty(self, images: Tensor) -> float:
        """The least Fréchet distance to a frozen expert's samples, as a share of the images' own variance."""
        mean, root = _summary(images)
        distances = [between_gaussians(mean, root, *each) for each in self._summaries(max(self.frozen_count, 1))]
        return min(distances) / max(root.square().sum().item(), 1e-12)

    def _summaries(self, count: int) -> list[tuple[Tensor, Tensor]]:
        return list(zip(*(each[:count].cpu().double() for each in (self.means, self.roots)), strict=True))

    @torch.no_grad()
    def _freeze(self) -> None:
        """The next expert goes on from the same weights. At the cap, the earlier slot of the closest two is taken."""
        slot = self.frozen_count
        summaries = [*self._summaries(slot), _summary(self.newest.dream(SAMPLES))]
        if slot == len(self.frozen):
            pairs = combinations(range(len(summaries)), 2)
            slot, _ = min(pairs, key=lambda pair: between_gaussians(*summaries[pair[0]], *summaries[pair[1]]))
        self.frozen[slot].load_state_dict(self.newest.decoder.state_dict())
        self.means[slot], self.roots[slot] = summaries[-1]
        self.added += 1

    def loss(self, step: TrainingStep) -> Tensor:
        loss, count = self.newest.loss(step), len(step.images)
        if self.student.is_due(step):
            own = max(round(count / (self.frozen_count + 1)), 1)
            latents = torch.randn(count - own, self.latents, device=self.device)
            images = torch.cat([step.images[:own], self._by_any([*self.frozen[: self.frozen_count]], latents)])
            loss = loss + self.student.negative_elbo(images).mean()
        return loss


def _summary(images: Tensor) -> tuple[Tensor, Tensor]:
    """Of small copies, which needs no trained network and takes no blur for a new distribution."""
    mean, root = gaussian(functional.adaptive_avg_pool2d(images.cpu(), FEATURE_SIDE).flatten(1))
    return mean, functional.pad(root, (0, 0, 0, len(mean) - len(root)))
