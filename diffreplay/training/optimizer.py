"""The optimisers of the training loop. A diffusion model has Muon for its hidden matrices, and AdamW for the rest."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from diffreplay.config.train import Train
from diffreplay.models.denoiser import Denoiser
from diffreplay.training.muon import muon_step


class Optimizer:
    """What the training loop asks of an optimiser."""

    adam: torch.optim.Optimizer
    further_state: dict[str, Tensor]
    """The tensors besides Adam's that must be saved for a resume."""
    advice: str
    """What the user is told if training diverges."""
    _trained: list[nn.Parameter]

    def clip(self) -> Tensor:
        """Limit the gradients' norm, if this optimiser does, and return that norm as it was."""
        gradients = [weights.grad for weights in self._trained if weights.grad is not None]
        return nn.utils.get_total_norm(gradients).to(self._trained[0].device)

    def step(self, index: int) -> None:
        self.adam.step()


class ScheduledOptimizer(Optimizer):
    """A diffusion model's optimiser. `suspects` are the users' code that may be to blame if it diverges."""

    def __init__(self, model: Denoiser, train: Train, suspects: Iterable[str] = ()) -> None:
        self._train = train
        self.advice = "Lower train.learning_rate" + "".join(f", or check '{code}'" for code in suspects) + "."
        trained = {name: weights for name, weights in model.named_parameters() if weights.requires_grad}
        self._trained = list(trained.values())

        matrices = _hidden_matrices(model, trained) if train.optimizer == "muon" else {}
        others = [weights for name, weights in trained.items() if name not in matrices]
        self.adam = torch.optim.AdamW([{"params": others}], weight_decay=train.weight_decay, fused=True)
        self._matrices = list(matrices.values())
        self._muon_momenta = {f"momentum.{name}": torch.zeros_like(weights) for name, weights in matrices.items()}
        averaged = trained if train.average else {}
        self._averages = {f"average.{name}": weights.detach().clone() for name, weights in averaged.items()}
        self.further_state = self._muon_momenta | self._averages

    def clip(self) -> Tensor:
        return nn.utils.clip_grad_norm_(self._trained, self._train.max_grad_norm)

    def step(self, index: int) -> None:
        rate = learning_rate(index, self._train)
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        muon_step(self._matrices, list(self._muon_momenta.values()), rate, self._train.weight_decay)
        if self._averages:
            self._average(done=index + 1)

    @torch.no_grad()
    def _average(self, done: int) -> None:
        """Update the moving average of the weights. After the last step, it takes their place."""
        decay = self._train.average
        # With this share, the weights from before the first step have no part in the average.
        newest_share = (1 - decay) / (1 - decay**done)
        for weights, average in zip(self._trained, self._averages.values(), strict=True):
            average.lerp_(weights, newest_share)
            if done == self._train.steps:
                weights.copy_(average)


def _hidden_matrices(model: Denoiser, parameters: dict[str, nn.Parameter]) -> dict[str, nn.Parameter]:
    """Pick the parameters that suit Muon: the matrices and kernels, but no embedding and no outer layer."""
    embeddings = [layer for layer in model.modules() if isinstance(layer, nn.Embedding)]
    unsuited = {weights for layer in [*model.outer_layers(), *embeddings] for weights in layer.parameters()}
    return {name: weights for name, weights in parameters.items() if weights.ndim > 1 and weights not in unsuited}


def learning_rate(step: int, train: Train) -> float:
    """Give a step's rate, which rises linearly over the warm-up, and then follows the schedule."""
    warmup = int(train.warmup * train.steps)
    rising = (step + 1) / (warmup + 1)
    falling = (train.steps - step) / (train.steps - warmup) if train.schedule == "linear" else 1
    return train.learning_rate * min(rising, falling)
