"""CN-DPM (Lee et al. 2020): a Dirichlet process mixture of VAEs, which adds one for images that none explains."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.data.image_set import Indices
from diffreplay.errors import caveat
from diffreplay.learners.base import Moment, Size, TrainingStep
from diffreplay.learners.networks import LatentGenerator, by_chosen, choices
from diffreplay.learners.vae import Vae

DRAWS = 256


class Cndpm(LatentGenerator):
    """All experts are allocated at the start, so that the saved state keeps its shape. It takes its memory's size."""

    latents = Vae.latents + 1
    components: Tensor
    counts: Tensor
    """Of the images that each expert has answered for. It is 0 until the expert wakes."""
    log_alpha: Tensor
    short_term: Tensor
    """Places in the stream, the oldest first, after -1 for each that is free."""
    latest: Tensor
    """The responsibilities for the images that are arriving."""
    seen: Tensor
    wakes_at: Tensor
    """While the newest expert learns from the short-term memory alone: how many images will then have arrived."""

    def __init__(self, shape: ImageShape, budget: int, novelty: float, most: int) -> None:
        super().__init__(shape)
        self._novelty, self._experts = novelty, [Vae(shape) for _ in range(most)]
        self.untrained, self.experts = Vae(shape).requires_grad_(False), nn.ModuleList(self._experts)
        for name in ("components", "seen", "wakes_at"):
            self.register_buffer(name, torch.tensor(0))
        self.register_buffer("counts", torch.zeros(most))
        self.register_buffer("log_alpha", torch.tensor(0.0))
        self.register_buffer("short_term", torch.full((budget,), -1))
        self.register_buffer("latest", torch.zeros(budget, most))
        self._turn: int | None = None

    def size(self) -> Size:
        return Size.of(int(self.components), *self._experts[: self.components], self.untrained)

    def figures(self) -> dict[str, Tensor]:
        return {"components": self.components}

    def unused_remedy(self) -> str | None:
        return None if self.components > 1 else "added a second expert"

    def remembers(self, held: Indices) -> Indices:
        return self.short_term[self.short_term >= 0].numpy(force=True)

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        odds = self.counts[: max(int(self.components), 1)].clone()
        odds[-1] = odds[-1] or len(self.short_term)
        chosen = choices(latents[:, -1], odds)
        return by_chosen([expert.decoder for expert in self._experts], chosen, latents[:, :-1], self.shape)

    @torch.no_grad()
    def scores(self, images: Tensor) -> Tensor:
        """[images, 1 + experts awake]: the negative ELBO less the log of the count, the untrained expert's first."""
        awake = self.counts[self.counts > 0]
        costs = [expert.negative_elbo(images) for expert in [self.untrained, *self._experts[: len(awake)]]]
        scores = torch.stack(costs, dim=1) - torch.cat([self.log_alpha[None], awake.log()])
        if self.components == len(self._experts) and len(awake):
            scores[:, 0] = math.inf
        return scores

    def responsibilities(self, images: Tensor) -> Tensor:
        """[images, experts awake]. A row is 0 if the untrained expert wins that image."""
        scores = self.scores(images)
        return (-scores[:, 1:]).softmax(1) * (scores.argmin(1, keepdim=True) > 0)

    def meet(self, moment: Moment) -> list[Indices]:
        """Picks the expert whose turn it is, and its images. Over many steps, that weighs each by responsibility."""
        if moment.arrived > self.seen:
            self.seen.fill_(moment.arrived)
            if 0 < self.wakes_at < moment.arrived:
                self._wake(moment.images_at(self.remembers(moment.held)))
            self._take_in(moment)
        fresh = moment.fresh[-len(self.latest) :]
        weights = self.latest[: len(fresh)].cpu()
        if self.wakes_at:
            self._turn = int(self.components) - 1
            return [self.remembers(moment.held)]
        self._turn = int(weights.sum(0).multinomial(1)) if weights.any() else None
        if self._turn is None:
            return [fresh]
        return [fresh[weights[:, self._turn].multinomial(DRAWS, replacement=True).numpy()]]

    def _take_in(self, moment: Moment) -> None:
        weights, budget = self.responsibilities(moment.images_at(moment.fresh)), len(self.short_term)
        self.counts[: weights.shape[1]] += weights.sum(0)
        self.latest.zero_()[: len(weights), : weights.shape[1]] = weights[-budget:]
        unexplained = torch.from_numpy(moment.fresh).to(self.device)[weights.sum(1) == 0]
        self.short_term.copy_(torch.cat([self.short_term, unexplained])[-budget:])
        if self.short_term[0] >= 0 and not self.wakes_at:
            self._add_expert(moment.images_at(self.remembers(moment.held)[-DRAWS:]))
            self.wakes_at.fill_(moment.arrived + budget)

    def _add_expert(self, images: Tensor) -> None:
        """It starts from the one that explains these best, where the paper's shares the earlier ones' layers."""
        if count := int(self.components):
            nearest = self._experts[self.scores(images)[:, 1:].mean(0).argmin()]
            self._experts[count].load_state_dict(nearest.state_dict())
        self.components += 1
        if self.components == len(self._experts):
            caveat("It has reached learners.max_components, and adds no more experts.")

    @torch.no_grad()
    def _wake(self, images: Tensor) -> None:
        if self.components == 1:
            # Alpha is in nats, which differ between data sets by hundreds. So the first expert's images set it.
            untrained, first = (expert.negative_elbo(images).mean() for expert in (self.untrained, self._experts[0]))
            self.log_alpha.copy_(untrained - self._novelty * first + np.log(len(images)))
        self.counts[self.components - 1] = len(images)
        self.short_term.fill_(-1)
        self.wakes_at.zero_()

    def loss(self, step: TrainingStep) -> Tensor:
        return self._no_loss() if self._turn is None else self._experts[self._turn].loss(step)
